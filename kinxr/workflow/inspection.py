"""The steps that ``qc`` and ``classify`` share, from the loci's checks to the scored pairs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.execution.compute import persist
from kinxr.execution.lazy import Lazy, call
from kinxr.kinship.join import Join
from kinxr.kinship.listed import Batch
from kinxr.kinship.panel import Panel
from kinxr.kinship.sample_checks import (
    CLOSE,
    FAINT,
    MANY_PAIRS,
    UNSCANNED,
    check_samples,
    is_hub,
    is_odd,
)
from kinxr.kinship.structure import describe_structure, populations_in_list
from kinxr.kinship.sweep import Catch, sweep
from kinxr.messages import KinxrError, notice, some
from kinxr.models.null_alleles import null_frequencies, with_null_alleles
from kinxr.models.ratios import parse_ratios
from kinxr.models.tables import with_tables
from kinxr.workflow.fit import HALF_SIBS, FirstLook, Fit, first_looks, fit_populations, regions_of
from kinxr.workflow.genotyping_error import ErrorEstimate, estimate_error
from kinxr.workflow.groups import duplicate_sets
from kinxr.workflow.locus_checks import check_loci
from kinxr.workflow.options import Filters
from kinxr.workflow.scored import Scored
from kinxr.workflow.stages import HS, MZ, TESTS, UNRELATED, Stages

DUPLICATE, OUTSIDER = "duplicate", "seems to be of another population"
# Up to this share of a population may be set aside as outsiders. More is structure.
_MOST_OUTSIDERS = 0.05
_SURE_DUPLICATE = np.log(100)


@dataclass(frozen=True)
class Search:
    """The samples' checks and the scan, under the model of the loci that are kept."""

    join: Join
    panel: Lazy[Panel]
    samples: pd.DataFrame
    fits: dict[int, Fit]
    caught: Catch
    scored: Scored

    def population_of(self, pairs: np.ndarray) -> np.ndarray:
        return self.join.population[pairs[:, 0]]

    def is_sound(self, pairs: np.ndarray) -> np.ndarray:
        return (self.samples["reason"] == "").to_numpy()[pairs].all(axis=1)


@dataclass(frozen=True)
class Inspection:
    search: Search
    loci: pd.DataFrame
    looks: dict[int, FirstLook]
    error: ErrorEstimate
    duplicates: pd.DataFrame
    structure: str
    """What shows that populations were pooled, or nothing."""


def inspect(
    join: Join,
    independent: np.ndarray | None,
    sexes: np.ndarray,
    filters: Filters,
    seed: int,
    refuse_structure: bool,
) -> Inspection:
    panel = _panel(join)
    looks = first_looks(join, panel, seed)
    pooled = [
        group
        for look in looks.values()
        if sum(map(len, look.subpopulations)) > _MOST_OUTSIDERS * look.n_samples
        for group in look.subpopulations
    ]
    structure = _name_structure(pooled, join, refuse_structure)
    loci = check_loci(join, panel, independent, sexes, filters)
    model, plain = _filtered(join, loci)
    search = _search(join.cohort, model, filters, seed)
    sound = search.scored.only(search.is_sound(search.scored.pairs))
    error = estimate_error(join.cohort, model.isel(variants=plain), sound)
    assumed = model.attrs.get("error_rate")
    if filters.revise_error and assumed is not None and error.contradicts(assumed):
        rate = min(float(f"{error.rate:.2g}"), 0.5)
        notice(f"Close kin show an error rate of {rate:g}, not {assumed:g}, so {rate:g} is used.")
        search = _search(join.cohort, with_tables(model, rate), filters, seed)
    if not structure:
        search, pooled = _without_outsiders(search, filters)
        structure = _name_structure(pooled, join, refuse_structure)
    duplicates = duplicate_sets(_duplicate_pairs(search), search.samples)
    repeats = duplicates.index[duplicates["sample"] != duplicates["kept_as"]]
    search = _set_aside(search, repeats.to_numpy(), DUPLICATE)
    return Inspection(search, loci, looks, error, duplicates, structure)


def _panel(join: Join) -> Lazy[Panel]:
    return persist("Making tables", join.lazy_panel(parse_ratios([TESTS[HS], *TESTS], join.model)))


def _name_structure(groups: list[np.ndarray], join: Join, refuse: bool) -> str:
    message = describe_structure(groups, join.cohort["sample_id"].to_numpy()) if groups else ""
    if message and refuse:
        raise KinxrError(message)
    return message


def _filtered(join: Join, loci: pd.DataFrame) -> tuple[xr.Dataset, np.ndarray]:
    """The model of the loci that are kept, and a mask of those that have no null allele."""
    kept = (loci["reason"] == "").to_numpy()
    if not kept.any():
        causes = some(sorted(set(loci["reason"])))
        raise KinxrError(f"Every locus is set aside, for: {causes}. --keep-loci keeps them.")
    model = join.model.isel(variants=join.model_loci[kept])
    given = null_frequencies(model)
    estimated = (loci["null_frequency"] * loci["null_modelled"]).to_numpy()[kept]
    null = given.where(given > 0, estimated)
    if (null != given).any():
        model = with_null_alleles(model, null[null > 0])
    return model, (null == 0).to_numpy()


def _search(cohort: xr.Dataset, model: xr.Dataset, filters: Filters, seed: int) -> Search:
    join = Join.of(cohort, persist("Making tables", model))
    panel = _panel(join)
    samples = check_samples(join, panel, filters.min_sample_call_rate, filters.keep_samples)
    is_sound = (samples["reason"] == "").to_numpy()
    regions = regions_of(join, np.flatnonzero(is_sound))
    fits = fit_populations(join, panel, regions, samples["n_loci"].to_numpy(), seed)
    scanned = ~samples["reason"].isin(UNSCANNED).to_numpy() & np.isin(join.population, list(fits))
    nets = {number: fit.net for number, fit in fits.items()}
    caught = sweep(join, panel, regions_of(join, np.flatnonzero(scanned)), nets)
    limits = np.zeros((join.population.max() + 1, 3))
    for number, fit in fits.items():
        mean, slope = fit.spreads[HS].mean, fit.spreads[HS].slope
        limits[number] = fit.suggestive, mean + FAINT * slope, mean + CLOSE * slope
    suggestive, faint, close = caught.scores > limits[join.population[caught.pairs[:, 0]]].T
    n_pairs, n_faint = (
        np.bincount(caught.pairs[own].ravel(), minlength=len(samples))
        for own in (suggestive, suggestive & ~faint)
    )
    samples.insert(len(samples.columns) - 1, "n_pairs", n_pairs)
    if not filters.keep_samples:
        samples.loc[is_sound & is_odd(samples) & is_hub(n_pairs, n_faint), "reason"] = MANY_PAIRS
    wanted = (samples["reason"] == "").to_numpy()[caught.pairs].all(axis=1) | (close & suggestive)
    return Search(join, panel, samples, fits, caught, Scored.of(join, caught.pairs[wanted]))


def _set_aside(search: Search, samples: np.ndarray, reason: str) -> Search:
    table = search.samples.copy()
    table.loc[samples, "reason"] = reason
    return replace(search, samples=table)


def _without_outsiders(search: Search, filters: Filters) -> tuple[Search, list[np.ndarray]]:
    """Set aside small groups that only seem to be kin, and return those that cannot be."""
    pooled = []
    for number, fit in search.fits.items():
        own = _of_population(search, number)
        pairs = own.pairs[Stages(fit.thresholds).classes(own.scores) != UNRELATED]
        size = int((search.join.population == number).sum())
        groups = call(
            populations_in_list, search.panel, Batch(number, pairs), HALF_SIBS,
            fit.spreads[HS].baseline, size * (size - 1) // 2,
        ).compute()  # fmt: skip
        if filters.keep_samples or sum(map(len, groups)) > _MOST_OUTSIDERS * size:
            pooled += groups
        elif groups:
            search = _set_aside(search, np.concatenate(groups), OUTSIDER)
    return search, pooled


def _of_population(search: Search, number: int) -> Scored:
    pairs = search.scored.pairs
    return search.scored.only(search.is_sound(pairs) & (search.population_of(pairs) == number))


def _duplicate_pairs(search: Search) -> np.ndarray:
    found = []
    for number, fit in search.fits.items():
        own, stages = _of_population(search, number), Stages(fit.thresholds)
        classes = stages.classes(own.scores)
        is_sure = stages.runners_up(own.scores, classes)[1] > _SURE_DUPLICATE
        found.append(own.pairs[(classes == MZ) & is_sure])
    return np.concatenate(found)
