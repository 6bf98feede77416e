"""The ways of writing a whole call in one cell."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from kinxr.io.tables.cells import CellFault
from kinxr.io.tables.loci import Call, has_homozygotes
from kinxr.io.tables.vocabulary import CERTAIN_CODES

DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?-[a-z]{3}|[a-z]{3}-\d\d|\d+:\d\d:\d\d", re.IGNORECASE)
_WORD = r"[\w*+?.,-]*"
_SIZE_OR_BASES = r"(?:-?\d+(?:[.,]\d)?|[A-Z*+?.-]+)"
_JOINS = [re.compile(join) for join in (r"(\d{2,3})(\d{3})", r"(\d\d?)(\d\d)", r"(\d)(\d)")]
# Each with the fewest columns that make a table recognisable by it.
_PATTERNS = {
    re.compile(rf"({_WORD}) *[/|] *({_WORD})"): 1,
    re.compile(rf"({_SIZE_OR_BASES}) *: *({_SIZE_OR_BASES})", re.IGNORECASE): 1,
    re.compile(r"(\d+|[ACGTN])[ _,;-] ?(\d+|[ACGTN])"): 3,
    re.compile(r"([ABCGTDINXY0-])([ABCGTDINXY0-])", re.IGNORECASE): 2,
    _JOINS[0]: 3,
}
_NO_CALL = {"*", "n"} | {
    spelling
    for code in CERTAIN_CODES | {"-"}
    for spelling in (code, *(code + mark + code for mark in ("", *" _,;-")))
}


class Notation:
    """Splits a cell into its two alleles, as one table writes them."""

    def __init__(self, pattern: re.Pattern[str], missing: Iterable[str] | None) -> None:
        self._pattern = pattern
        self.fewest_columns = _PATTERNS.get(pattern, 3)
        self._stated = {code.casefold() for code in missing or ()}
        self._missing = _NO_CALL | self._stated

    def match(self, cell: str) -> re.Match[str] | None:
        return self._pattern.fullmatch(cell)

    def is_blank(self, cell: str) -> bool:
        return cell.casefold() in self._missing or not cell.strip("0")

    def is_failed_call(self, cell: str) -> bool:
        """Whether a blank cell still shows its column to be a locus, as 0/0 or NA/NA does."""
        return bool(self.match(cell))

    def __call__(self, cell: str) -> Call:
        call = self.match(cell)
        # Beside calls such as A-, two dashes are two deletions. The whole file settles that.
        if self.is_blank(cell) and not (call and cell == "--" and cell not in self._stated):
            return "", ""
        if call:
            return call[1], call[2]
        if DATE.fullmatch(cell):
            raise CellFault(f"{cell!r} looks like a call that a spreadsheet made into a date")
        if len(re.split("[/|:]", cell)) > 2:
            raise CellFault(f"{cell!r} has more than two alleles, so is not diploid")
        raise CellFault(
            f"{cell!r} is not two alleles. Write a homozygote's allele twice, or if this marks a "
            "missing call, use --missing"
        )


def find_notation(cells: Iterable[str], missing: Iterable[str] | None) -> Notation | None:
    """The notation that fits most of some cells, if any fits one."""
    notations = [Notation(pattern, missing) for pattern in _PATTERNS]
    filled = [(c, n) for c, n in Counter(cells).items() if not notations[0].is_blank(c)]
    fits = [sum(n for cell, n in filled if own.match(cell)) for own in notations]
    return notations[fits.index(max(fits))] if any(fits) else None


def find_join(rows: Sequence[Sequence[str]]) -> re.Pattern[str] | None:
    """How the numbers in most columns split into two gene copies, as 0102 or 12 may."""
    columns = [
        [cell for cell in column if cell.isdecimal() and cell.strip("0")]
        for column in zip(*(cells[:200] for cells in rows), strict=False)
    ]
    for join in _JOINS:
        loci = [
            [
                (call[1].lstrip("0"), call[2].lstrip("0"))
                for call in map(join.fullmatch, own)
                if call
            ]
            for own in columns
            if own and all(map(join.fullmatch, own))
        ]
        if 2 * len(loci) >= len(columns) and has_homozygotes(loci):
            return join
    return None
