"""Columns that describe samples, joined to a cohort by sample id."""

import itertools
import os
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.cohort import as_cohort
from kinxr.cohorts.columns import sample_columns, sample_groups
from kinxr.cohorts.identity import FAMILY, family_ids, individual_ids
from kinxr.cohorts.indexing import indexed
from kinxr.io import plink_tables
from kinxr.io.files import TableSource, listed_sources
from kinxr.io.sample_files import is_sample_file, read_sample_file
from kinxr.io.sample_rows import described_columns, match_rows, read_rows, row_names, suffix_of
from kinxr.io.tables.table import Table, variable_names
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import RESERVED_NAMES


def with_samples(cohort: xr.Dataset, table: TableSource | Sequence[TableSource]) -> xr.Dataset:
    """Add the columns of a table, or of several, to a cohort, as variables along ``samples``.

    Parameters
    ----------
    cohort
        The genotypes.
    table
        A file or a frame whose first column (or named index) is the sample id, or that has
        PLINK's FID and IID. Its rows may be in any order. A sample without a row gets NaN or an
        empty string. Tables in a list may share a column, provided that they agree.
    """
    cohort = as_cohort(cohort)
    added = xr.Dataset()
    for source in listed_sources(table):
        subject = "the table" if isinstance(source, pd.DataFrame) else source
        for name, column in _columns_of(cohort, source).items():
            name = next((own for own in sample_columns(added) if own.lower() == name.lower()), name)
            if name in added:
                if (differ := _disagree(added, name, column)).any():
                    raise KinxrError(
                        f"{subject} and an earlier table both have a column {name}, and disagree "
                        f"about {some(cohort['sample_id'].to_numpy()[differ], 3)}. Rename one."
                    )
                column = _filled_in(added, name, column)
            added[name] = column
    for name in set(sample_columns(cohort)) & set(sample_columns(added)):
        if (sample_groups(cohort, name) != sample_groups(added, name)).any():
            notice(f"The cohort's own column {name} is replaced by the table's.")
    return indexed(cohort.assign(added.data_vars))


def kept_samples(cohort: xr.Dataset, table: TableSource | None) -> np.ndarray:
    """A mask of the samples that a table lists, with or without a header. Without one, of all."""
    if table is None:
        return np.ones(cohort.sizes["samples"], dtype=bool)
    rows = read_rows(table, cohort, needs_header=False)
    keys, meant = match_rows(cohort, rows)
    if unknown := [row for row, own in enumerate(meant) if not own and rows.cells[row, keys[0]]]:
        listed = some(row_names(rows, keys)[unknown])
        raise rows.fault(unknown[0], f"the file must list samples of the cohort, and not {listed}")
    for row, own in enumerate(meant):
        if len(own) > 1:
            choices = some(cohort["sample_id"].to_numpy()[own], 3)
            raise rows.fault(row, f"several samples have this name. Choose among {choices}")
    if not any(meant):
        raise KinxrError(f"{rows.name} lists no samples.")
    return np.isin(np.arange(cohort.sizes["samples"]), list(itertools.chain(*meant)))


def _columns_of(cohort: xr.Dataset, source: TableSource) -> dict[str, xr.Variable]:
    """A table's columns, in the order of the cohort's samples."""
    columns: dict[str, xr.Variable] = {}
    if suffix_of(source) in (".fam", ".psam"):
        table = plink_tables.as_table(
            plink_tables.read_columns(str(source), plink_tables.FAM_COLUMNS)
        )
        own = plink_tables.sample_variables(table)
        columns = {name: xr.Variable("samples", values) for name, values in own.items()}
    elif isinstance(source, str | os.PathLike) and is_sample_file(source):
        table, columns = read_sample_file(source)
    else:
        table = read_rows(source, cohort)
    if len(table.headings) < 2:
        raise KinxrError(f"There is only one column in {table.name}, so it has nothing to add.")
    keys, meant = match_rows(cohort, table)
    rows = _row_of_each(cohort, table, keys, meant)
    if not columns:
        others = [c for c in described_columns(table) if c != keys[0]]
        names = variable_names(table, others)
        columns = {name: xr.Variable("samples", table.typed(c)) for name, c in names.items()}
    # A table may not change who the samples are.
    fixed = {table.headings[keys[0]], *RESERVED_NAMES, *([FAMILY] if FAMILY in cohort else [])}
    return {
        name: xr.Variable("samples", _take(column.to_numpy(), rows), column.attrs)
        for name, column in columns.items()
        if name not in fixed
    }


def _disagree(columns: xr.Dataset, name: str, other: xr.Variable) -> np.ndarray:
    first, second = (sample_groups(own, name) for own in (columns, xr.Dataset({name: other})))
    return (first != second) & (first != "") & (second != "")


def _filled_in(columns: xr.Dataset, name: str, other: xr.Variable) -> xr.Variable:
    """A column, with another's values where it has none. It is text if either is."""
    first, second = columns[name].to_numpy(), other.to_numpy()
    labels = sample_groups(columns, name)
    if object in (first.dtype, second.dtype):
        first, second = labels, sample_groups(xr.Dataset({name: other}), name)
    values = np.where(labels == "", second, first) if "" in labels else first
    return xr.Variable("samples", values, columns[name].attrs | other.attrs)


def _row_of_each(
    cohort: xr.Dataset, table: Table, keys: list[int], meant: list[list[int]]
) -> np.ndarray:
    """Each sample's row, or -1. A row of its own prevails over one that it shares by name."""
    ids = cohort["sample_id"].to_numpy()
    rows = np.full(len(ids), -1)
    values = [column for column in described_columns(table) if column not in keys]
    for row in sorted(range(len(meant)), key=lambda row: len(meant[row])):
        for sample in meant[row]:
            earlier = rows[sample]
            if earlier < 0:
                rows[sample] = row
            elif len(meant[earlier]) == len(meant[row]) and (
                (table.cells[earlier, values] != table.cells[row, values]).any()
            ):
                raise table.fault(
                    row,
                    f"{ids[sample]} is listed again with other values. If these are two samples, "
                    "list each by the id that it has in the cohort",
                )
    if (rows < 0).all():
        if len(keys) > 1 and FAMILY in cohort:
            ids = family_ids(cohort) + " " + individual_ids(cohort)
        raise KinxrError(
            f"No sample of the cohort is in {table.name}. The cohort has "
            f"{some(ids, 3)}; the table has {some(row_names(table, keys), 3)}."
        )
    if (absent := ids[rows < 0]).size:
        notice(f"{counted(len(absent), 'sample')} not in {table.name}: {some(absent)}.")
    return rows


def _take(values: np.ndarray, found: np.ndarray) -> np.ndarray:
    if (found >= 0).all():
        return values[found]
    blank = "" if values.dtype == object else np.nan
    return np.where(found >= 0, values[found], blank)
