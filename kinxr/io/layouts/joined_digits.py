"""Telling short numbers that hold a whole call, as 0102 or 12 may, from single alleles."""

import re
from collections import Counter
from collections.abc import Sequence

SHORT_JOINS = (re.compile(r"(\d\d?)(\d\d)"), re.compile(r"(\d)(\d)"))
JOINS = (re.compile(r"(\d{2,3})(\d{3})"), *SHORT_JOINS)


def halves_are_alleles(cells: Sequence[str], join: re.Pattern[str]) -> bool:
    """Whether the halves of numbers agree about as often as gene copies do.

    Those of sizes and repeat counts seldom agree, and repeat counts often end in 0.
    """
    matches = filter(None, map(join.fullmatch, cells))
    halves = [(int(match[1]), int(match[2])) for match in matches if match[0].strip("0")]
    copies = Counter(allele for call in halves for allele in call)
    homozygotes = Counter(first for first, second in halves if first == second)
    expected = {allele: count**2 / (4 * len(halves)) for allele, count in copies.items()}
    return (
        len(homozygotes) > 1
        and copies[0] < 0.05 * len(halves)
        and homozygotes.total() >= 0.8 * sum(expected.values())
        and all(homozygotes[allele] for allele in expected if expected[allele] > 8)
    )


def hold_whole_calls(cells: Sequence[str]) -> bool:
    """Whether most of some numbers are two alleles run together."""
    return any(
        2 * sum(map(bool, map(join.fullmatch, cells))) > len(cells)
        and halves_are_alleles(cells, join)
        for join in JOINS
    )
