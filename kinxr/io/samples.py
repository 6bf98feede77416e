"""Columns that describe samples, joined to a cohort by sample id."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.io.tables import Table, TableSource, find_heading
from kinxr.io.text import Sheet
from kinxr.labels import make_unique, positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import RESERVED_NAMES, as_cohort, read_text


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
    rows = _read(table, {*ids, *names})
    id_column = _id_column(rows, {*ids, *names})
    listed = _distinct_rows(rows, id_column)
    keys = rows.cells[listed, id_column]
    found = np.where((by_id := positions(ids, keys)) >= 0, by_id, positions(names, keys))
    if (found < 0).all():
        raise KinxrError(
            f"No sample of the cohort is in the first column of {rows.name}. The cohort has "
            f"{some(ids, 3)}; the table has {some(keys, 3)}."
        )
    if (found < 0).any():
        absent = ids[found < 0]
        notice(f"{counted(len(absent), 'sample')} not in {rows.name}: {some(absent)}.")
    columns = sample_variables(rows, set(range(id_column + 1, len(rows.headings))))
    return cohort.assign(
        {name: ("samples", _take(values[listed], found)) for name, values in columns.items()}
    )


def sample_variables(table: Table, columns: Iterable[int]) -> dict[str, np.ndarray]:
    """Columns of a table, typed and under names that a dataset and a store can hold."""
    columns = sorted(columns)
    names = [table.headings[column].replace("/", "_").lstrip(".") for column in columns]
    names = [name or f"column_{column + 1}" for name, column in zip(names, columns, strict=True)]
    names = [f"{name}_column" if name in RESERVED_NAMES else name for name in names]
    unique = make_unique(np.array(names, dtype=object))
    return {name: table.typed(column) for name, column in zip(unique, columns, strict=True)}


def is_row_counter(heading: str, cells: Iterable[str]) -> bool:
    """Whether a column is the row numbers that R and pandas write."""
    return heading in ("", "X", "Unnamed: 0") and all(cell.isdecimal() for cell in cells)


def _read(source: TableSource, known: set[str]) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table.from_frame(source)
    sheet = Sheet(source)
    width = np.median([len(row.cells) for row in sheet.preview[-9:]])
    # The header is the first full row; a title has fewer cells, or a single one.
    full = [
        row
        for row in sheet.preview
        if len(row.cells) >= width - 1 and sum(map(bool, row.cells)) >= min(2, width - 1)
    ]
    above_data = full[: next((n for n, row in enumerate(full) if row.cells[0] in known), len(full))]
    if not above_data:
        raise KinxrError(f"{source} needs a header row that names its columns.")

    def likeness(row_number: int) -> tuple[bool, int, int]:
        cells = above_data[row_number].cells
        named = find_heading(cells[:2], ["id", "iid", "sample", "sample id", "name"]) is not None
        return named, sum(map(bool, cells)), -row_number

    return Table.from_sheet(sheet, above_data[max(range(len(above_data)), key=likeness)])


def _id_column(table: Table, known: set[str]) -> int:
    """The first column, unless it only counts rows or is PLINK's family id."""
    if len(table.headings) < 2:
        raise KinxrError(f"There is only one column in {table.name}, so it has nothing to add.")
    leads = is_row_counter(table.headings[0], table.cells[:, 0]) or table.find(["FID"]) == 0
    return int(leads and len(table.headings) > 2 and not known.isdisjoint(table.cells[:, 1]))


def _distinct_rows(table: Table, id_column: int) -> np.ndarray:
    rows = pd.DataFrame(table.cells[:, id_column:]).drop_duplicates()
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
