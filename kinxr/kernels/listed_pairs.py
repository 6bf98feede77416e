"""Double-precision scores and genotype comparisons for a list of pairs."""

import numpy as np

from kinxr.kernels.jit import jit

PAIR_COUNTS = ("n_loci", "n_mismatch", "n_incompatible")


@jit
def add_pair_scores(
    sums: np.ndarray,
    tables: np.ndarray,
    n_states: np.ndarray,
    states_0: np.ndarray,
    states_1: np.ndarray,
) -> None:
    """Add (loci, pairs) states to (terms, pairs) sums.

    Loci are added one by one, in order, so that no sum depends on where blocks begin.
    """
    for term in range(len(tables)):
        start = 0
        for locus in range(len(n_states)):
            size = n_states[locus]
            for pair in range(sums.shape[1]):
                cell = start + states_0[locus, pair] * size + states_1[locus, pair]
                sums[term, pair] += tables[term, cell]
            start += size * size


@jit
def compare_genotypes(
    states_0: np.ndarray, states_1: np.ndarray, state_alleles: np.ndarray
) -> np.ndarray:
    """Flags of shape (3, loci, pairs), in the order of ``PAIR_COUNTS``.

    A locus is shared when both are called, a mismatch when their genotypes also differ, and
    incompatible when they have no allele in common.
    """
    n_loci, n_pairs = states_0.shape
    flags = np.empty((3, n_loci, n_pairs), dtype=np.bool_)
    for locus in range(n_loci):
        for pair in range(n_pairs):
            left, right = states_0[locus, pair], states_1[locus, pair]
            a, b = state_alleles[left, 0], state_alleles[left, 1]
            c, d = state_alleles[right, 0], state_alleles[right, 1]
            shared = (left > 0) & (right > 0)
            flags[0, locus, pair] = shared
            flags[1, locus, pair] = shared & (left != right)
            flags[2, locus, pair] = shared & (a != c) & (a != d) & (b != c) & (b != d)
    return flags
