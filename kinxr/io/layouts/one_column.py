"""Tables with a row for each sample and one column for each locus, holding calls such as a/b."""

import re
from collections.abc import Iterable

import numpy as np
import xarray as xr

from kinxr.io.layouts.cells import CellFault
from kinxr.io.layouts.options import Layout
from kinxr.io.layouts.wide import WideTable, describes_samples, possible_headers, read_wide
from kinxr.io.samples import SAMPLE_HEADING
from kinxr.io.text import Row, Sheet
from kinxr.labels import NO_VALUE, heading_key
from kinxr.messages import KinxrError

_WORD = r"[\w*+?.,-]*"
_SIZE_OR_BASES = r"(?:-?\d+(?:[.,]\d)?|[A-Z*+?.-]+)"
# The ways of writing a call, each with the fewest columns that make a table recognisable by it.
_NOTATIONS = {
    re.compile(rf"({_WORD}) *[/|] *({_WORD})"): 1,
    re.compile(rf"({_SIZE_OR_BASES}) *: *({_SIZE_OR_BASES})", re.IGNORECASE): 1,
    re.compile(r"(\d+|[ACGTN])[ _,;-](\d+|[ACGTN])"): 3,
    re.compile(r"([ABCGTDINXY0-])([ABCGTDINXY0-])", re.IGNORECASE): 2,
    re.compile(r"(\d{2,3})(\d{3})"): 3,
}
_NO_CALL = NO_VALUE | {"-", "--", "?", "??", "*", "n", "-1", "-9", "no call", "nocall", "invalid"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?-[a-z]{3}|[a-z]{3}-\d\d|\d+:\d\d:\d\d", re.IGNORECASE)
LOCUS_HEADING = re.compile(r"(locus|loci|markers?|snps?|variants?|assay|rs)(id|name)?")


class CallSplitter:
    """Splits a cell into its two alleles, in the notation of one table."""

    def __init__(self, notation: re.Pattern[str], missing: Iterable[str] | None) -> None:
        self.notation = notation
        self._missing = _NO_CALL | {code.casefold() for code in missing or ()}

    @property
    def is_plain(self) -> bool:
        """Whether a cell so written can only be a call, and not one allele or a code."""
        return _NOTATIONS[self.notation] == 1

    def is_blank(self, cell: str) -> bool:
        return cell.casefold() in self._missing or not cell.strip("0")

    def __call__(self, cell: str) -> tuple[str, str]:
        if self.is_blank(cell):
            return "", ""
        if call := self.notation.fullmatch(cell):
            return call[1], call[2]
        if _DATE.fullmatch(cell):
            raise CellFault(f"{cell!r} looks like a call that a spreadsheet made into a date")
        if len(re.split("[/|:]", cell)) > 2:
            raise CellFault(f"{cell!r} has more than two alleles, so is not diploid")
        raise CellFault(f"{cell!r} is not two alleles. If it marks a missing call, use --missing")


def find_splitter(cells: Iterable[str], missing: Iterable[str] | None) -> CallSplitter | None:
    """The notation that fits most of some cells, if any fits one."""
    splitters = [CallSplitter(notation, missing) for notation in _NOTATIONS]
    filled = [cell for cell in cells if not splitters[0].is_blank(cell)]
    fits = [sum(map(bool, map(notation.fullmatch, filled))) for notation in _NOTATIONS]
    return splitters[int(np.argmax(fits))] if any(fits) else None


def find_one_column(sheet: Sheet, layout: Layout) -> tuple[WideTable, CallSplitter] | None:
    """The header, the columns that hold calls, and how those are written."""
    tail = sheet.preview[len(sheet.preview) // 2 :]
    split = find_splitter((cell for row in tail for cell in row.cells[:200]), layout.missing_codes)
    if split is None:
        return None

    def is_header(row: Row) -> bool:
        named = any(SAMPLE_HEADING.fullmatch(heading_key(cell)) for cell in row.cells[:4])
        calls = sum(map(bool, map(split.notation.fullmatch, row.cells[:200])))
        return named or layout.header_line is not None or 3 * calls < len(row.cells[:200])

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
    if len(columns) < (1 if stated else _NOTATIONS[split.notation]):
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
        return bool(split.notation.fullmatch(seen) or (_DATE.fullmatch(seen) and column > last))

    while layout.first_locus is None and is_late(first - 1):
        first -= 1
    while layout.last_locus is None and is_late(last + 1):
        last += 1
    return [
        column for column in range(first, last + 1) if could_be_locus(column) or holds_calls(column)
    ]


def read_one_column(sheet: Sheet, layout: Layout) -> xr.Dataset:
    """Read a table in blocks of rows. Its other columns describe the samples."""
    found = find_one_column(sheet, layout)
    if found is None:
        raise KinxrError(f"{sheet.source} has no header above columns of calls such as 133/137.")
    table, split = found
    leading = table.headings[: table.columns[0]]
    if layout.id_column is None and any(LOCUS_HEADING.fullmatch(heading_key(h)) for h in leading):
        raise sheet.fault(
            table.header.line,
            "the rows seem to be loci. Transpose the table so that each row is a sample, or if "
            "each is one already, use --id-column",
        )
    rows = sheet.packed_records(table.header, len(table.headings))
    return read_wide(sheet, table, rows, layout, split)
