"""Per-locus tables with a score for every two states: log likelihood ratios, and KING's."""

import numpy as np

from kinxr.kernels.jit import jit

MOMENTS = ("mean", "variance", "third", "slope")
# An impossible genotype needs a finite score, and theory is given the same one.
_LIMIT = 12.0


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
def centred_tables(
    scores: np.ndarray, cells: np.ndarray, n_genotypes: np.ndarray, state_alleles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Tables less their mean in unrelated pairs, and their (loci, tables, ``MOMENTS``).

    Two tables follow those of ``scores``. One is the numerator of KING's robust kinship, which
    needs no centring: its mean is 0 in unrelated members of any one population. The last holds the
    first table's variance wherever both are called, and has no moments. The slope is what one
    shared copy adds to a mean.
    """
    n_scores = len(scores) + 1
    tables = np.zeros((n_scores + 1, scores.shape[1]))
    moments = np.zeros((len(n_genotypes), n_scores, len(MOMENTS)))
    for row in range(n_scores):
        table, first_cell, start = tables[row], 0, 0
        for locus in range(len(n_genotypes)):
            size, cell = n_genotypes[locus] + 1, first_cell
            mean = square = cube = related = 0.0
            for first in range(1, size):
                a, b = state_alleles[first, 0], state_alleles[first, 1]
                for second in range(1, size):
                    place = start + first * size + second
                    if row < len(scores):
                        value = min(max(scores[row, place], -_LIMIT), _LIMIT)
                    else:
                        c, d = state_alleles[second, 0], state_alleles[second, 1]
                        matches = int(a == c) + int(a == d) + int(b == c) + int(b == d)
                        value = 2.0 * (int(a != b) + int(c != d)) + matches - 4
                    table[place], mass = value, cells[cell, 0] * value
                    mean, square, cube = mean + mass, square + mass * value, cube + mass * value**2
                    related += cells[cell, 1] * value
                    cell += 1
            variance = max(square - mean**2, 0.0)
            own = moments[locus, row]
            own[0], own[1], own[3] = mean, variance, related - mean
            own[2] = cube - 3 * mean * variance - mean**3
            for first in range(1, size):
                for place in range(start + first * size + 1, start + (first + 1) * size):
                    table[place] -= mean if row < len(scores) else 0.0
                    if row == 0:
                        tables[n_scores, place] = variance
            first_cell, start = cell, start + size * size
    return tables, moments
