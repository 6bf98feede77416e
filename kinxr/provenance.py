"""What a result records of how it was made."""

from typing import Any

import xarray as xr

from kinxr.version import __version__

_MODEL_SETTINGS = ("error", "frequencies", "population", "map", "evidence", "stated_prior")


def provenance(model: xr.Dataset | None = None, **settings: Any) -> dict[str, Any]:
    """Attributes holding the version, the model's settings, and the other settings that are set."""
    of_model = {} if model is None else {name: model.attrs.get(name) for name in _MODEL_SETTINGS}
    every = {"kinxr_version": __version__, **of_model, **settings}
    return {name: value for name, value in every.items() if value is not None}
