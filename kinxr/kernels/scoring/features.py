"""A pair's likelihood ratio at a locus, as a constant plus a product of the members' features.

With weights v, the ratio against unrelated is κ0 + κ1 Σ p[a] u[a] u'[a] + κ2 Σ P(g) v[g] v'[g],
where u[a] is the mean weight of the genotypes that carry allele a. At two alleles this equals
1 + (κ1/2 + κ2) z z' + κ2 d d', which has fewer features but loses precision near 0.
"""

import numpy as np

from kinxr.kernels.jit import jit

_SAFE_FROM_ZERO = 0.05


@jit
def ratio_basis(
    frequencies: np.ndarray, n_alleles: np.ndarray, kappas: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(features, genotypes) rows that act on weights, each locus's first row, and its constant."""
    widest = n_alleles.max() * (n_alleles.max() + 1) // 2
    basis = np.zeros(((n_alleles * (n_alleles + 3) // 2).sum(), widest))
    starts, constants = np.zeros(len(n_alleles) + 1, dtype=np.int64), np.empty(len(n_alleles))
    for locus in range(len(n_alleles)):
        p, size, row = frequencies[locus], n_alleles[locus], starts[locus]
        none, one, both = kappas[locus, 0], kappas[locus, 1], kappas[locus, 2]
        constants[locus] = none
        if p.max() == 0:
            constants[locus] = 1.0
        elif size == 2 and none >= _SAFE_FROM_ZERO:
            constants[locus] = 1.0
            scale = np.sqrt((one / 2 + both) * 2 * p[0] * p[1])
            basis[row, 0], basis[row, 1] = -scale * p[0], scale * (p[0] - p[1])
            basis[row, 2] = scale * p[1]
            row += 1
            if both > 0:
                scale = np.sqrt(both) * p[0] * p[1]
                basis[row, 0], basis[row, 1], basis[row, 2] = scale, -2 * scale, scale
                row += 1
        else:
            for allele in range(size if one > 0 else 0):
                for other in range(size):
                    low, high = min(allele, other), max(allele, other)
                    basis[row, high * (high + 1) // 2 + low] = np.sqrt(one * p[allele]) * p[other]
                row += 1
            for high in range(size if both > 0 else 0):
                for low in range(high + 1):
                    prior = p[low] * p[high] * (1 if low == high else 2)
                    basis[row, high * (high + 1) // 2 + low] = np.sqrt(both * prior)
                    row += 1
        starts[locus + 1] = row
    return basis[: starts[-1]], starts, constants


@jit
def features_of(weights: np.ndarray, basis: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The (features, samples) of (loci, genotypes, samples) weights."""
    features = np.zeros((len(basis), weights.shape[2]))
    for locus in range(len(weights)):
        for row in range(starts[locus], starts[locus + 1]):
            for genotype in range(basis.shape[1]):
                factor, own, out = basis[row, genotype], weights[locus, genotype], features[row]
                for sample in range(len(out) if factor != 0 else 0):
                    out[sample] += factor * own[sample]
    return features


@jit
def multiply_pairs(
    out: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
    constants: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Fill (loci, pairs) with the ratios of the (2, pairs) columns."""
    first, second = columns[0], columns[1]
    for locus in range(len(constants)):
        own = out[locus]
        own[: len(first)] = constants[locus]
        for row in range(starts[locus], starts[locus + 1]):
            values = features[row]
            for pair in range(len(first)):
                own[pair] += values[first[pair]] * values[second[pair]]
