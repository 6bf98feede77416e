"""Joining cohorts by the labels of their samples, loci and alleles."""

import functools
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.alleles import renumber_alleles
from kinxr.cohorts.cohort import as_cohort, contig_names
from kinxr.cohorts.evidence import is_copy_number
from kinxr.cohorts.states import compare_states, stated_priors, under_prior
from kinxr.execution.small import read_small, read_text
from kinxr.labels import count_alleles, match_alleles, pad_alleles, positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import (
    ABSENT,
    CALL_DIMS,
    CALLS,
    EVIDENCE,
    GENOTYPE_PRIOR,
    MAX_ALLELES,
    MISSING,
    POSTERIORS,
    STATE_DIMS,
)


def combine(cohorts: Sequence[xr.Dataset]) -> xr.Dataset:
    """One cohort from several that hold other loci of the same samples, or other samples."""
    if not cohorts:
        raise KinxrError("There is no input to open.")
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
    for name in EVIDENCE:
        if any(name in cohort for cohort in cohorts):
            parts = [_or_missing(cohort, name) for cohort in ordered]
            variables[name] = _concatenate(parts, "variants")
    if all(GENOTYPE_PRIOR in cohort for cohort in cohorts):
        priors = [cohort[GENOTYPE_PRIOR].variable for cohort in cohorts]
        width = max(prior.shape[1] for prior in priors)
        priors = [prior.pad(genotypes=(0, width - prior.shape[1])) for prior in priors]
        variables[GENOTYPE_PRIOR] = xr.Variable.concat(priors, "variants")
    return xr.Dataset(_equally_wide(variables), attrs=cohorts[0].attrs)


def stack_samples(cohorts: Sequence[xr.Dataset], *, shared_loci_only: bool = False) -> xr.Dataset:
    """The samples of several cohorts, lazily aligned by locus and allele label.

    Sample ids are left as they are, so they may repeat.
    """
    shared = _shared_evidence(cohorts)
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
    own: list[np.ndarray] = []
    if all(labelled):
        own = [_labels_at(cohort, at) for cohort, at in zip(cohorts, found, strict=True)]
        alleles = _union_of_alleles(own, ids[keep])
        loci = loci.drop_vars("variant_allele").assign(
            variant_allele=(("variants", "alleles"), alleles)
        )
    variables = _columns(cohorts, "samples")
    if CALLS in shared:
        parts = [_at_loci(c, CALLS, at) for c, at in zip(cohorts, found, strict=True)]
        for part, labels in zip(parts, own, strict=False):
            part.data = renumber_alleles(da.asarray(part.data), match_alleles(labels, alleles))
        variables[CALLS] = _concatenate(parts, "samples")
    if weighed := [name for name in shared if name != CALLS]:
        flags, comparable = compare_states(cohorts, found, own, loci, CALLS in shared)
        variables["variant_copy_number"] = ("variants", flags)
        for name in weighed:
            parts = [
                _at_loci(cohort, name, np.where(comparable, at, -1))
                for cohort, at in zip(cohorts, found, strict=True)
            ]
            if name == POSTERIORS and (priors := stated_priors(cohorts, found)):
                common = functools.reduce(lambda a, b: np.where(np.isnan(a), b, a), priors)
                parts = [under_prior(*own, common) for own in zip(parts, priors, strict=True)]
                variables[GENOTYPE_PRIOR] = xr.Variable(("variants", "genotypes"), common)
            variables[name] = _concatenate(parts, "samples")
    else:
        loci = loci.drop_vars("variant_copy_number", errors="ignore")
    return loci.assign(_equally_wide(variables)).assign_attrs(cohorts[0].attrs)


def _at_loci(cohort: xr.Dataset, name: str, found: np.ndarray) -> xr.Variable:
    """A cohort's evidence at some of its loci, and missing where the position is -1."""
    values = _take(cohort[[name]], "variants", np.maximum(found, 0))[name].data
    if (found < 0).any():
        blank = np.int8(MISSING) if name == CALLS else np.nan
        values = da.where((found < 0)[:, None, None], blank, da.asarray(values))
    return xr.Variable(cohort[name].dims, values)


def _or_missing(cohort: xr.Dataset, name: str) -> xr.Variable:
    """One kind of evidence, all missing if the cohort has none of it."""
    if name in cohort:
        return cohort[name].variable
    shape = (cohort.sizes["variants"], cohort.sizes["samples"], 2)
    if name == CALLS:
        return xr.Variable(CALL_DIMS, da.full(shape, MISSING, dtype=np.int8))
    return xr.Variable(STATE_DIMS, da.full(shape, np.nan, dtype=np.float32))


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
    if lost := set().union(*held) - set(shared):
        notice(f"Not every input has {some(sorted(lost))}, so only {some(shared)} is joined.")
    return shared


def _describe_loci(cohorts: Sequence[xr.Dataset]) -> dict[str, Any]:
    """The labels and places of the loci of all the cohorts, end to end."""
    variables = _columns(cohorts, "variants")
    variables.pop("variant_contig", None)
    if any("genotypes" in cohort.dims for cohort in cohorts):
        flags = np.concatenate([is_copy_number(cohort) for cohort in cohorts])
        variables["variant_copy_number"] = ("variants", flags)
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


def _equally_wide(variables: dict[str, Any]) -> dict[str, Any]:
    """Pad the variables along ``genotypes`` to one number of states."""
    wide = {n: v for n, v in variables.items() if "genotypes" in getattr(v, "dims", ())}
    width = max((variable.shape[-1] for variable in wide.values()), default=0)
    narrow = {name: v for name, v in wide.items() if v.shape[-1] < width}
    return variables | {n: v.pad(genotypes=(0, width - v.shape[-1])) for n, v in narrow.items()}


def _concatenate(parts: Sequence[xr.Variable], dimension: str) -> xr.Variable:
    """Join (variants, samples, width) arrays, padding the narrow ones."""
    width = max(part.shape[2] for part in parts)
    fill = ABSENT if parts[0].dims[2] == "ploidy" else np.nan
    arrays = [
        da.pad(array, [(0, 0), (0, 0), (0, width - array.shape[2])], constant_values=fill)
        if array.shape[2] < width
        else array
        for array in (da.asarray(part.data) for part in parts)
    ]
    joined = da.concatenate(arrays, axis=parts[0].dims.index(dimension)).rechunk(
        {2: -1}, method="tasks"
    )
    return xr.Variable(parts[0].dims, joined, parts[0].attrs)
