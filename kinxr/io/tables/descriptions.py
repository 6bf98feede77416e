"""The columns of a genotype table that name and describe its samples."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from kinxr.cohorts.identity import FAMILY
from kinxr.io.tables.table import Table, variable_names
from kinxr.io.tables.vocabulary import (
    describes_samples,
    groups_samples,
    is_row_counter,
    names_samples,
)
from kinxr.io.text import Sheet
from kinxr.labels import heading_key
from kinxr.messages import KinxrError, counted, notice, some

_MEASURE = re.compile(r"-?\d+[.,]\d+")
_SUMMARY_ROW = re.compile(r"(grand)?totals?|sum|average")


def rank_as_names(heading: str, cells: Sequence[str], leads: bool, is_first: bool) -> int:
    """How surely a column names the samples, and not their site, plate or row. 0 is not at all."""
    key, variety = heading_key(heading), len(set(cells)) / len(cells)
    plain, leads = names_samples(heading), leads and not groups_samples(heading)
    is_counter = is_first and is_row_counter(heading, cells)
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
    calls: xr.Dataset, described: Table, id_column: int | None, *notes: str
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
    variables = {"sample_id": ids} | {
        name: _typed_or_text(described, column)
        for name, column in variable_names(described, columns).items()
    }
    if (family := described.find(["FID"])) is not None and described.find(["IID"]) == id_column:
        variables[FAMILY] = described.cells[:, family]
    cohort = calls.assign({name: ("samples", values) for name, values in variables.items()})
    return cohort.assign_attrs(read_as=[*notes, naming, *calls.attrs.get("read_as", [])])


def _typed_or_text(table: Table, column: int) -> np.ndarray:
    try:
        return table.typed(column)
    except KinxrError as error:  # an ambiguous length should not keep the genotypes from opening
        notice(f"{error} It is kept as text.")
        return table.cells[:, column]
