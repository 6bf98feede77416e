"""Undoing what ``where`` and ``concat`` do to a cohort besides selecting and joining.

They repeat labels and columns along dimensions that those lacked, and turn integers into floats
so that NaN can stand for whatever is masked or absent.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.execution.reader import read_small
from kinxr.labels import as_text
from kinxr.messages import KinxrError, some
from kinxr.schema import (
    BATCH,
    CALLS,
    FILTERED,
    IDS,
    MAX_ALLELES,
    MISSING,
    SET_ASIDE,
    SPECIFICATION,
    text_variable,
)

_BLOCK_ITEMS = 2**20
# What NaN stands for, in the type that the variable had.
_BLANKS: dict[Hashable, np.generic] = {
    CALLS: np.int8(MISSING),
    "call_genotype_phased": np.False_,
    SET_ASIDE: np.int8(0),
    FILTERED: np.False_,
    BATCH: np.int64(0),
    "variant_copy_number": np.False_,
    "variant_contig": np.int32(-1),
    "variant_position": np.int64(0),
}


def cannot_join(cause: str) -> KinxrError:
    return KinxrError(
        f"{cause}. To join files by the labels of their loci and alleles, open them together, as "
        "in kinxr.open_dataset([first, second])."
    )


def restored(dataset: xr.Dataset) -> xr.Dataset:
    """A dataset whose variables have a cohort's dimensions and types again."""
    # In another program's store, xarray may have put NaN for a fill value of 0: a real allele.
    nan_is_blank = "sample_id" in dataset.coords or "kinxr_store_version" in dataset.attrs
    changed = {}
    for name, variable in dataset.variables.items():
        own = _without_repeats(dataset, name)
        if nan_is_blank and not own.encoding and own.dtype.kind in "fO":
            own = _in_own_type(dataset, name, own)
        if own is not variable:
            changed[name] = own
    dataset = dataset.assign(changed) if changed else dataset
    if "contig_id" in dataset and "variants" in dataset["contig_id"].dims:
        return _with_joined_contigs(dataset)
    return dataset


def _without_repeats(dataset: xr.Dataset, name: Hashable) -> xr.Variable:
    variable = dataset.variables[name]
    if name in SPECIFICATION:
        own_dims = ("variants",) * (name == "contig_id") + SPECIFICATION[str(name)][0]
        for dim in [dim for dim in IDS if dim in variable.dims and dim not in own_dims]:
            variable, differs = _common(variable, dim, of_alleles=name == "variant_allele")
            if differs.any():
                raise _disagreement(dataset, name, variable.copy(data=differs))
        return variable
    if str(name).startswith("call_") or not set(IDS) <= set(variable.dims):
        return variable
    if str(name).startswith("variant_"):
        return variable.isel(samples=0)  # such as QUAL, in which batches may differ
    # A column of the samples, or a value for each call? `where` puts its new dimension last.
    if variable.dims[0] == "samples" or (not variable.chunks and variable.sizes["variants"] > 1):
        column, differs = _common(variable, "variants", until_known=bool(variable.chunks))
        return variable if differs.any() else column
    return variable


def _common(
    variable: xr.Variable, dim: str, of_alleles: bool = False, until_known: bool = False
) -> tuple[xr.Variable, np.ndarray]:
    """The value that is repeated along a dimension, blanks aside, and where there are several."""
    variable = variable.transpose(dim, ...)
    step = max(_BLOCK_ITEMS * len(variable) // max(variable.size, 1), 2)
    common = np.full(variable.shape[1:], np.nan) if not len(variable) else variable[0].to_numpy()
    differs = np.zeros(common.shape, bool)

    def is_blank(values: np.ndarray) -> np.ndarray:
        return pd.isna(values) | (values == "") if of_alleles else pd.isna(values)

    for start in range(0, len(variable), step):
        block = variable[start : start + step].to_numpy()
        given = ~is_blank(block)
        first = np.take_along_axis(block, given.argmax(axis=0)[None], axis=0)[0]
        common = np.where(is_blank(common), first, common)
        differs = (given & (block != common)).any(axis=0)
        if differs.any() or (until_known and not is_blank(common).any()):
            break
    return xr.Variable(variable.dims[1:], common, variable.attrs), differs


def _disagreement(dataset: xr.Dataset, name: Hashable, differs: xr.Variable) -> KinxrError:
    cause = f"The joined cohorts have different {name}"
    if "variants" in differs.dims and "variants" in dataset.coords:
        at = differs.any([dim for dim in differs.dims if dim != "variants"]).to_numpy()
        cause += f" ({some(dataset['variants'].to_numpy()[at])})"
    return cannot_join(cause)


def _in_own_type(dataset: xr.Dataset, name: Hashable, variable: xr.Variable) -> xr.Variable:
    if name in _BLANKS:
        blank = _BLANKS[name]
        if name == CALLS and dataset.sizes.get("alleles", 0) > MAX_ALLELES:
            blank = np.int16(MISSING)
        return xr.apply_ufunc(
            _filled, variable, kwargs={"name": name, "blank": blank}, dask="parallelized",
            output_dtypes=[blank.dtype], keep_attrs=True,
        )  # fmt: skip
    if variable.dtype.kind != "O" or variable.chunks or name in (*IDS, *IDS.values()):
        return variable
    values = variable.to_numpy()
    if pd.api.types.infer_dtype(values.ravel(), skipna=False) == "string":
        return variable
    kind, absent = pd.api.types.infer_dtype(values.ravel()), pd.isna(values)
    if kind == "boolean":
        return variable.astype(float if absent.any() else bool)
    if kind not in ("string", "empty") and not absent.all():
        return variable
    by_id = name == "sample_name" and dataset["sample_id"].dims == variable.dims
    return variable.copy(data=np.where(absent, dataset["sample_id"] if by_id else "", values))


def _filled(values: np.ndarray, name: Hashable, blank: np.generic) -> np.ndarray:
    values = np.where(pd.isna(values), blank, values)
    with np.errstate(invalid="ignore"):
        whole = values.astype(blank.dtype)
    if (wrong := values[whole != values]).size:
        raise KinxrError(f"{name} must hold whole numbers ({blank.dtype}), not {wrong[0]}.")
    return whole


def _with_joined_contigs(dataset: xr.Dataset) -> xr.Dataset:
    """One list of contigs, where each locus has brought its own cohort's list."""
    lists = read_small(dataset["contig_id"].transpose("variants", ...))
    numbers = read_small(dataset["variant_contig"])
    listed = lists[np.arange(len(numbers)), numbers].astype(object)
    listed[numbers < 0] = None
    numbers, names = pd.factorize(listed)
    return dataset.drop_dims("contigs").assign(
        variant_contig=("variants", numbers.astype(np.int32)),
        contig_id=text_variable("contigs", as_text(names)),
    )
