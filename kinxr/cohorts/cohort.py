"""What every cohort goes through on the way in: its checks, and unique ids."""

import numpy as np
import xarray as xr

from kinxr.cohorts.footprint import check_cohort_fits
from kinxr.cohorts.indexing import unindexed
from kinxr.cohorts.scales import Encoding
from kinxr.cohorts.vcf_zarr import decoded
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import as_text, is_repeated, make_unique
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import SPECIFICATION, text_variable, validate

_TEXT_VARIABLES = ("sample_id", "sample_name", "variant_id", "variant_allele", "contig_id")


def as_cohort(dataset: xr.Dataset) -> xr.Dataset:
    """Check a dataset, and return it without indexes, its labels in memory and its ids unique."""
    if not isinstance(dataset, xr.Dataset):
        raise KinxrError(
            f"Expected a cohort as an xarray.Dataset, not {type(dataset).__name__}. "
            "Open a file with kinxr.open_dataset."
        )
    cohort = decoded(unindexed(dataset), "the dataset", Encoding()).copy()
    validate(cohort)
    for name, (dims, _) in SPECIFICATION.items():
        if name in cohort:
            cohort[name] = cohort[name].variable.transpose(*dims)
    check_cohort_fits(cohort)
    for name in _TEXT_VARIABLES:
        if name in cohort:
            cohort[name] = text_variable(cohort[name].dims, read_text(cohort, name))
    return _with_unique_variants(_with_unique_samples(cohort))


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
    names = np.append(read_text(dataset, "contig_id"), "")  # for the missing index, -1
    return names[read_small(dataset["variant_contig"])]
