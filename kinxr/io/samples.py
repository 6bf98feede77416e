"""Columns that describe samples, joined to a cohort by sample id."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.blocks.small import read_text
from kinxr.cohorts.cohort import as_cohort
from kinxr.io.tables import Table, TableSource
from kinxr.io.text import Row, only_sheet, open_sheets
from kinxr.labels import as_text, heading_key, make_unique, positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import RESERVED_NAMES

SAMPLE_HEADING = re.compile(
    r"i?ids?|names?|(samples?|ind|inds|indivs?|individuals?|specimen|animal)"
    r"(ids?|names?|no|number|code|label)?"
)
"""The ``heading_key`` of a column that plainly holds sample ids."""


def with_samples(cohort: xr.Dataset, table: TableSource) -> xr.Dataset:
    """Add the columns of a table to a cohort, as variables along ``samples``.

    Parameters
    ----------
    cohort
        The genotypes.
    table
        A file or a frame whose first column (or named index) is the sample id. Its rows may be
        in any order. A sample without a row gets NaN or an empty string.
    """
    cohort = as_cohort(cohort)
    ids = read_text(cohort, "sample_id")
    names = read_text(cohort, "sample_name") if "sample_name" in cohort else ids
    # Tables are read with their accents composed, which a VCF's names may not be.
    ids, names = (as_text([normalize("NFC", name) for name in part]) for part in (ids, names))
    rows = _read(table, {*ids, *names})
    id_column = _id_column(rows, {*ids, *names})
    listed = _distinct_rows(rows, id_column)
    rows = replace(rows, cells=rows.cells[listed], lines=rows.lines[listed])
    keys = rows.cells[:, id_column]
    found = np.where((by_id := positions(ids, keys)) >= 0, by_id, positions(names, keys))
    if (found < 0).all():
        raise KinxrError(
            f"No sample of the cohort is in the first column of {rows.name}. The cohort has "
            f"{some(ids, 3)}; the table has {some(keys, 3)}."
        )
    if (found < 0).any():
        absent = ids[found < 0]
        notice(f"{counted(len(absent), 'sample')} not in {rows.name}: {some(absent)}.")
    columns = variable_names(rows, _other_columns(rows, id_column))
    return cohort.assign(
        {name: ("samples", _take(rows.typed(c), found)) for name, c in columns.items()}
    )


def keep_samples(cohort: xr.Dataset, table: TableSource) -> xr.Dataset:
    """The samples of a cohort that a table with a header lists in its first column."""
    ids = as_text([normalize("NFC", name) for name in read_text(cohort, "sample_id")])
    rows = _read(table, set(ids))
    listed = rows.cells[:, 0][rows.cells[:, 0] != ""]
    found = positions(listed, ids)
    if (found < 0).any() or not len(found):
        unknown = some(listed[found < 0]) or "it lists none"
        raise KinxrError(f"{rows.name} must list samples of the cohort, and not: {unknown}.")
    return cohort.isel(samples=np.unique(found))


def variable_names(table: Table, columns: Iterable[int]) -> dict[str, int]:
    """Names that a dataset and a store can hold, for the columns that are not wholly blank."""
    columns = [c for c in columns if table.headings[c] or any(table.cells[:, c])]
    names = [re.sub(r"[/\\]", "_", table.headings[column]).lstrip(".") for column in columns]
    names = [name or f"column_{column + 1}" for name, column in zip(names, columns, strict=True)]
    names = [f"{name}_column" if name in RESERVED_NAMES else name for name in names]
    return dict(zip(make_unique(np.array(names, dtype=object)), columns, strict=True))


def is_row_counter(heading: str, cells: Iterable[str]) -> bool:
    """Whether a column is the row numbers that R and pandas write."""
    return heading in ("", "X", "Unnamed: 0", "...1") and all(cell.isdecimal() for cell in cells)


def _read(source: TableSource, known: set[str]) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table.from_frame(source)

    def names_a_sample(row: Row) -> bool:
        return not known.isdisjoint(row.cells)

    sheet = only_sheet(open_sheets(source), lambda sheet: any(map(names_a_sample, sheet.preview)))
    width = np.median([len(row.cells) for row in sheet.preview[-9:]])
    # The header is a full row above the first sample; a title has fewer cells, or a single one.
    full = [
        row
        for row in sheet.preview
        if len(row.cells) >= width - 1 and sum(map(bool, row.cells)) >= min(2, width - 1)
    ]
    above_data = list(itertools.takewhile(lambda row: row.cells[0] not in known, full))
    if not above_data:
        raise KinxrError(f"{source} needs a header row that names its columns.")

    def likeness(row: Row) -> tuple[bool, bool, bool, int]:
        named = any(SAMPLE_HEADING.fullmatch(heading_key(cell)) for cell in row.cells)
        wordy = not any(cell[:1].isdecimal() for cell in row.cells)
        # An unnamed index leaves the first heading blank.
        return not names_a_sample(row), named, wordy, sum(map(bool, row.cells[1:]))

    return Table.from_sheet(sheet, max(above_data, key=likeness))


def _id_column(table: Table, known: set[str]) -> int:
    """The first column, unless another names the samples where it holds none, or is no id."""
    if len(table.headings) < 2:
        raise KinxrError(f"There is only one column in {table.name}, so it has nothing to add.")
    matches = [len(known.intersection(column)) for column in table.cells.T]
    if table.find(["FID"]) == 0 or is_row_counter(table.headings[0], table.cells[:, 0]):
        named = SAMPLE_HEADING.fullmatch(heading_key(table.headings[1]))
        if matches[1] > matches[0] or (named and matches[1]):
            return 1
    if matches[0]:
        return 0
    # Sample numbers may equal a column of ages by chance, so the heading has to agree.
    keys = map(heading_key, table.headings)
    return next(
        (n for n, key in enumerate(keys) if matches[n] and SAMPLE_HEADING.fullmatch(key)), 0
    )


def _other_columns(table: Table, id_column: int) -> list[int]:
    counter = is_row_counter(table.headings[0], table.cells[:, 0])
    return [column for column in range(counter, len(table.headings)) if column != id_column]


def _distinct_rows(table: Table, id_column: int) -> np.ndarray:
    columns = [id_column, *_other_columns(table, id_column)]
    rows = pd.DataFrame(table.cells[:, columns]).drop_duplicates()
    rows = rows[rows[0] != ""]
    clashing = rows.index[rows[0].duplicated()]
    if len(clashing):
        name = table.cells[clashing[0], id_column]
        raise table.fault(
            clashing[0],
            f"{name} is listed again with other values. If these are two samples of one name, "
            f"list them as {name}#1 and {name}#2",
        )
    return rows.index.to_numpy()


def _take(values: np.ndarray, found: np.ndarray) -> np.ndarray:
    if (found >= 0).all():
        return values[found]
    blank = "" if values.dtype == object else np.nan
    return np.where(found >= 0, values[found], blank)
