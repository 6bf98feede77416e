"""Likelihoods and posteriors of states: whether inputs agree on them, and where they are blank."""

import functools
import operator
from collections.abc import Sequence

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.cohorts.cohort import contig_names
from kinxr.cohorts.evidence import is_copy_number
from kinxr.execution.compute import compute
from kinxr.execution.small import read_small, read_text
from kinxr.labels import count_alleles, match_alleles
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import GENOTYPE_PRIOR, LIKELIHOODS


def compare_states(
    cohorts: Sequence[xr.Dataset],
    found: Sequence[np.ndarray],
    alleles: Sequence[np.ndarray],
    loci: xr.Dataset,
    have_calls: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Which joined loci hold copy numbers, and at which the states mean the same in every input.

    ``found`` is each locus's position in each cohort or -1, and ``alleles`` its labels there.
    """
    ids = read_text(loci, "variant_id")
    copy_number, genotypes, differ = np.zeros((3, len(ids)), dtype=bool)
    for cohort, at in zip(cohorts, found, strict=True):
        _check_places(cohort, at, loci)
        own = is_copy_number(cohort)[at]
        copy_number |= own & (at >= 0)
        genotypes |= ~own & (at >= 0)
    union = read_text(loci, "variant_allele") if alleles else np.empty((0, 0))
    for labels, at in zip(alleles, found, strict=False):
        slots, counts = np.arange(labels.shape[1]), count_alleles(labels)
        moved = (match_alleles(labels, union) != slots) & (slots < counts[:, None])
        differ |= (at >= 0) & (moved.any(axis=1) | (counts != count_alleles(union)))
    differ = np.where(copy_number, genotypes, differ)
    if differ.any():
        cause = f"The inputs list other states at {counted(differ.sum(), 'locus', 'loci')}"
        if not have_calls:
            raise KinxrError(f"{cause}, so their values cannot be joined: {some(ids[differ])}.")
        notice(f"{cause}, where only the calls are kept: {some(ids[differ])}.")
    return copy_number, ~differ


def _check_places(cohort: xr.Dataset, at: np.ndarray, loci: xr.Dataset) -> None:
    """Callers of structural variants number their records afresh in each run."""
    if "variant_position" not in cohort:
        return
    places = read_small(loci["variant_position"])
    moved = (read_small(cohort["variant_position"])[at] != places) & (places > 0)
    own, joined = contig_names(cohort), contig_names(loci)
    if own is not None and joined is not None:
        moved |= (own[at] != joined) & (places > 0)
    if (moved := moved & (at >= 0)).any():
        raise KinxrError(
            f"The inputs put {some(read_text(loci, 'variant_id')[moved], 3)} at different places, "
            "so one id names different variants. Genotype every sample at one list of sites."
        )


def stated_priors(cohorts: Sequence[xr.Dataset], found: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The prior inside each cohort's posteriors at the joined loci, if they state theirs."""
    stating = [GENOTYPE_PRIOR in cohort for cohort in cohorts]
    if not any(stating):
        notice("The inputs' posteriors are taken to hold one prior, as from one reference panel.")
        return []
    if not all(stating):
        raise KinxrError(
            f"Posteriors are joined under one prior, and only some have {GENOTYPE_PRIOR}."
        )
    priors = np.full(
        (len(cohorts), len(found[0]), max(c.sizes["genotypes"] for c in cohorts)), np.nan
    )
    for out, cohort, at in zip(priors, cohorts, found, strict=True):
        out[at >= 0, : cohort.sizes["genotypes"]] = read_small(cohort[GENOTYPE_PRIOR])[at[at >= 0]]
    return list(priors)


def under_prior(posteriors: xr.Variable, own: np.ndarray, wanted: np.ndarray) -> xr.Variable:
    """Posteriors as they would be had their caller used another (variants, states) prior."""
    width = posteriors.shape[2]
    if np.allclose(own, np.where(np.isnan(own), np.nan, wanted), equal_nan=True):
        return posteriors
    ratios = np.divide(wanted, own, out=np.zeros_like(own), where=own > 0)[:, :width]
    weights = posteriors * xr.Variable(("variants", "genotypes"), ratios.astype(posteriors.dtype))
    totals = weights.sum("genotypes")
    return weights / totals.where(totals > 0)


def count_blank_calls(evidence: Sequence[xr.DataArray]) -> int:
    """How many calls are missing, or have likelihoods that favour no state."""
    blank = [
        da.asarray(values.data)
        .rechunk({2: -1})
        .map_blocks(_is_blank, values.name == LIKELIHOODS, drop_axis=2, dtype=bool)
        for values in evidence
    ]
    return int(compute("Counting", functools.reduce(operator.and_, blank).sum())[0])


def _is_blank(values: np.ndarray, are_likelihoods: bool) -> np.ndarray:
    states = np.moveaxis(values, 2, 0)
    highest, lowest = functools.reduce(np.fmax, states), functools.reduce(np.fmin, states)
    return ~(highest > (lowest * (1 + 1e-5) if are_likelihoods else 0))
