"""The likelihood of a sample into which another's alleles have leaked.

A leak shows one allele of each sample. It is of three kinds: it adds to a homozygote where the
donor has one foreign copy, or two, or it changes a heterozygote. The chance of the sample's
evidence is a weighted sum of 24 terms: for 0, 1 or 2 copies shared by descent, for no leak and the
change that each kind makes, and for no dropout and the change that dropout makes.
"""

import functools
from typing import NamedTuple

import numpy as np

from kinxr.kernels.genotypes import genotype_alleles

_MOST_STEPS, _CONVERGED = 50, 0.002
# The bounds of dropout and of the three numbers that describe a leak. Reads show one foreign copy
# about half as often as two, and seldom hide the greater part of a mixture. Without these bounds,
# and a prior on dropout, a leak could do all that a parent does.
_LEAST, _MOST = (0, 0, 1 / 3, 0), (1, 1, 1, 1 / 8)


class Leaks(NamedTuple):
    """What can happen to the genotypes of a locus with some number of alleles."""

    sides: tuple[np.ndarray, np.ndarray]
    genotype: np.ndarray
    """That of any two alleles."""
    dropping: np.ndarray
    """(true, seen) the change in chances when one allele drops out."""

    @classmethod
    @functools.cache
    def of(cls, n_alleles: int) -> "Leaks":
        first, second = genotype_alleles(n_alleles)
        genotype, every = np.zeros((n_alleles, n_alleles), int), np.eye(len(first))
        genotype[first, second] = genotype[second, first] = np.arange(len(first))
        dropping = (every[genotype[first, first]] + every[genotype[second, second]]) / 2 - every
        return cls((first, second), genotype, dropping)

    def prior(self, frequencies: np.ndarray) -> np.ndarray:
        first, second = self.sides
        found: np.ndarray = frequencies[:, first] * frequencies[:, second]
        found[:, first != second] *= 2
        return found

    def hidden_heterozygotes(self, likelihoods: np.ndarray) -> np.ndarray:
        """For each seeming homozygote, the chance that a heterozygote read so would seem one."""
        is_het = np.not_equal(*self.sides)
        own = likelihoods[~is_het[likelihoods.argmax(axis=1)]]
        return np.minimum(2 * (own * is_het).max(axis=1) / np.maximum(own.max(axis=1), 1e-300), 1)

    def terms(self, likelihoods: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """(3, 24, a partner's genotype, loci), over the chance of the evidence if it were clean.

        The partner is the donor; or it is not, and is kin of the sample; or it is kin of the donor.
        """
        prior = self.prior(frequencies)
        given = self._given(frequencies)
        seen = self._seen(likelihoods) / np.maximum((prior * likelihoods).sum(axis=1), 1e-12)
        found = [
            np.einsum("kxyl,jdxyl->kjdyl", given, seen),
            np.einsum("kxyl,jdxl->kjdyl", given, np.einsum("jdxzl,lz->jdxl", seen, prior)),
            np.einsum("kzyl,jdzl->kjdyl", given, np.einsum("jdxzl,lx->jdzl", seen, prior)),
        ]
        return np.reshape(found, (3, 24, prior.shape[1], -1))

    def _given(self, frequencies: np.ndarray) -> np.ndarray:
        """(shared copies, genotype, a relative's genotype, loci) chances."""
        prior = self.prior(frequencies).T
        found, every = np.zeros((3, len(prior), *prior.shape)), np.arange(len(prior))
        found[0], found[2, every, every] = prior[:, None], 1
        for shared in self.sides:
            found[1, self.genotype[shared], every[:, None]] += frequencies.T / 2
        return found

    def _seen(self, likelihoods: np.ndarray) -> np.ndarray:
        """(leaks, dropout, own genotype, donor's genotype, loci)."""
        (first, second), values = self.sides, likelihoods.T
        a, b, c, d = first[:, None], second[:, None], first[None], second[None]
        mixed = np.mean([values[self.genotype[x, y]] for x in (a, b) for y in (c, d)], axis=0)
        kept = np.broadcast_to(values[:, None], mixed.shape)
        is_same, overlaps = (a == c) & (b == d), (a == c) | (a == d)
        kinds = [2 * ((a == b) & overlaps), (a == b) & ~overlaps, (a != b) & ~is_same]
        terms = np.stack([kept, *(kind[..., None] * (mixed - kept) for kind in kinds)])
        dropped = self.dropping @ terms.reshape(4, len(values), -1)
        return np.stack([terms, dropped.reshape(terms.shape)], axis=1)


def weights_of(points: np.ndarray) -> np.ndarray:
    """What weighs the terms, at each row of six numbers.

    They are the sharing through either parent, the dropout, the chance that two foreign copies
    show, and as shares of that, the chances that one does and that a heterozygote is changed.
    """
    m, f, dropout, leak, single, hiding = points.T
    kappas = [(1 - m) * (1 - f), m + f - 2 * m * f, m * f]
    leaks = [m**0, leak * single, leak, leak * hiding]
    return np.einsum("kn,jn,dn->nkjd", kappas, leaks, [m**0, dropout]).reshape(-1, 24)


def highest_support(terms: np.ndarray, sharing: tuple[float, float], usual_dropout: float) -> float:
    """The greatest log likelihood with up to so much sharing, by Fisher's scoring.

    It includes an exponential prior on dropout, of that mean.
    """
    lower, upper = np.array([0, 0, *_LEAST]), np.array([*sharing, *_MOST])
    # Equal sharing through both parents would stay equal, so the start is lopsided.
    point = lower + (upper - lower) * [0.6, 0.1, 0.1, 0.4, 0.5, 0.5]
    cost = np.eye(6)[2] / usual_dropout

    def chances(point: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(weights_of(point[None])[0] @ terms, 1e-12))

    value = np.log(chances(point)).sum() - cost @ point
    for _ in range(_MOST_STEPS):
        # Each weight is linear in each number, so a step of 1 gives the slope.
        slopes = weights_of(point + np.eye(6)) - weights_of(point[None])
        scores = slopes @ terms / chances(point)
        slope, curvature = scores.sum(axis=1) - cost, scores @ scores.T + np.eye(6)
        step = _bounded_step(slope, curvature, lower - point, upper - point)
        while step @ slope > _CONVERGED:
            if (reached := np.log(chances(point + step)).sum() - cost @ (point + step)) > value:
                point, value = point + step, reached
                break
            step /= 2
        else:
            break
    return float(value)


def _bounded_step(
    slope: np.ndarray, curvature: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Newton's step, in which each number that meets a bound on the way stays there."""
    step, free = np.zeros(len(slope)), np.where(slope > 0, upper > 0, lower < 0)
    while free.any():
        more = np.linalg.solve(curvature[free][:, free], (slope - curvature @ step)[free])
        room = np.where(more > 0, upper[free], lower[free]) - step[free]
        share = np.divide(room, more, out=np.full(len(more), np.inf), where=more != 0)
        step[free] += min(share.min(), 1) * more
        if share.min() >= 1:
            break
        free[np.flatnonzero(free)[share.argmin()]] = False
    return step
