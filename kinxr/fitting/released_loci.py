"""Which loci to set aside, and which to give a null allele."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from kinxr.cohorts.cohort import contig_names
from kinxr.cohorts.counts import Tally
from kinxr.cohorts.life_records import FEMALE, MALE
from kinxr.execution.lazy import Lazy
from kinxr.execution.reader import read_text
from kinxr.execution.runner import compute
from kinxr.fitting.families import check_effective_size, check_mean_kinship
from kinxr.fitting.filters import Filters
from kinxr.fitting.locus_statistics import LocusCounts, locus_statistics
from kinxr.fitting.usable_calls import as_scored
from kinxr.messages import counted, notice
from kinxr.models.disequilibrium import prune_ld
from kinxr.models.schema import FrequencySource
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.calls import CallScorer
from kinxr.scoring.scorer import PairScorer

_LEVEL = 0.05
_LEAST_NULL, _MOST_NULL, _MOST_EXCESS = 0.01, 0.3, 0.2
_LEAST_SEX_GAP = 0.1
_EQUILIBRIUM = ("inbreeding", "hwe_p", "null_frequency")
# In some taxa, most of a handful of microsatellites really do have null alleles.
_MANY_LOCI = 50


def check_loci(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    independent: np.ndarray | None,
    sexes: np.ndarray,
    filters: Filters,
) -> pd.DataFrame:
    """A row for each locus that is aligned. ``reason`` says why it is set aside, or is blank."""

    def count(samples: np.ndarray | None) -> LocusCounts:
        tally = replace(Tally.among(aligned.population, samples), strata=sexes, n_strata=3)
        [counts] = compute("Checking loci", as_scored(aligned, scorer).counting(tally).counts)
        return LocusCounts.of(counts)

    counts, settings = count(None), aligned.settings
    table = pd.DataFrame({"locus": read_text(aligned.cohort, "variant_id")[aligned.loci]})
    is_mapped = settings.map_is_real
    source, loci = (
        (aligned.model, aligned.model_loci) if is_mapped else (aligned.cohort, aligned.loci)
    )
    table["contig"] = "" if (contigs := contig_names(source)) is None else contigs[loci]
    table = table.assign(**locus_statistics(counts))
    counted_in = counts
    if independent is not None:
        check_effective_size(aligned, counts, independent)
        notice(
            "Large families crowd the cohort, so its loci are checked for equilibrium in only "
            f"{counted(len(independent), 'sample')}."
        )
        thinned = count(independent)
        statistics = locus_statistics(thinned)
        table = table.assign(**{name: statistics[name] for name in _EQUILIBRIUM})
        if settings.frequency_source == FrequencySource.WEIGHTED:
            counted_in = thinned
    check_mean_kinship(aligned, counted_in)
    table["sex_p"], sex_linked = _sex_association(counts, table["contig"].to_numpy())
    table["ld_r2"], table["ld_partner"], in_ld = _disequilibrium(aligned, filters.max_r2)
    lowest = filters.min_locus_call_rate
    lowest = table["call_rate"].median() / 2 if lowest is None else lowest
    p, null = table["hwe_p"].to_numpy(), table["null_frequency"].to_numpy()
    lacks_hets = _discoveries(p) & (null >= _LEAST_NULL)
    has_null = filters.null_alleles & lacks_hets & (null <= _MOST_NULL)
    can_model = has_null & (aligned.scorer_type is CallScorer)
    misfit = (p < _LEVEL / len(p)) & (table["inbreeding"].abs() > _MOST_EXCESS).to_numpy()
    # A deficit at most loci is the mating system's or the population's, not the loci's.
    is_general = (lacks_hets.mean() > 0.5) & (len(p) >= _MANY_LOCI)
    reasons = {
        "no calls": table["call_rate"] == 0,
        "associated with sex": sex_linked & (not settings.keep_sex_chromosomes),
        "low call rate": table["call_rate"] < lowest,
        "too many heterozygotes": misfit & (table["inbreeding"] < 0),
        "too few heterozygotes": (misfit | has_null) & lacks_hets & ~can_model & ~is_general,
        "linkage disequilibrium": in_ld,
    }
    table["reason"] = (
        "" if filters.keep_loci else np.select(list(reasons.values()), list(reasons), "")
    )
    table["lacks_heterozygotes"] = lacks_hets
    table["null_modelled"] = can_model & ~is_general & (table["reason"] == "")
    return table


def _discoveries(p: np.ndarray) -> np.ndarray:
    """Which tests Benjamini and Hochberg's rule rejects."""
    if p.min() > _LEVEL:
        return np.zeros(len(p), dtype=bool)
    from scipy.stats import false_discovery_control  # slow to load

    return false_discovery_control(p) <= _LEVEL


def _sex_association(counts: LocusCounts, contigs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each locus's p over its heterozygosity, call rate and alleles; and which are sex-linked."""
    called, hets, missing, major = (
        own[:, [MALE, FEMALE]] for own in (counts.called, counts.hets, counts.missing, counts.major)
    )
    if not (called + missing).min(axis=1).any():
        return np.full(len(contigs), np.nan), np.zeros(len(contigs), dtype=bool)
    tests = [
        _by_sex(*own) for own in ((hets, called), (missing, missing + called), (major, 2 * called))
    ]
    excess, variance, weight = np.swapaxes(tests, 0, 1)
    # A hemizygous sex has one copy to count, not two, which may double the variance.
    variance[2] *= 2
    p = np.minimum(3 * _two_sided(excess, variance), 1)
    is_large = np.abs(excess) > _LEAST_SEX_GAP * weight
    by_locus = ((p < _LEVEL / len(contigs)) & is_large).any(axis=0)
    # Rare alleles show nothing one by one, so a whole contig goes if one sex is hemizygous there.
    contig, names = pd.factorize(contigs)
    total = [np.bincount(contig, own) for own in (excess[0], variance[0])]
    rates = [
        np.bincount(contig, hets[:, sex].sum(axis=0))
        / np.maximum(np.bincount(contig, called[:, sex].sum(axis=0)), 1)
        for sex in range(2)
    ]
    hemizygous = (_two_sided(*total) < 1e-6 / len(names)) & (
        np.min(rates, 0) < np.max(rates, 0) / 2
    )
    return p.min(axis=0), by_locus | (hemizygous & (names != ""))[contig]


def _by_sex(events: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, ...]:
    """Mantel and Haenszel's excess in males, its variance, and its value for a gap of 1."""
    n = np.maximum(trials.sum(axis=1), 2)
    rate, weight = events.sum(axis=1) / n, trials.prod(axis=1) / n
    parts = (events[:, 0] - trials[:, 0] * rate, weight * rate * (1 - rate) * n / (n - 1), weight)
    return tuple(part.sum(axis=0) for part in parts)


def _two_sided(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return 2 * ndtr(-np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(np.maximum(variance, 0.5)))


def _disequilibrium(
    aligned: AlignedCohort, max_r2: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    model: xr.Dataset = aligned.model.isel(variants=aligned.model_loci)
    (found,) = compute("Measuring LD", prune_ld(aligned.cohort, model, max_r2=max_r2))
    r2, partner = found["r2"].to_numpy(), found["partner"].to_numpy()
    names = np.where(partner >= 0, read_text(model, "variant_id")[partner], "")
    return r2, names, r2 > float(found["r2_limit"])
