"""Which parent half sibs have in common, by listing the copies that all three parents have."""

import itertools
import math

import numpy as np

from tests.twins.kinship import Locus


def _chance_of_calls(frequencies, error, calls, are_male, source):
    """At one X locus. ``source`` is "father", or whether one mother gave both the same copy."""
    read, total = Locus(dict(enumerate(frequencies)), error).read, 0.0
    for copies in itertools.product(range(len(frequencies)), repeat=4):
        maternal, paternal = list(copies[:2]), list(copies[2:])
        if source == "father":
            paternal[1] = paternal[0]
        elif source:
            maternal[1] = maternal[0]
        chance = math.prod(frequencies[copy] for copy in copies)
        for call, is_male, one, other in zip(calls, are_male, maternal, paternal, strict=True):
            chance *= read(tuple(sorted([one, one if is_male else other])), tuple(call))
        total += chance
    return total


def side_log(frequencies, error, calls, are_male, parts):
    """Maternal against paternal, if each locus falls at random in the part that is shared."""
    chances = {
        source: [
            _chance_of_calls(own, error, pair, are_male, source)
            for own, pair in zip(frequencies, calls, strict=True)
        ]
        for source in ("father", True, False)
    }
    maternal = 0.0
    for part, chance in parts.items():
        for shared in itertools.product([True, False], repeat=len(calls)):
            maternal += chance * math.prod(
                (part if own else 1 - part) * chances[own][at] for at, own in enumerate(shared)
            )
    return math.log(maternal / math.prod(chances["father"]))


def simulated_parts(morgans, n_pairs, rng):
    """The part of a chromosome that each of some pairs of one parent's gametes share."""
    parts = []
    for _ in range(n_pairs):
        crossovers = np.sort(rng.random(rng.poisson(morgans, 2).sum()))
        pieces = np.diff([0, *crossovers, 1])
        parts.append(pieces[rng.integers(2) :: 2].sum())
    return np.array(parts)


def haplotype_ratio(alleles, counted, first, second, miscall):
    def ratio(own, other):
        sites = [at for at in range(len(alleles[own])) if min(alleles[[own, other], at]) >= 0]

        def as_copy_of(source):
            return miscall ** sum(alleles[source, at] not in (-1, alleles[own, at]) for at in sites)

        everyone = {*counted, own, other}
        return as_copy_of(other) / (sum(map(as_copy_of, everyone)) / len(everyone))

    return (ratio(first, second) + ratio(second, first)) / 2
