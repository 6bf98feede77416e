"""Likelihoods of one pair, by listing every sequence of shared copies and every gene copy."""

import itertools
import math

import numpy as np

from tests.twins.inheritance import sharing_along


def given_sharing(frequencies, first, second):
    """P(two members' evidence | 0, 1, 2 shared copies), from likelihoods in VCF order."""

    def of(likelihoods, a, b):
        return likelihoods[max(a, b) * (max(a, b) + 1) // 2 + min(a, b)]

    return [
        sum(
            math.prod(frequencies[allele] for allele in copies)
            * of(first, *copies[:2])
            * of(second, *copies[:shared], *copies[2:])
            for copies in itertools.product(range(len(frequencies)), repeat=4 - shared)
        )
        for shared in range(3)
    ]


def weighted_paths(name, gaps, chances):
    """Each sequence of shared copies, with its prior times the data's (loci, 3) chances."""
    paths = {(2,) * len(chances): 1} if name == "MZ" else sharing_along(name, gaps)
    return {
        path: prior * math.prod(own[n] / own[0] for own, n in zip(chances, path, strict=True))
        for path, prior in paths.items()
    }


def linked_log_lr(name, gaps, chances):
    total = sum(weighted_paths(name, gaps, chances).values())
    return math.log(total) if total else -math.inf


def posterior_copies(name, gaps, chances):
    posterior = np.zeros((len(chances), 3))
    for path, weight in weighted_paths(name, gaps, chances).items():
        posterior[np.arange(len(path)), path] += weight
    return posterior / posterior[0].sum()


def likeliest_frequency(likelihoods):
    """The second allele's, by golden-section search, from (samples, 3) likelihoods."""

    def loglik(p):
        return np.log(likelihoods @ [(1 - p) ** 2, 2 * p * (1 - p), p**2]).sum()

    low, high = 0.0, 1.0
    for _ in range(60):
        left, right = high - 0.618 * (high - low), low + 0.618 * (high - low)
        low, high = (low, right) if loglik(left) > loglik(right) else (left, high)
    return low
