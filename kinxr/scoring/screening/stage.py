"""The stage that screens a tile in eight bits, and leaves the rest of the search a few pairs."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kinxr.kernels.scoring.penalties import LANES, PenaltyTotals
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.scorer import PairScorer, TileScores
from kinxr.scoring.stages import Stage, Survivors, survivors

PART_EDGE = 32 * LANES
"""A tile that many pairs survive in is scored in parts of this width."""
SCREEN_PAIR_BYTES = 2.3


class Round(Protocol):
    """Some loci that were drawn at random, and a score in whole steps for a pair at each."""

    @property
    def n_loci(self) -> int: ...

    @property
    def cut(self) -> float:
        """A pair is left out if its scores, with those of earlier rounds, sum to less."""

    def add(self, totals: PenaltyTotals, tile: PairBlock) -> None: ...


Panel = Sequence[Round]


@dataclass(frozen=True)
class SampledScreen:
    """Keeps the pairs that reach every cut of any panel of their population.

    Where so many do that it is quicker to score all their neighbours too, ``then`` does that. The
    other survivors have a score of -inf, which stands for none.
    """

    panels: dict[int, Sequence[Panel]]
    then: Stage | None = None

    @property
    def n_loci(self) -> int:
        """The most on which any pair is screened."""
        return max(
            sum(one.n_loci for one in own) for every in self.panels.values() for own in every
        )

    def score(self, scorer: PairScorer, tile: PairBlock, earlier: TileScores | None) -> TileScores:
        found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        words, sides = self._passing(tile), (tile.queries, tile.targets)
        for row, column in itertools.product(*(range(0, len(own), PART_EDGE) for own in sides)):
            if tile.triangle and column < row:
                continue
            part = PairBlock(
                tile.population, tile.queries[row : row + PART_EDGE],
                tile.targets[column : column + PART_EDGE], tile.triangle and row == column,
            )  # fmt: skip
            own = words[row // LANES : (row + PART_EDGE) // LANES, column : column + PART_EDGE]
            queries, targets, values = self._survivors(scorer, part, own)
            found.append((row + queries, column + targets, values))
        queries, targets, values = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(queries, kind="stable")
        return Survivors(tile, queries[order], targets[order], values[order], np.inf)

    def _passing(self, tile: PairBlock) -> np.ndarray:
        """(strips, targets) words, with a bit for each query."""
        if tile.population not in self.panels:
            return ~np.zeros((-(-len(tile.queries) // LANES), len(tile.targets)), np.uint64)

        def passing(panel: Panel) -> np.ndarray:
            totals = PenaltyTotals(len(tile.queries), len(tile.targets), tile.triangle)
            for own in panel:
                if own.n_loci:
                    own.add(totals, tile)
                totals.keep_reaching(own.cut)
            return totals.left

        return functools.reduce(np.bitwise_or, map(passing, self.panels[tile.population]))

    def _survivors(
        self, scorer: PairScorer, part: PairBlock, words: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        n_left, costs = int(np.bitwise_count(words).sum()), scorer.costs
        is_crowded = n_left * costs.listed > part.n_pairs * costs.in_tile
        if self.then and (is_crowded or part.population not in self.panels):
            left = survivors(self.then.score(scorer, part, None), part, -np.inf)
            strips, lanes = np.divmod(left.queries, LANES)
            kept = words[strips, left.targets] >> lanes.astype(np.uint64) & 1 > 0
            return left.queries[kept], left.targets[kept], left.values[kept]
        strips, targets = np.nonzero(words)
        bits = words[strips, targets].astype("<u8").view(np.uint8)
        at, lanes = np.divmod(np.flatnonzero(np.unpackbits(bits, bitorder="little")), LANES)
        return strips[at] * LANES + lanes, targets[at], np.full(len(at), -np.inf)
