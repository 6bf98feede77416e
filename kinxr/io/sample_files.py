"""Oxford .sample files, which name the samples of .gen, BGEN and Beagle files."""

import os
import re
from typing import Any

import numpy as np

from kinxr.io.files import Source, exists
from kinxr.io.tables import Table
from kinxr.io.text import Sheet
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
