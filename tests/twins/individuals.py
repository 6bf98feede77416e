"""Λ of two samples that have their own frequencies, by listing both members' true genotypes."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass

NULL = "null"


@dataclass
class Member:
    """One sample at one locus. Its ``likelihoods`` are by sorted pair of visible alleles."""

    visible: list
    null: float
    dropout: float
    inbreeding: float
    likelihoods: dict

    @property
    def alleles(self):
        return {a: p * (1 - self.null) for a, p in enumerate(self.visible)} | {NULL: self.null}

    def given(self, copy):
        """The chance of each genotype, if one copy is known."""
        chances = defaultdict(float, {frozenset([copy]): self.inbreeding})
        for other, p in self.alleles.items():
            chances[frozenset([copy, other])] += (1 - self.inbreeding) * p
        return chances

    @property
    def genotypes(self):
        chances = defaultdict(float)
        for copy, p in self.alleles.items():
            for genotype, chance in self.given(copy).items():
                chances[genotype] += p * chance
        return chances

    def evidence(self, genotype):
        seen = sorted(genotype - {NULL})
        a, b = seen[0], seen[-1]
        either = (self.likelihoods[a, a] + self.likelihoods[b, b]) / 2
        return (1 - self.dropout) * self.likelihoods[a, b] + self.dropout * either


def coupled(first, second):
    """Two draws that have these chances, and are equal as often as they can be."""
    common = {state: min(first[state], second[state]) for state in first}
    rest = sum(first[state] - common[state] for state in first)
    return {
        (a, b): (a == b) * common[a]
        + ((first[a] - common[a]) * (second[b] - common[b]) / rest if rest > 0 else 0)
        for a, b in itertools.product(first, second)
    }


def true_genotypes(first, second, shared):
    """The chance of both members' true genotypes, given the copies that they share."""
    if shared == 2:
        return coupled(first.genotypes, second.genotypes)
    if shared == 0:
        both = itertools.product(first.genotypes.items(), second.genotypes.items())
        return {(g, h): p * q for (g, p), (h, q) in both}
    chances = defaultdict(float)
    for (a, b), chance in coupled(first.alleles, second.alleles).items():
        for (g, p), (h, q) in itertools.product(first.given(a).items(), second.given(b).items()):
            chances[g, h] += chance * p * q
    return chances


def given_sharing(first, second):
    """P(both members' evidence | both are called, and they share 0, 1 or 2 copies)."""
    found = []
    for shared in range(3):
        chances = true_genotypes(first, second, shared)
        called = {pair: p for pair, p in chances.items() if {NULL} not in pair}
        total = sum(p * first.evidence(g) * second.evidence(h) for (g, h), p in called.items())
        found.append(total / sum(called.values()))
    return found


def locus_log_lr(chances, kappa):
    ratio = sum(k * chance for k, chance in zip(kappa, chances, strict=True)) / chances[0]
    return math.log(ratio) if ratio > 0 else -math.inf


def own_frequencies(means, slopes, ancestry, floor):
    values = [
        max(mean + sum(s * x for s, x in zip(own, ancestry, strict=True)), floor * mean)
        for mean, own in zip(means, slopes, strict=True)
    ]
    return [value / sum(values) for value in values]


def pc_relate(first, second, p, q):
    """Conomos and others' kinship from dosages, with None for no call, and own frequencies."""
    shared = [own for own in zip(first, second, p, q, strict=True) if None not in own]
    above = sum((g - 2 * a) * (h - 2 * b) for g, h, a, b in shared)
    return above / (4 * sum(math.sqrt(a * (1 - a) * b * (1 - b)) for _, _, a, b in shared))
