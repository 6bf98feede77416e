"""The mixture of classes from its definitions, one pair and one locus at a time."""

import itertools
import math

import numpy as np


def log_likelihood(ratios, m, f):
    """Of a pair that shares m through one side and f through the other."""
    k0, k2 = (1 - m) * (1 - f), m * f
    return sum(math.log(k0 + (1 - k0 - k2) * one + k2 * two) for one, two in ratios)


def shared_fractions(rng, n_meioses, chromosomes, morgans, n_pairs, n_places=40):
    """Two lines descend from one ancestor. A place is shared if both keep the same one copy."""
    switch = (1 - math.exp(-2 * morgans / n_places)) / 2
    shape = (n_meioses, n_pairs, chromosomes)
    sides = (
        rng.integers(2, size=(*shape, 1)) + (rng.random((*shape, n_places)) < switch).cumsum(3)
    ) % 2
    return ((sides[0] == sides[1]) & (sides[2:] == 0).all(axis=0)).mean(axis=(1, 2))


def means_by_em(likelihoods, seen, guess, prior_pairs, steps=3000):
    means = [1.0] * len(seen)
    for _ in range(steps):
        owned = [0.0] * len(seen)
        for row in likelihoods:
            joint = [own * mean for own, mean in zip(row, means, strict=True)]
            owned = [total + own / sum(joint) for total, own in zip(owned, joint, strict=True)]
        means = [
            (n + prior_pairs) / (p + prior_pairs / g)
            for n, p, g in zip(owned, seen, guess, strict=True)
        ]
    return means


def total_between(strata, ends, value):
    """The sum of a function of two samples, over the pairs between two strata."""
    pairs = itertools.combinations(range(len(strata)), 2)
    return sum(value(a, b) for a, b in pairs if sorted([strata[a], strata[b]]) == list(ends))


def longest_list(probabilities, false_share):
    ordered = sorted(probabilities, reverse=True)
    return max(n for n in range(len(ordered) + 1) if n - sum(ordered[:n]) <= false_share * n)


def strangers_sharing(rng, frequencies, n_pairs):
    """Twice the mean product of two unrelated samples' standardised SNPs."""
    p = np.asarray(frequencies)
    z = (rng.binomial(2, p, (2, n_pairs, len(p))) - 2 * p) / np.sqrt(2 * p * (1 - p))
    return 2 * (z[0] * z[1]).mean(axis=1)
