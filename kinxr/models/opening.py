"""Taking in a model: from a caller, or from a store."""

import xarray as xr

from kinxr.execution.small import read_text
from kinxr.io.files import Source, takes_storage_options
from kinxr.io.store import is_store, read_store
from kinxr.messages import KinxrError
from kinxr.schema import text_variable

_REQUIRED = ("variant_id", "variant_allele", "variant_first_cell", "kappa", "pair_probability")


def as_model(dataset: xr.Dataset) -> xr.Dataset:
    """Check that a dataset is a model, and return it with its labels in memory."""
    if not isinstance(dataset, xr.Dataset) or any(name not in dataset for name in _REQUIRED):
        raise KinxrError("Expected a model, as made by ds.kin.model() or kinxr.open_model.")
    labels = ("variant_id", "variant_allele", "pedigree")
    return dataset.assign(
        {name: text_variable(dataset[name].dims, read_text(dataset, name)) for name in labels}
    )


@takes_storage_options
def open_model(store: Source) -> xr.Dataset:
    """Open a saved model lazily, from a path or a URL with any ``storage_options``."""
    if not is_store(store):
        raise KinxrError(f"There is no Zarr store at {store}.")
    return as_model(read_store(store))
