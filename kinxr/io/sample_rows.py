"""Reading a table or a list of samples, and finding whom each row means."""

import itertools
import re
from collections.abc import Callable
from pathlib import PurePath

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.identity import FAMILY, SampleNames
from kinxr.io.files import TableSource
from kinxr.io.tables.table import Table, plain_text, retyped
from kinxr.io.tables.vocabulary import is_row_counter, names_samples
from kinxr.io.text import Row, Sheet, filled_width, only_sheet, open_sheets
from kinxr.messages import KinxrError, notice, some

_FAMILY_HEADINGS = ("family", "family id", "fam id", "fam", FAMILY)
_PLINK_COLUMNS = {".eigenvec": "PC", ".cov": "COVAR", ".covar": "COVAR"}


def suffix_of(source: TableSource) -> str:
    return "" if isinstance(source, pd.DataFrame) else PurePath(source).suffix.casefold()


def read_rows(source: TableSource, cohort: xr.Dataset, needs_header: bool = True) -> Table:
    """A table whose header is found by where the cohort's samples start."""
    if isinstance(source, pd.DataFrame):
        return Table.from_frame(source)
    alike = SampleNames(cohort, retyped)

    def is_sample(cell: str) -> bool:
        return plain_text(cell) in alike

    sheet = only_sheet(
        open_sheets(source),
        lambda sheet: any(is_sample(cell) for row in sheet.preview for cell in row.cells),
    )
    if sheet.separator == " " and any(" ".join(row.cells) in alike for row in sheet.preview):
        sheet = Sheet(source, "\t")  # one column, of names with spaces
    first = sheet.preview[0].cells
    is_plink = _starts_with_both_ids(sheet, alike)
    if not is_plink and (header := _find_header(sheet, is_sample, needs_header)) is not None:
        return Table.from_sheet(sheet, header)
    width = filled_width(first)
    if needs_header and not (is_plink and width > 2):
        raise KinxrError(f"{source} needs a header row that names its columns.")
    stem = _PLINK_COLUMNS.get(suffix_of(source), "PHENO")
    values = [f"{stem}{number}" for number in range(1, width - 1)]
    if needs_header:
        notice(f"{source} has no header, so it is read as FID, IID, {some(values, 3)}.")
    return Table.from_unheaded(sheet, ["FID", "IID", *values] if is_plink else [""] * width)


def _starts_with_both_ids(sheet: Sheet, known: SampleNames) -> bool:
    """Whether there is no header, and the columns start as in PLINK's files, with FID and IID."""
    first = sheet.preview[0].cells
    if len(first) < 2 or any(map(names_samples, first)):
        return False
    has_values = any(re.fullmatch(r"-?[\d.]+(e-?\d+)?", cell) for cell in first[2:])
    if not (has_values or first[1] in known or known.has_pair(*first[:2])):
        return False
    rows = [row.cells[:2] for row in sheet.preview if len(row.cells) > 1]
    # An age may equal a sample's number by chance, so the first column must not name more.
    firsts, seconds = (sum(cells[n] in known for cells in rows) for n in (0, 1))
    return any(itertools.starmap(known.has_pair, rows)) or seconds >= max(firsts, 1)


def _find_header(sheet: Sheet, is_sample: Callable[[str], bool], expected: bool) -> Row | None:
    """A full row above the first sample. A title has fewer cells, or a single one."""
    width = np.median([len(row.cells) for row in sheet.preview[-9:]])

    def is_full(row: Row) -> bool:
        return len(row.cells) >= width - 1 and sum(map(bool, row.cells)) >= min(2, width - 1)

    def is_data(row: Row) -> bool:
        return is_full(row) and (is_sample(row.cells[0]) or row.cells[0].isdecimal())

    def likeness(row: Row) -> tuple[bool, bool, bool, int]:
        named = any(map(names_samples, row.cells))
        wordy = not any(cell[:1].isdecimal() for cell in row.cells)
        # An unnamed index leaves the first heading blank.
        return not any(map(is_sample, row.cells)), named, wordy, sum(map(bool, row.cells[1:]))

    header = sheet.best_header(lambda row: is_full(row) and likeness(row), is_data)
    if header is None or any(likeness(header)[:2]):
        return header
    # A heading may equal a sample's name by chance, if the samples plainly start below it.
    return header if expected and any(map(is_data, sheet.preview)) else None


def match_rows(cohort: xr.Dataset, table: Table) -> tuple[list[int], list[list[int]]]:
    """The column of ids and any of FIDs, and the samples that each row means."""
    known = SampleNames(cohort)
    alike = SampleNames(cohort, retyped)
    keys = _key_columns(table, alike)
    names = table.cells[:, keys].T
    try:
        meant = known.find(*names)
    except KinxrError as error:
        raise KinxrError(f"{table.name}: {error}") from None
    # A sample whose id a spreadsheet has changed would otherwise pass for one with no row.
    if absent := set(range(len(known.ids))).difference(*meant):
        again = pd.Index(row_names(table, keys)).duplicated()
        for row, own in enumerate(alike.find(*names)):
            if (again[row] or not meant[row]) and (lost := absent.intersection(own)):
                raise table.fault(
                    row,
                    f"{row_names(table, keys)[row]!r} may be the cohort's "
                    f"{known.ids[min(lost)]!r}, which is not listed. Spell ids as the genotypes "
                    "do, and store them as text in a spreadsheet",
                )
    return keys, meant


def _key_columns(table: Table, known: SampleNames) -> list[int]:
    """The column of ids, and that of FIDs if there is one."""
    for headings in (("IID", "FID"), ("ID_2", "ID_1")):
        individual, family = (table.find([heading]) for heading in headings)
        if individual is not None and family is not None:
            return [individual, family]
    individual = _id_column(table, known)
    # A column headed "family" may mean anything, so it counts only where it is needed.
    family = table.find(["FID", *(_FAMILY_HEADINGS if known.needs_families else ())])
    return [individual] if family is None or family == individual else [individual, family]


def _id_column(table: Table, known: SampleNames) -> int:
    """The first column, unless it is no id, or one that is headed as an id names more samples."""

    def matches(column: int) -> int:
        return sum(cell in known for cell in set(table.cells[:, column]))

    headings = table.headings
    named = [column for column, heading in enumerate(headings) if names_samples(heading)]
    first = next((n for n, heading in enumerate(headings) if heading or any(table.cells[:, n])), 0)
    if first in named and matches(first):
        return first
    # Sample numbers may equal a column of ages by chance, so the heading has to agree.
    candidates = [first, *named]
    if len(headings) > 1 and (
        table.find(["FID", *_FAMILY_HEADINGS]) == 0 or described_columns(table)[0]
    ):
        is_id = 1 in named or headings[1:] == ["x"]  # R's heading for a vector
        candidates.insert(0 if is_id else 1, 1)
    return max(candidates, key=matches)


def described_columns(table: Table) -> range:
    """The columns but for a first that only numbers the rows."""
    return range(is_row_counter(table.headings[0], table.cells[:, 0]), len(table.headings))


def row_names(table: Table, keys: list[int]) -> np.ndarray:
    """Each row's name, as it is written."""
    return np.array([" ".join(names) for names in table.cells[:, keys[::-1]]], dtype=object)
