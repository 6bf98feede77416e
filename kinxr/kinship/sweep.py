"""One quick scan of all pairs, for each population's histogram and the pairs above its floor."""

from dataclasses import dataclass

import numpy as np

from kinxr.execution.budget import process_memory
from kinxr.execution.lazy import Lazy
from kinxr.execution.runner import run_tasks
from kinxr.kernels.best import add_to_histogram
from kinxr.kinship.join import Join
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region
from kinxr.kinship.scan import plan_tiles
from kinxr.kinship.spread import Spread
from kinxr.kinship.tile_scores import SCREEN, TileScores
from kinxr.kinship.tiles import Tile
from kinxr.messages import KinxrError

_MOST_PAIRS, _PAIR_BYTES = 20_000_000, 600


@dataclass(frozen=True)
class Bins:
    """Even bins of Λ, from far below unrelated pairs to beyond duplicates."""

    width: float
    size: int

    @classmethod
    def around(cls, spread: Spread) -> "Bins":
        reach = 4 * spread.slope + 12 * spread.sd + 1
        width = max(spread.sd / 4, reach / 2000, 1e-3)
        return cls(width, 2 * int(reach / width + 1))

    @property
    def edges(self) -> np.ndarray:
        return (np.arange(self.size + 1) - self.size // 2) * self.width


@dataclass(frozen=True)
class Net:
    """What a sweep takes from one population."""

    floor: float
    """Pairs above this are kept, bar rounding."""
    threshold: float
    """No pair above this is lost to rounding."""
    bins: Bins


@dataclass(frozen=True)
class Catch:
    pairs: np.ndarray
    """In sample order."""
    scores: np.ndarray
    """Their Λ, from the fast kernel."""
    histograms: dict[int, np.ndarray]


def sweep(join: Join, panel: Lazy[Panel], regions: list[Region], nets: dict[int, Net]) -> Catch:
    """Scan some regions with the panel's first test."""
    tiles = plan_tiles(join, regions, 1)
    histograms = {number: np.zeros(net.bins.size, np.int64) for number, net in nets.items()}
    pairs, scores = [np.empty((0, 2), np.int32)], [np.empty(0)]
    limit = process_memory(_MOST_PAIRS * _PAIR_BYTES) // _PAIR_BYTES
    n_found = 0
    tasks = [(tile, nets[tile.population]) for tile in tiles]
    costs = [tile.n_pairs for tile in tiles]
    for position, result in run_tasks(
        "Scanning", _scan_tile, panel, tasks, costs=costs, resumable=True
    ):
        if (n_found := n_found + len(result[0])) > limit:
            raise KinxrError(
                f"Over {limit:,} pairs may be kin, which is more than fit in memory. If the "
                "samples are of several populations, use --population; otherwise raise --memory."
            )
        pairs.append(result[0])
        scores.append(result[1])
        histograms[tiles[position].population] += result[2]
    found = np.sort(np.concatenate(pairs), axis=1).astype(np.int64)
    order = np.lexsort(found.T[::-1])
    return Catch(found[order], np.concatenate(scores)[order], histograms)


def _scan_tile(panel: Panel, task: tuple[Tile, Net]) -> tuple[np.ndarray, ...]:
    tile, net = task
    scores = TileScores(panel, tile, SCREEN)
    floor = min(net.floor, net.threshold - scores.margin)
    histogram, pairs, kept = np.zeros(net.bins.size, np.int64), [], []
    for first, values in scores.strips():
        add_to_histogram(histogram, values, net.bins.width)
        targets, lanes = np.divmod(np.flatnonzero(values > floor), values.shape[1])
        pairs.append(tile.pairs_at(first + lanes, targets))
        kept.append(values[targets, lanes])
    return np.concatenate(pairs), np.concatenate(kept), histogram
