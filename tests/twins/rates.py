"""The distribution of Λ on a few loci, by listing every genotype of both members."""

import itertools
import math
from collections import Counter

from tests.twins import kinship
from tests.twins.inheritance import sharing_along


def distribution(loci, numerator, denominator, truth, gaps=None, true_loci=None):
    """A list of (Λ, chance). With ``gaps`` in cM, the loci are linked."""
    if gaps is None:
        kappa = kinship.KAPPAS[truth]
        every = itertools.product(range(3), repeat=len(loci))
        sharing = +Counter({path: math.prod(kappa[n] for n in path) for path in every})
    else:
        sharing = sharing_along(truth, gaps)
    options = [list(itertools.combinations_with_replacement(locus.genotypes, 2)) for locus in loci]
    listed = []
    for seen in itertools.product(*options):
        orders = 2 ** sum(a != b for a, b in seen)
        chance = sum(
            weight
            * math.prod(
                locus.joint(a, b, n)
                for locus, (a, b), n in zip(true_loci or loci, seen, path, strict=True)
            )
            for path, weight in sharing.items()
        )
        value = kinship.log_lr(loci, *zip(*seen, strict=True), numerator, denominator)
        listed.append((value, orders * chance))
    return listed


def above(listed, threshold):
    return sum(chance for value, chance in listed if value > threshold + 1e-9)


def not_above(listed, threshold):
    return sum(chance for value, chance in listed if not value > threshold + 1e-9)
