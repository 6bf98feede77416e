"""Joining cohorts by the labels of their samples, loci and alleles."""

import functools
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.alignment import Alignment, align
from kinxr.cohorts.alleles import renumber_alleles
from kinxr.cohorts.cohort import as_cohort, contig_names
from kinxr.cohorts.consistency import check_counted_alleles
from kinxr.cohorts.evidence import is_copy_number
from kinxr.cohorts.states import (
    BLANK,
    compare_states,
    on_joined_alleles,
    recounted_dosages,
    stated_priors,
    under_prior,
)
from kinxr.execution.chunks import call_chunks
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import (
    ABSENT,
    CALL_DIMS,
    CALLS,
    COPY_NUMBERS,
    DOSAGES,
    EVIDENCE,
    FILTERED,
    GENOTYPE_PRIOR,
    LIKELIHOODS,
    MISSING,
    PER_CALL,
    POSTERIORS,
    SET_ASIDE,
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
    return as_cohort(join_samples(cohorts))


def join_samples(cohorts: Sequence[xr.Dataset], strict: bool = False) -> xr.Dataset:
    """As ``stack_samples``, once some of the genotypes have shown that the alleles line up."""
    alignment = align(cohorts)
    kinds = {name for name in (*EVIDENCE, DOSAGES) if any(name in own for own in cohorts)} - {CALLS}
    # Hard calls stand in for any evidence, but a variant cannot mix likelihoods with the rest.
    if all(CALLS in own for own in cohorts) and (LIKELIHOODS not in kinds or len(kinds) == 1):
        cohorts = with_same_evidence(cohorts)
    if ((np.array(alignment.rows) >= 0).sum(axis=0) < 2).all():
        first, last = (some(read_text(own, "variant_id"), 3) for own in (cohorts[0], cohorts[-1]))
        raise KinxrError(
            "The inputs have neither the same samples nor any locus in common, so they cannot "
            f"be joined. The first has loci such as {first}, and the last {last}."
        )
    if lacking := max(int((rows < 0).sum()) for rows in alignment.rows):
        notice(f"An input lacks {counted(lacking, 'locus', 'loci')}; those calls are missing.")
    stacked = stack_samples(cohorts, alignment, strict)
    ends = np.cumsum([cohort.sizes["samples"] for cohort in cohorts])
    check_counted_alleles(stacked, np.split(np.arange(ends[-1]), ends[:-1]))
    return stacked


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
    for name in (*EVIDENCE, *PER_CALL):
        if any(name in cohort for cohort in cohorts):
            parts = [_or_missing(cohort, name) for cohort in ordered]
            variables[name] = _concatenate(parts, "variants")
    if all(GENOTYPE_PRIOR in cohort for cohort in cohorts):
        priors = [cohort[GENOTYPE_PRIOR].variable for cohort in cohorts]
        width = max(prior.shape[1] for prior in priors)
        priors = [prior.pad(genotypes=(0, width - prior.shape[1])) for prior in priors]
        variables[GENOTYPE_PRIOR] = xr.Variable.concat(priors, "variants")
    return xr.Dataset(_equally_wide(variables), attrs=cohorts[0].attrs)


def stack_samples(
    cohorts: Sequence[xr.Dataset], alignment: Alignment, strict: bool = False
) -> xr.Dataset:
    """The samples of several cohorts at their joined loci, lazily. Sample ids may repeat.

    Where their states differ only the calls are kept, unless it is ``strict``, which refuses.
    """
    shared, rows = _shared_evidence(cohorts), alignment.rows
    loci = xr.Dataset(_describe_loci(cohorts)).isel(variants=alignment.records)
    loci = loci.drop_vars("variant_copy_number", errors="ignore")
    variables = _columns(cohorts, "samples")
    if alignment.alleles is not None:
        loci = loci.drop_vars("variant_allele")
        variables["variant_allele"] = (("variants", "alleles"), alignment.alleles)
    if FILTERED in loci:
        failed = [
            read_small(cohort[FILTERED])[at] & (at >= 0) & ~blocked
            for cohort, at, blocked in zip(cohorts, rows, alignment.in_block, strict=True)
            if FILTERED in cohort
        ]
        variables[FILTERED] = ("variants", np.any(failed, axis=0))
    if CALLS in shared:
        parts = [_at_loci(cohort, CALLS, at) for cohort, at in zip(cohorts, rows, strict=True)]
        for part, slots in zip(parts, alignment.slots, strict=False):
            part.data = renumber_alleles(da.asarray(part.data), slots)
        variables[CALLS] = _concatenate(parts, "samples")
    for name in [name for name in PER_CALL if any(name in cohort for cohort in cohorts)]:
        parts = [_at_loci(cohort, name, at) for cohort, at in zip(cohorts, rows, strict=True)]
        if name == DOSAGES:
            parts = [recounted_dosages(part, alignment, n) for n, part in enumerate(parts)]
        variables[name] = _concatenate(parts, "samples")
    if weighed := [name for name in shared if name != CALLS]:
        variables |= _stack_states(
            cohorts, alignment, weighed, loci, CALLS in shared and not strict
        )
    return loci.assign(_equally_wide(variables)).assign_attrs(cohorts[0].attrs)


def _stack_states(
    cohorts: Sequence[xr.Dataset],
    alignment: Alignment,
    names: list[str],
    loci: xr.Dataset,
    calls_suffice: bool,
) -> dict[str, Any]:
    flags, comparable = compare_states(
        cohorts, alignment, read_text(loci, "variant_id"), calls_suffice
    )
    variables: dict[str, Any] = {"variant_copy_number": ("variants", flags)}
    for name in names:
        parts = []
        for number, (cohort, at) in enumerate(zip(cohorts, alignment.rows, strict=True)):
            # A block's posterior of any other allele cannot be shared out among them.
            known = comparable & (~alignment.in_block[number] | (name == LIKELIHOODS))
            part = _at_loci(cohort, name, np.where(known, at, -1))
            parts.append(on_joined_alleles(part, alignment, number, known & ~flags, name))
        if name == POSTERIORS and (
            priors := stated_priors(cohorts, alignment, comparable & ~flags)
        ):
            common = functools.reduce(lambda a, b: np.where(np.isnan(a), b, a), priors)
            parts = [under_prior(*own, common) for own in zip(parts, priors, strict=True)]
            variables[GENOTYPE_PRIOR] = xr.Variable(("variants", "genotypes"), common)
        variables[name] = _concatenate(parts, "samples")
    return variables


def _blank(name: str) -> np.generic:
    if name == CALLS:
        return np.int8(MISSING)
    return np.int8(0) if name == SET_ASIDE else np.float32(np.nan)


def _at_loci(cohort: xr.Dataset, name: str, found: np.ndarray) -> xr.Variable:
    """A cohort's evidence at some of its loci, and missing where the position is -1."""
    whole = _or_missing(cohort, name)
    values = _take(xr.Dataset({name: whole}), "variants", np.maximum(found, 0))[name].data
    if (found < 0).any():
        absent = (found < 0).reshape(-1, *[1] * (whole.ndim - 1))
        values = da.where(absent, _blank(name), da.asarray(values))
    return xr.Variable(whole.dims, values)


def _or_missing(cohort: xr.Dataset, name: str, n_states: int = 2) -> xr.Variable:
    """One kind of evidence, all missing if the cohort has none of it."""
    if name in cohort:
        return cohort[name].variable
    dims = CALL_DIMS if name == CALLS else CALL_DIMS[:2] if name in PER_CALL else STATE_DIMS
    shape = (cohort.sizes["variants"], cohort.sizes["samples"], 2 if name == CALLS else n_states)
    blank = _blank(name)
    chunks = call_chunks(shape, blank.itemsize)[: len(dims)]
    return xr.Variable(dims, da.full(shape[: len(dims)], blank, dtype=blank.dtype, chunks=chunks))


def _take(cohort: xr.Dataset, dimension: str, index: np.ndarray) -> xr.Dataset:
    in_order = np.array_equal(index, np.arange(cohort.sizes[dimension]))
    return cohort if in_order else cohort.isel({dimension: index})


def with_same_evidence(cohorts: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Cohorts that each hold every kind that any does, blank if need be, so that none is lost."""
    names = [name for name in EVIDENCE if any(name in cohort for cohort in cohorts)]
    width = max(cohort.sizes.get("genotypes", 0) for cohort in cohorts)

    def blank(cohort: xr.Dataset, name: str) -> xr.Variable:
        variable = _or_missing(cohort, name, cohort.sizes.get("genotypes", width))
        variable.attrs[BLANK] = True
        return variable

    return [own.assign({n: blank(own, n) for n in names if n not in own}) for own in cohorts]


def _shared_evidence(cohorts: Sequence[xr.Dataset]) -> list[str]:
    held = [[name for name in EVIDENCE if name in cohort] for cohort in cohorts]
    shared = [name for name in EVIDENCE if all(name in names for names in held)]
    if not shared and not all(COPY_NUMBERS in cohort for cohort in cohorts):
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
    if FILTERED in variables:
        failed = [
            read_small(own[FILTERED]) if FILTERED in own else np.zeros(own.sizes["variants"], bool)
            for own in cohorts
        ]
        variables[FILTERED] = ("variants", np.concatenate(failed))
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
    for name in variables.keys() & {"variant_position", "variant_length"}:
        variables[name] = ("variants", np.nan_to_num(variables[name][1]).astype(np.int64))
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
        str(name): (
            dimension,
            column.to_numpy()
            if column.dtype.kind in "biufM"
            else column.fillna("").astype(str).to_numpy(dtype=object),
            next(cohort[name].attrs for cohort in cohorts if name in cohort),
        )
        for name, column in joined.items()
    }


def _equally_wide(variables: dict[str, Any]) -> dict[str, Any]:
    """Pad the variables along ``genotypes`` to one number of states."""
    wide = {n: v for n, v in variables.items() if "genotypes" in getattr(v, "dims", ())}
    width = max((variable.shape[-1] for variable in wide.values()), default=0)
    narrow = {name: v for name, v in wide.items() if v.shape[-1] < width}
    return variables | {n: v.pad(genotypes=(0, width - v.shape[-1])) for n, v in narrow.items()}


def _concatenate(parts: Sequence[xr.Variable], dimension: str) -> xr.Variable:
    """Join arrays along variants and samples, padding the narrow ones."""
    if parts[0].ndim == 2:
        arrays = [da.asarray(part.data) for part in parts]
        return xr.Variable(parts[0].dims, da.concatenate(arrays, parts[0].dims.index(dimension)))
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
