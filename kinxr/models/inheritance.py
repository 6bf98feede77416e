"""A model's record of the loci that it leaves out because they are not autosomal."""

import pandas as pd
import xarray as xr

from kinxr.execution.reader import read_text
from kinxr.labels import as_text
from kinxr.models.schema import INHERITANCE, NON_AUTOSOMAL
from kinxr.schema import text_variable


def inheritance_of(model: xr.Dataset) -> pd.Series:
    """Each such locus's kind, by its id."""
    if INHERITANCE not in model:
        return pd.Series([], dtype=object)
    return pd.Series(read_text(model, INHERITANCE), read_text(model, NON_AUTOSOMAL), dtype=object)


def with_inheritance(model: xr.Dataset, kinds: pd.Series) -> xr.Dataset:
    """The model with more such loci on record."""
    if kinds.empty:
        return model
    every = inheritance_of(model).to_dict() | kinds.to_dict()
    variables = {NON_AUTOSOMAL: list(every), INHERITANCE: list(every.values())}
    return model.drop_vars(variables, errors="ignore").assign(
        {name: text_variable("other_loci", as_text(own)) for name, own in variables.items()}
    )
