"""The one search: stages score each tile of pairs, and reducers keep what is wanted of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinxr.execution.lazy import Lazy, call
from kinxr.execution.runner import run_tasks
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.reducers import Above, Reducer
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.stages import Stage, Survivors, score_tile


@dataclass(frozen=True)
class Search:
    scorer: PairScorer
    stages: Sequence[Stage]
    reducers: Sequence[Reducer]

    def scan_tile(self, tile: PairBlock) -> tuple[np.ndarray, ...]:
        """Each reducer's part."""
        scores = score_tile(self.scorer, tile, self.stages)
        parts = [(reducer, reducer.new_part(tile)) for reducer in self.reducers]
        listing = [(reducer, part) for reducer, part in parts if isinstance(reducer, Above)]
        if isinstance(scores, Survivors) and len(listing) == len(parts):
            for above, part in listing:
                above.add_survivors(part, scores)
            return tuple(reducer.finish(part) for reducer, part in parts)
        lowest = min(reducer.lowest(tile, scores.margin) for reducer in self.reducers)
        for first, values in scores.strips(lowest):
            for reducer, part in parts:
                reducer.add_strip(part, tile, first, values, scores.margin)
        return tuple(reducer.finish(part) for reducer, part in parts)


def search(
    scorer: Lazy[PairScorer],
    tiles: list[PairBlock],
    stages: Sequence[Stage],
    reducers: Sequence[Reducer],
) -> list[Any]:
    """Each reducer's total over some tiles. The pairs kept then go to the ``Exact`` stage."""
    totals = [reducer.new_total(tiles) for reducer in reducers]
    shared, costs = call(Search, scorer, stages, reducers), [tile.n_pairs for tile in tiles]
    for position, parts in run_tasks(
        "Scanning", Search.scan_tile, shared, tiles, costs=costs, resumable=True
    ):
        for total, part in zip(totals, parts, strict=True):
            total.add(position, part)
    return totals
