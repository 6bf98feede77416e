"""The measures of a fit, call by call and from their definitions."""

import itertools

import numpy as np


def call_measures(likelihood, frequencies, weights):
    """A call's residual copies and pairing. ``likelihood`` maps (low, high) alleles to a value."""
    alleles, copies, pairing, total = np.eye(len(frequencies)), 0, 0, 0
    for a, b in itertools.product(range(len(frequencies)), repeat=2):
        chance = frequencies[a] * frequencies[b] * likelihood[min(a, b), max(a, b)]
        first, second = alleles[a] - frequencies, alleles[b] - frequencies
        copies, total = copies + chance * (first + second), total + chance
        pairing += chance * (weights * first * second).sum()
    return copies / total, pairing / total


def kinship(dosages):
    """Of complete (loci, samples) SNPs, each weighed as the fit weighs it."""
    p = dosages.mean(axis=1) / 2
    weights = 1 / (p + 0.02) + 1 / (1.02 - p)
    n = dosages.shape[1]
    products = [
        sum(
            w * (row[i] - 2 * q) * (row[j] - 2 * q)
            for w, q, row in zip(weights, p, dosages, strict=True)
        )
        for i, j in itertools.product(range(n), repeat=2)
    ]
    return np.reshape(products, (n, n)) / (4 * weights * p * (1 - p)).sum()


def least_squares(dosages, columns, weights):
    """Each sample's own frequencies, by one weighted regression for each locus."""
    design = np.column_stack([np.ones(len(weights)), columns])
    roots = np.sqrt(weights)
    return np.array(
        [design @ np.linalg.lstsq(design * roots[:, None], row / 2 * roots)[0] for row in dosages]
    )
