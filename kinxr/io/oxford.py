"""Oxford .gen files, and the .sample file that names their samples and those of BGEN."""

import os
import re
from typing import Any

import numpy as np
import xarray as xr

from kinxr.io.evidence import Encoding, describe_sites, evidence_cohort, to_linear
from kinxr.io.files import Source, exists
from kinxr.io.spool import Spool
from kinxr.io.tables import Table
from kinxr.io.text import Row, Sheet
from kinxr.messages import KinxrError, counted, notice
from kinxr.schema import RESERVED_NAMES

_SUFFIX = re.compile(r"\.(bgen|gen|impute2?|beagle)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_COLUMN_TYPES = {"0", "D", "C", "P", "B"}


def is_sample_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".sample")


def sample_labels(
    source: Source, stated: Source | None, n_samples: int, own_ids: list[str] | None = None
) -> dict[str, Any]:
    """The ids and columns of a file's samples, from the .sample file stated or beside it."""
    beside = _SUFFIX.sub("", os.fspath(source)) + ".sample"
    if stated is None and not exists(beside):
        if own_ids is None:
            notice(f"There is no {beside}, so the samples are unnamed. Give it with --samples.")
            own_ids = [f"unnamed{number + 1}" for number in range(n_samples)]
        return {"sample_id": ("samples", np.array(own_ids, dtype=object))}
    sheet = Sheet(stated or beside)
    rows = list(sheet.records(sheet.preview[0]))
    if rows and {cell.strip().upper() for cell in rows[0].cells} <= _COLUMN_TYPES:
        rows = rows[1:]
    table = Table.from_rows(sheet, sheet.headings(sheet.preview[0]), rows)
    if len(rows) != n_samples:
        raise KinxrError(
            f"{table.name} lists {counted(len(rows), 'sample')}, but {source} has {n_samples:,}."
        )
    # Where there are two ids, the second is the individual's.
    second = table.find(["ID_2"])
    distinct = [column for column in (second, 0) if column is not None]
    id_column = max(distinct, key=lambda column: len(set(table.cells[:, column])))
    ids = table.cells[:, id_column]
    if own_ids is not None and set(own_ids) == set(ids) and own_ids != list(ids):
        raise KinxrError(f"{table.name} lists the samples of {source} in another order.")
    columns = {
        name: table.typed(column)
        for column, name in enumerate(table.headings)
        if column != id_column and name not in RESERVED_NAMES
    }
    return {name: ("samples", values) for name, values in {"sample_id": ids, **columns}.items()}


def row_values(sheet: Sheet, row: Row, start: int) -> np.ndarray:
    """The numbers of a row from one cell on, as (samples, 3)."""
    cells = row.cells[start:]
    try:
        values = np.array(cells, dtype=np.float32)
    except ValueError:
        headings, lines = ["a value"], np.full(len(cells), row.line)
        column = np.array([[cell.strip()] for cell in cells], dtype=object)
        values = Table(str(sheet.source), headings, column, lines, ";").numbers(0)
    values = values.astype(np.float32).reshape(-1, 3)
    values[np.isnan(values).any(axis=1)] = np.nan
    return values


def trimmed(row: Row) -> Row:
    """A row without the empty cells that a spreadsheet leaves at its end."""
    cells = row.cells
    while not cells[-1].strip():
        cells.pop()
    return row


def leading_columns(cells: list[str]) -> int | None:
    """How many labels come before the probabilities, if this is a row of a .gen file."""
    count = 5 if len(cells) % 3 == 2 else 6
    if len(cells) <= count or (len(cells) - count) % 3 or not cells[count - 3].strip().isdecimal():
        return None
    return count


def read_gen(source: Source, encoding: Encoding, sample_file: Source | None) -> xr.Dataset:
    """Read three posteriors per sample, after five labels or a chromosome and five labels."""
    sheet, spool, kind = Sheet(source), Spool(axis=0, fill=np.nan), encoding.evidence or "posterior"
    sites, width, start = [], 0, 0
    for row in map(trimmed, sheet.rows()):
        if not width and (start := leading_columns(row.cells) or 0):
            width = len(row.cells)
        elif not width and len(row.cells) < 8:
            continue  # a title
        if len(row.cells) != width or not leading_columns(row.cells):
            raise sheet.fault(
                row.line,
                f"a row needs 5 or 6 labels, a position among them, and 3 values for each sample, "
                f"and this has {counted(len(row.cells), 'cell')}",
            )
        *names, place, first, second = (cell.strip() for cell in row.cells[:start])
        is_chromosome = start == 6 or re.fullmatch(r"(chr)?(\d\d?|[XYM]T?)", names[0])
        name = names[-1] if names[-1] not in (".", "---") or is_chromosome else names[-2]
        sites.append((name, names[0] if is_chromosome else "", int(place), [first, second]))
        values = to_linear(row_values(sheet, row, start), encoding.scale or "linear", kind)
        values[~values.any(axis=1)] = np.nan
        spool.append(values[None])
    if not sites:
        raise KinxrError(f"{source} has no variants.")
    labels = describe_sites(*zip(*sites, strict=True))
    labels |= sample_labels(source, sample_file, (width - start) // 3)
    note = f"{kind}s of genotypes, counting the second allele; 0 0 0 is missing"
    return evidence_cohort(spool.finish(), kind, labels, note)
