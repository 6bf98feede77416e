"""Tables with a row for each sample and one column for each locus, holding calls such as a/b."""

import re
from collections.abc import Iterable

import numpy as np
import xarray as xr

from kinxr.io.layouts.cells import CellFault
from kinxr.io.layouts.joined_digits import LONG_JOIN, find_join
from kinxr.io.layouts.missing_codes import CERTAIN_CODES
from kinxr.io.layouts.options import Layout
from kinxr.io.layouts.orientation import check_rows_are_samples
from kinxr.io.layouts.wide import (
    WideTable,
    describes_samples,
    possible_headers,
    read_wide,
)
from kinxr.io.samples import SAMPLE_HEADING
from kinxr.io.text import Row, Sheet
from kinxr.labels import heading_key
from kinxr.messages import KinxrError, notice, some

_WORD = r"[\w*+?.,-]*"
_SIZE_OR_BASES = r"(?:-?\d+(?:[.,]\d)?|[A-Z*+?.-]+)"
# The ways of writing a call, each with the fewest columns that make a table recognisable by it.
_NOTATIONS = {
    re.compile(rf"({_WORD}) *[/|] *({_WORD})"): 1,
    re.compile(rf"({_SIZE_OR_BASES}) *: *({_SIZE_OR_BASES})", re.IGNORECASE): 1,
    re.compile(r"(\d+|[ACGTN])[ _,;-] ?(\d+|[ACGTN])"): 3,
    re.compile(r"([ABCGTDINXY0-])([ABCGTDINXY0-])", re.IGNORECASE): 2,
    LONG_JOIN: 3,
}
_NO_CALL = {"*", "n"} | {
    spelling
    for code in CERTAIN_CODES | {"-"}
    for spelling in (code, *(code + mark + code for mark in ("", *" _,;-")))
}
# What the two alleles of a call usually are, run together.
_USUAL_ALLELES = re.compile(r"[\d.,-]+|[ACGTN*0.-]+|[ABN0-]+|[DIN0-]+|[XY0-]+", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"0?[1-9]\d?\D+\d\d?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?-[a-z]{3}|[a-z]{3}-\d\d|\d+:\d\d:\d\d", re.IGNORECASE)


class CallSplitter:
    """Splits a cell into its two alleles, in the notation of one table."""

    def __init__(self, notation: re.Pattern[str], missing: Iterable[str] | None) -> None:
        self.notation = notation
        self._stated = {code.casefold() for code in missing or ()}
        self._missing = _NO_CALL | self._stated

    @property
    def fewest_columns(self) -> int:
        """How many columns of such calls make a table recognisable."""
        return _NOTATIONS.get(self.notation, 3)

    @property
    def is_plain(self) -> bool:
        """Whether a cell so written can only be a call, and not one allele or a code."""
        return self.fewest_columns == 1

    def is_blank(self, cell: str) -> bool:
        return cell.casefold() in self._missing or not cell.strip("0")

    def __call__(self, cell: str) -> tuple[str, str]:
        call = self.notation.fullmatch(cell)
        # Beside calls such as A-, two dashes are two deletions. The whole file settles that.
        if self.is_blank(cell) and not (call and cell == "--" and cell not in self._stated):
            return "", ""
        if call:
            return call[1], call[2]
        if _DATE.fullmatch(cell):
            raise CellFault(f"{cell!r} looks like a call that a spreadsheet made into a date")
        if len(re.split("[/|:]", cell)) > 2:
            raise CellFault(f"{cell!r} has more than two alleles, so is not diploid")
        raise CellFault(
            f"{cell!r} is not two alleles. Write a homozygote's allele twice, or if this marks a "
            "missing call, use --missing"
        )


def find_splitter(cells: Iterable[str], missing: Iterable[str] | None) -> CallSplitter | None:
    """The notation that fits most of some cells, if any fits one."""
    splitters = [CallSplitter(notation, missing) for notation in _NOTATIONS]
    filled = [cell for cell in cells if not splitters[0].is_blank(cell)]
    fits = [sum(map(bool, map(notation.fullmatch, filled))) for notation in _NOTATIONS]
    return splitters[int(np.argmax(fits))] if any(fits) else None


def find_one_column(sheet: Sheet, layout: Layout) -> tuple[WideTable, CallSplitter] | None:
    """The header, the columns that hold calls, and how those are written."""
    tail = sheet.preview[len(sheet.preview) // 2 :]
    join = find_join([row.cells for row in tail if len(row.cells) > 2])
    cells, missing = (cell for row in tail for cell in row.cells[:200]), layout.missing_codes
    split = find_splitter(cells, missing) if join is None else CallSplitter(join, missing)
    if split is None:
        return None

    def is_header(row: Row) -> bool:
        named = any(SAMPLE_HEADING.fullmatch(heading_key(cell)) for cell in row.cells[:4])
        calls = sum(map(bool, map(split.notation.fullmatch, row.cells[:200])))
        worded = 3 * calls < len(row.cells[:200]) and not all(map(str.isdecimal, row.cells))
        return named or layout.header_line is not None or worded

    headers = []
    for row in possible_headers(sheet, layout):
        if not is_header(row):
            break
        headers.append(row)
    if not headers:
        return None
    header = max(headers, key=lambda row: len(set(row.cells[1:]) - {""}))
    headings = sheet.headings(header)
    columns = _call_columns(sheet, header, split, layout)
    stated = layout.first_locus is not None
    if len(columns) < (1 if stated else split.fewest_columns):
        return None
    return WideTable(header, headings, [headings[c] for c in columns], np.array(columns)), split


def _call_columns(sheet: Sheet, header: Row, split: CallSplitter, layout: Layout) -> list[int]:
    headings, below = sheet.headings(header), sheet.below(header)
    span = layout.locus_span(sheet, headings)
    distinct = {cell for cells in below for cell in cells if not split.is_blank(cell)}
    calls = set(filter(split.notation.fullmatch, distinct))

    def holds_calls(column: int) -> bool:
        cells = [row[column] for row in below if column < len(row) and row[column] in distinct]
        is_id = column == 0 and len(set(cells)) == len(cells) > 2
        return not is_id and 0 < len(cells) <= 5 * sum(cell in calls for cell in cells)

    def could_be_locus(column: int) -> bool:
        named = SAMPLE_HEADING.fullmatch(heading_key(headings[column]))
        return bool(headings[column]) and not named and not describes_samples(headings[column])

    found = [column for column in span if could_be_locus(column) and holds_calls(column)]
    if not found:
        return []

    def calls_in(column: int) -> list[tuple[str, str]]:
        return [split(row[column]) for row in below if column < len(row) and row[column] in calls]

    middle = calls_in(found[len(found) // 2])
    while layout.first_locus is None and len(found) > 1 and _is_mimic(calls_in(found[0]), middle):
        span = range(found.pop(0) + 1, span.stop)
    while layout.last_locus is None and len(found) > 1 and _is_mimic(calls_in(found[-1]), middle):
        span = range(span.start, found.pop())
    # Only the plainest notations are told from a sample's other columns away from the loci.
    runs = np.split(found, np.flatnonzero(np.diff(found) > 1) + 1)
    if not split.is_plain and len(runs) > 1 and len(runs[0]) == 1:
        found = found[1:]
    first = found[0] if layout.first_locus is None else span.start
    last = found[-1] if layout.last_locus is None else span.stop - 1

    def is_late(column: int) -> bool:
        """Whether a column's first call, if it has one, comes after the preview."""
        if column not in span or not could_be_locus(column):
            return False
        cells = (row.cells[column].strip() for row in sheet.records(header))
        seen = next((cell for cell in cells if not split.is_blank(cell)), None)
        if seen is None:
            return any(split.notation.fullmatch(row[column]) for row in below)
        if _DATE.fullmatch(seen):
            return column > last and any(map(_DAY_AND_MONTH.fullmatch, calls))
        return bool(split.notation.fullmatch(seen))

    while layout.first_locus is None and is_late(first - 1):
        first -= 1
    while layout.last_locus is None and is_late(last + 1):
        last += 1
    return [
        column for column in range(first, last + 1) if could_be_locus(column) or holds_calls(column)
    ]


def _is_mimic(calls: list[tuple[str, str]], model: list[tuple[str, str]]) -> bool:
    """Whether a column is only written like a locus, as a month (5/2019) or a cross (W/H) is."""

    def is_usual(calls: list[tuple[str, str]]) -> bool:
        return 2 * sum(bool(_USUAL_ALLELES.fullmatch(a + b)) for a, b in calls) > len(calls)

    fewer, more = sorted(map(set, zip(*calls, strict=True)), key=len)
    lopsided = fewer.isdisjoint(more) and len(more) >= max(8, 3 * len(fewer))
    return lopsided or (is_usual(model) and not is_usual(calls))


def read_one_column(sheet: Sheet, layout: Layout) -> xr.Dataset:
    """Read a table in blocks of rows. Its other columns describe the samples."""
    found = find_one_column(sheet, layout)
    if found is None:
        raise KinxrError(f"{sheet.source} has no header above columns of calls such as 133/137.")
    table, split = found
    check_rows_are_samples(sheet, table, layout, split)
    if layout.first_locus is None and layout.last_locus is None:
        _mention_mimics(sheet, table, split)
    rows = sheet.packed_records(table.header, len(table.headings))
    return read_wide(sheet, table, rows, layout, split)


def _mention_mimics(sheet: Sheet, table: WideTable, split: CallSplitter) -> None:
    below = [cells for cells in sheet.below(table.header) if len(cells) >= len(table.headings)]
    mimics = [
        table.headings[column]
        for column in np.setdiff1d(np.arange(1, len(table.headings)), table.columns)
        if 2 * sum(bool(split.notation.fullmatch(cells[column])) for cells in below) > len(below)
    ]
    if mimics:
        notice(
            f"{sheet.source}: {some(mimics)} looks like calls, but is read as describing the "
            "samples. To read a locus there, use --first-locus or --last-locus."
        )
