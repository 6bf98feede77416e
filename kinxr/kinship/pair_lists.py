"""The ways a user lists pairs."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.selection import find_samples
from kinxr.io.files import Source
from kinxr.io.results import read_columns
from kinxr.io.tables import read_table
from kinxr.kinship.scope import Scope
from kinxr.labels import as_text
from kinxr.messages import KinxrError
from kinxr.schema import read_text

PairList: TypeAlias = Source | pd.DataFrame | xr.Dataset | Iterable[Sequence[str]]
"""A table or result with columns ``sample_0`` and ``sample_1``, or pairs of sample ids."""

_COLUMNS = ("sample_0", "sample_1")
_OTHER_SPELLINGS = (("id 1", "id 2"), ("iid1", "iid2"), ("sample 1", "sample 2"))


def find_pairs(scope: Scope, pair_list: PairList) -> np.ndarray:
    """The (pairs, 2) positions of listed pairs. Between two cohorts, one comes from each."""
    names = _names(pair_list)
    sides = (scope.first, scope.second)
    labels = scope.cohort[[name for name in ("sample_id", "sample_name") if name in scope.cohort]]
    found = [
        side[find_samples(labels.isel(samples=side), column)]
        for side, column in zip(sides, names.T, strict=True)
    ]
    return np.column_stack(found).astype(np.int64)


def _names(pair_list: PairList) -> np.ndarray:
    if isinstance(pair_list, str | os.PathLike) and (stored := read_columns(pair_list)) is not None:
        pair_list = stored
    if isinstance(pair_list, pd.DataFrame) and set(_COLUMNS) <= set(pair_list.columns):
        return as_text(pair_list[list(_COLUMNS)].to_numpy(dtype=object))
    if isinstance(pair_list, xr.Dataset):
        if any(name not in pair_list for name in _COLUMNS):
            raise KinxrError("A list of pairs needs the variables sample_0 and sample_1.")
        return np.column_stack([read_text(pair_list, name) for name in _COLUMNS])
    if isinstance(pair_list, str | os.PathLike | pd.DataFrame):
        first, second = (
            [name, *others] for name, *others in zip(_COLUMNS, *_OTHER_SPELLINGS, strict=True)
        )
        table = read_table(pair_list, {"sample_0": first, "sample_1": second})
        for spellings in (_COLUMNS, *_OTHER_SPELLINGS):
            if None not in (columns := [table.find([name]) for name in spellings]):
                return table.cells[:, np.array(columns)]
        raise KinxrError(
            f"A list of pairs needs columns sample_0 and sample_1; {table.name} has not."
        )
    pairs: list[Any] = list(pair_list)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise KinxrError("List pairs as two sample ids each, such as [('a', 'b'), ('a', 'c')].")
    return as_text(np.array(pairs, dtype=object).reshape(-1, 2))
