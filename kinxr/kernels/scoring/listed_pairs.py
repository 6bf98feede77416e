"""Double-precision scores and genotype comparisons for a list of pairs.

``states`` is (loci, samples), and ``columns`` is (2, pairs): the two samples of each pair. A few
loci at a time are turned so that each sample's lie together, and stay in a cache.
"""

import numpy as np

from kinxr.kernels.jit import jit

_SCORED_LOCI, _COUNTED_LOCI = 128, 512


@jit
def _turn(states: np.ndarray, out: np.ndarray) -> None:
    """``out[:, : len(states)] = states.T``."""
    for first in range(0, states.shape[1], 32):
        for locus in range(len(states)):
            row, own = states[locus, first : first + 32], out[first:]
            for sample in range(len(row)):
                own[sample, locus] = row[sample]


@jit
def add_pair_scores(
    sums: np.ndarray,
    tables: np.ndarray,
    n_states: np.ndarray,
    states: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Add a block of loci to (terms, pairs) sums.

    Loci are added one by one, in order, so that no sum depends on where blocks begin.
    """
    turned, last = np.empty((states.shape[1], _SCORED_LOCI), np.uint16), columns.shape[1] - 1
    cells = np.empty((4, _SCORED_LOCI), np.uint32)
    starts, sizes, end = np.empty(_SCORED_LOCI, np.uint32), np.empty(_SCORED_LOCI, np.uint32), 0
    for first in range(0, len(states), _SCORED_LOCI):
        _turn(states[first : first + _SCORED_LOCI], turned)
        n_loci = min(len(states) - first, _SCORED_LOCI)
        for locus in range(n_loci):
            starts[locus], sizes[locus] = end, n_states[first + locus]
            end += n_states[first + locus] ** 2
        # Four sums run side by side, where one would wait on itself. The last pair fills any gap.
        for top in range(0, last + 1, 4):
            for lane in range(4):
                one, other = columns[0, min(top + lane, last)], columns[1, min(top + lane, last)]
                for locus in range(n_loci):
                    row = np.uint32(turned[one, locus] * sizes[locus])
                    cells[lane, locus] = starts[locus] + row + turned[other, locus]
            i, j, k = min(top + 1, last), min(top + 2, last), min(top + 3, last)
            for term in range(len(tables)):
                a, b, c, d = sums[term, top], sums[term, i], sums[term, j], sums[term, k]
                for locus in range(n_loci):
                    a, b = a + tables[term, cells[0, locus]], b + tables[term, cells[1, locus]]
                    c, d = c + tables[term, cells[2, locus]], d + tables[term, cells[3, locus]]
                sums[term, top], sums[term, i], sums[term, j], sums[term, k] = a, b, c, d


@jit
def add_pair_counts(
    counts: np.ndarray, states: np.ndarray, columns: np.ndarray, state_alleles: np.ndarray
) -> None:
    """Add a block of loci to (3, pairs) counts of shared, mismatched and incompatible loci.

    A locus is shared when both are called, a mismatch when their genotypes also differ, and
    incompatible when they have no allele in common.
    """
    low, high = np.empty((2, states.shape[1], _COUNTED_LOCI), np.int8)
    for first in range(0, len(states), _COUNTED_LOCI):
        n_loci = min(len(states) - first, _COUNTED_LOCI)
        for start in range(0, states.shape[1], 32):
            for locus in range(n_loci):
                row = states[first + locus]
                for sample in range(start, min(start + 32, len(row))):
                    at, state = np.uint64(sample), row[np.uint64(sample)]
                    low[at, locus], high[at, locus] = (
                        state_alleles[state, 0],
                        state_alleles[state, 1],
                    )
        for pair in range(columns.shape[1]):
            one, other = columns[0, pair], columns[1, pair]
            shared = differ = apart = np.int16(0)
            for locus in range(n_loci):
                a, b = low[one, locus], high[one, locus]
                c, d = low[other, locus], high[other, locus]
                both = (a >= 0) & (c >= 0)
                shared = np.int16(shared + both)
                differ = np.int16(differ + (both & ((a != c) | (b != d))))
                apart = np.int16(apart + (both & (a != c) & (a != d) & (b != c) & (b != d)))
            counts[0, pair] += shared
            counts[1, pair] += differ
            counts[2, pair] += apart
