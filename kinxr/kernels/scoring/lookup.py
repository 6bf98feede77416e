"""Sums of per-locus integer tables over all pairs of two sets of samples.

Neighbouring loci form a *group* with a row for each combination of their states; four SNPs make
256 rows. A row holds the group's summed score against a *strip* of query samples, one per lane.
Each target sample then costs one vector addition per group. A *pass* adds up to 16 groups in
registers, and is cut short where its sum could overflow a lane.
"""

import numpy as np

from kinxr.kernels.genotypes import table_starts
from kinxr.kernels.jit import jit
from kinxr.kernels.scoring.vectors import (
    GROUPS_PER_PASS,
    ROW_BYTES,
    add_lookups,
    add_rows,
    aligned_zeros,
)

_GROUP_ROWS = 256
_PASS_ROWS = 2**16 - 1
# Without a gap, the common rows of every group would compete for the same cache sets.
_GROUP_GAP = 11
# Above this many states, it pays to skip the rows of genotypes that no target has.
_SPARSE_STATES = 16


class PairTotals:
    """Running integer totals for every pair of a query and a target.

    ``totals[strip, target, lane]`` belongs to query ``strip * lanes + lane``. Tables of int16 are
    summed into int32, and tables of int32 into int64. With ``triangle``, queries and targets are
    the same samples, and targets that precede a strip are skipped.
    """

    def __init__(self, n_queries: int, n_targets: int, dtype: type, triangle: bool) -> None:
        self.dtype: np.dtype = np.dtype(dtype)
        self.lanes = ROW_BYTES // self.dtype.itemsize
        self.triangle = triangle
        shape = (-(-n_queries // self.lanes), n_targets, self.lanes)
        self.totals = aligned_zeros(shape, np.dtype(f"i{2 * self.dtype.itemsize}"))

    def add(
        self, tables: np.ndarray, n_states: np.ndarray, queries: np.ndarray, targets: np.ndarray
    ) -> None:
        """Add a block of loci.

        ``tables`` holds one square table per locus, end to end, with zeros for state 0 (missing).
        ``queries`` and ``targets`` are (loci, samples) arrays of states.
        """
        starts = table_starts(n_states)
        bounds = np.maximum.reduceat(np.abs(tables), starts)
        passes, layout, n_rows = _plan(n_states, bounds, np.iinfo(self.dtype).max)
        codes, seen = _encode(targets, n_states, starts, passes, layout, len(tables))
        rows = aligned_zeros((n_rows, self.lanes), self.dtype)
        _sweep(
            self.totals, rows, codes, queries, tables, seen,
            n_states, starts, passes, layout, self.triangle,
        )  # fmt: skip


@jit
def _plan(
    n_states: np.ndarray, bounds: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The first locus of each pass, and each locus's (group, group's first row, stride)."""
    passes = np.empty(len(n_states) + 1, dtype=np.int64)
    layout = np.empty((len(n_states), 3), dtype=np.int64)
    n_passes = n_rows = group = first_row = stride = bound = 0
    for locus in range(len(n_states)):
        size = n_states[locus]
        if stride > 1 and stride * size > _GROUP_ROWS:
            group, first_row, stride = group + 1, first_row + stride + _GROUP_GAP, 1
        bound += bounds[locus]
        full = group == GROUPS_PER_PASS or first_row + stride * size > _PASS_ROWS
        if locus == 0 or full or bound > limit:
            passes[n_passes] = locus
            n_passes += 1
            group, first_row, stride, bound = 0, 0, 1, int(bounds[locus])
        layout[locus, 0], layout[locus, 1], layout[locus, 2] = group, first_row, stride
        stride *= size
        n_rows = max(n_rows, first_row + stride)
    passes[n_passes] = len(n_states)
    return passes[: n_passes + 1], layout, n_rows


@jit
def _encode(
    targets: np.ndarray,
    n_states: np.ndarray,
    starts: np.ndarray,
    passes: np.ndarray,
    layout: np.ndarray,
    n_cells: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The row that each target reads in each group, and which states occur at all.

    Unused groups read row 0, which stands for missing calls and is always zero.
    """
    n_targets = targets.shape[1]
    codes = np.zeros((len(passes) - 1, n_targets, GROUPS_PER_PASS), dtype=np.uint16)
    seen = np.zeros(n_cells, dtype=np.bool_)
    code = np.zeros(n_targets, dtype=np.uint16)
    for current in range(len(passes) - 1):
        for locus in range(passes[current], passes[current + 1]):
            group, stride = layout[locus, 0], np.uint16(layout[locus, 2])
            states = targets[locus]
            if stride == 1:
                code[:] = layout[locus, 1]
            for target in range(n_targets):
                code[target] += states[target] * stride
            if locus + 1 == passes[current + 1] or layout[locus + 1, 0] != group:
                for target in range(n_targets):
                    codes[current, target, group] = code[target]
            if n_states[locus] > _SPARSE_STATES:
                for target in range(n_targets):
                    seen[starts[locus] + states[target]] = True
    return codes, seen


@jit
def _sweep(
    totals: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    queries: np.ndarray,
    tables: np.ndarray,
    seen: np.ndarray,
    n_states: np.ndarray,
    starts: np.ndarray,
    passes: np.ndarray,
    layout: np.ndarray,
    triangle: bool,
) -> None:
    n_strips, n_targets, lanes = totals.shape
    for strip in range(n_strips):
        first_query = strip * lanes
        used_lanes = min(lanes, queries.shape[1] - first_query)
        strip_totals = totals[strip]
        for current in range(len(passes) - 1):
            for locus in range(passes[current], passes[current + 1]):
                size, first_row, stride = n_states[locus], layout[locus, 1], layout[locus, 2]
                if stride == 1:
                    add_rows(rows, first_row, 0, 0)
                for state in range(1, size):
                    if size > _SPARSE_STATES and not seen[starts[locus] + state]:
                        continue
                    # Unsigned indices spare numba its test for negative ones.
                    row = np.uint64(first_row + state * stride)
                    scores = np.uint64(starts[locus] + state * size)
                    for lane in range(used_lanes):
                        query = queries[np.uint64(locus), np.uint64(first_query + lane)]
                        rows[row, np.uint64(lane)] = tables[scores + query]
                    for earlier in range(1, stride):
                        add_rows(rows, np.int64(row) + earlier, row, first_row + earlier)
            pass_codes = codes[current]
            for target in range(first_query if triangle else 0, n_targets):
                add_lookups(strip_totals, rows, pass_codes, target)
