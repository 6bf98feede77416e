"""Variables that are read when they are needed, as in a file that xarray opens without Dask."""

from collections.abc import Container, Hashable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing


def unchunked(dataset: xr.Dataset, names: Container[Hashable]) -> xr.Dataset:
    """A dataset in which these variables are still lazy, but no longer Dask arrays."""
    chunked = {n: v for n, v in dataset.variables.items() if n in names and v.chunks is not None}
    return dataset.assign({name: _unchunked(variable) for name, variable in chunked.items()})


def _unchunked(variable: xr.Variable) -> xr.Variable:
    slices: Any = indexing.LazilyIndexedArray(_Slices(variable.data))
    encoding = {"preferred_chunks": {dim: max(own) for dim, own in variable.chunksizes.items()}}
    return xr.Variable(variable.dims, indexing.CopyOnWriteArray(slices), variable.attrs, encoding)


class _Slices(BackendArray):
    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        # Dask is slow to pick scattered items, and a whole column is small.
        support = indexing.IndexingSupport["BASIC" if self.ndim == 1 else "OUTER_1VECTOR"]
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        # In this thread, which may itself be running a task.
        return np.asarray(self._array[key].compute(scheduler="synchronous"))
