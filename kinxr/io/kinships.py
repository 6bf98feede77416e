"""Kinships: a table of pairs, KING's or plink2's .kin0, or a pedigree."""

import os

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.io.files import TableSource
from kinxr.io.pair_lists import pairs_in, read_pair_table, stored_result
from kinxr.io.pedigrees import Parents, is_pedigree, read_parents
from kinxr.messages import KinxrError

_MOST = 1.0


def read_kinships(source: TableSource | xr.Dataset) -> Parents | tuple[np.ndarray, np.ndarray]:
    """A pedigree, or else the pairs as ``read_pair_names`` gives them and their kinships."""
    if isinstance(source, str | os.PathLike) and (stored := stored_result(source)) is not None:
        source = stored
    if isinstance(source, xr.Dataset):
        names = [name for name in ("sample_0", "sample_1", "kinship") if name in source]
        source = pd.DataFrame({name: source[name].to_numpy() for name in names})
    if is_pedigree(source):
        return read_parents(source)
    table = read_pair_table(source)
    if (column := table.find(["kinship"])) is None:
        raise KinxrError(
            f"There is no column 'kinship' in {table.name}. The pairs of `kinxr classify` have one."
        )
    kinships = table.numbers(column)
    if (odd := ~(kinships <= _MOST)).any():
        raise table.fault(int(odd.argmax()), "the kinship should be a number such as 0.25")
    return pairs_in(table), kinships
