"""The prior that a caller put into its posteriors, as the user states it."""

import os
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from kinxr.cohorts.evidence import is_copy_number
from kinxr.cohorts.selection import in_order_of
from kinxr.execution.reader import read_small, read_text
from kinxr.io.files import TableSource, exists
from kinxr.io.priors import read_priors
from kinxr.kernels.genotypes import hardy_weinberg
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError, some

StatedPrior: TypeAlias = TableSource | ArrayLike
"""Any of the forms that ``associate`` documents for ``stated_prior``."""


def describe_stated_prior(stated: StatedPrior | None) -> str | None:
    return stated if stated is None or isinstance(stated, str) else "given"


def read_stated_prior(cohort: xr.Dataset, stated: StatedPrior) -> np.ndarray | None:
    """The (variants, states) prior, or None where it is the mean of the cohort's posteriors."""
    ids, n_states = read_text(cohort, "variant_id"), cohort.sizes["genotypes"]
    if isinstance(stated, str):
        if stated.casefold() == "cohort":
            return None
        if stated.casefold() == "flat":
            stated = np.ones(n_states)
        elif stated in cohort:
            stated = cohort[stated]
        elif not exists(stated):
            stated = _listed_numbers(stated)
    if isinstance(stated, str | os.PathLike | pd.DataFrame):
        stated = read_priors(stated, ids)
    if isinstance(stated, xr.DataArray):
        stated = in_order_of(stated, ids, "The stated prior")
        is_frequency = stated.dims == ("variants",)
        values = read_small(stated.transpose("variants", ..., missing_dims="ignore"))
    else:
        values = np.asarray(stated, dtype=np.float64)
        is_frequency = values.ndim == 0
    if is_frequency:
        values = _from_frequencies(cohort, np.broadcast_to(values, len(ids)), n_states)
    if values.shape not in ((n_states,), (len(ids), n_states)):
        raise KinxrError(
            f"The stated prior has shape {values.shape}. It needs a value for each of the "
            f"{n_states} states, or a row of them for each of the {len(ids):,} variants."
        )
    table = np.broadcast_to(np.where(np.isnan(values), 0, values), (len(ids), n_states))
    valid = (table >= 0).all(axis=1) & (table > 0).any(axis=1) & np.isfinite(table).all(axis=1)
    if not valid.all():
        raise KinxrError(f"The stated prior is missing or out of range at {some(ids[~valid])}.")
    return table


def _listed_numbers(text: str) -> np.ndarray:
    try:
        return np.array(text.split(","), dtype=np.float64).squeeze()
    except ValueError:
        raise KinxrError(
            f"The stated prior {text!r} is not 'flat', 'cohort', numbers such as 0.25,0.5,0.25, "
            "a variable of the cohort or a file."
        ) from None


def _from_frequencies(cohort: xr.Dataset, frequencies: np.ndarray, n_states: int) -> np.ndarray:
    unfit = is_copy_number(cohort) | (n_states < 3)
    if "variant_allele" in cohort:
        unfit = unfit | (count_alleles(read_text(cohort, "variant_allele")) > 2)
    if unfit.any():
        raise KinxrError(
            "An allele frequency states the prior of a diploid variant with two alleles. State "
            f"one value per state for {some(read_text(cohort, 'variant_id')[unfit])}."
        )
    prior = hardy_weinberg(np.stack([1 - frequencies, frequencies], axis=1))
    return np.pad(prior, [(0, 0), (0, n_states - 3)])
