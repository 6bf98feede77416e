"""The ways a user names some of a cohort's samples, or gives values to its loci."""

from collections.abc import Collection
from typing import TypeAlias

import numpy as np
import xarray as xr

from kinxr.cohorts.columns import sample_groups
from kinxr.cohorts.identity import SampleNames
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import as_text, fold, positions
from kinxr.messages import KinxrError, counted, some

Selection: TypeAlias = str | Collection[str] | Collection[bool] | xr.DataArray
"""``"stage=adult"``, a mask along ``samples``, or sample ids."""


def select_samples(cohort: xr.Dataset, selection: Selection) -> np.ndarray:
    """The positions of the selected samples, in cohort order."""
    ids = read_text(cohort, "sample_id")
    if isinstance(selection, str):
        is_id = selection in SampleNames(cohort)
        return find_samples(cohort, [selection]) if is_id else _matching(cohort, selection)
    if isinstance(selection, xr.DataArray):
        is_mask = selection.dtype == bool
        values = read_small(
            in_order_of(selection, ids, "The mask", "sample") if is_mask else selection
        )
    else:
        values = np.asarray(selection if hasattr(selection, "dtype") else list(selection))
    if values.dtype == bool:
        if values.shape != ids.shape:
            raise KinxrError(f"The mask has {values.size:,} values for {len(ids):,} samples.")
        chosen = np.flatnonzero(values)
    else:
        chosen = np.unique(find_samples(cohort, values))
    if not len(chosen):
        raise KinxrError("The selection holds no samples.")
    return chosen


def find_samples(
    cohort: xr.Dataset, wanted: Collection[object], families: np.ndarray | None = None
) -> np.ndarray:
    """The position of each wanted sample. An unknown or ambiguous one is an error."""
    names, ids = as_text(wanted), read_text(cohort, "sample_id")
    if families is None and ((found := positions(names, ids)) >= 0).all():
        return found
    meant = SampleNames(cohort).find(names, families)
    shown = names if families is None else families + " " + names
    if unknown := dict.fromkeys(name for name, own in zip(shown, meant, strict=True) if not own):
        raise KinxrError(f"{counted(len(unknown), 'sample')} not in the cohort: {some(unknown)}.")
    for name, own in zip(shown, meant, strict=True):
        if len(own) > 1:
            raise KinxrError(f"Several samples are named {name}. Choose {some(ids[own], 3)}.")
    return np.array(meant, dtype=np.intp).reshape(-1)


def _matching(cohort: xr.Dataset, condition: str) -> np.ndarray:
    column, equals, wanted = (part.strip() for part in condition.partition("="))
    if not equals:
        raise KinxrError(f"Select samples as COLUMN=VALUE, such as stage=adult, not {condition!r}.")
    groups = sample_groups(cohort, column)
    present = set(groups)

    def spellings(value: str) -> list[str]:
        """The groups that a value names. 01 and 1 are two groups only where both occur."""
        alike = [group for group in present if fold(group) == fold(value)]
        return [group for group in alike if group.casefold() == value.strip().casefold()] or alike

    chosen = []
    for value in [wanted] if spellings(wanted) else wanted.split(","):
        if not spellings(value):
            listed = some(sorted(present - {""}), 10)
            raise KinxrError(f"No sample has {column}={value}; the values are {listed}.")
        chosen += spellings(value)
    return np.flatnonzero(np.isin(groups, chosen))


def in_order_of(
    values: xr.DataArray, ids: np.ndarray, subject: str, item: str = "variant"
) -> xr.DataArray:
    """Values that are labelled by variant or by sample, joined to some ids. Others stay."""
    dim = f"{item}s"
    label = next((name for name in (f"{item}_id", dim) if name in values.coords), None)
    if label is None or dim not in values.dims:
        return values
    found = positions(ids, as_text(read_small(values[label])))
    if (lacking := ids[found < 0]).size:
        raise KinxrError(f"{subject} lacks {counted(len(lacking), item)}: {some(lacking)}.")
    return values.isel({dim: found})
