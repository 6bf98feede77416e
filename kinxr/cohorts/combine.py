"""Joining cohorts by the labels of their samples, loci and alleles."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from kinxr.labels import count_alleles, match_alleles, pad_alleles, positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import (
    ABSENT,
    EVIDENCE,
    MAX_ALLELES,
    MISSING,
    as_cohort,
    contig_names,
    read_small,
    read_text,
)

_CALL_DIMS = ("variants", "samples", "ploidy")


def combine(cohorts: Sequence[xr.Dataset]) -> xr.Dataset:
    """One cohort from several that hold other loci of the same samples, or other samples."""
    if not cohorts:
        raise KinxrError("There is nothing to convert.")
    if len(cohorts) == 1:
        return cohorts[0]
    first_ids = set(read_text(cohorts[0], "sample_id"))
    if all(set(read_text(cohort, "sample_id")) == first_ids for cohort in cohorts):
        return as_cohort(stack_variants(cohorts))
    ids = np.concatenate([read_text(cohort, "variant_id") for cohort in cohorts])
    if pd.Index(ids).is_unique:
        raise KinxrError(
            "The inputs have neither the same samples nor any locus in common, so they cannot "
            f"be joined. The first names its loci {some(ids[:3])}, the last {some(ids[-3:])}."
        )
    stacked = stack_samples(cohorts)
    if lacking := stacked.sizes["variants"] - min(cohort.sizes["variants"] for cohort in cohorts):
        notice(f"An input lacks {counted(lacking, 'locus', 'loci')}; those calls are missing.")
    return as_cohort(stacked)


def stack_variants(cohorts: Sequence[xr.Dataset]) -> xr.Dataset:
    """The loci of several cohorts of the same samples, in the first one's order of samples."""
    loci = pd.Index(np.concatenate([read_text(cohort, "variant_id") for cohort in cohorts]))
    if not loci.is_unique:
        raise KinxrError(
            "The inputs hold the same samples and repeat loci, which would count twice: "
            f"{some(loci[loci.duplicated()])}."
        )
    ids = read_text(cohorts[0], "sample_id")
    ordered = [
        _take(cohort, "samples", positions(ids, read_text(cohort, "sample_id")))
        for cohort in cohorts
    ]
    variables = _describe_loci(ordered)
    for cohort in reversed(ordered):
        variables |= _columns([cohort], "samples")
    for name in _shared_evidence(cohorts):
        variables[name] = _concatenate([cohort[name].variable for cohort in ordered], "variants")
    return xr.Dataset(variables, attrs=cohorts[0].attrs)


def stack_samples(cohorts: Sequence[xr.Dataset], *, shared_loci_only: bool = False) -> xr.Dataset:
    """The samples of several cohorts, lazily aligned by locus and allele label.

    Sample ids are left as they are, so they may repeat.
    """
    if _shared_evidence(cohorts) != ["call_genotype"] and any(
        "call_genotype" not in c for c in cohorts
    ):
        raise KinxrError("Only cohorts of called genotypes can be joined sample by sample.")
    described = xr.Dataset(_describe_loci(cohorts))
    ids = pd.Index(described["variant_id"].to_numpy(), dtype=object)
    keep = ~ids.duplicated()
    if shared_loci_only:
        keep &= ids.map(ids.value_counts()) == len(cohorts)
    loci = described.isel(variants=np.flatnonzero(keep))
    found = [positions(ids[keep], read_text(cohort, "variant_id")) for cohort in cohorts]
    labelled = ["variant_allele" in cohort for cohort in cohorts]
    if any(labelled) and not all(labelled):
        raise KinxrError("Cohorts are joined by allele label, and one has no variant_allele.")
    if all(labelled):
        own = [_labels_at(cohort, at) for cohort, at in zip(cohorts, found, strict=True)]
        alleles = _union_of_alleles(own, ids[keep])
        loci = loci.drop_vars("variant_allele").assign(
            variant_allele=(("variants", "alleles"), alleles)
        )
    parts = []
    for number, (cohort, at) in enumerate(zip(cohorts, found, strict=True)):
        calls = _take(cohort[["call_genotype"]], "variants", np.maximum(at, 0))[
            "call_genotype"
        ].data
        if all(labelled):
            calls = renumber_alleles(da.asarray(calls), match_alleles(own[number], alleles))
        if (at < 0).any():
            calls = da.where((at < 0)[:, None, None], np.int8(MISSING), calls)
        parts.append(xr.Variable(_CALL_DIMS, calls))
    stacked = loci.assign(
        {**_columns(cohorts, "samples"), "call_genotype": _concatenate(parts, "samples")}
    )
    return stacked.assign_attrs(cohorts[0].attrs)


def renumber_alleles(calls: da.Array, new_slots: np.ndarray) -> da.Array:
    """Calls in which allele ``a`` of each locus becomes ``new_slots[locus, a]``."""
    if ((new_slots == np.arange(new_slots.shape[1])) | (new_slots < 0)).all():
        return calls
    slots = da.from_array(new_slots.astype(np.int8), chunks=(calls.chunks[0], -1))
    meta = np.empty((0, 0, 0), np.int8)
    return da.blockwise(_renumber, "vsp", calls, "vsp", slots, "va", concatenate=True, meta=meta)


def _renumber(calls: np.ndarray, new_slots: np.ndarray) -> np.ndarray:
    # Read as bytes, the negative codes index the end of each row, where they stand for themselves.
    lookup = np.full((len(calls), 256), MISSING, dtype=np.int8)
    lookup[:, : new_slots.shape[1]], lookup[:, ABSENT] = new_slots, ABSENT
    as_bytes = calls.astype(np.int8, copy=False).view(np.uint8)
    return np.stack([row.take(locus) for row, locus in zip(lookup, as_bytes, strict=True)])


def _take(cohort: xr.Dataset, dimension: str, index: np.ndarray) -> xr.Dataset:
    in_order = np.array_equal(index, np.arange(cohort.sizes[dimension]))
    return cohort if in_order else cohort.isel({dimension: index})


def _labels_at(cohort: xr.Dataset, found: np.ndarray) -> np.ndarray:
    return np.where(found[:, None] >= 0, read_text(cohort, "variant_allele")[found], "")


def _union_of_alleles(own: list[np.ndarray], loci: pd.Index) -> np.ndarray:
    union = own[0]
    for labels in own[1:]:
        new = (match_alleles(labels, union) < 0) & (labels != "") & (labels != ".")
        if new.any():
            rows = [row[:n].tolist() for row, n in zip(union, count_alleles(union), strict=True)]
            for locus in np.flatnonzero(new.any(axis=1)):
                rows[locus] = [*filter(None, rows[locus]), *labels[locus, new[locus]]]
            union = pad_alleles(rows)
    if union.shape[1] > MAX_ALLELES:
        locus = loci[count_alleles(union).argmax()]
        raise KinxrError(f"Together the inputs have over {MAX_ALLELES} alleles at {locus}.")
    return union


def _shared_evidence(cohorts: Sequence[xr.Dataset]) -> list[str]:
    held = [[name for name in EVIDENCE if name in cohort] for cohort in cohorts]
    shared = [name for name in EVIDENCE if all(name in names for names in held)]
    if not shared:
        raise KinxrError("The inputs hold different kinds of evidence, so they cannot be joined.")
    return shared


def _describe_loci(cohorts: Sequence[xr.Dataset]) -> dict[str, Any]:
    """The labels and places of the loci of all the cohorts, end to end."""
    variables = _columns(cohorts, "variants")
    variables.pop("variant_contig", None)
    contigs = [contig_names(cohort) for cohort in cohorts]
    if any(names is not None for names in contigs):
        contig, contig_id = pd.factorize(
            np.concatenate(
                [
                    np.full(cohort.sizes["variants"], "", dtype=object) if names is None else names
                    for cohort, names in zip(cohorts, contigs, strict=True)
                ]
            )
        )
        variables["variant_contig"] = ("variants", contig.astype(np.int32))
        variables["contig_id"] = ("contigs", contig_id)
    if "variant_position" in variables:
        places = np.nan_to_num(variables["variant_position"][1]).astype(np.int64)
        variables["variant_position"] = ("variants", places)
    if all("variant_allele" in cohort for cohort in cohorts):
        labels = [read_text(cohort, "variant_allele") for cohort in cohorts]
        width = max(part.shape[1] for part in labels)
        padded = [np.pad(p, [(0, 0), (0, width - p.shape[1])], constant_values="") for p in labels]
        variables["variant_allele"] = (("variants", "alleles"), np.concatenate(padded))
    return variables


def _columns(cohorts: Sequence[xr.Dataset], dimension: str) -> dict[str, Any]:
    """The variables along one dimension, end to end, blank where a cohort lacks one."""
    frames = [
        pd.DataFrame(
            {
                name: read_small(variable)
                for name, variable in cohort.variables.items()
                if variable.dims == (dimension,) and name != dimension
            }
        )
        for cohort in cohorts
    ]
    joined = pd.concat(frames, ignore_index=True)
    if "sample_name" in joined:
        joined["sample_name"] = joined["sample_name"].fillna(joined["sample_id"])
    return {
        str(name): (dimension, column.to_numpy())
        if column.dtype.kind in "biufM"
        else (dimension, column.fillna("").astype(str).to_numpy(dtype=object))
        for name, column in joined.items()
    }


def _concatenate(parts: Sequence[xr.Variable], dimension: str) -> xr.Variable:
    """Join (variants, samples, width) arrays, padding the narrow ones."""
    width = max(part.shape[2] for part in parts)
    fill = ABSENT if parts[0].dims[2] == "ploidy" else 0
    arrays = [
        da.pad(array, [(0, 0), (0, 0), (0, width - array.shape[2])], constant_values=fill)
        if array.shape[2] < width
        else array
        for array in (da.asarray(part.data) for part in parts)
    ]
    joined = da.concatenate(arrays, axis=parts[0].dims.index(dimension)).rechunk({2: -1})
    return xr.Variable(parts[0].dims, joined, parts[0].attrs)
