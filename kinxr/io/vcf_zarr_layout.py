"""What a cohort needs to be valid VCF Zarr: the fixed fields, shared chunks and a region index.

A field that the cohort lacks is written as a marked placeholder, which kinxr drops on reading. So
a made-up position never becomes a map.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.alleles import allele_labels
from kinxr.cohorts.vcf_zarr import PLACEHOLDER, without_placeholders
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import as_text
from kinxr.messages import KinxrError
from kinxr.schema import CALL_DIMS, CALLS, FILTERED, validate
from kinxr.version import __version__

_SPECIFICATION_VERSION = "0.4"
_MISSING_FLOAT = np.array(0x7F800001, np.int32).view(np.float32)
_PHASED = "call_genotype_phased"
_INDEX = "region_index"
_INDEX_DIMS = ("region_index_values", "region_index_fields")
_LABEL_CHUNK = 2**17


def is_cohort(dataset: xr.Dataset) -> bool:
    try:
        validate(dataset)
    except KinxrError:
        return False
    return True


def with_fixed_fields(cohort: xr.Dataset) -> xr.Dataset:
    """A cohort with every array that a VCF record needs, its dimensions in the standard order."""
    cohort = without_placeholders(cohort).drop_vars(_INDEX, errors="ignore")
    cohort = cohort.transpose("variants", "samples", ...)
    n_variants = cohort.sizes["variants"]

    def default(name: str, dims: str | tuple[str, ...], values: np.ndarray) -> None:
        if name not in cohort:
            cohort[name] = xr.Variable(dims, values, {PLACEHOLDER: 1})

    if "variant_allele" not in cohort:
        default("variant_allele", ("variants", "alleles"), _numbered_alleles(cohort))
    # ALT needs a column, even if it is empty.
    if cohort.sizes["alleles"] == 1 and "alleles" not in cohort.drop_vars("variant_allele").dims:
        labels = np.pad(read_text(cohort, "variant_allele"), [(0, 0), (0, 1)], constant_values="")
        with_alt = xr.Variable(("variants", "alleles"), labels, cohort["variant_allele"].attrs)
        cohort = cohort.drop_vars("variant_allele").assign(variant_allele=with_alt)
    default("variant_contig", "variants", np.zeros(n_variants, np.int32))
    if "contig_id" not in cohort:
        n_contigs = cohort.sizes.get("contigs", read_small(cohort["variant_contig"]).max() + 1)
        default("contig_id", "contigs", as_text(cohort.attrs.get("contigs", np.arange(n_contigs))))
    default("variant_position", "variants", np.arange(1, n_variants + 1, dtype=np.int32))
    default("variant_id", "variants", np.full(n_variants, ".", dtype=object))
    references = read_text(cohort, "variant_allele")[:, 0]
    default("variant_length", "variants", np.fromiter(map(len, references), np.int32).clip(1))
    default("variant_quality", "variants", np.full(n_variants, _MISSING_FLOAT))
    if "filters" not in cohort.dims:
        # Without a filter of either kind, a record's FILTER is missing.
        marks = np.zeros((n_variants, 2), bool)
        if FILTERED in cohort:
            marks = read_small(cohort[FILTERED])[:, None] == [False, True]
        default("variant_filter", ("variants", "filters"), marks)
        default("filter_id", "filters", as_text(["PASS", "FAIL"]))
    if CALLS in cohort:
        default(_PHASED, CALL_DIMS[:2], np.broadcast_to(False, cohort[CALLS].shape[:2]))
        if cohort[CALLS].dtype not in (np.int8, np.int16, np.int32):
            cohort[CALLS] = cohort[CALLS].astype(np.int32)  # the widest that VCF has
    stamps = {"vcf_zarr_version": _SPECIFICATION_VERSION, "source": f"kinxr-{__version__}"}
    return cohort.assign_attrs(stamps | cohort.attrs)


def needs_chunks(name: Hashable, attrs: Mapping[Any, Any]) -> bool:
    """All but the made-up phase, which vcztools query wants. Its absent chunks read as False."""
    return name != _PHASED or PLACEHOLDER not in attrs


def _numbered_alleles(cohort: xr.Dataset) -> np.ndarray:
    """Labels for alleles that are known only by their index."""
    has_states = CALLS in cohort or "genotypes" in cohort.dims
    labels = allele_labels(cohort, cohort.sizes.get("alleles", None if has_states else 2))
    width = cohort.sizes.get("alleles", labels.shape[1])
    return np.pad(labels, [(0, 0), (0, width)], constant_values="")[:, :width]


def shared_chunks(
    variables: Mapping[Hashable, xr.Variable], variants: int, samples: int
) -> dict[Hashable, tuple[int, ...]]:
    """Chunks for whatever runs along variants or samples, given those of the calls.

    Every array of calls has the same, and one value per variant may have a multiple.
    """
    chunks = {}
    for name, variable in variables.items():
        if variable.size and {"variants", "samples"} & set(variable.dims):
            sizes = {"variants": variants, "samples": samples}
            if "samples" not in variable.dims:
                width = variable.size // variable.sizes["variants"]
                wanted = min(variable.sizes["variants"], max(_LABEL_CHUNK // width, 1))
                sizes["variants"] *= -(-wanted // variants)
            elif "variants" not in variable.dims and name != "sample_id":
                continue
            chunks[name] = tuple(sizes.get(str(dim), n) for dim, n in variable.sizes.items())
    return chunks


def region_index(cohort: xr.Dataset, variants: int) -> dict[Hashable, xr.Variable]:
    """For each contig in each chunk of so many variants, the span of its records."""
    contig, start, length = (
        np.nan_to_num(read_small(cohort[f"variant_{name}"]), nan=1).astype(np.int64)
        for name in ("contig", "position", "length")
    )
    records = pd.DataFrame({"contig": contig, "start": start, "end": start + length - 1})
    spans = records.groupby([(records.index // variants).rename("chunk"), "contig"]).agg(
        first=("start", "min"), last=("start", "max"), end=("end", "max"), n=("start", "size")
    )
    return {_INDEX: xr.Variable(_INDEX_DIMS, spans.reset_index().to_numpy(), {PLACEHOLDER: 1})}
