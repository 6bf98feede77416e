"""Likelihoods and posteriors of states: whether inputs agree on them, and where they are blank."""

import functools
import operator
from collections.abc import Sequence

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.cohorts.alignment import Alignment
from kinxr.cohorts.evidence import is_copy_number
from kinxr.cohorts.genotype_order import MOST_ALLELES, reordered, widened
from kinxr.execution.reader import read_small
from kinxr.execution.runner import compute
from kinxr.kernels.genotypes import count_genotypes
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import GENOTYPE_PRIOR, LIKELIHOODS, POSTERIORS

BLANK = "blank"
"""The attribute of a variable that stands for evidence which a cohort does not have."""


def compare_states(
    cohorts: Sequence[xr.Dataset], alignment: Alignment, ids: np.ndarray, calls_suffice: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Which joined loci hold copy numbers, and at which every input's states can be joined."""
    copy_number, genotypes = np.zeros((2, len(ids)), dtype=bool)
    for cohort, at in zip(cohorts, alignment.rows, strict=True):
        own = is_copy_number(cohort)[at]
        copy_number |= own & (at >= 0)
        genotypes |= ~own & (at >= 0)
    differ = copy_number & genotypes
    if alignment.alleles is not None:
        moved = np.any([_sources(alignment, number)[1] for number in range(len(cohorts))], axis=0)
        differ |= moved & ~copy_number & (count_alleles(alignment.alleles) > MOST_ALLELES)
    if differ.any():
        cause = f"The inputs list other states at {counted(differ.sum(), 'locus', 'loci')}"
        if not calls_suffice:
            raise KinxrError(f"{cause}, so their values cannot be joined: {some(ids[differ])}.")
        notice(f"{cause}, where only the calls are kept: {some(ids[differ])}.")
    return copy_number, ~differ


def _sources(alignment: Alignment, number: int) -> tuple[np.ndarray, np.ndarray]:
    """One input's slot for each joined allele or -1, and the loci at which any slot differs.

    Beyond a locus's alleles stands -2.
    """
    if alignment.alleles is None:
        return np.empty((len(alignment.records), 0), int), np.zeros(len(alignment.records), bool)
    slots, own = alignment.slots[number], np.arange(alignment.alleles.shape[1])
    listed = own < count_alleles(alignment.alleles)[:, None]
    sources = np.where(listed, -1, -2)
    loci, alleles = np.nonzero(slots >= 0)
    sources[loci, slots[loci, alleles]] = alleles
    blocked = alignment.in_block[number]
    sources[blocked] = np.where(listed[blocked], own.clip(max=1), -2)
    return sources, ((sources != own) & listed).any(axis=1) & (alignment.rows[number] >= 0)


def on_joined_alleles(
    values: xr.Variable, alignment: Alignment, number: int, loci: np.ndarray, name: str
) -> xr.Variable:
    """One input's likelihoods or posteriors, with some loci's genotypes in the joined order."""
    sources, moved = _sources(alignment, number)
    if not (moved := moved & loci).any():
        return values
    sources[~moved] = -2
    width = max(values.shape[2], int(count_genotypes((sources > -2).sum(axis=1)).max()))
    array = da.asarray(values.data)
    lazy = da.blockwise(
        _reorder_chunk, "vsg", array, "vsr", da.from_array(sources, (array.chunks[0], -1)), "va",
        new_axes={"g": width}, concatenate=True, meta=np.empty((0, 0, 0), values.dtype),
        width=width, are_likelihoods=name == LIKELIHOODS,
    )  # fmt: skip
    return xr.Variable(values.dims, lazy)


def _reorder_chunk(
    values: np.ndarray, sources: np.ndarray, width: int, are_likelihoods: bool
) -> np.ndarray:
    out = widened(values, width).copy()
    for locus in np.flatnonzero(sources[:, 0] > -2):
        own = sources[locus, sources[locus] > -2]
        if own.max() < 2 and values.shape[2] > 3 and (values[locus, :, 3] >= 0).any():
            raise KinxrError(
                "Polyploid evidence is joined only where inputs list the same alleles."
            )
        out[locus] = widened(reordered(values[locus], own, are_likelihoods), width)
    return out


def recounted_dosages(dosages: xr.Variable, alignment: Alignment, number: int) -> xr.Variable:
    """One input's dosages as copies of any allele but the joined reference."""
    if alignment.alleles is None:
        return dosages
    slots = widened(alignment.slots[number], 3, -1)
    if not (other := slots[:, 0] > 0).any():
        return dosages
    # The rest of a diploid call is the counted allele only if there are just two.
    swapped = (slots[:, 1] == 0) & (slots[:, 2] < 0)
    shift = np.select([~other, swapped], [0, 2], np.nan).astype(np.float32)
    sign = np.where(other, np.float32(-1), np.float32(1))
    return dosages * xr.Variable("variants", sign) + xr.Variable("variants", shift)


def stated_priors(
    cohorts: Sequence[xr.Dataset], alignment: Alignment, loci: np.ndarray
) -> list[np.ndarray]:
    """The prior inside each cohort's posteriors at the joined loci, if they state theirs."""
    stating = [GENOTYPE_PRIOR in own for own in cohorts if not own[POSTERIORS].attrs.get(BLANK)]
    if not any(stating):
        if len(stating) > 1:
            notice(
                "The inputs' posteriors are taken to hold one prior, as from one reference panel."
            )
        return []
    if not all(stating):
        raise KinxrError(
            f"Posteriors are joined under one prior, and only some have {GENOTYPE_PRIOR}."
        )
    priors = []
    for number, (cohort, at) in enumerate(zip(cohorts, alignment.rows, strict=True)):
        own = np.full((len(at), cohort.sizes["genotypes"]), np.nan)
        if GENOTYPE_PRIOR in cohort:
            own[at >= 0] = read_small(cohort[GENOTYPE_PRIOR])[at[at >= 0]]
        as_call = xr.Variable(cohort[POSTERIORS].dims, own[:, None])
        priors.append(read_small(on_joined_alleles(as_call, alignment, number, loci, POSTERIORS)))
    width = max(prior.shape[2] for prior in priors)
    return [widened(prior[:, 0], width) for prior in priors]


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
