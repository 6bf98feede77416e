"""Counting allele frequencies again where a family would otherwise dominate them."""

from dataclasses import replace

import numpy as np

from kinxr.execution.compute import compute, persist
from kinxr.execution.lazy import call
from kinxr.execution.reader import BlockReader
from kinxr.execution.small import read_small
from kinxr.execution.tiling import slices_along_chunks
from kinxr.kinship.crowding import FEWEST_INDEPENDENT, WEIGHTED, crowding_fault
from kinxr.kinship.join import BLOCK_LOCI, Join
from kinxr.messages import notice
from kinxr.models.tables import with_tables

# Families of one size have like weights, which change nothing but add noise.
_LEAST_VARIATION = 0.3


def with_families_weighed_down(join: Join, weights: np.ndarray | None) -> Join:
    """A join whose model counts a large family's alleles about as often as its parents would.

    It is unchanged unless the model was counted in these very samples, and can be built again.
    """
    model, members = join.model, np.flatnonzero(join.population >= 0)
    can_rebuild = model.attrs["frequencies"] == "counted" and "error_rate" in model.attrs
    if weights is None or not can_rebuild:
        return join
    counts = model["allele_count"].transpose(..., "variants", "alleles")
    values = read_small(counts).astype(float).reshape(-1, *counts.shape[-2:])
    belongs = join.population[members] == np.arange(len(values))[:, None]
    plan = (join.calls, members, join.loci, join.allele_map, counts.sizes["alleles"])
    lazy = call(_count, plan, np.stack([belongs, belongs * weights]))
    [(plain, weighted)] = compute("Counting alleles again", lazy)
    if not np.array_equal(plain, values[:, join.model_loci]):
        return join
    worth = belongs @ weights
    for number in np.flatnonzero((worth < FEWEST_INDEPENDENT) & (worth < belongs.sum(axis=1))):
        raise crowding_fault(join, int(number))
    if all(
        weights[own].std() < _LEAST_VARIATION * weights[own].mean() for own in belongs if own.any()
    ):
        return join
    notice(
        "Large families would dominate the allele frequencies, so their members are weighed down: "
        f"{len(members):,} samples count as {weights.sum():,.0f}."
    )
    values[:, join.model_loci] = weighted
    counts = counts.copy(data=values.reshape(counts.shape))
    frequencies = (counts / counts.sum("alleles")).fillna(0)
    model = model.assign(allele_count=counts, allele_frequency=frequencies)
    model = with_tables(model.assign_attrs(frequencies=WEIGHTED), model.attrs["error_rate"])
    return replace(join, model=persist("Making tables", model))


def _count(
    plan: tuple[BlockReader, np.ndarray, np.ndarray, np.ndarray, int], weights: np.ndarray
) -> np.ndarray:
    """(..., loci, alleles) copies in complete calls, for each row of (..., samples) weights."""
    reader, samples, loci, allele_map, n_alleles = plan
    parts = []
    for block in slices_along_chunks(loci, reader.chunks[0], BLOCK_LOCI):
        calls = reader.read(loci[block], samples)
        alleles = allele_map[block][np.arange(len(calls))[:, None, None], calls]
        is_whole = (calls >= 0).all(axis=2)
        copies = ((alleles == allele).sum(axis=2) * is_whole for allele in range(n_alleles))
        parts.append(np.stack([weights @ own.T for own in copies], axis=-1))
    return np.concatenate(parts, axis=-2)
