"""Lists of pairs: a table, an earlier result, or pairs of sample ids."""

import os
from collections.abc import Iterable, Sequence, Set
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.execution.reader import read_text
from kinxr.io.files import Source, TableSource, exists, open_bytes, read_head
from kinxr.io.store import is_store, read_store
from kinxr.io.tables.table import Table, read_table
from kinxr.labels import as_text
from kinxr.messages import KinxrError, import_extra

PairList: TypeAlias = Source | pd.DataFrame | xr.Dataset | Iterable[Sequence[str]]
"""A table or result with columns ``sample_0`` and ``sample_1``, or pairs of sample ids."""
_COLUMNS = ("sample_0", "sample_1")
_SPELLINGS = (
    _COLUMNS,
    ("id 1", "id 2"),
    ("iid1", "iid2"),
    ("sample 1", "sample 2"),
    ("D1_indiv", "D2_indiv"),
    ("indiv_1", "indiv_2"),
)


def read_pair_names(pair_list: PairList, known: Set[str] = frozenset()) -> np.ndarray:
    """Each pair's two sample ids, then their two FIDs if the list has them.

    The ``known`` names tell a first pair from a header.
    """
    if isinstance(pair_list, str | os.PathLike):
        stored = stored_result(pair_list)
        return (
            pairs_in(read_pair_table(pair_list, known))
            if stored is None
            else read_pair_names(stored, known)
        )
    if isinstance(pair_list, pd.DataFrame) and set(_COLUMNS) <= set(pair_list.columns):
        return as_text(pair_list[list(_COLUMNS)].to_numpy(dtype=object))
    if isinstance(pair_list, xr.Dataset):
        if any(name not in pair_list for name in _COLUMNS):
            raise KinxrError("A list of pairs needs the variables sample_0 and sample_1.")
        return np.column_stack([read_text(pair_list, name) for name in _COLUMNS])
    if isinstance(pair_list, pd.DataFrame):
        return pairs_in(read_pair_table(pair_list, known))
    pairs: list[Any] = list(pair_list)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise KinxrError("List pairs as two sample ids each, such as [('a', 'b'), ('a', 'c')].")
    return as_text(np.array(pairs, dtype=object).reshape(-1, 2))


def read_pair_table(source: TableSource, known: Set[str] = frozenset()) -> Table:
    required = dict(zip(_COLUMNS, zip(*_SPELLINGS, strict=True), strict=True))
    unheaded = [_COLUMNS, ("FID1", "IID1", "FID2", "IID2")]
    return read_table(source, required, unheaded, values=known, may_be_empty=True)


def pairs_in(table: Table) -> np.ndarray:
    # KING's pairs within families have one FID for both.
    families = [table.find([heading, "FID"]) for heading in ("FID1", "FID2")]
    for spellings in _SPELLINGS:
        if None not in (columns := [table.find([name]) for name in spellings]):
            names = table.cells[:, np.array(columns)]
            if (blank := (names == "").any(axis=1)).any():
                raise table.fault(int(blank.argmax()), "the pair lacks one of its two samples")
            return names if None in families else table.cells[:, np.array(columns + families)]
    raise KinxrError(f"A list of pairs needs columns sample_0 and sample_1; {table.name} has not.")


def stored_result(source: Source) -> xr.Dataset | None:
    """A result that was written as Zarr or Parquet, or None for any other file."""
    if is_store(source):
        return read_store(source)
    if not exists(source) or read_head(source, 4) != b"PAR1":
        return None
    import_extra("pyarrow", "parquet", "Reading Parquet")
    with open_bytes(source) as stream:
        return pd.read_parquet(stream).to_xarray()
