"""Tables of the prior inside each variant's posteriors: a frequency, or a value per state."""

import numpy as np
import xarray as xr

from kinxr.io.files import TableSource
from kinxr.io.tables.table import read_table
from kinxr.labels import is_repeated, positions
from kinxr.messages import KinxrError, counted, some


def read_priors(source: TableSource, ids: np.ndarray) -> xr.DataArray:
    spellings = ["variant", "variant id", "id", "rsid", "snp", "marker", "locus"]
    table = read_table(source, {"variant": spellings})
    names = table.cells[:, table.require(spellings)]
    if (repeated := is_repeated(names)).any():
        raise table.fault(int(repeated.argmax()), f"{names[repeated][0]} is listed again later")
    found = positions(ids, names)
    if (found < 0).any():
        absent = ids[found < 0]
        raise KinxrError(f"{table.name} lacks {counted(len(absent), 'variant')}: {some(absent)}.")
    columns: list[np.ndarray] = []
    while (column := table.find([f"p{len(columns)}"])) is not None:
        columns.append(table.numbers(column))
    if columns:
        return xr.DataArray(np.stack(columns, axis=1)[found], dims=("variants", "genotypes"))
    frequencies = table.numbers(table.require(["frequency", "freq", "af", "alt freqs"]))
    return xr.DataArray(frequencies[found], dims="variants")
