"""Telling a STRUCTURE file's population numbers and flags from its first loci."""

import itertools
import re
from collections import Counter

import numpy as np

from kinxr.io.layouts.wide import describes_samples
from kinxr.io.samples import SAMPLE_HEADING
from kinxr.io.text import Sheet
from kinxr.labels import NO_VALUE, heading_key

MOST_LEADING = 8
_NO_CALL = NO_VALUE | {"0", "-9", "-1"}
_FLAGS = {"0", "1"}
_PARAMETER = re.compile(r"label|pop(id|data|flag)|flag|loc(data|prior)|phenotype")


def heads_leading_column(heading: str) -> bool:
    """Whether a heading is a usual one for a column before the loci."""
    key = heading_key(heading)
    return describes_samples(key) or any(own.fullmatch(key) for own in (SAMPLE_HEADING, _PARAMETER))


def count_leading(
    sheet: Sheet, line: int, sample: list[list[str]], headings: list[str], rows: int, expected: int
) -> int:
    """How many columns stand before the loci, judged from the first cells of some rows.

    ``expected`` is the number that a list of the loci implies, or 0.
    """
    cells = np.array([[cell.strip() for cell in row] for row in sample], dtype=object)
    reach = min(MOST_LEADING, cells.shape[1] - 2 // rows)
    worded = [
        column
        for column in range(reach)
        if heads_leading_column(headings[column]) or not all(map(_is_allele, set(cells[:, column])))
    ]
    first = max(worded, default=0) + 1
    if len(cells) < rows:
        raise sheet.fault(line, "the sample lacks its second row")
    if not worded and _could_be_locus(cells[:, 0], rows):
        raise sheet.fault(line, "column 1 could hold names or alleles. Use --first-locus")
    if rows == 2:
        even = len(cells) // 2 * 2
        first = _leading_of_two_rows(sheet, line, cells[:even:2], cells[1:even:2], first)
        while 1 < first < reach and _are_idle_flags(cells, first, 1, expected):
            first += 1
        return first
    first += (len(headings) - first) % 2
    while first < reach and (
        _is_pair_of_labels(cells, first) or _are_idle_flags(cells, first, 2, expected)
    ):
        first += 2
    _check_adjacent_pairs(sheet, line, cells[:, first:])
    return first


def _is_allele(cell: str) -> bool:
    return cell.lstrip("-").isdecimal() or cell.casefold() in NO_VALUE


def _could_be_locus(values: np.ndarray, rows: int) -> bool:
    """Whether numbers recur here and there, unlike names that count up in each population."""
    runs = [value for value, _ in itertools.groupby(values)]
    steps = np.diff([int(value) for value in runs if value.isdecimal()])
    counts_up = (steps == 1).sum() > 0.6 * len(values) / rows
    return len(runs) > 2 * len(set(runs)) and not counts_up


def _are_idle_flags(cells: np.ndarray, column: int, number: int, expected: int) -> bool:
    """Whether columns that are 0 or 1 throughout are flags, and not a locus with one allele."""
    constant = (cells == cells[0]).all(axis=0)
    own, loci = slice(column, column + number), constant[column + number :]
    unlike_loci = column < expected or (len(loci) > 3 and loci.mean() < 0.1)
    return bool(unlike_loci and constant[own].all() and set(cells[0, own]) <= _FLAGS)


def _leading_of_two_rows(
    sheet: Sheet, line: int, upper: np.ndarray, lower: np.ndarray, first: int
) -> int:
    """Leading columns are the same on both rows, but so is a locus without heterozygotes."""
    varies = (upper != lower).any(axis=0) | (upper == "-9").any(axis=0)
    varies[:first] = False
    if first == 1 and (upper[:, 1] != lower[:, 1]).sum() == 1:
        # One slip in a column of populations should be reported, and not make it a locus.
        grouped = len(set(lower[:, 1])) > 3 and any(map(_is_grouped, (upper[:, 1], lower[:, 1])))
        varies[1] = not (grouped or _is_foreign(lower[:, 1], lower[:, -3:]))
    sure = int(varies.argmax()) if varies.any() else upper.shape[1] - 1
    alleles = np.concatenate([upper[:, sure:], lower[:, sure:]])
    heterozygous = (upper != lower)[:, sure:].mean()
    possible = np.mean([_diversity(column) for column in alleles.T])
    for column in reversed(range(first, min(sure, MOST_LEADING))):
        values = upper[:, column]
        expected = len(values) * _diversity(values) * heterozygous / max(possible, 1e-9)
        if _is_foreign(values, alleles) or _is_grouped(values) or expected >= 4:
            return column + 1
    if first > 1 or sure == 1:
        return first
    value, count = Counter(upper[:, 1]).most_common(1)[0]
    if count < 0.9 * len(upper):
        raise sheet.fault(line, "column 2 could be a population or a locus. Use --first-locus")
    return 2 if value == "1" and count == len(upper) else 1  # one population, or a dull locus


def _is_pair_of_labels(cells: np.ndarray, column: int) -> bool:
    """Whether two columns are, say, a population and a flag, and not the alleles of a locus."""
    left, right, alleles = cells[:, column], cells[:, column + 1], cells[:, column + 2 :]
    if "-9" in left or not alleles.size:
        return False
    if len(left) >= 20 and len({*left, *right}) > 1.4 * len(left) and (left != right).all():
        return True  # coordinates or tags
    steady = all(
        len(set(own)) == 1 or _is_grouped(own) or (set(own) <= _FLAGS and _is_grouped(other))
        for own, other in ((left, right), (right, left))
    )
    if _is_foreign(left, alleles) or _is_foreign(right, alleles):
        return steady or set(right) <= _FLAGS or _is_grouped(left)
    return bool(steady and len(left) >= 10 and (left != right).mean() >= 0.25)


def _check_adjacent_pairs(sheet: Sheet, line: int, cells: np.ndarray) -> None:
    """The two columns of a locus share alleles; those of a table with one column each do not."""
    pairs = zip(cells.T[::2], cells.T[1::2], strict=False)
    called = [(set(left) - _NO_CALL, set(right) - _NO_CALL) for left, right in pairs]
    apart = [left.isdisjoint(right) for left, right in called if left and right]
    if len(cells) >= 10 and 2 * sum(apart) > len(apart):
        cause = "neighbouring columns share no alleles, so the rows do not look diploid"
        raise sheet.fault(line, f"{cause}. If they are, use --first-locus")


def _diversity(values: np.ndarray) -> float:
    """The chance that two values differ."""
    _, counts = np.unique([value for value in values if value not in _NO_CALL], return_counts=True)
    return float(1 - ((counts / counts.sum()) ** 2).sum()) if counts.size else 0.0


def _is_grouped(values: np.ndarray) -> bool:
    """Whether several values each come in one run, as populations do."""
    runs = [len(list(run)) for _, run in itertools.groupby(values)]
    # Two runs may be a SNP and an outgroup, unless they are numbered as populations and flags are.
    enough = len(runs) > 2 or f"{values[0]} {values[-1]}" in ("1 2", "0 1", "1 0")
    return enough and len(runs) == len(set(values)) and 2 * len(runs) <= len(values)


def _is_foreign(values: np.ndarray, alleles: np.ndarray) -> bool:
    """Whether values are small numbers among allele sizes, or go beyond a few numbered alleles."""
    own, known = (
        [int(cell) for cell in set(part.ravel()) - _NO_CALL if cell.isdecimal()]
        for part in (values, alleles)
    )
    if not known or not own:
        return bool(known) and "0" not in alleles and set(values) == {"0"}
    return (3 * min(own) < min(known) and min(own) < 10) or max(known) <= 4 < max(own)
