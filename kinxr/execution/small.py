"""Reading the variables that are small enough to plan with, such as labels."""

import sys

import dask
import numpy as np
import xarray as xr

from kinxr.labels import as_text
from kinxr.messages import KinxrError


def read_small(variable: xr.DataArray | xr.Variable) -> np.ndarray:
    """The values of a variable that is small enough to plan with, such as labels.

    They are read in this thread, so that planning never waits on a scheduler.
    """
    _require_classic_arrays()
    if variable.chunks is None:
        return variable.to_numpy()
    if "distributed" in sys.modules and sys.modules["distributed"].futures_of(variable.data):
        return variable.to_numpy()  # persisted on a cluster, which alone can supply it
    array = variable.data.rechunk(-1, method="tasks")
    return np.asarray(
        dask.core.get(dict(array.__dask_graph__()), [(array.name,) + (0,) * array.ndim])[0]
    )


def _require_classic_arrays() -> None:
    """Every analysis begins by reading labels, so this is where the setting is noticed."""
    if dask.config.get("array.query-planning", None):
        raise KinxrError(
            "Dask's experimental array.query-planning lacks functions that kinxr needs. Turn it "
            "off before importing dask.array, as with DASK_ARRAY__QUERY_PLANNING=False."
        )


def read_text(dataset: xr.Dataset, name: str) -> np.ndarray:
    """The values of a label variable, as Python strings."""
    return as_text(read_small(dataset[name]))
