"""An offspring's likelihood given its relatives', by listing everyone's true genotypes.

Each function takes ``Member``s at one locus, and gives a ratio to the offspring's own likelihood.
"""

import itertools
from collections import defaultdict

from tests.twins.individuals import NULL


def genotypes_given_evidence(member):
    """One that has no likelihoods was not called."""
    chances = dict(member.genotypes)
    if member.likelihoods:
        chances = {g: p * member.evidence(g) for g, p in chances.items() if g != {NULL}}
    return {genotype: p / sum(chances.values()) for genotype, p in chances.items()}


def _copies(genotype):
    return list(genotype) * (2 // len(genotype))


def _ratio(offspring, chances):
    """From the chance of each of its genotypes, of which two null alleles give no call."""

    def likelihood(chances):
        called = {genotype: p for genotype, p in chances.items() if genotype != {NULL}}
        return sum(p * offspring.evidence(g) for g, p in called.items()) / sum(called.values())

    return likelihood(chances) / likelihood(offspring.genotypes) if offspring.likelihoods else 1.0


def _mated(couples):
    chances = defaultdict(float)
    for mother, father, chance in couples:
        for copies in itertools.product(_copies(mother), _copies(father)):
            chances[frozenset(copies)] += chance / 4
    return chances


def of_couple(offspring, mother, father):
    both = itertools.product(*(genotypes_given_evidence(own).items() for own in (mother, father)))
    return _ratio(offspring, _mated((g, h, p * q) for (g, p), (h, q) in both))


def of_selfing(offspring, parent):
    return _ratio(offspring, _mated((g, g, p) for g, p in genotypes_given_evidence(parent).items()))


def of_one_parent(offspring, parent):
    chances = defaultdict(float)
    for genotype, p in genotypes_given_evidence(parent).items():
        for copy in _copies(genotype):
            for own, q in offspring.given(copy).items():
                chances[own] += p * q / 2
    return _ratio(offspring, chances)


def of_duplicate(offspring, other):
    return _ratio(offspring, genotypes_given_evidence(other))


def of_full_sib(offspring, mother, sib):
    """The father is unsampled, and has the sib's frequencies."""
    couples = []
    for (g, p), (h, q) in itertools.product(
        genotypes_given_evidence(mother).items(), sib.genotypes.items()
    ):
        young = [own for own in _mated([(g, h, 1.0)]).items() if own[0] != {NULL}]
        couples.append((g, h, p * q * sum(r * sib.evidence(own) for own, r in young)))
    return _ratio(offspring, _mated(couples))
