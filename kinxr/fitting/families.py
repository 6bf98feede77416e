"""Frequencies counted in a few large families, under which their members seem unrelated."""

from dataclasses import replace

import numpy as np

from kinxr.cohorts.counts import Tally
from kinxr.execution.lazy import call
from kinxr.execution.reader import read_small, read_text
from kinxr.execution.runner import compute, persist
from kinxr.fitting.empirical_null import EmpiricalNull
from kinxr.fitting.locus_statistics import LocusCounts
from kinxr.messages import KinxrError, notice
from kinxr.models.families import family_weights, kin_loads, mean_kinship, probe_loci, thin_families
from kinxr.models.genotypes import Dosages, even_samples
from kinxr.models.schema import FrequencySource
from kinxr.models.tables import with_tables
from kinxr.scoring.aligned import AlignedCohort

_FEWEST_INDEPENDENT = 5
# Of ``mean_kinship``: a family of full sibs gives 0.17, one of half sibs 0.1, and two 0.05.
_NOTABLE_KINSHIP, _MOST_KINSHIP = 0.01, 0.07
# The copies that a typical pair shares beyond those its Λ shows, from which loci are counted.
_HIDDEN_IBD = 0.1
# Families of one size have like weights, which change nothing but add noise.
_LEAST_VARIATION = 0.3


def allow_for_families(aligned: AlignedCohort) -> tuple[AlignedCohort, np.ndarray | None]:
    """A cohort whose large families are weighed down in the frequencies.

    With it come some samples that are little related to one another, if families crowd it.
    """
    population, places = aligned.population, np.arange(len(aligned.loci))
    dosages = call(Dosages.of_even_samples, aligned.genotypes.lazy, population)
    samples, copies = even_samples(population), call(probe_loci, dosages, places)
    [loads] = compute("Looking for large families", call(kin_loads, copies, population[samples]))
    kept = thin_families(loads) if loads.mean() * len(population) > 1 else None
    are_all = len(samples) == (population >= 0).sum()
    if are_all and (weights := family_weights(loads, population[samples])) is not None:
        every = np.zeros(len(population))
        every[samples] = weights
        aligned = _weighed_down(aligned, every)
    return aligned, None if kept is None else samples[kept]


def _weighed_down(aligned: AlignedCohort, weights: np.ndarray) -> AlignedCohort:
    """Its model counts a large family's alleles about as often as its parents would.

    It is unchanged unless the model was counted in these very samples, and can be built again.
    """
    model, settings, population = aligned.model, aligned.settings, aligned.population
    if not settings.has_own_frequencies or settings.error_rate is None:
        return aligned
    counts = model["allele_count"].transpose(..., "variants", "alleles")
    values = read_small(counts).astype(float).reshape(-1, *counts.shape[-2:])
    passes = [aligned.genotypes.counting(Tally(population, weights=own)) for own in (None, weights)]
    recounted = compute("Counting alleles again", *(own.counts for own in passes))
    plain, weighted = (own.alleles(counts.sizes["alleles"]) for own in recounted)
    own = values[:, aligned.model_loci]
    # Expected counts move a little, since the model doubts even the surest call.
    slack = max(settings.error_rate, 1e-6) * (settings.evidence != "calls")
    if plain.shape != own.shape or np.abs(plain - own).sum() > slack * own.sum():
        return aligned
    belongs = population == np.arange(len(values))[:, None]
    worth = belongs @ weights
    for number in np.flatnonzero((worth < _FEWEST_INDEPENDENT) & (worth < belongs.sum(axis=1))):
        raise _too_few_families(aligned, int(number))
    parts = [weights[members] for members in belongs if members.any()]
    if all(part.std() < _LEAST_VARIATION * part.mean() for part in parts):
        return aligned
    notice(
        "Large families would dominate the allele frequencies, so their members are weighed down: "
        f"{belongs.sum():,} samples count as {weights.sum():,.0f}."
    )
    values[:, aligned.model_loci] = weighted
    counts = counts.copy(data=values.reshape(counts.shape))
    frequencies = (counts / counts.sum("alleles")).fillna(0)
    model = model.assign(allele_count=counts, allele_frequency=frequencies)
    model = with_tables(model.assign_attrs(FrequencySource.WEIGHTED.attrs), settings.error_rate)
    return replace(aligned, model=persist("Making tables", model))


def check_mean_kinship(aligned: AlignedCohort, counts: LocusCounts) -> bool:
    """Refuse frequencies that are those of a family. True if families bias them, but less."""
    if "allele_count" not in aligned.model:
        return False
    called, major, hets = (
        own.sum(axis=1) for own in (counts.called, counts.major, counts.major_hets)
    )
    kinships = np.array(list(map(mean_kinship, called, major, hets)))
    if not (kinships > _NOTABLE_KINSHIP).any():
        return False
    kinships *= _own_shares(aligned, called) ** 2
    if kinships.max() > _MOST_KINSHIP:
        raise _too_few_families(aligned, int(kinships.argmax()))
    return bool(kinships.max() > _NOTABLE_KINSHIP)


def check_effective_size(
    aligned: AlignedCohort, counts: LocusCounts, independent: np.ndarray
) -> None:
    """Refuse frequencies counted mostly in samples of which only a few are independent."""
    if len(independent) < _FEWEST_INDEPENDENT and "allele_count" in aligned.model:
        population = int(aligned.population[independent[0]])
        if _own_shares(aligned, counts.called.sum(axis=1))[population] > 0.5:
            raise _too_few_families(aligned, population)


def check_search_families(aligned: AlignedCohort, nulls: dict[int, EmpiricalNull]) -> None:
    """Check a search's frequencies, if its pairs are more alike than they make them seem."""
    is_hidden = any(null.baseline > _HIDDEN_IBD for null in nulls.values())
    if not is_hidden or not aligned.settings.has_own_frequencies:
        return
    counts = LocusCounts.of(aligned.count("Checking loci", Tally(aligned.population)))
    if check_mean_kinship(aligned, counts):
        notice(
            "Heterozygotes are in excess, as they are where large families bias the counted allele "
            "frequencies. Their pairs would be missed more often than the FNR says. Give "
            "--frequencies from a wider sample, or use `kinxr classify`, which weighs them down."
        )


def _own_shares(aligned: AlignedCohort, called: np.ndarray) -> np.ndarray:
    """How much of each population's count these calls are. It may be of a wider cohort."""
    copies = np.atleast_2d(aligned.model["allele_count"].sum("alleles").transpose(..., "variants"))
    copies = copies[: len(called), aligned.model_loci].sum(axis=1)
    return np.minimum(2 * called.sum(axis=1) / np.maximum(copies, 1), 1)


def _too_few_families(aligned: AlignedCohort, population: int) -> KinxrError:
    is_named = "populations" in aligned.model.dims
    whose = f" of {read_text(aligned.model, 'populations')[population]}" if is_named else ""
    return KinxrError(
        f"The samples{whose} seem to be of only one or two families or clones, and allele "
        "frequencies counted in them would make kin seem unrelated. Give those of a wider "
        "population with --frequencies."
    )
