"""Recognising tables with a row for each sample and two columns for each locus."""

from dataclasses import replace

import numpy as np

from kinxr.io.tables.layout import Options
from kinxr.io.tables.orientation import long_fault
from kinxr.io.tables.paired_headings import (
    locus_name,
    pair_by_recurring_marks,
    pair_headings,
    pair_pivoted,
    stems,
)
from kinxr.io.tables.vocabulary import ALLELE, describes_samples, names_samples
from kinxr.io.tables.wide import Wide, find_wide_header, settle_ends
from kinxr.io.text import Row, Sheet
from kinxr.labels import NO_VALUE, heading_key
from kinxr.messages import KinxrError


def find_two_column(sheet: Sheet, options: Options) -> Wide | None:
    """The table under the lowest of the headers that name most loci."""
    tables = {}

    def likeness(row: Row) -> tuple[int, int] | None:
        tables[row.line] = table = _table_under(sheet, row, options)
        return None if table is None else (len(set(table.loci)), row.line)

    header = find_wide_header(sheet, likeness)
    return None if header is None else tables[header.line]


def check_two_column(sheet: Sheet, table: Wide, options: Options) -> Wide:
    """The table once its header is complete and its columns are sure to be paired rightly."""
    if (subheadings := _subheadings(sheet, table)) is not None:
        table = replace(table, skipped=1)
    if options.first_locus is None:
        _refuse_shifted(sheet, table)
    table = settle_ends(sheet, table, options)
    if options.first_locus is None or options.last_locus is None:
        _check_pairing(sheet, table, options)
    return replace(table, headings=subheadings or table.headings)


def _table_under(sheet: Sheet, header: Row, options: Options) -> Wide | None:
    headings = sheet.headings(header)
    if all(ALLELE.fullmatch(cell) for cell in headings[2:] or headings if cell):
        vouched = options.header_line is not None or options.first_locus in headings
        # Among a few rows, a homozygous sample could pass for a header.
        neat = len(sheet.below(header)) >= 5 and _is_neat(headings)
        if not (vouched or neat or any(map(names_samples, headings[:4]))):
            return None
    span = options.locus_span(sheet, headings)
    if pivoted := pair_pivoted(headings, span):
        return Wide("two-column", header, headings, [*pivoted], np.array([*pivoted.values()]))
    within = headings[span.start : span.stop + 1]
    paired = pair_headings(within)
    if 4 * len(paired) <= len(within):
        paired = pair_by_recurring_marks(within) or paired
    loci = {span.start + column: name for column, name in paired.items()}
    if options.first_locus is not None:
        end = span.stop if options.last_locus is not None or not loci else max(loci) + 1
        column, named, loci = span.start, loci, {}
        while column < min(end, len(headings) - 1):
            if column + 1 in named and describes_samples(headings[column]):
                column += 1
            name = named.get(column) or locus_name(*headings[column : column + 2])
            loci[column], column = name or headings[column], column + 2
    _settle_headings(sheet.below(header), headings, loci, options)
    if not loci:
        return None
    starts = sorted(loci)
    return Wide(
        "two-column", header, headings, [loci[c] for c in starts], np.add.outer(starts, [0, 1])
    )


def _is_neat(headings: list[str]) -> bool:
    """Whether numbers or letters are paired and never used again, as the names of loci are."""
    names = list(pair_headings(headings).values())
    return len(set(names)) == len(names) > 2 and 2 * len(names) >= len(headings) - 2


def _settle_headings(
    rows: list[list[str]], headings: list[str], loci: dict[int, str], options: Options
) -> None:
    """At each end, drop pairs headed as descriptions, and add loci headed in another style."""

    def is_locus(column: int, name: str) -> bool:
        first, second = (
            [row[c] for row in rows if c < len(row) and row[c].casefold() not in NO_VALUE]
            for c in (column, column + 1)
        )
        if not headings[column + 1] and len(first) > 1 and not second:
            return False  # a spacer
        # Parent_1, Parent_2 are two parents, but Pop1_1, Pop1_2 may be the locus Pop1.
        numbered = name[-1:].isdecimal() and first != second and not set(first).isdisjoint(second)
        return numbered or not describes_samples(name)

    for end, step, stated in ((min, -2, options.first_locus), (max, 2, options.last_locus)):
        if stated is not None:
            continue
        while loci and not is_locus(column := end(loci), loci[column]):
            del loci[column]
        while loci and 1 <= (column := end(loci) + step) < len(headings) - 1:
            first, second = headings[column : column + 2]
            name = len(second) > 1 and first and locus_name(first, second)
            if not name or not is_locus(column, name):
                break
            loci[column] = name


def _refuse_shifted(sheet: Sheet, table: Wide) -> None:
    """Names over second columns pair the wrong ones, and leave alleles over at both ends."""
    before, after = table.columns.min() - 1, table.columns.max() + 1
    ends = [
        [c for row in sheet.below(table.header) for c in row[n : n + 1] if c]
        for n in (before, after)
    ]
    are_alleles = all(cells and all(map(ALLELE.fullmatch, cells)) for cells in ends)
    if are_alleles and not table.headings[before] and len(set(ends[0])) < len(ends[0]):
        cause = "the names may stand over the second column of each locus. Use --first-locus"
        raise sheet.fault(table.header.line, cause)


def _check_pairing(sheet: Sheet, table: Wide, options: Options) -> None:
    headings, below = table.headings, sheet.below(table.header)
    first, last = table.columns.min(), table.columns.max()
    starts = dict(zip(table.columns[:, 0].tolist(), table.loci, strict=True))

    def fault(cause: str) -> KinxrError:
        return sheet.fault(table.header.line, cause)

    def filled(column: int) -> list[str]:
        return [cells[column] for cells in below if column < len(cells) and cells[column]]

    for column, name in starts.items():
        third = column + 2
        if third == len(headings) or (third in starts and starts[third] != name):
            continue
        blank = not headings[third] and not headings[third - 1] and third < last and filled(third)
        if blank or name.casefold() in stems(headings[third]):
            raise fault(f"{name} has more than two columns, so the table is not diploid")
    unpaired = table.others
    for column in unpaired:
        among = first < column < last and (headings[column] or filled(column))
        ends = column == last + 1 and options.last_locus is None and _is_half(table, column)
        # A single pair beyond a column of notes may well be no locus either.
        outermost = among and min(column - first, last - column) < 4
        if (among or ends) and (outermost or not describes_samples(headings[column])):
            cause = f"column {column + 1} ({headings[column]}) has no partner to make a locus"
            raise fault(f"{cause}. If it is no locus, move it in front of them")
    coded = [c for c in unpaired if filled(c) and all(map(ALLELE.fullmatch, filled(c)))]
    if len(table.loci) < 5 and {"allele", "haplotype"} & set(map(heading_key, table.loci)):
        raise long_fault(sheet, table.header)
    if options.first_locus is None and len(coded) > max(10, 2 * table.columns.size):
        raise fault(
            f"only {table.columns.size} of {len(headings):,} columns are headed in pairs. If each "
            "locus does have two columns, say where they start with --first-locus"
        )


def _is_half(table: Wide, column: int) -> bool:
    """Whether a column is headed like the first of a pair, and lacks the second."""
    mark = table.headings[column - 2].removeprefix(table.loci[-1])
    heading, following = [*table.headings, ""][column : column + 2]
    is_whole = following and locus_name(heading, following)
    return len(mark) > 1 and heading.endswith(mark) and not is_whole


def _subheadings(sheet: Sheet, table: Wide) -> list[str] | None:
    """The headings, completed from a second row such as "id, allele 1, allele 2" or "id, , "."""
    for cells in sheet.below(table.header)[:1]:
        if len(cells) < len(table.headings):
            return None
        keys = [heading_key(cells[column]) for column in table.columns[:50].flat]
        alternate = len(set(keys[::2])) == len(set(keys[1::2])) == 1 and keys[0] != keys[1]
        unnamed = not cells[0] or names_samples(cells[0])
        names_the_rest = unnamed and not table.headings[0] and not any(keys)
        if names_the_rest or (alternate and (unnamed or keys[0].startswith("allele"))):
            return [above or under for above, under in zip(table.headings, cells, strict=False)]
    return None
