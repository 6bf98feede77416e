"""Scanning all pairs for the few that may be kept, without holding the matrix."""

from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed

from kinxr.blocks.run import Job
from kinxr.kernels.best import NOBODY, add_to_histogram, merge_best, no_partners, offer_strip
from kinxr.kinship.panel import Join, Panel
from kinxr.kinship.scope import cut_into_tiles
from kinxr.kinship.tiles import PRECISE, SCREEN, Tile, TileScores, tile_edge
from kinxr.messages import KinxrError

# Rescoring one pair costs as much as scanning a few hundred precisely.
_WASTED_SHARE = 1 / 200
_MOST_BINS = 10**6


@dataclass(frozen=True)
class Search:
    """What a scan keeps."""

    threshold: float | None
    best: int | None
    histogram: bool | float
    max_pairs: int


@dataclass(frozen=True)
class Findings:
    """What a scan found in one tile, or in all."""

    pairs: np.ndarray
    """(candidates, 2) samples."""
    best: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    """Some samples, and their lists of scores and partners."""
    histogram: np.ndarray | None = None
    bin_width: float = np.nan


def scan(join: Join, panel: Delayed, regions: list[Tile], search: Search, n_terms: int) -> Findings:
    """Every pair that may pass a search. None is lost to rounding; some fail when rescored."""
    total = sum(region.n_pairs for region in regions)
    edge = tile_edge(join, total, 1 + 8 * n_terms)
    tiles = [tile for part in regions for tile in cut_into_tiles(part, join.calls.chunks[1], edge)]
    tiles.sort(key=lambda tile: -tile.n_pairs)  # the small ones fill in at the end
    merged = _Merger(search, tiles, join.calls.shape[1])
    tasks = [(tile, search) for tile in tiles]
    Job("Scanning", _scan_tile, panel, tasks, [tile.n_pairs for tile in tiles]).run(merged.add)
    return merged.findings()


class _Merger:
    def __init__(self, search: Search, tiles: list[Tile], n_samples: int) -> None:
        self._search, self._tiles = search, tiles
        self._total = sum(tile.n_pairs for tile in tiles)
        self._n_scanned = self._n_found = 0
        self._pairs = [np.empty((0, 2), dtype=np.int64)]
        self._lists = no_partners(n_samples, search.best or 0)
        self._histogram: np.ndarray | None = None
        self._bin_width = np.nan

    def add(self, position: int, found: Findings) -> None:
        self._pairs.append(found.pairs)
        self._n_found += len(found.pairs)
        self._n_scanned += self._tiles[position].n_pairs
        self._refuse_flood()
        if found.best is not None:
            merge_best(*self._lists, *found.best)
        if found.histogram is not None:
            self._histogram = found.histogram + (0 if self._histogram is None else self._histogram)
            self._bin_width = found.bin_width

    def _refuse_flood(self) -> None:
        share = self._n_found / max(self._n_scanned, 1)
        # Families cluster in a few tiles, so only a share that no cohort's kin reach is projected.
        expected = share * self._total if share > 0.002 else self._n_found
        if expected > self._search.max_pairs:
            raise KinxrError(
                f"The threshold {self._search.threshold:g} passes {share:.1%} of the pairs scanned "
                f"so far, which would list about {expected:,.0f} of {self._total:,}; the limit is "
                f"{self._search.max_pairs:,}. Raise --threshold, ask for --best or --histogram, "
                "or raise --max-pairs. If the samples are of several populations, use --population."
            )

    def findings(self) -> Findings:
        owners, ranks = np.nonzero(self._lists[1] != NOBODY)
        best = np.unique(np.sort(np.column_stack([owners, self._lists[1][owners, ranks]])), axis=0)
        return Findings(
            np.concatenate([*self._pairs, best]), None, self._histogram, self._bin_width
        )


def _scan_tile(panel: Panel, task: tuple[Tile, Search]) -> Findings:
    tile, search = task
    if search.best is None and not search.histogram and search.threshold is not None:
        pairs = _above(TileScores(panel, tile, SCREEN), tile, search.threshold, give_up=True)
        if pairs is not None:
            return Findings(pairs)
    scores = TileScores(panel, tile, PRECISE)
    pairs = best = counts = None
    width = np.nan
    if search.best is not None:
        best = _best(scores, tile, search.best)
    elif search.threshold is not None:
        pairs = _above(scores, tile, search.threshold, give_up=False)
    if search.histogram:
        width, n_bins = _bins(panel, search.histogram)
        counts = np.zeros(n_bins, dtype=np.int64)
        for _, values in scores.strips():
            add_to_histogram(counts, values, width)
    return Findings(np.empty((0, 2), np.int64) if pairs is None else pairs, best, counts, width)


def _above(scores: TileScores, tile: Tile, threshold: float, give_up: bool) -> np.ndarray | None:
    """The pairs that may exceed a threshold, or None if too many are only within the margin."""
    floor = threshold - scores.margin
    found, wasted = [np.empty((0, 2), dtype=np.int64)], 0
    for first, values in scores.strips(floor):
        targets, lanes = np.nonzero(values >= floor)
        wasted += int((values[targets, lanes] <= threshold).sum())
        if give_up and wasted > 100 + _WASTED_SHARE * tile.n_pairs:
            return None
        found.append(np.column_stack([tile.queries[first + lanes], tile.targets[targets]]))
    return np.concatenate(found)


def _best(scores: TileScores, tile: Tile, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    samples = tile.queries if tile.triangle else np.concatenate([tile.queries, tile.targets])
    lists = no_partners(len(samples), k)
    for first, values in scores.strips():
        offer_strip(*lists, values, samples, first, len(samples) - len(tile.targets))
    return samples, *lists


def _bins(panel: Panel, width: bool | float) -> tuple[float, int]:
    """The width of the bins, and enough of them to hold every finite Λ and the two infinities."""
    if width is True:
        spread = max(np.sqrt((ranges.largest**2).sum(axis=1)).max() for ranges in panel.ranges)
        rough = max(spread / 50, 1e-3)
        decade = 10 ** np.floor(np.log10(rough))
        width = max(step * decade for step in (1, 2, 5) if step * decade <= rough)
    reach = max(ranges.largest.sum() for ranges in panel.ranges) + 50
    if 2 * reach / width > _MOST_BINS:
        raise KinxrError(f"Bins of width {width:g} are too narrow for Λ of up to ±{reach:.0f}.")
    return float(width), 2 * (int(reach / width) + 3)
