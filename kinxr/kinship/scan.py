"""Scanning all pairs for the few that may be kept, without holding the matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from kinxr.cohorts.evidence import is_uncertain
from kinxr.execution.lazy import Lazy
from kinxr.execution.runner import run_tasks
from kinxr.execution.spill import Spill
from kinxr.kernels.best import NOBODY, add_to_histogram, merge_best, no_partners, offer_strip
from kinxr.kinship.join import Join
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region, count_pairs
from kinxr.kinship.scoring import Scores, pair_bytes, tile_scores
from kinxr.kinship.tile_scores import PRECISE, SCREEN
from kinxr.kinship.tiles import Tile, cut_into_tiles, tile_edge
from kinxr.messages import KinxrError

# Rescoring one pair costs as much as scanning a few hundred precisely.
_WASTED_SHARE = 1 / 200
_MOST_BINS = 10**6
_NONE = np.empty((0, 2), dtype=np.int32)
_PAIR = np.dtype([("query", "i4"), ("target", "i4")])


@dataclass(frozen=True)
class Criteria:
    """What a scan keeps."""

    threshold: float | None
    best: int | None
    histogram: bool | float
    max_pairs: int
    screen: float = -np.inf
    """The ordinary Λ that a pair needs for its linked Λ to be computed."""


class _Found(NamedTuple):
    """What one tile holds. A part that was not asked for is empty."""

    pairs: np.ndarray = _NONE
    samples: np.ndarray = _NONE
    best_scores: np.ndarray = _NONE
    best_partners: np.ndarray = _NONE
    histogram: np.ndarray = _NONE
    bin_width: np.ndarray = _NONE


def plan_tiles(join: Join, regions: list[Region], n_terms: int) -> list[Tile]:
    """Tiles that fit the memory budget, the largest first so that small ones fill in at the end."""
    n_pairs = count_pairs(regions)
    if is_uncertain(join.cohort):  # every tile weighs its samples again, so fewer are better
        n_pairs *= 2
    edge = tile_edge(join, n_pairs, 1 + pair_bytes(join, n_terms))
    tiles = [tile for part in regions for tile in cut_into_tiles(part, join.calls.chunks[1], edge)]
    return sorted(tiles, key=lambda tile: -tile.n_pairs)


class Scan:
    """Finds every pair that may pass. None is lost to rounding; some fail when rescored."""

    def __init__(self, tiles: list[Tile], criteria: Criteria, n_samples: int) -> None:
        self._tiles, self._criteria = tiles, criteria
        self._total = sum(tile.n_pairs for tile in tiles)
        self._n_scanned = 0
        self._candidates = Spill(_PAIR)
        self._lists = no_partners(n_samples, criteria.best or 0)
        self._counts, self._bin_width = np.zeros(1, dtype=np.int64), np.nan

    def run(self, panel: Lazy[Panel]) -> None:
        tasks = [(tile, self._criteria) for tile in self._tiles]
        costs = [tile.n_pairs for tile in self._tiles]
        for found in run_tasks("Scanning", _scan_tile, panel, tasks, costs=costs, resumable=True):
            self._add(*found)
        owners, ranks = np.nonzero(self._lists[1] != NOBODY)
        best = np.unique(np.sort(np.column_stack([owners, self._lists[1][owners, ranks]])), axis=0)
        self._candidates.add(len(tasks), _as_records(best))

    def candidates(self) -> Iterator[np.ndarray]:
        """(pairs, 2) samples, in pieces."""
        return (piece.view(np.int32).reshape(-1, 2) for piece in self._candidates.pieces())

    def histogram(self) -> xr.Dataset:
        if not self._criteria.histogram:
            return xr.Dataset()
        counts = self._counts
        edges = (np.arange(len(counts) + 1) - len(counts) // 2) * self._bin_width
        edges[[0, -1]] = -np.inf, np.inf
        # Empty bins are kept between the finite values, and dropped beyond them.
        filled, keep = np.flatnonzero(counts[1:-1]) + 1, counts > 0
        if len(filled):
            keep[filled[0] : filled[-1]] = True
        columns = {"bin_lower": edges[:-1], "bin_upper": edges[1:], "histogram": counts}
        return xr.Dataset({name: ("bins", values[keep]) for name, values in columns.items()})

    def _add(self, position: int, result: tuple[np.ndarray, ...]) -> None:
        found = _Found(*result)
        self._n_scanned += self._tiles[position].n_pairs
        self._refuse_flood(len(self._candidates) + len(found.pairs))
        self._candidates.add(position, _as_records(found.pairs))
        if self._criteria.best:
            lists = (found.samples, found.best_scores, found.best_partners)
            merge_best(*self._lists, *map(np.array, lists))
        if self._criteria.histogram:
            self._counts, self._bin_width = self._counts + found.histogram, float(found.bin_width)

    def _refuse_flood(self, n_found: int) -> None:
        share = n_found / max(self._n_scanned, 1)
        # Families cluster in a few tiles, so only a share that no cohort's kin reach is projected.
        expected = share * self._total if share > 0.02 else n_found
        threshold, limit = self._criteria.threshold, self._criteria.max_pairs
        if expected > limit:
            raise KinxrError(
                f"The threshold {threshold:g} passes {share:.1%} of the pairs scanned so far, "
                f"which would list about {expected:,.0f} of {self._total:,}; the limit is "
                f"{limit:,}. Raise --threshold, ask for --best or --histogram, or raise "
                "--max-pairs. If the samples are of several populations, use --population."
            )


def _as_records(pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pairs, np.int32).view(_PAIR).ravel()


def _scan_tile(panel: Panel, task: tuple[Tile, Criteria]) -> tuple[np.ndarray, ...]:
    tile, criteria = task
    found = _Found()
    if criteria.best is None and not criteria.histogram and criteria.threshold is not None:
        quick = tile_scores(panel, tile, SCREEN, criteria.screen)
        if (pairs := _above(quick, tile, criteria.threshold, give_up=True)) is not None:
            return tuple(found._replace(pairs=pairs))
    scores = tile_scores(panel, tile, PRECISE, criteria.screen)
    if criteria.best is not None:
        found = _Found(_NONE, *_best(scores, tile, criteria.best))
    elif criteria.threshold is not None:
        found = found._replace(pairs=_above(scores, tile, criteria.threshold, give_up=False))  # type: ignore[arg-type]
    if criteria.histogram:
        width, n_bins = _bins(panel, criteria.histogram)
        found = found._replace(histogram=np.zeros(n_bins, np.int64), bin_width=np.array(width))
        for _, values in scores.strips():
            add_to_histogram(found.histogram, values, width)
    return tuple(found)


def _above(scores: Scores, tile: Tile, threshold: float, give_up: bool) -> np.ndarray | None:
    """The pairs that may exceed a threshold, or None if too many are only within the margin."""
    floor = threshold - scores.margin
    found, wasted = [_NONE], 0
    for first, values in scores.strips(floor):
        targets, lanes = np.nonzero(values >= floor)
        wasted += int((values[targets, lanes] <= threshold).sum())
        if give_up and wasted > 100 + _WASTED_SHARE * tile.n_pairs:
            return None
        found.append(tile.pairs_at(first + lanes, targets))
    return np.concatenate(found)


def _best(scores: Scores, tile: Tile, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
