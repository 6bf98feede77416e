"""Sums of per-locus integer tables over all pairs of two sets of samples.

Neighbouring loci form a *group* with a row for each combination of their states; four SNPs make
256 rows. A row holds the group's summed score against a *strip* of query samples, one per lane.
Each target sample then costs one vector addition per group. A *pass* adds up to 16 groups in
registers, and is cut short where its sum could overflow a signed lane. Unsigned lanes stop at
their highest value instead.
"""

from collections.abc import Callable

import numpy as np

from kinxr.kernels.evidence.counts import look_up
from kinxr.kernels.genotypes import table_starts
from kinxr.kernels.jit import jit
from kinxr.kernels.scoring.vectors import (
    GROUPS_PER_PASS,
    ROW_BYTES,
    ROW_WORDS,
    add_lookups,
    add_rows,
    aligned_zeros,
)

GROUP_NANOSECONDS = 0.0065
"""What a group costs one pair, in lanes of eight bits."""

_GROUP_ROWS = 256
_PASS_ROWS = 2**16 // ROW_WORDS
# Without a gap, the common rows of every group would compete for the same cache sets.
_GROUP_GAP = 11
# Above this many states, it pays to skip the rows of genotypes that no target has.
_SPARSE_STATES = 16
_SCORE_BYTES = 2**21


class PairTotals:
    """Running integer totals for every pair of a query and a target.

    ``totals[strip, target, lane]`` belongs to query ``strip * lanes + lane``. Tables of int16 are
    summed into int32, those of int32 into int64, and those of uint8 into uint16. With ``triangle``,
    queries and targets are the same samples, and targets that precede a strip are skipped.
    """

    def __init__(self, n_queries: int, n_targets: int, dtype: type, triangle: bool) -> None:
        self.dtype: np.dtype = np.dtype(dtype)
        self.lanes = ROW_BYTES // self.dtype.itemsize
        self.n_queries, self.triangle = n_queries, triangle
        shape = (-(-n_queries // self.lanes), n_targets, self.lanes)
        self.totals = aligned_zeros(shape, np.dtype(f"{self.dtype.kind}{2 * self.dtype.itemsize}"))
        self.wanted = np.ones(shape[:2], bool)
        """(strips, targets): the totals that are kept up."""
        if triangle:
            self.wanted &= np.arange(n_targets) >= self.lanes * np.arange(shape[0])[:, None]

    def add(
        self, tables: np.ndarray, n_states: np.ndarray, queries: np.ndarray, targets: np.ndarray
    ) -> None:
        """Add a block of loci.

        ``tables`` holds one square table per locus, end to end, with a row for each of a target's
        states. ``queries`` and ``targets`` are (loci, samples) arrays of states.
        """

        def fill(scores: np.ndarray, first: int, seen: np.ndarray) -> None:
            _look_up(scores, tables, n_states, queries, first, seen)

        bounds = np.maximum.reduceat(np.abs(tables), table_starts(n_states))
        self.add_scores(fill, n_states, targets, bounds)

    def add_scores(
        self,
        fill: Callable[[np.ndarray, int, np.ndarray], None],
        n_states: np.ndarray,
        targets: np.ndarray,
        bounds: np.ndarray,
    ) -> None:
        """Add a block of loci at which each query has its own score for each state.

        ``fill`` is given (strips, all loci's states, lanes) scores, the first of their queries,
        and a mask of the states that are needed. ``bounds`` are each locus's largest score.
        """
        starts, limit = np.append(0, np.cumsum(n_states)), np.iinfo(self.dtype).max
        passes, layout, n_rows = _plan(n_states, bounds.astype(np.int64), limit)
        codes, seen = _encode(targets, starts, passes, layout)
        rows = aligned_zeros((n_rows, self.lanes), self.dtype)
        step = min(_SCORE_BYTES // (ROW_BYTES * len(seen)) + 1, len(self.totals))
        scores = aligned_zeros((step, len(seen), self.lanes), self.dtype)
        for strip in range(0, len(self.totals), step):
            totals, first = self.totals[strip : strip + step], strip * self.lanes
            fill(scores[: len(totals)], first, seen)
            wanted = self.wanted[strip : strip + step]
            _sweep(totals, wanted, rows, codes, scores, seen, starts, passes, layout)


def groups_taken(n_states: np.ndarray) -> np.ndarray:
    """The share of a group that each locus takes, among loci of its own size."""
    return 1 / np.maximum(np.floor(np.log2(_GROUP_ROWS) / np.log2(n_states) + 1e-9), 1)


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
            group, first_row, stride, bound = 0, 1, 1, int(bounds[locus])
        layout[locus, 0], layout[locus, 1], layout[locus, 2] = group, first_row, stride
        stride *= size
        n_rows = max(n_rows, first_row + stride)
    passes[n_passes] = len(n_states)
    return passes[: n_passes + 1], layout, n_rows


@jit
def _encode(
    targets: np.ndarray, starts: np.ndarray, passes: np.ndarray, layout: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The row that each target reads in each group, and which states may occur at all.

    Unused groups read row 0, which is always zero.
    """
    n_targets = targets.shape[1]
    codes = np.zeros((len(passes) - 1, n_targets, GROUPS_PER_PASS), dtype=np.uint16)
    seen = np.ones(starts[-1], dtype=np.bool_)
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
                    codes[current, target, group] = code[target] * ROW_WORDS
            if starts[locus + 1] - starts[locus] > _SPARSE_STATES:
                seen[starts[locus] : starts[locus + 1]] = False
                for target in range(n_targets):
                    seen[starts[locus] + states[target]] = True
    return codes, seen


@jit
def _look_up(
    scores: np.ndarray,
    tables: np.ndarray,
    n_states: np.ndarray,
    queries: np.ndarray,
    first: int,
    seen: np.ndarray,
) -> None:
    lanes, row, cell = scores.shape[2], 0, 0
    for locus in range(len(n_states)):
        size = n_states[locus]
        for _ in range(size):
            own = tables[cell : cell + size]
            for strip in range(len(scores) if seen[row] else 0):
                look_up(scores[strip, row], own, queries[locus, first + strip * lanes :][:lanes])
            row, cell = row + 1, cell + size


@jit
def _sweep(
    totals: np.ndarray,
    wanted: np.ndarray,
    rows: np.ndarray,
    codes: np.ndarray,
    scores: np.ndarray,
    seen: np.ndarray,
    starts: np.ndarray,
    passes: np.ndarray,
    layout: np.ndarray,
) -> None:
    targets = np.empty(totals.shape[1] + 1, np.int32)
    for strip in range(len(totals)):
        strip_totals, own, n_wanted = totals[strip], scores[strip], 0
        for target in range(totals.shape[1]):
            targets[n_wanted] = target
            n_wanted += wanted[strip, target]
        for current in range(len(passes) - 1 if n_wanted else 0):
            for locus in range(passes[current], passes[current + 1]):
                first_row, stride = layout[locus, 1], layout[locus, 2]
                # State 0 comes last, since its rows take the place of the earlier loci's.
                for score in range(starts[locus + 1] - 1, starts[locus] - 1, -1):
                    row = first_row + (score - starts[locus]) * stride
                    for earlier in range(stride if seen[score] else 0):
                        left = first_row + earlier if stride > 1 else 0
                        add_rows(rows, row + earlier, left, own, score)
            pass_codes = codes[current]
            for at in range(n_wanted):
                add_lookups(strip_totals, rows, pass_codes, targets[at])
