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


def typical_table(frequencies, null, error, dropout, inbreeding, shared):
    """P(two calls | shared copies, both called), by listing every copy and every mishap."""
    locus = kinship.Locus(dict(enumerate(frequencies)), error)
    chances = {a: p * (1 - null) for a, p in enumerate(frequencies)} | {None: null}

    def second_copy(first, second):
        return (1 - inbreeding) * chances[second] + inbreeding * (first == second)

    def seen(copies, call):
        visible = [allele for allele in copies if allele is not None]
        if not visible:
            return 0.0
        lost = sum(locus.read((allele, allele), call) for allele in visible) / len(visible)
        return (1 - dropout) * locus.read((visible[0], visible[-1]), call) + dropout * lost

    table = Counter()
    for a, b, c, d in itertools.product(chances, repeat=4):
        other = [
            chances[c] * second_copy(c, d), (c == a) * second_copy(c, d), (c, d) == (a, b)
        ][shared]  # fmt: skip
        for calls in itertools.product(locus.genotypes, repeat=2):
            chance = chances[a] * second_copy(a, b) * other
            table[calls] += chance * seen((a, b), calls[0]) * seen((c, d), calls[1])
    return {calls: chance / table.total() for calls, chance in table.items()}


def overlap(first, second):
    """The squared correlation of a shared copy at a SNP, by the maximal coupling."""
    both = min(first, second)
    return (both - first * second) ** 2 / (first * (1 - first) * second * (1 - second))
