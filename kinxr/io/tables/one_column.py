"""Recognising tables with a row for each sample and a whole call in each cell, such as a/b."""

import re

import numpy as np

from kinxr.io.tables.layout import Options
from kinxr.io.tables.notation import DATE, Notation, find_join, find_notation
from kinxr.io.tables.vocabulary import describes_samples, names_samples
from kinxr.io.tables.wide import Wide, find_wide_header
from kinxr.io.text import CELL_END, Row, Sheet

_DAY_AND_MONTH = re.compile(r"0?[1-9]\d?\D+\d\d?")


def find_one_column(sheet: Sheet, options: Options) -> Wide | None:
    """The header, the columns that hold calls, and how those are written."""
    tail, missing = sheet.preview[len(sheet.preview) // 2 :], options.missing_codes
    join = find_join([row.cells for row in tail if len(row.cells) > 2])
    cells = (cell for row in tail for cell in row.cells[:200])
    notation = find_notation(cells, missing) if join is None else Notation(join, missing)
    if notation is None or (header := header_of_calls(sheet, notation, options)) is None:
        return None
    headings = sheet.headings(header)
    columns = call_columns(sheet, header, headings, notation, options)
    if len(columns) < (notation.fewest_columns if options.first_locus is None else 1):
        return None
    loci = [headings[column] for column in columns]
    return Wide("one-column", header, headings, loci, np.array(columns), notation)


def header_of_calls(sheet: Sheet, notation: Notation, options: Options) -> Row | None:
    """The row with most headings, above the first that holds calls."""

    def holds_calls(row: Row) -> bool:
        cells = row.cells[:200]
        n_calls = sum(map(bool, map(notation.match, cells)))
        if all(map(str.isdecimal, cells)):  # as a header, they number the columns
            return len(cells) < 4 or set(np.diff(list(map(int, cells)))) != {1}
        return 3 * n_calls >= len(cells)

    def likeness(row: Row) -> int:
        options.locus_span(sheet, sheet.headings(row))
        return len({"", *row.cells[1:]})

    return find_wide_header(sheet, likeness, holds_calls)


def call_columns(
    sheet: Sheet, header: Row, headings: list[str], notation: Notation, options: Options
) -> list[int]:
    """The columns from the first that holds calls to the last, but for descriptions among them."""
    below, span = sheet.below(header), options.locus_span(sheet, headings)
    distinct = {cell for cell in set().union(*below) if not notation.is_blank(cell)}
    calls = set(filter(notation.match, distinct))

    def filled(column: int) -> list[str]:
        return [row[column] for row in below if column < len(row) and row[column] in distinct]

    def holds_calls(column: int) -> bool:
        cells = filled(column)
        is_id = column == 0 and len(set(cells)) == len(cells) > 2
        return not is_id and 0 < len(cells) <= 5 * sum(cell in calls for cell in cells)

    def could_be_locus(column: int) -> bool:
        heading = headings[column]
        return bool(heading) and not names_samples(heading) and not describes_samples(heading)

    def is_late(column: int) -> bool:
        """Whether a column's first call, if it has one, comes after the preview."""
        if column not in span or not could_be_locus(column):
            return False
        rows = (packed for _, packed in sheet.packed_records(header, len(headings)))
        texts = (packed.split(CELL_END, column + 1)[column].strip() for packed in rows)
        seen = next((cell for cell in texts if not notation.is_blank(cell)), None)
        if seen is None:
            return any(
                notation.is_failed_call(cell) for row in below for cell in row[column : column + 1]
            )
        if DATE.fullmatch(seen):
            return column > last and any(map(_DAY_AND_MONTH.fullmatch, calls))
        is_numbering = len(set(cells := filled(column))) == len(cells) > 3
        return bool(notation.match(seen)) and not is_numbering

    found = [column for column in span if could_be_locus(column) and holds_calls(column)]
    if not found:
        return []
    # Only the plainest notations are told from a sample's other columns away from the loci.
    if notation.fewest_columns > 1 and found[1:] and found[1] > found[0] + 1:
        found = found[1:]
    first = found[0] if options.first_locus is None else span.start
    last = found[-1] if options.last_locus is None else span.stop - 1
    while options.first_locus is None and is_late(first - 1):
        first -= 1
    while options.last_locus is None and is_late(last + 1):
        last += 1
    return [c for c in range(first, last + 1) if could_be_locus(c) or holds_calls(c)]
