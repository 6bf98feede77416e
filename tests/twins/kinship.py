"""Λ of one pair, by loops over genotypes. A genotype is a sorted tuple of alleles, or None."""

import functools
import itertools
import math
from collections import Counter

KAPPAS = {
    "MZ": (0, 0, 1),
    "PO": (0, 1, 0),
    "FS": (0.25, 0.5, 0.25),
    "HS": (0.5, 0.5, 0),
    "GP": (0.5, 0.5, 0),
    "AN": (0.5, 0.5, 0),
    "DFC": (0.5625, 0.375, 0.0625),
    "FC": (0.75, 0.25, 0),
    "HAN": (0.75, 0.25, 0),
    "HFC": (0.875, 0.125, 0),
    "U": (1, 0, 0),
}


def genotypes_of(calls):
    """For each locus and sample of a (loci, samples, 2) array, a genotype."""
    return [[tuple(sorted(c)) if min(c) >= 0 else None for c in locus] for locus in calls.tolist()]


def count_frequencies(genotypes):
    copies = Counter(allele for genotype in genotypes if genotype for allele in genotype)
    return {allele: n / copies.total() for allele, n in sorted(copies.items())}


class Locus:
    """One locus under the TGIE error model."""

    def __init__(self, frequencies, error):
        self.p = {allele: p for allele, p in frequencies.items() if p > 0}
        self.error = error
        self.genotypes = list(itertools.combinations_with_replacement(sorted(self.p), 2))
        self.joint = functools.cache(self._joint)

    def hardy_weinberg(self, genotype):
        a, b = genotype
        return self.p[a] * self.p[b] * (1 if a == b else 2)

    def read(self, true, seen):
        true = tuple(sorted(true))
        if len(self.genotypes) == 1:
            return 1.0
        if true == seen:
            return 1 - self.error
        return self.error * self.hardy_weinberg(seen) / (1 - self.hardy_weinberg(true))

    def _joint(self, first, second, shared):
        """P(two observed genotypes | shared copies), summed over the distinct gene copies."""
        total = 0.0
        for copies in itertools.product(self.p, repeat=4 - shared):
            own, other = copies[:2], copies[:shared] + copies[2:]
            chance = math.prod(self.p[allele] for allele in copies)
            total += chance * self.read(own, first) * self.read(other, second)
        return total

    def can_score(self, genotype):
        return genotype is not None and set(genotype) <= set(self.p)

    def likelihood(self, first, second, kappa):
        return sum(k * self.joint(first, second, shared) for shared, k in enumerate(kappa))


def log(x):
    return math.log(x) if x > 0 else -math.inf


def shared_loci(loci, first, second):
    return [
        (number, locus, a, b)
        for number, (locus, a, b) in enumerate(zip(loci, first, second, strict=True))
        if locus.can_score(a) and locus.can_score(b)
    ]


def log_likelihood(shared, hypothesis):
    """A hypothesis is a name, a list of kappas by locus, or a dict of names and weights."""
    if isinstance(hypothesis, dict):
        logs = {name: log_likelihood(shared, name) for name in hypothesis}
        top = max(logs.values())
        if top == -math.inf:
            return top
        return top + math.log(sum(w * math.exp(logs[name] - top) for name, w in hypothesis.items()))
    return sum(
        log(
            locus.likelihood(
                a, b, KAPPAS[hypothesis] if isinstance(hypothesis, str) else hypothesis[n]
            )
        )
        for n, locus, a, b in shared
    )


def log_lr(loci, first, second, numerator, denominator):
    shared = shared_loci(loci, first, second)
    if not shared:
        return math.nan
    return log_likelihood(shared, numerator) - log_likelihood(shared, denominator)


def pair_counts(loci, first, second):
    """The loci shared, mismatched, and without an allele in common."""
    shared = [(a, b) for _, _, a, b in shared_loci(loci, first, second)]
    return len(shared), sum(a != b for a, b in shared), sum(not set(a) & set(b) for a, b in shared)


class Cohort:
    """An array of calls, with frequencies counted in it unless they are given."""

    def __init__(self, calls, error=0.005, frequencies=None):
        by_locus = genotypes_of(calls)
        frequencies = frequencies or [count_frequencies(genotypes) for genotypes in by_locus]
        self.loci = [Locus(own, error) for own in frequencies]
        self.samples = list(zip(*by_locus, strict=True))

    def log_lr(self, i, j, numerator, denominator):
        return log_lr(self.loci, self.samples[i], self.samples[j], numerator, denominator)

    def counts(self, i, j):
        return pair_counts(self.loci, self.samples[i], self.samples[j])

    def matrix(self, numerator, denominator):
        everyone = range(len(self.samples))
        return [[self.log_lr(i, j, numerator, denominator) for j in everyone] for i in everyone]
