"""What tables with a row for each sample have in common: their header and their other columns."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from kinxr.io.layouts.allele_codes import AlleleCoder
from kinxr.io.layouts.cells import cell_blocks
from kinxr.io.layouts.options import Layout, find_column
from kinxr.io.samples import SAMPLE_HEADING, is_row_counter
from kinxr.io.tables import Table, variable_names
from kinxr.io.text import SEPARATORS, Row, Sheet
from kinxr.labels import heading_key
from kinxr.messages import KinxrError, counted, notice, some

_GROUP_HEADING = re.compile(
    r".*(pop|site|locat|locali|group|strat|region|colony|plate|fam|species|river|project|batch"
    r"|father|mother|parent|sire).*|fid|(dam|run)(id|name)?|sex|year|stage"
)
_DESCRIPTION_HEADING = re.compile(
    r"(.*((?<!candi)date|season|comment|remark|missing|total|count|latitude|longitude|easting"
    r"|northing|length|weight|depth|parent|father|mother)s?|sire|dam|site|pop|plate)[12ab]?"
    r"|(numberof|utm).*|time|years?|notes?|age|sex|lat|long?|coords?|population|well|id|sample"
    r"|state|stage|score|pcr|reads?|reader|reading|rep|replicate|extraction|run|lane|batch"
    r"|(pit|floy)(tag)?|barcode"
)
_MEASURE = re.compile(r"-?\d+[.,]\d+")
_SUMMARY_ROW = re.compile(r"(grand)?totals?|sum|average")


@dataclass(frozen=True)
class WideTable:
    """Where the loci stand in a table that has a row for each sample."""

    header: Row
    headings: list[str]
    loci: list[str]
    columns: np.ndarray
    """(loci,) or (loci, 2) positions."""


def describes_samples(heading: str) -> bool:
    """Whether a heading is a usual one for something other than a locus."""
    return bool(_DESCRIPTION_HEADING.fullmatch(heading_key(heading)))


def groups_samples(heading: str) -> bool:
    """Whether a heading is a usual one for something that many samples share."""
    return bool(_GROUP_HEADING.fullmatch(heading_key(heading)))


def possible_headers(sheet: Sheet, layout: Layout) -> list[Row]:
    """The rows above the first one that holds calls."""
    if (stated := layout.header(sheet)) is not None:
        return [stated]

    def could_be_header(row: Row) -> bool:
        named = any(SAMPLE_HEADING.fullmatch(heading_key(cell)) for cell in row.cells[:4])
        return named or not _recurs_below(sheet, row)

    def has_stated_columns(row: Row) -> bool:
        try:
            return len(layout.locus_span(sheet, sheet.headings(row))) > 0
        except KinxrError:
            return False

    rows = list(itertools.takewhile(could_be_header, sheet.preview[:-1] or sheet.preview))
    return list(filter(has_stated_columns, rows)) or rows


def _recurs_below(sheet: Sheet, row: Row) -> bool:
    """Whether a row holds alleles, which unlike headings turn up again in their columns."""
    cells = row.cells[:200]
    below = [other[:200] for other in sheet.below(row) if other != row.cells]
    columns = itertools.zip_longest(*below)
    recurring = sum(cell in column for cell, column in zip(cells, columns, strict=False) if cell)
    return recurring > len(cells) / 3


def read_wide(
    sheet: Sheet,
    table: WideTable,
    rows: Iterable[tuple[int, str]],
    layout: Layout,
    split: Callable[[str], tuple[str, str]] | None = None,
) -> xr.Dataset:
    """Read packed rows. Where a locus has one column, ``split`` gives the alleles in a cell."""
    coder = AlleleCoder(sheet, table.loci, layout.missing_codes)
    others = np.setdiff1d(np.arange(len(table.headings)), table.columns)

    def labels(cell: str) -> int | list[int]:
        return coder.label(cell) if split is None else [*map(coder.label, split(cell))]

    parts = []
    for block in cell_blocks(sheet, table.headings, rows):
        coder.add(block.map(table.columns, labels), block.lines)
        parts.append((block.texts(others), block.lines))
    described = gather(sheet, [table.headings[column] for column in others], parts)
    stated = find_column(sheet, table.headings, layout.id_column)
    if stated is not None and stated not in others:
        raise KinxrError(f"{sheet.source}: column {stated + 1} holds a locus, not sample names.")
    n_leading = int(np.searchsorted(others, table.columns.min()))
    id_column = _id_column(described, n_leading) if stated is None else list(others).index(stated)
    each = "two columns each" if split is None else "one column each"
    notes = [header_note(sheet, table.header), f"{loci_note(table.loci)}, {each}"]
    return with_descriptions(coder.finish(), described, id_column, notes)


def gather(sheet: Sheet, headings: list[str], parts: list[tuple[np.ndarray, np.ndarray]]) -> Table:
    """The columns that describe the samples, from the cells and the lines of each block."""
    if not parts:
        raise KinxrError(f"{sheet.source} has a header but no samples.")
    cells, lines = map(np.concatenate, zip(*parts, strict=True))
    table = Table(str(sheet.source), headings, cells, lines, sheet.separator)
    for cell in cells[-1, :1]:
        if _SUMMARY_ROW.fullmatch(heading_key(cell)):
            raise table.fault(-1, f"{cell!r} is a summary and not a sample. Delete the row")
    return table


def with_descriptions(
    calls: xr.Dataset, described: Table, id_column: int | None, notes: list[str]
) -> xr.Dataset:
    """Add the samples' ids and other columns to their calls, and notes on how they were read."""
    columns = [column for column in range(len(described.headings)) if column != id_column]
    if id_column is None:
        notice(f"{described.name} has no column of sample names, so samples are numbered from 1.")
        ids = np.arange(1, len(described.cells) + 1).astype(str).astype(object)
        naming = "samples numbered in file order"
    else:
        ids = described.cells[:, id_column]
        naming = f"sample names from {described.headings[id_column] or 'the first column'}"
        if (unnamed := np.flatnonzero(ids == "")).size:
            rows = f"{counted(len(unnamed), 'row')} in all, on {some(described.lines[unnamed])}"
            raise described.fault(unnamed[0], f"the row has no sample name ({rows})")
        if id_column and is_row_counter(described.headings[0], described.cells[:, 0]):
            del columns[0]
    variables = {
        name: ("samples", _typed_or_text(described, column))
        for name, column in variable_names(described, columns).items()
    }
    cohort = calls.assign(sample_id=("samples", ids)).assign(variables)
    return cohort.assign_attrs(read_as=[*notes, naming, *calls.attrs.get("read_as", [])])


def header_note(sheet: Sheet, header: Row) -> str:
    where = f"header on line {header.line}" if header.cells else "no header"
    if not sheet.is_text:
        return f"{where} of {sheet.source}"
    return f"separated by {SEPARATORS.get(sheet.separator, repr(sheet.separator))}; {where}"


def loci_note(loci: Sequence[str]) -> str:
    return f"loci from {loci[0]} to {loci[-1]}"


def _typed_or_text(table: Table, column: int) -> np.ndarray:
    try:
        return table.typed(column)
    except KinxrError as error:  # an ambiguous length should not keep the genotypes from opening
        notice(f"{error} It is kept as text.")
        return table.cells[:, column]


def _id_column(table: Table, n_leading: int) -> int | None:
    """The column that names the samples, as opposed to their site, plate or row."""
    columns = [column for column in range(len(table.headings)) if any(table.cells[:, column])]

    def rank(column: int) -> int:
        heading, cells = table.headings[column], table.cells[:, column]
        key, variety = heading_key(heading), len(set(cells)) / len(cells)
        plain = bool(SAMPLE_HEADING.fullmatch(key))
        leads = column < n_leading and not groups_samples(heading)
        is_first = column == columns[0] < n_leading
        is_counter = column == 0 and is_row_counter(heading, cells)
        describes = describes_samples(heading) or key.endswith("file")
        is_measure = describes or any(map(_MEASURE.fullmatch, cells[:20]))
        suggests = re.search(r"id$|name|sample|indiv", key) and not describes
        signs = [
            leads and ((variety >= 0.5 and plain) or (variety >= 0.75 and suggests)),
            leads and variety == 1 and is_first and not is_counter and not describes,
            leads and variety >= 0.5 and suggests,
            plain,
            leads and variety == 1 and not is_counter and not is_measure,
            is_first and (variety == 1 or (leads and variety >= 0.5)),
        ]
        return next((len(signs) - place for place, sign in enumerate(signs) if sign), 0)

    best = max(columns, key=rank, default=None)
    return best if best is not None and rank(best) else None
