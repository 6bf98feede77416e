"""Each call's likelihoods and each sample's own frequencies, as (loci, values, samples) arrays."""

import numpy as np

from kinxr.kernels.jit import jit


@jit
def call_likelihoods(
    states: np.ndarray, errors: np.ndarray, starts: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The chance of each call given each of ``size`` true genotypes, and which calls count.

    ``starts`` are where the loci's error matrices begin. A call that cannot occur does not count.
    """
    values = np.empty((len(states), size, states.shape[1]))
    called = np.empty(states.shape, np.bool_)
    columns, can_occur = np.ones((size, size + 1)), np.zeros(size + 1, np.bool_)
    for locus in range(len(states)):
        matrix = errors[starts[locus] : starts[locus] + size * size]
        for state in range(1, size + 1):
            column = matrix[state - 1 :: size]
            can_occur[state] = column.max() > 0
            for genotype in range(size):
                columns[genotype, state] = column[genotype] if can_occur[state] else 1.0
        own = states[locus]
        for sample in range(len(own)):
            called[locus, sample] = can_occur[own[sample]]
        for genotype in range(size):
            out, row = values[locus, genotype], columns[genotype]
            for sample in range(len(own)):
                out[sample] = row[own[sample]]
    return values, called


def own_frequencies(
    means: np.ndarray, slopes: np.ndarray, ancestry: np.ndarray, floor: float
) -> np.ndarray:
    """From (loci, alleles) means, their slopes, and the (samples, components) ancestry."""
    shifts = slopes.reshape(means.size, slopes.shape[2]) @ ancestry.T
    shifts = shifts.reshape(*means.shape, len(ancestry))
    if ancestry.shape[1]:
        _add_means(shifts, np.ascontiguousarray(means), floor)
    else:
        shifts[:] = means[:, :, None]
    return shifts


@jit
def _add_means(values: np.ndarray, means: np.ndarray, floor: float) -> None:
    totals = np.empty(values.shape[2])
    for locus in range(len(values)):
        totals.fill(1e-300)
        for allele in range(values.shape[1]):
            row, mean = values[locus, allele], means[locus, allele]
            for sample in range(len(row)):
                row[sample] = max(mean + row[sample], floor * mean)
                totals[sample] += row[sample]
        for allele in range(values.shape[1]):
            row = values[locus, allele]
            for sample in range(len(row)):
                row[sample] /= totals[sample]
