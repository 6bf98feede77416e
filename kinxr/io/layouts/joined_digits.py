"""Telling numbers that hold a whole call, as 0102 or 12 may, from single alleles."""

import re
from collections import Counter
from collections.abc import Sequence

LONG_JOIN = re.compile(r"(\d{2,3})(\d{3})")
SHORT_JOINS = (re.compile(r"(\d\d?)(\d\d)"), re.compile(r"(\d)(\d)"))


def find_join(rows: Sequence[Sequence[str]]) -> re.Pattern[str] | None:
    """How the numbers in most columns split into two gene copies, if they do."""
    columns = [
        [cell for cell in column if cell.isdecimal() and cell.strip("0")]
        for column in zip(*(cells[:200] for cells in rows), strict=False)
    ]
    for join in (LONG_JOIN, *SHORT_JOINS):
        loci = [calls for column in columns if (calls := _halves(column, join))]
        if 2 * len(loci) >= len(columns) and _are_gene_copies(loci):
            return join
    return None


def _halves(numbers: list[str], join: re.Pattern[str]) -> list[tuple[int, int]]:
    """The halves of a column's numbers, or nothing unless they all have two."""
    halves = [(int(match[1]), int(match[2])) for match in map(join.fullmatch, numbers) if match]
    return halves if len(halves) == len(numbers) else []


def _are_gene_copies(loci: list[list[tuple[int, int]]]) -> bool:
    """Whether homozygotes are various and common. Few sizes or repeat counts have equal halves."""
    n_various, observed, expected = 0, 0, 0.0
    for calls in loci:
        copies = Counter(allele for call in calls for allele in call)
        homozygotes = [first for first, second in calls if first == second]
        n_various += len(set(homozygotes)) > 1
        observed += len(homozygotes)
        expected += sum(count**2 for count in copies.values()) / (4 * len(calls))
    return n_various >= max(2, len(loci) / 4) and observed >= 0.7 * expected
