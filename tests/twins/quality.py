"""Quality statistics from their definitions, one genotype at a time."""

import itertools
import math
import statistics
from collections import Counter
from fractions import Fraction


def hardy_weinberg_p(genotypes):
    """The exact test at a locus with alleles 0 and 1, from Levene's distribution."""
    n, copies = len(genotypes), sum(map(sum, genotypes))

    def ways(hets):
        parts = (hets, (copies - hets) // 2, n - (copies + hets) // 2)
        return Fraction(2**hets, math.prod(map(math.factorial, parts)))

    every = [ways(hets) for hets in range(copies % 2, min(copies, 2 * n - copies) + 1, 2)]
    seen = ways(sum(a != b for a, b in genotypes))
    return float(sum(own for own in every if own <= seen) / sum(every))


def locus(calls):
    genotypes = [tuple(call) for call in calls if min(call) >= 0]
    copies = list(itertools.chain(*genotypes))
    observed = sum(a != b for a, b in genotypes) / len(genotypes)
    differ = [a != b for a, b in itertools.combinations(copies, 2)]
    expected = sum(differ) / len(differ)
    return {
        "call_rate": len(genotypes) / len(calls),
        "n_alleles": len(set(copies)),
        "minor_frequency": 1 - max(Counter(copies).values()) / len(copies),
        "heterozygosity": observed,
        "expected_heterozygosity": expected,
        "null_frequency": max((expected - observed) / (expected + observed), 0) if expected else 0,
    }


def sample(calls, frequencies):
    """One sample's statistics, with no genotyping error."""
    rows = [(a, b, p) for (a, b), p in zip(calls, frequencies, strict=True) if min(a, b) >= 0]
    return {
        "call_rate": len(rows) / len(calls),
        "heterozygosity": sum(a != b for a, b, _ in rows) / len(rows),
        "expected_heterozygosity": sum(1 - sum(p**2) for *_, p in rows) / len(rows),
        "loglik": sum(math.log(p[a] * p[b] * (1 + (a != b))) for a, b, p in rows) / len(rows),
    }


def parent_ratio_with_null(first, second, visible, null):
    """The PO/U ratio of two calls with no error, by listing the alleles behind them."""
    alleles = {**{a: p * (1 - null) for a, p in enumerate(visible)}, None: null}

    def read(*pair):
        seen = [allele for allele in pair if allele is not None]
        return sorted([seen[0], seen[-1]]) if seen else None

    def chance(n_alleles, members):
        found = called = 0.0
        for drawn in itertools.product(alleles, repeat=n_alleles):
            calls = [read(*(drawn[place] for place in member)) for member in members]
            weight = math.prod(alleles[allele] for allele in drawn)
            called += weight * (None not in calls)
            found += weight * (calls == [sorted(first), sorted(second)])
        return found / called

    return chance(3, [(0, 1), (0, 2)]) / chance(4, [(0, 1), (2, 3)])


def repeated_loci(dosages, information, limit):
    """Each locus's highest r² with a better one that is kept. It is kept unless over the limit."""
    rows, kept, highest = dosages.tolist(), [], {}
    for own in sorted(range(len(rows)), key=lambda own: -information[own]):
        squares = [statistics.correlation(rows[own], rows[other]) ** 2 for other in kept]
        highest[own] = max(squares, default=0)
        kept += [own] * (highest[own] <= limit)
    return [highest[own] for own in range(len(rows))]
