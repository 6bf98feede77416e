"""The variables of a cohort, and the checks that every cohort passes on the way in."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.labels import as_text, fold, is_repeated, make_unique
from kinxr.messages import KinxrError, counted, notice, some, suggestion

MISSING = -1
"""The allele index of a gene copy that was not called."""
ABSENT = -2
"""The allele index of a gene copy that does not exist, as in a haploid call."""
MAX_ALLELES = 127
"""The most alleles one locus may have."""

BATCH = "sample_batch"
"""The variable that numbers the batches in which samples were added to a store."""

EVIDENCE = ("call_genotype", "call_genotype_likelihood", "call_genotype_probability")

# Dimensions, and the NumPy dtype kinds allowed (any, where empty).
_SPECIFICATION = {
    "call_genotype": (("variants", "samples", "ploidy"), "iu"),
    "call_genotype_likelihood": (("variants", "samples", "genotypes"), "f"),
    "call_genotype_probability": (("variants", "samples", "genotypes"), "f"),
    "variant_copy_number": (("variants",), "b"),
    "variant_genotype_prior": (("variants", "genotypes"), "f"),
    "sample_id": (("samples",), ""),
    "variant_id": (("variants",), ""),
    "variant_allele": (("variants", "alleles"), ""),
    "variant_contig": (("variants",), "iu"),
    "variant_position": (("variants",), "iu"),
    "variant_cm": (("variants",), "f"),
    "contig_id": (("contigs",), ""),
}
RESERVED_NAMES = frozenset(
    [*_SPECIFICATION, "sample_name", *(dim for dims, _ in _SPECIFICATION.values() for dim in dims)]
)
_TEXT_VARIABLES = ("sample_id", "sample_name", "variant_id", "variant_allele", "contig_id")


def read_small(variable: xr.DataArray | xr.Variable) -> np.ndarray:
    """The values of a variable that is small enough to plan with, such as labels.

    They are read in this thread, so that planning never waits on a scheduler.
    """
    if variable.chunks is None:
        return variable.to_numpy()
    if "distributed" in sys.modules and sys.modules["distributed"].futures_of(variable.data):
        return variable.to_numpy()  # persisted on a cluster, which alone can supply it
    from dask.core import get

    array = variable.data.rechunk(-1, method="tasks")
    return np.asarray(get(dict(array.__dask_graph__()), [(array.name,) + (0,) * array.ndim])[0])


def read_text(dataset: xr.Dataset, name: str) -> np.ndarray:
    """The values of a label variable, as Python strings."""
    return as_text(read_small(dataset[name]))


def text_variable(dims: Any, texts: np.ndarray) -> xr.Variable:
    """A variable of these very strings. xarray would copy each one, by way of pandas."""
    return xr.Variable(dims, texts, fastpath=True)


def as_cohort(dataset: xr.Dataset) -> xr.Dataset:
    """Check a dataset, and return it with its labels in memory and its ids unique."""
    if not isinstance(dataset, xr.Dataset):
        raise KinxrError(
            f"Expected a cohort as an xarray.Dataset, not {type(dataset).__name__}. "
            "Open a file with kinxr.open_dataset."
        )
    _validate(dataset)
    cohort = dataset.copy()
    for name, (dims, _) in _SPECIFICATION.items():
        if name in cohort:
            variable = cohort[name].variable
            stored = variable.encoding.get("preferred_chunks")
            if name in EVIDENCE and stored and variable.chunks is None:
                variable = variable.chunk(stored)  # opened without Dask, and perhaps beyond memory
            cohort[name] = variable.transpose(*dims)
    for name in _TEXT_VARIABLES:
        if name in cohort:
            cohort[name] = text_variable(cohort[name].dims, read_text(cohort, name))
    return _with_unique_variants(_with_unique_samples(cohort))


def _validate(dataset: xr.Dataset) -> None:
    faults = []
    if not any(name in dataset for name in EVIDENCE):
        faults.append(f"it has none of {', '.join(EVIDENCE)}")
    if "sample_id" not in dataset:
        faults.append("it has no sample_id")
    if "variant_id" not in dataset and "variant_position" not in dataset:
        faults.append("it has no variant_id")
    for name, (dims, kinds) in _SPECIFICATION.items():
        if name not in dataset:
            continue
        if set(dataset[name].dims) != set(dims):
            faults.append(f"{name} has dimensions {dataset[name].dims}, not {dims}")
        elif kinds and dataset[name].dtype.kind not in kinds:
            integers = "integers (open Zarr with mask_and_scale=False)"
            wanted = {"f": "floats", "b": "booleans"}.get(kinds, integers)
            faults.append(f"{name} holds {dataset[name].dtype}, not {wanted}")
    faults += [f"it has no {dim}" for dim in ("samples", "variants") if dataset.sizes.get(dim) == 0]
    if faults:
        raise KinxrError(f"This is not a usable cohort: {'; '.join(faults)}.")


def _with_unique_samples(cohort: xr.Dataset) -> xr.Dataset:
    names = cohort["sample_id"].to_numpy()
    repeated = list(dict.fromkeys(names[is_repeated(names)]))
    if not repeated:
        return cohort
    notice(
        f"{counted(len(repeated), 'sample name')} repeated ({some(repeated)}). Every row is kept, "
        f"numbered in file order as {repeated[0]}#1, {repeated[0]}#2, ..."
    )
    original = cohort["sample_name"].to_numpy() if "sample_name" in cohort else names
    return cohort.assign(
        sample_id=("samples", make_unique(names)), sample_name=("samples", original)
    )


def _with_unique_variants(cohort: xr.Dataset) -> xr.Dataset:
    """Name unnamed loci by position, and tell repeats apart by what is recorded of them."""
    if "variant_id" in cohort:
        ids = cohort["variant_id"].to_numpy().copy()
    else:
        ids = np.full(cohort.sizes["variants"], ".", dtype=object)
    unnamed = (ids == ".") | (ids == "")
    if not unnamed.any() and not is_repeated(ids).any():
        return cohort
    if "variant_position" in cohort:
        contigs = contig_names(cohort)
        places = as_text(read_small(cohort["variant_position"]))
        places = places if contigs is None else contigs + ":" + places
        ids[unnamed] = places[unnamed]
        repeated = is_repeated(ids) & ~unnamed
        ids[repeated] += "@" + places[repeated]
    if "variant_allele" in cohort:
        alleles = cohort["variant_allele"].to_numpy()
        for locus in np.flatnonzero(is_repeated(ids)):
            ids[locus] = ":".join([ids[locus], *sorted(filter(None, alleles[locus]))])
    return cohort.assign(variant_id=("variants", make_unique(ids)))


def contig_names(dataset: xr.Dataset) -> np.ndarray | None:
    """Each variant's contig, if the dataset records contigs."""
    if "variant_contig" not in dataset or "contig_id" not in dataset:
        return None
    return read_text(dataset, "contig_id")[read_small(dataset["variant_contig"])]


def sample_columns(cohort: xr.Dataset) -> list[str]:
    """The names of the variables that hold one value per sample."""
    return [str(name) for name, column in cohort.variables.items() if column.dims == ("samples",)]


def find_sample_column(cohort: xr.Dataset, name: str) -> Hashable:
    """The variable that a user means by a column name, in any case and without ``sample_``."""
    columns = sample_columns(cohort)
    if name in columns:
        return name
    for wanted in (fold(name), f"sample_{fold(name)}"):
        for column in columns:
            if fold(column) == wanted:
                return column
    raise KinxrError(
        f"The samples have no column {name!r}; they have {some(columns, 12)}."
        f"{suggestion(name, columns) or ' Add columns from a table with --samples.'}"
    )


def sample_groups(cohort: xr.Dataset, name: str) -> np.ndarray:
    """A sample column as group labels: text, with an empty string where it has no value."""
    values = read_small(cohort[find_sample_column(cohort, name)])
    return as_text([_group_label(value) for value in values.tolist()])


def _group_label(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def is_copy_number(cohort: xr.Dataset) -> np.ndarray:
    """Which variants' likelihoods or posteriors are of copy-number totals, not of genotypes."""
    if "variant_copy_number" in cohort:
        return read_small(cohort["variant_copy_number"])
    unlabelled = "variant_allele" not in cohort and cohort.sizes.get("genotypes", 0) > 3
    return np.full(cohort.sizes["variants"], unlabelled)


def diploid_calls(cohort: xr.Dataset) -> xr.DataArray:
    """The hard calls of a cohort, which kin finding needs to be diploid."""
    if "call_genotype" not in cohort:
        raise KinxrError("Kin finding needs called genotypes, and this cohort has none.")
    if cohort.sizes["ploidy"] != 2:
        raise KinxrError(
            f"Kin finding needs diploid calls, and this cohort has ploidy {cohort.sizes['ploidy']}."
        )
    return cohort["call_genotype"]
