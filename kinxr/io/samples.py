"""Columns that describe samples, joined to a cohort by sample id."""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.blocks.small import read_text
from kinxr.cohorts.cohort import as_cohort
from kinxr.io.files import TableSource
from kinxr.io.tables import Table, plain_text, retyped
from kinxr.io.text import Row, Sheet, only_sheet, open_sheets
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
    ids = _composed(cohort, "sample_id")
    names = _composed(cohort, "sample_name") if "sample_name" in cohort else ids
    rows = _read(table, {*ids, *names})
    if len(rows.headings) < 2:
        raise KinxrError(f"There is only one column in {rows.name}, so it has nothing to add.")
    id_column = _id_column(rows, {*ids, *names})
    _refuse_retyped_ids(rows, id_column, {*ids, *names})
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


def kept_samples(cohort: xr.Dataset, table: TableSource | None) -> np.ndarray:
    """A mask of the samples that a table lists, with or without a header. Without one, of all."""
    if table is None:
        return np.ones(cohort.sizes["samples"], dtype=bool)
    ids = _composed(cohort, "sample_id")
    rows = _read(table, set(ids), needs_header=False)
    id_column = _id_column(rows, set(ids))
    _refuse_retyped_ids(rows, id_column, set(ids))
    listed = rows.cells[:, id_column]
    found = positions(listed, ids)
    if (unknown := (found < 0) & (listed != "")).any():
        cause = f"the file must list samples of the cohort, and not {some(listed[unknown])}"
        raise rows.fault(int(unknown.argmax()), cause)
    if (found < 0).all():
        raise KinxrError(f"{rows.name} lists no samples.")
    return np.isin(np.arange(len(ids)), found)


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


def _composed(cohort: xr.Dataset, variable: str) -> np.ndarray:
    """Names with their accents composed, as a table's are when read and a VCF's may not be."""
    return as_text([normalize("NFC", name) for name in read_text(cohort, variable)])


def _is_sample_heading(heading: str) -> bool:
    return bool(SAMPLE_HEADING.fullmatch(heading_key(heading)))


def _read(source: TableSource, known: set[str], needs_header: bool = True) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table.from_frame(source)
    alike = set(map(retyped, known))

    def is_sample(cell: str) -> bool:
        return retyped(plain_text(cell)) in alike

    sheet = only_sheet(
        open_sheets(source),
        lambda sheet: any(is_sample(cell) for row in sheet.preview for cell in row.cells),
    )
    if sheet.separator == " " and any(" ".join(row.cells) in known for row in sheet.preview):
        sheet = Sheet(source, "\t")  # one column, of names with spaces
    if (header := _find_header(sheet, is_sample, needs_header)) is not None:
        return Table.from_sheet(sheet, header)
    if needs_header:
        raise KinxrError(f"{source} needs a header row that names its columns.")
    width = len(sheet.preview[0].cells)
    return Table.from_unheaded(sheet, ["FID", "IID", *[""] * width][:width])  # as PLINK's lists


def _find_header(sheet: Sheet, is_sample: Callable[[str], bool], expected: bool) -> Row | None:
    """A full row above the first sample. A title has fewer cells, or a single one."""
    width = np.median([len(row.cells) for row in sheet.preview[-9:]])
    full = [
        row
        for row in sheet.preview
        if len(row.cells) >= width - 1 and sum(map(bool, row.cells)) >= min(2, width - 1)
    ]
    above_data = list(
        itertools.takewhile(
            lambda row: not (is_sample(row.cells[0]) or row.cells[0].isdecimal()), full
        )
    )

    def likeness(row: Row) -> tuple[bool, bool, bool, int]:
        named = any(map(_is_sample_heading, row.cells))
        wordy = not any(cell[:1].isdecimal() for cell in row.cells)
        # An unnamed index leaves the first heading blank.
        return not any(map(is_sample, row.cells)), named, wordy, sum(map(bool, row.cells[1:]))

    header = max(above_data, key=likeness, default=None)
    if header is None or any(likeness(header)[:2]):
        return header
    # A heading may equal a sample's name by chance, if the samples plainly start below it.
    return header if expected and len(above_data) < len(full) else None


def _id_column(table: Table, known: set[str]) -> int:
    """The first column, unless it is no id, or one that is headed as an id names more samples."""
    alike = set(map(retyped, known))

    def matches(column: int) -> int:
        return sum(retyped(cell) in alike for cell in set(table.cells[:, column]))

    headings = table.headings
    named = [column for column, heading in enumerate(headings) if _is_sample_heading(heading)]
    first = next((n for n, heading in enumerate(headings) if heading or any(table.cells[:, n])), 0)
    if first in named and matches(first):
        return first
    # Sample numbers may equal a column of ages by chance, so the heading has to agree.
    candidates = [first, *named]
    if len(headings) > 1 and (
        table.find(["FID"]) == 0 or is_row_counter(headings[0], table.cells[:, 0])
    ):
        is_id = 1 in named or headings[1:] == ["x"]  # R's heading for a vector
        candidates.insert(0 if is_id else 1, 1)
    return max(candidates, key=matches)


def _refuse_retyped_ids(table: Table, id_column: int, known: set[str]) -> None:
    """A sample whose id a spreadsheet has changed would otherwise pass for one with no row."""
    keys = table.cells[:, id_column]
    absent = {retyped(name): name for name in sorted(known.difference(keys))}
    for row, (key, again) in enumerate(zip(keys, pd.Index(keys).duplicated(), strict=True)):
        if (again or key not in known) and (name := absent.get(retyped(key))):
            raise table.fault(
                row,
                f"{key!r} may be the cohort's {name!r}, which is not listed. Spell ids as the "
                "genotypes do, and store them as text in a spreadsheet",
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
