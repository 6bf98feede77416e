"""The one scan of all pairs: a histogram of HS/U, and the pairs that deserve a closer look."""

from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed
from dask.tokenize import tokenize

from kinxr.blocks.budget import process_memory
from kinxr.blocks.journal import active_journal
from kinxr.blocks.run import Job
from kinxr.kernels.best import add_to_histogram
from kinxr.kinship.listed import score_pairs
from kinxr.kinship.panel import Join, Panel
from kinxr.kinship.scan import plan_tiles
from kinxr.kinship.tiles import SCREEN, Tile, TileScores
from kinxr.messages import KinxrError
from kinxr.models.ratios import parse_ratios
from kinxr.workflow.fit import Fit
from kinxr.workflow.stages import CLASSES, HS, TESTS

_MOST_PAIRS, _PAIR_BYTES = 20_000_000, 600


@dataclass(frozen=True)
class Bins:
    """Even bins of HS/U, from far below unrelated pairs to beyond duplicates."""

    width: float
    size: int

    @classmethod
    def of(cls, fit: Fit) -> "Bins":
        spread = fit.spreads[HS]
        reach = 4 * spread.slope + 12 * spread.sd + 1
        width = max(spread.sd / 4, reach / 2000, 1e-3)
        return cls(width, 2 * int(reach / width + 1))

    @property
    def edges(self) -> np.ndarray:
        return (np.arange(self.size + 1) - self.size // 2) * self.width


@dataclass(frozen=True)
class Screened:
    pairs: np.ndarray
    """In sample order."""
    scores: np.ndarray
    """Their HS/U, from the fast kernel."""
    histograms: dict[int, np.ndarray]


def screen(
    join: Join, panel: Delayed, regions: list[Tile], fits: dict[int, Fit], keep: bool = True
) -> Screened:
    """Scan some regions. Without ``keep``, only the histograms are filled."""
    tiles = plan_tiles(join, regions, 1)
    plans = {
        number: (fit.floor, fit.thresholds[HS], Bins.of(fit))
        if keep
        else (np.inf, np.inf, Bins.of(fit))
        for number, fit in fits.items()
    }
    histograms = {number: np.zeros(plan[2].size, np.int64) for number, plan in plans.items()}
    pairs, scores = [np.empty((0, 2), np.int32)], [np.empty(0)]
    limit = process_memory(_MOST_PAIRS * _PAIR_BYTES) // _PAIR_BYTES
    n_found = 0

    def add(position: int, result: tuple[np.ndarray, ...]) -> None:
        nonlocal n_found
        if (n_found := n_found + len(result[0])) > limit:
            raise KinxrError(
                f"Over {limit:,} pairs may be kin, which is more than fit in memory. If the "
                "samples are of several populations, use --population; otherwise raise --memory."
            )
        pairs.append(result[0])
        scores.append(result[1])
        histograms[tiles[position].population] += result[2]

    tasks = [(tile, *plans[tile.population]) for tile in tiles]
    identity = tokenize(panel.token().compute(), tasks) if active_journal() else None
    Job("Scanning", _scan_tile, panel, tasks, [tile.n_pairs for tile in tiles], identity).run(add)
    found = np.sort(np.concatenate(pairs), axis=1).astype(np.int64)
    order = np.lexsort(found.T[::-1])
    return Screened(found[order], np.concatenate(scores)[order], histograms)


def _scan_tile(panel: Panel, task: tuple[Tile, float, float, Bins]) -> tuple[np.ndarray, ...]:
    tile, floor, threshold, bins = task
    scores = TileScores(panel, tile, SCREEN)
    floor = min(floor, threshold - scores.margin)
    histogram, pairs, kept = np.zeros(bins.size, np.int64), [], []
    for first, values in scores.strips():
        add_to_histogram(histogram, values, bins.width)
        targets, lanes = np.divmod(np.flatnonzero(values > floor), values.shape[1])
        pairs.append(
            np.stack([tile.queries[first + lanes], tile.targets[targets]], 1, dtype=np.int32)
        )
        kept.append(values[targets, lanes])
    return np.concatenate(pairs), np.concatenate(kept), histogram


@dataclass(frozen=True)
class Scored:
    """Pairs with their exact Λ against U for each class, and their ``PAIR_COUNTS``."""

    pairs: np.ndarray
    scores: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, join: Join, pairs: np.ndarray) -> "Scored":
        # A first test that is not against U spares each pair its tail probability.
        ratios = parse_ratios(["HS/HAN", *TESTS], join.model)
        panel = join.lazy_panel(ratios).persist()
        identity = panel.token().compute() if active_journal() else ""
        scores, counts = score_pairs(join, panel, pairs, len(ratios), identity)
        return cls(pairs, scores[1 : 1 + len(CLASSES)], counts)

    def only(self, kept: np.ndarray) -> "Scored":
        return Scored(self.pairs[kept], self.scores[:, kept], self.counts[:, kept])
