"""Tables with a row for each sample and two columns for each locus."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from kinxr.io.layouts.options import Layout
from kinxr.io.layouts.orientation import check_rows_are_samples, long_fault
from kinxr.io.layouts.wide import (
    WideTable,
    describes_samples,
    possible_headers,
    read_wide,
)
from kinxr.io.samples import SAMPLE_HEADING
from kinxr.io.text import Row, Sheet
from kinxr.labels import NO_VALUE, heading_key
from kinxr.messages import KinxrError

_SUFFIXED = (
    re.compile(r"(.+?)(?:[ ._:-]*\(?(?:allele|al)|[ ._:-]+\(?a?)[ ._-]?([0-4])\)?", re.IGNORECASE),
    re.compile(r"(.+?)(?:[ ._:-]*allele)?[ ._:-]*([a-d])", re.IGNORECASE),
    re.compile(r"(.+?)a([1-4])", re.IGNORECASE),
)
_PIVOTED = re.compile(
    r"(?:allele|haplotype|hap|a)[ ._-]?[1-4][ ._-]+(.+)|(.+?)[ ._-]+(?:allele[ ._-]?|a)?[1-4]",
    re.IGNORECASE,
)
_MADE_UP = re.compile(r"Unnamed: \d+|X(\.\d+)?|\.\.\.\d+")
_ALLELE = re.compile(r"-?\d+([.,]\d)?|[A-Z*?-]|[ACGTN*_-]+", re.IGNORECASE)

Style = Callable[[str, str], str | None]


def _same_name(first: str, second: str) -> str | None:
    return first if first.casefold() == second.casefold() else None


def _second_blank(first: str, second: str) -> str | None:
    return first if not second else None


def _second_marked(first: str, second: str) -> str | None:
    """What R and pandas make of a repeated or blank heading."""
    for name, marked in ((first, second), (second, first)):
        mark = marked.casefold().removeprefix(name.casefold())
        if name and len(mark) < len(marked) and re.fullmatch(r"[._-][12b]|b", mark):
            return name
    name, _, number = first.rpartition("...")
    if number.isdecimal() and second == f"{name}...{int(number) + 1}":
        return name
    return first if _MADE_UP.fullmatch(second) else None


def _both_marked(first: str, second: str) -> str | None:
    for pattern in _SUFFIXED:
        left, right = pattern.fullmatch(first), pattern.fullmatch(second)
        marks = "".join(sorted((left[2] + right[2]).casefold())) if left and right else ""
        if left and right and marks in ("12", "01", "ab") and _same_name(left[1], right[1]):
            return left[1]
    return None


_STYLES: tuple[Style, ...] = (_same_name, _both_marked, _second_marked, _second_blank)


def locus_name(first: str, second: str) -> str | None:
    """The locus that two neighbouring headings name, in any style."""
    return next(filter(None, (style(first, second) for style in _STYLES)), None)


def pair_headings(headings: Sequence[str]) -> dict[int, str]:
    """The first column and the name of each locus, in the style of heading that finds most."""
    window = headings[:400]
    style = max(_STYLES, key=lambda style: len(set(_pair_up(window, style).values())))
    loci = _pair_up(headings, style)
    # Files pasted together mix styles. Among the loci, any style will do.
    for column, following in itertools.pairwise(list(loci)):
        for gap in range(column + 2, following - 1, 2):
            if name := locus_name(*headings[gap : gap + 2]):
                loci[gap] = name
    return dict(sorted(loci.items()))


def _pair_up(headings: Sequence[str], style: Style) -> dict[int, str]:
    loci: dict[int, str] = {}
    for column, (first, second) in enumerate(itertools.pairwise(headings)):
        if first and column - 1 not in loci and (name := style(first, second)):
            loci[column] = name
    return loci


def _pair_by_recurring_marks(headings: Sequence[str]) -> dict[int, str]:
    """Loci in a style of the table's own, such as Loc.x, Loc.y: most headings must keep to it."""
    stems = list(itertools.starmap(_common_start, itertools.pairwise(headings)))
    marks = {
        column: (headings[column][len(stem) :], headings[column + 1][len(stem) :])
        for column, stem in enumerate(stems)
        if stem
    }
    for usual, count in Counter(marks.values()).most_common(1):
        starts = [column for column in marks if marks[column] == usual]
        if count > max(2, len(headings) / 4) and set(np.diff(starts)) == {2}:
            return {column: stems[column].rstrip(" ._:-#/([") for column in starts}
    return {}


def _common_start(first: str, second: str) -> str:
    differences = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return first[: next(differences, len(second))]


def _pair_pivoted(headings: Sequence[str], span: range) -> dict[str, list[int]]:
    """Loci as pivoting a long table leaves them: allele1_A, allele1_B, allele2_A, allele2_B."""
    loci: dict[str, list[int]] = {}
    marks = set()
    for column in span:
        if match := _PIVOTED.fullmatch(heading := headings[column]):
            start, end = match.span(1 if match[1] else 2)
            loci.setdefault(heading[start:end], []).append(column)
            marks.add((heading[:start], heading[end:]))
    if len(marks) != 2 or 4 * len(loci) < len(span) or set(map(len, loci.values())) != {2}:
        return {}
    # Neighbours that are marked at the end are in one of the usual styles.
    apart = all(second - first == len(loci) > 1 for first, second in loci.values())
    return loci if apart or all(prefix for prefix, _ in marks) else {}


def find_two_column(sheet: Sheet, layout: Layout) -> WideTable | None:
    """The header that names most loci. Its columns are checked only when the table is read."""
    found = [_table_under(sheet, header, layout) for header in possible_headers(sheet, layout)]
    tables = [table for table in reversed(found) if table is not None]
    return max(tables, key=lambda table: len(set(table.loci)), default=None)


def _table_under(sheet: Sheet, header: Row, layout: Layout) -> WideTable | None:
    headings = sheet.headings(header)
    named = any(SAMPLE_HEADING.fullmatch(heading_key(heading)) for heading in headings[:4])
    alleles = all(_ALLELE.fullmatch(cell) for cell in headings[2:] or headings if cell)
    # Among a few rows, a homozygous sample could pass for a header.
    neat = alleles and len(sheet.below(header)) >= 5 and _is_neat(headings)
    vouched = layout.header_line is not None or layout.first_locus in headings
    if alleles and not (named or neat or vouched):
        return None
    span = layout.locus_span(sheet, headings)
    if pivoted := _pair_pivoted(headings, span):
        return WideTable(header, headings, list(pivoted), np.array(list(pivoted.values())))
    within = headings[span.start : span.stop + 1]
    paired = pair_headings(within)
    if 4 * len(paired) <= len(within):
        paired = _pair_by_recurring_marks(within) or paired
    loci = {span.start + column: name for column, name in paired.items()}
    if layout.first_locus is not None:
        starts = range(span.start, min(span.stop, len(headings) - 1), 2)
        end = span.stop if layout.last_locus is not None or not loci else max(loci) + 1
        loci = {c: locus_name(*headings[c : c + 2]) or headings[c] for c in starts if c < end}
    if loci:
        _settle_ends(sheet, header, headings, loci, layout)
    if not loci:
        return None
    columns = np.array(sorted(loci))
    return WideTable(header, headings, [loci[c] for c in columns], columns[:, None] + [0, 1])


def _is_neat(headings: list[str]) -> bool:
    """Whether numbers or letters are paired and never used again, as the names of loci are."""
    names = list(pair_headings(headings).values())
    return len(set(names)) == len(names) > 2 and 2 * len(names) >= len(headings) - 2


def _settle_ends(
    sheet: Sheet, header: Row, headings: list[str], loci: dict[int, str], layout: Layout
) -> None:
    """At each end, drop pairs that describe the samples, and add loci headed in another style."""
    below = sheet.below(header)

    def values(column: int) -> list[str]:
        cells = (cells[column] for cells in below if column < len(cells))
        return [cell for cell in cells if cell.casefold() not in NO_VALUE]

    def holds_alleles(column: int) -> bool:
        cells = values(column) + values(column + 1)
        return 2 * sum(bool(_ALLELE.fullmatch(cell)) for cell in cells) >= len(cells)

    def is_locus(column: int, name: str) -> bool:
        spacer = not headings[column + 1] and len(values(column)) > 1 and not values(column + 1)
        if spacer or (plain and not holds_alleles(column)):
            return False
        # Parent_1, Parent_2 are two parents, but Pop1_1, Pop1_2 may be the locus Pop1.
        numbered = name[-1:].isdecimal() and _share_values(values(column), values(column + 1))
        return numbered or not describes_samples(name)

    plain = holds_alleles(sorted(loci)[len(loci) // 2])
    for end, step, stated in ((min, -2, layout.first_locus), (max, 2, layout.last_locus)):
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


def _share_values(first: list[str], second: list[str]) -> bool:
    """Whether two columns draw on one pool, as the gene copies of a locus do."""
    return first != second and not set(first).isdisjoint(second)


def read_two_column(sheet: Sheet, layout: Layout) -> xr.Dataset:
    """Read a table in blocks of rows. Columns before and after the loci describe the samples."""
    table = find_two_column(sheet, layout)
    if table is None:
        raise KinxrError(
            f"{sheet.source} has no header that gives each locus two columns, such as "
            "'id, Loc1, Loc1' or 'id, Loc1.1, Loc1.2'. Use --first-locus to say where they start."
        )
    if layout.first_locus is None or layout.last_locus is None:
        _check_pairing(sheet, table, layout)
    check_rows_are_samples(sheet, table, layout)
    rows = sheet.packed_records(table.header, len(table.headings))
    if (subheadings := _subheadings(sheet, table)) is not None:
        table = replace(table, headings=subheadings)
        rows = itertools.islice(rows, 1, None)
    return read_wide(sheet, table, rows, layout)


def _check_pairing(sheet: Sheet, table: WideTable, layout: Layout) -> None:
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
        if blank or name.casefold() in _stems(headings[third]):
            raise fault(f"{name} has more than two columns, so the table is not diploid")
    unpaired = np.setdiff1d(np.arange(len(headings)), table.columns).tolist()
    for column in unpaired:
        among = first < column < last and (headings[column] or filled(column))
        ends = column == last + 1 and layout.last_locus is None and _is_half(table, column)
        # A single pair beyond a column of notes may well be no locus either.
        outermost = among and min(column - first, last - column) < 4
        if (among or ends) and (outermost or not describes_samples(headings[column])):
            cause = f"column {column + 1} ({headings[column]}) has no partner to make a locus"
            raise fault(f"{cause}. If it is no locus, move it in front of them")
    coded = [c for c in unpaired if filled(c) and all(map(_ALLELE.fullmatch, filled(c)))]
    orphans = {first - 1, last + 1} <= set(coded) and not headings[first - 1]
    if orphans and len(set(filled(first - 1))) < len(filled(first - 1)):
        raise fault("the names may stand over the second column of each locus. Use --first-locus")
    if len(table.loci) < 5 and {"allele", "haplotype"} & set(map(heading_key, table.loci)):
        raise long_fault(sheet, table.header)
    if layout.first_locus is None and len(coded) > max(10, 2 * table.columns.size):
        raise fault(
            f"only {table.columns.size} of {len(headings):,} columns are headed in pairs. If each "
            "locus does have two columns, say where they start with --first-locus"
        )


def _stems(heading: str) -> Iterator[str]:
    """A heading as it stands, and without a mark for a third copy."""
    yield heading.casefold()
    for pattern in _SUFFIXED:
        if (match := pattern.fullmatch(heading)) and match[2] in "23cC":
            yield match[1].casefold()


def _is_half(table: WideTable, column: int) -> bool:
    """Whether a column is headed like the first of a pair, and lacks the second."""
    mark = table.headings[column - 2].removeprefix(table.loci[-1])
    heading, following = [*table.headings, ""][column : column + 2]
    is_whole = following and locus_name(heading, following)
    return len(mark) > 1 and heading.endswith(mark) and not is_whole


def _subheadings(sheet: Sheet, table: WideTable) -> list[str] | None:
    """The headings, completed from a second row such as "id, allele 1, allele 2" or "id, , "."""
    for cells in sheet.below(table.header)[:1]:
        if len(cells) < len(table.headings):
            return None
        keys = [heading_key(cells[column]) for column in table.columns[:50].flat]
        alternate = len(set(keys[::2])) == len(set(keys[1::2])) == 1 and keys[0] != keys[1]
        unnamed = not cells[0] or SAMPLE_HEADING.fullmatch(heading_key(cells[0]))
        names_the_rest = unnamed and not table.headings[0] and not any(keys)
        if names_the_rest or (alternate and (unnamed or keys[0].startswith("allele"))):
            return [above or under for above, under in zip(table.headings, cells, strict=False)]
    return None
