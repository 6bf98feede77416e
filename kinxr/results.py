"""What all results have in common: a record of how they were made, and a flat form."""

import math
from collections.abc import Hashable
from typing import Any

import pandas as pd
import xarray as xr

from kinxr.messages import KinxrError
from kinxr.version import __version__

_MODEL_SETTINGS = (
    "error", "frequencies", "population", "map", "evidence", "stated_prior", "keep_sex_chromosomes",
    "loci_with_null_alleles",
)  # fmt: skip
_COLUMN_NAMES: dict[Hashable, str] = {"populations": "population", "variants": "locus"}
_MOST_EXPANDED_ROWS = 10_000_000


def provenance(model: xr.Dataset | None = None, **settings: Any) -> dict[str, Any]:
    """Attributes holding the version, the model's settings, and the other settings that are set."""
    of_model = {} if model is None else {name: model.attrs.get(name) for name in _MODEL_SETTINGS}
    every = {"kinxr_version": __version__, **of_model, **settings}
    return {name: value for name, value in every.items() if value is not None}


def with_populations(result: xr.Dataset, model: xr.Dataset) -> xr.Dataset:
    """A result whose ``populations`` are labelled as the model's are, or dropped if it has none."""
    if "populations" in model.dims:
        return result.assign_coords(populations=model["populations"])
    return result.squeeze("populations", drop=True)


def as_frame(result: xr.Dataset, *dimensions: Hashable) -> pd.DataFrame:
    """The variables of a result that lie along some dimensions, as columns after their labels."""
    own = result.drop_dims(set(result.dims) - set(dimensions))
    sizes = {dimension: own.sizes[dimension] for dimension in dimensions}
    if len(sizes) > 1 and (n_rows := math.prod(sizes.values())) > _MOST_EXPANDED_ROWS:
        raise KinxrError(
            f"The table would have {n_rows:,} rows; the limit is {_MOST_EXPANDED_ROWS:,}."
        )
    own = own.compute()
    frame = pd.DataFrame(
        {
            _COLUMN_NAMES.get(name, name): own[name].variable.set_dims(sizes).to_numpy().ravel()
            for name in [*own.coords, *own.data_vars]
        }
    )
    frame.attrs = dict(result.attrs)
    return frame
