"""The chance of a contaminated sample's evidence, by listing every genotype of three samples."""

import itertools


def _kin(genotype, kappa, p):
    """A relative's genotypes, each with its chance."""
    yield genotype, kappa[2]
    for a, b in itertools.product(range(len(p)), repeat=2):
        yield (a, b), kappa[0] * p[a] * p[b]
    for shared, a in itertools.product(genotype, range(len(p))):
        yield (shared, a), kappa[1] * p[a] / 2


def _evidence(likelihood, own, donor, leak, dropout):
    total = 0
    for (a, b), chance in [(own, 1 - dropout), *(((x, x), dropout / 2) for x in own)]:
        if sorted(donor) == sorted((a, b)):
            share, shown = 0, [(a, b)]
        elif a == b and a in donor:
            share, shown = leak[0], [donor]
        else:
            share, shown = leak[1 if a == b else 2], list(itertools.product((a, b), donor))
        leaked = sum(map(likelihood, shown)) / len(shown)
        total += chance * ((1 - share) * likelihood((a, b)) + share * leaked)
    return total


def chance(p, sample, partner, kappa, donor_kappa, leak, dropout):
    """That of the sample's evidence given the partner's, over that of a clean stranger's.

    The partner is kin of the sample by ``kappa``, and of the donor by ``donor_kappa``. ``sample``
    and ``partner`` give the likelihood of a genotype.
    """
    every = {(a, b): p[a] * p[b] for a, b in itertools.product(range(len(p)), repeat=2)}
    both = sum(
        prior * partner(genotype) * x * y * _evidence(sample, own, donor, leak, dropout)
        for genotype, prior in every.items()
        for own, x in _kin(genotype, kappa, p)
        for donor, y in _kin(genotype, donor_kappa, p)
    )
    for likelihood in (sample, partner):
        both /= sum(prior * likelihood(genotype) for genotype, prior in every.items())
    return both
