"""Λ for every pair in a tile of calls, through the integer look-up kernel."""

from collections.abc import Iterator

import numpy as np

from kinxr.kernels.lookup import PairTotals
from kinxr.kernels.sharing import Strangers
from kinxr.kinship.panel import Panel, impossible_cells
from kinxr.kinship.tiles import Tile

SCREEN = np.int16
"""Twice as fast, and coarse: good for discarding the pairs that are far below a threshold."""
PRECISE = np.int32
"""Accurate to about 1e-8 per locus."""
_LOCI_PER_PASS = 64


def _scale(largest: np.ndarray, dtype: type) -> float:
    """The integer units per unit of Λ: as many as a lane can sum over a pass of typical loci."""
    lane, total = (2.0 ** (8 * size * np.dtype(dtype).itemsize - 1) - 1 for size in (1, 2))
    if not largest.any():
        return 1.0
    typical = min(_LOCI_PER_PASS, len(largest)) * largest.mean()
    return min(0.9 * lane / typical, 0.9 * lane / largest.max(), 0.5 * total / largest.sum())


class TileScores:
    """The first test's Λ over a tile, each within ``margin`` of its exact value.

    Integer sums do not depend on their order, so no result depends on the tiles or the blocks.
    """

    def __init__(self, panel: Panel, tile: Tile, dtype: type) -> None:
        self._tile = tile
        self._ratio = panel.ratios[0]
        ranges = panel.ranges[tile.population]
        self._scales = [_scale(largest, dtype) for largest in ranges.largest]
        rounding = max(0.5 * len(panel.loci) / scale for scale in self._scales)
        self.margin = rounding * (2 if self._ratio.is_mixture else 1) + 1e-9

        def totals() -> PairTotals:
            return PairTotals(len(tile.queries), len(tile.targets), dtype, tile.triangle)

        self._sums = [totals() for _ in self._scales]
        # Impossible genotypes, which arise at error rate 0, are counted beside the finite sums.
        self._exclusions = {tuple(key): totals() for key in np.argwhere(ranges.impossible)}
        self._strangers = Strangers()
        for block, queries, targets in tile.states(panel):
            tables = panel.tables(tile.population, block, self._ratio.terms)
            operands = (panel.n_states(block), queries, targets)
            if self._exclusions:
                impossible = impossible_cells(tables)
                for key, counts in self._exclusions.items():
                    counts.add(impossible[key].astype(dtype), *operands)
                tables = np.nan_to_num(tables, posinf=0, neginf=0)
            for sums, table, scale in zip(self._sums, tables, self._scales, strict=True):
                sums.add(np.rint(table * scale).astype(dtype), *operands)
            self._strangers.add(queries, targets)

    def strips(self, above: float = -np.inf) -> Iterator[tuple[int, np.ndarray]]:
        """The first query of each strip, and its (targets, queries) Λ, NaN for what is no pair.

        Strips that have nothing ``above`` a value may be skipped.
        """
        n_strips, _, lanes = self._sums[0].totals.shape
        is_plain_sum = not self._ratio.is_mixture and not self._exclusions
        for strip in range(n_strips):
            first = strip * lanes
            if is_plain_sum and self._highest(strip, first) < above * self._scales[0]:
                continue
            yield first, self._strip(strip, first, min(lanes, len(self._tile.queries) - first))

    def _highest(self, strip: int, first: int) -> float:
        totals = self._sums[0].totals[strip, :, : len(self._tile.queries) - first]
        if not self._tile.triangle:
            return totals.max()
        corner, rest = np.split(totals[first:], [totals.shape[1]])
        lowest = np.iinfo(totals.dtype).min
        return max(
            own.max(initial=lowest) for own in (rest, corner[np.tril_indices(len(corner), -1)])
        )

    def _strip(self, strip: int, first: int, width: int) -> np.ndarray:
        sums = np.empty((len(self._sums), len(self._tile.targets), width))
        for out, integers, scale in zip(sums, self._sums, self._scales, strict=True):
            np.divide(integers.totals[strip, :, :width], scale, out=out)
        with np.errstate(invalid="ignore"):  # impossible under both is NaN
            for (term, side), counts in self._exclusions.items():
                sums[term][counts.totals[strip, :, :width] > 0] += np.inf if side else -np.inf
        return blank_non_pairs(self._ratio.combine(sums), self._tile, first, self._strangers)


def blank_non_pairs(values: np.ndarray, tile: Tile, first: int, strangers: Strangers) -> np.ndarray:
    """A strip of (targets, queries) values, with NaN for what is no pair or shares no locus."""
    width = values.shape[1]
    if strangers.pairs is not None:
        values[strangers.pairs[:, first : first + width]] = np.nan
    if tile.triangle:
        values[:first] = np.nan
        values[first : first + width][np.triu_indices(width)] = np.nan
    return values


def count_shared_loci(panel: Panel, tile: Tile) -> np.ndarray:
    """(queries, targets) counts of the loci that both members can be scored at."""
    counts = PairTotals(len(tile.queries), len(tile.targets), SCREEN, triangle=False)
    for _, queries, targets in tile.states(panel):
        both_called = np.tile(np.array([0, 0, 0, 1], dtype=SCREEN), len(queries))
        called = [np.minimum(states, 1) for states in (queries, targets)]
        counts.add(both_called, np.full(len(queries), 2), *called)
    return counts.totals.transpose(0, 2, 1).reshape(-1, len(tile.targets))[: len(tile.queries)]
