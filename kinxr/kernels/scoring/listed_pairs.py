"""Double-precision scores and genotype comparisons for a list of pairs.

``states`` is (loci, samples), and ``columns`` is (2, pairs): the two samples of each pair.
"""

import numpy as np

from kinxr.kernels.jit import jit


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
    first, second = columns[0], columns[1]
    cells = np.empty(len(first), dtype=np.uint32)
    start = 0
    for locus in range(len(n_states)):
        size, row = n_states[locus], states[locus]
        for pair in range(len(cells)):
            cells[pair] = row[first[pair]] * size + row[second[pair]]
        for term in range(len(tables)):
            table, out = tables[term, start:], sums[term]
            for pair in range(len(cells)):
                out[pair] += table[cells[pair]]
        start += size * size


@jit
def add_pair_counts(
    counts: np.ndarray, states: np.ndarray, columns: np.ndarray, state_alleles: np.ndarray
) -> None:
    """Add a block of loci to (3, pairs) counts of shared, mismatched and incompatible loci.

    A locus is shared when both are called, a mismatch when their genotypes also differ, and
    incompatible when they have no allele in common.
    """
    first, second = columns[0], columns[1]
    for row in states:
        for pair in range(len(first)):
            left, right = row[first[pair]], row[second[pair]]
            a, b = state_alleles[left, 0], state_alleles[left, 1]
            c, d = state_alleles[right, 0], state_alleles[right, 1]
            shared = (left > 0) & (right > 0)
            counts[0, pair] += shared
            counts[1, pair] += shared & (left != right)
            counts[2, pair] += shared & (a != c) & (a != d) & (b != c) & (b != d)
