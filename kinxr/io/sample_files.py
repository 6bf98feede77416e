"""Oxford .sample files, which name the samples of .gen, BGEN and Beagle files."""

import os
import re
from typing import Any

import numpy as np
import xarray as xr

from kinxr.cohorts.columns import CATEGORICAL
from kinxr.cohorts.identity import FAMILY, joined_ids
from kinxr.io.files import Source, exists
from kinxr.io.tables.table import Table
from kinxr.io.text import Sheet
from kinxr.labels import is_repeated
from kinxr.messages import KinxrError, counted, notice
from kinxr.schema import RESERVED_NAMES

_SUFFIX = re.compile(r"\.(bgen|gen|impute2?|beagle)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_COLUMN_TYPES = {"0", "D", "C", "P", "B"}


def is_sample_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".sample")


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
    table, columns = read_sample_file(stated or beside)
    if len(table.cells) != n_samples:
        listed = counted(len(table.cells), "sample")
        raise KinxrError(f"{table.name} lists {listed}, but {source} has {n_samples:,}.")
    ids = first = table.cells[:, 0]
    spellings, labels, id_column = [first], {}, 0
    if (second := table.find(["ID_2"])) is not None:  # then they are PLINK's FID and IID
        names = table.cells[:, second]
        spellings += [names, joined_ids(first, names)]
        if is_repeated(names).any() and not is_repeated(first).any():
            labels = {FAMILY: first, "sample_name": names} if len(set(names)) > 1 else {}
        else:
            ids, labels, id_column = names, {FAMILY: first}, second
    alike = [own for own in spellings if set(own) == set(own_ids or ())]
    if alike and not any(own_ids == list(own) for own in alike):
        raise KinxrError(f"{table.name} lists the samples of {source} in another order.")
    labels = {"sample_id": ids, **labels}
    return {name: ("samples", values) for name, values in labels.items()} | {
        name: column
        for name, column in columns.items()
        if name != table.headings[id_column] and name not in RESERVED_NAMES
    }


def read_sample_file(source: Source) -> tuple[Table, dict[str, xr.Variable]]:
    """The rows under the row of types, and their columns. Those of type D hold categories."""
    sheet = Sheet(source)
    table = Table.from_sheet(sheet, sheet.preview[0])
    types = [cell.upper() for cell in table.cells[:1].ravel()]
    if types and set(types) <= _COLUMN_TYPES:
        table = table.take(slice(1, None))
    else:
        types = [""] * len(table.headings)
    return table, {
        name: xr.Variable("samples", table.typed(column), {CATEGORICAL: 1} if kind == "D" else {})
        for column, (name, kind) in enumerate(zip(table.headings, types, strict=True))
    }
