"""Tables with a row for each sample and two columns for each locus."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from kinxr.blocks.progress import progress_bar
from kinxr.io.allele_codes import AlleleCoder
from kinxr.io.files import Source
from kinxr.io.samples import is_row_counter, sample_variables
from kinxr.io.tables import Table, heading_key
from kinxr.io.text import SEPARATORS, Row, Sheet
from kinxr.messages import KinxrError, counted, notice, some

_BLOCK_CELLS = 2**20
_ID_HEADING = re.compile(r"i?id|.*(sample|indiv|specimen|animal).*|ind|name")
_NUMBERED = re.compile(r"(.+?)[ ._:-]+(?:allele|al?)?[ ._-]?([012])", re.IGNORECASE)
_LETTERED = re.compile(r"(.+?)(?:[ ._:-]*allele)?[ ._:-]*([ab])", re.IGNORECASE)


def _same_name(first: str, second: str) -> str | None:
    return first if first.casefold() == second.casefold() else None


def _second_blank(first: str, second: str) -> str | None:
    return first if not second else None


def _second_marked(first: str, second: str) -> str | None:
    """What R and pandas make of a repeated or blank heading."""
    mark = second.casefold().removeprefix(first.casefold())
    repeated = mark != second.casefold() and re.fullmatch(r"[._-][12b]|b", mark)
    return first if repeated or re.fullmatch(r"Unnamed: \d+|X(\.\d+)?|\.\.\.\d+", second) else None


def _both_marked(first: str, second: str) -> str | None:
    for pattern in (_NUMBERED, _LETTERED):
        left, right = pattern.fullmatch(first), pattern.fullmatch(second)
        if left and right and (left[2] + right[2]).casefold() in ("12", "01", "ab"):
            return _same_name(left[1], right[1])
    return None


_STYLES = (_same_name, _both_marked, _second_marked, _second_blank)


@dataclass(frozen=True)
class _Layout:
    header: Row
    headings: list[str]
    loci: list[str]
    calls: slice


def read_two_column(source: Source, missing: Collection[str] | None = None) -> xr.Dataset:
    """Read a table in blocks of rows. Columns before and after the loci describe the samples."""
    sheet = Sheet(source)
    layout = _find_layout(sheet)
    coder = AlleleCoder(str(source), layout.loci, missing)
    described: list[Row] = []
    records = _without_subheadings(sheet.records(layout.header), layout)
    with progress_bar("Reading", unit=" samples") as bar:
        while block := list(itertools.islice(records, _BLOCK_CELLS // len(layout.headings) + 1)):
            cells = np.array([row.cells[layout.calls] for row in block], dtype=object)
            coder.add(cells.reshape(len(block), -1, 2))
            described += [Row(row.line, _outside(row.cells, layout.calls)) for row in block]
            bar.update(len(block))
    if not described:
        raise KinxrError(f"{source} has a header but no samples.")
    calls, alleles = coder.finish()
    table = Table.from_rows(sheet, _outside(layout.headings, layout.calls), described)
    ids, columns, id_note = _describe_samples(table, layout.calls.start)
    codes = [repr(code) for code in sorted(coder.missing_seen)]
    notes = [
        f"separated by {SEPARATORS[sheet.separator]}, with the header on line {layout.header.line}",
        id_note,
        f"loci from {layout.loci[0]} to {layout.loci[-1]}, two columns each",
        f"missing alleles written as {', '.join(codes)}" if codes else "no missing alleles",
    ]
    return xr.Dataset(
        {
            "call_genotype": (("variants", "samples", "ploidy"), calls),
            "variant_id": ("variants", np.array(layout.loci, dtype=object)),
            "variant_allele": (("variants", "alleles"), alleles),
            "sample_id": ("samples", ids),
            **{name: ("samples", values) for name, values in columns.items()},
        },
        attrs={"read_as": notes},
    )


def _outside(cells: list[str], calls: slice) -> list[str]:
    return cells[: calls.start] + cells[calls.stop :]


def _pair_up(headings: Sequence[str], style: Callable[[str, str], str | None]) -> dict[int, str]:
    """The first column and the name of each locus that one style of heading finds."""
    loci: dict[int, str] = {}
    for column, (first, second) in enumerate(itertools.pairwise(headings)):
        if first and column - 1 not in loci and (name := style(first, second)):
            loci[column] = name
    return loci


def _find_layout(sheet: Sheet) -> _Layout:
    # The header is the first row that is mostly filled; a title is not.
    width = max(sum(map(bool, row.cells)) for row in sheet.preview)
    for header in sheet.preview:
        if sum(map(bool, header.cells)) < max(2, width // 2):
            continue
        headings = sheet.headings(header)
        loci = max((_pair_up(headings, style) for style in _STYLES), key=len)
        if _recurs_below(sheet, header):
            break
        if loci and not all(name.isdecimal() for name in headings[1:] if name):
            _check_pairing(sheet, header, headings, loci)
            return _Layout(header, headings, list(loci.values()), slice(min(loci), max(loci) + 2))
    raise KinxrError(
        f"{sheet.source} has no header that gives each locus two columns, such as "
        "'id, Loc1, Loc1, Loc2, Loc2' or 'id, Loc1.1, Loc1.2'."
    )


def _recurs_below(sheet: Sheet, row: Row) -> bool:
    """Whether a row holds alleles, which unlike headings turn up again in their columns."""
    below = [other.cells for other in sheet.preview if other.line > row.line]
    columns = zip(*(cells for cells in below if cells != row.cells), strict=False)
    recurring = sum(
        cell in column for cell, column in zip(row.cells, columns, strict=False) if cell
    )
    return recurring > len(row.cells) / 3


def _check_pairing(sheet: Sheet, header: Row, headings: list[str], loci: dict[int, str]) -> None:
    for column, name in loci.items():
        following = headings[column + 2] if column + 2 < len(headings) else ""
        if following == name or (headings[column] != name and following[:-2] == name):
            raise sheet.fault(header.line, f"{name} has over two columns, so is not diploid")
        if column < max(loci) and column + 2 not in loci:
            cause = f"column {column + 3} ({following!r}) stands among the loci without a partner"
            raise sheet.fault(header.line, cause)
    # At either end, a locus with odd headings would pass for two columns about the samples.
    for column in (min(loci) - 2, max(loci) + 2):
        if 1 <= column < len(headings) - 1 and not is_row_counter(headings[column], ()):
            first, second = headings[column : column + 2]
            if _same_name(first, second) or _both_marked(first, second):
                notice(f"{first} and {second} are headed unlike the loci, and are not read as one.")


def _without_subheadings(records: Iterator[Row], layout: _Layout) -> Iterator[Row]:
    """Skip a row of "allele 1, allele 2" under the names of the loci."""
    for row in itertools.islice(records, 1):
        cells = {heading_key(cell) for cell in row.cells[layout.calls]}
        if cells not in ({"allele1", "allele2"}, {"a1", "a2"}, {"allelea", "alleleb"}):
            yield row
    yield from records


def _describe_samples(
    table: Table, n_leading: int
) -> tuple[np.ndarray, dict[str, np.ndarray], str]:
    """The ids of the samples, their other columns, and where the ids came from."""
    columns = list(range(len(table.headings)))
    if n_leading > 1 and is_row_counter(table.headings[0], table.cells[:, 0]):
        del columns[0]
    leading = [column for column in columns if column < n_leading]
    if not leading:
        notice(f"{table.name} has no column of sample names, so samples are numbered from 1.")
        ids = np.arange(1, len(table.cells) + 1).astype(str).astype(object)
        return ids, sample_variables(table, columns), "samples numbered by row"

    def fitness(column: int) -> tuple[int, bool]:
        return len(set(table.cells[:, column])), column == leading[0]

    named = [c for c in leading if _ID_HEADING.fullmatch(heading_key(table.headings[c]))]
    id_column = max([leading[0], *named], key=fitness)
    ids = table.cells[:, id_column]
    if (unnamed := np.flatnonzero(ids == "")).size:
        lines = some(table.lines[unnamed])
        raise KinxrError(
            f"{table.name}: {counted(len(unnamed), 'row')} without a sample name, on line {lines}."
        )
    columns.remove(id_column)
    note = f"sample names from column {id_column + 1} ({table.headings[id_column]})"
    return ids, sample_variables(table, columns), note
