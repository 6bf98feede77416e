"""Per-locus tables with a score for every two states, which is its log likelihood ratio."""

import numpy as np

from kinxr.kernels.jit import jit


@jit
def log_ratio_tables(
    pair_probability: np.ndarray, n_genotypes: np.ndarray, kappas: np.ndarray
) -> np.ndarray:
    """One square table per locus and term, end to end, with a zero border for state 0.

    ``pair_probability`` is (cells, 3) and ``kappas`` is (terms, 2, loci, 3), numerator first.
    A pair of genotypes that the locus can never show scores 0.
    """
    tables = np.zeros((len(kappas), ((n_genotypes + 1) ** 2).sum()))
    for term in range(len(kappas)):
        cell = start = 0
        for locus in range(len(n_genotypes)):
            size = n_genotypes[locus] + 1
            for first in range(1, size):
                for second in range(1, size):
                    above = below = 0.0
                    for copies in range(3):
                        above += kappas[term, 0, locus, copies] * pair_probability[cell, copies]
                        below += kappas[term, 1, locus, copies] * pair_probability[cell, copies]
                    if pair_probability[cell, 0] > 0:
                        tables[term, start + first * size + second] = np.log(above / below)
                    cell += 1
            start += size * size
    return tables


@jit
def with_missing_state(cells: np.ndarray, n_states: np.ndarray) -> np.ndarray:
    """Square tables of genotypes as tables of states, with a zero border."""
    tables, cell, start = np.zeros((n_states**2).sum()), 0, 0
    for size in n_states:
        for first in range(1, size):
            for second in range(1, size):
                tables[start + first * size + second], cell = cells[cell], cell + 1
        start += size * size
    return tables
