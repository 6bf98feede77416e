"""Quality control of loci and samples, and of the model's fit."""

from dataclasses import asdict, dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.checks import check_whole
from kinxr.cohorts.evidence import is_uncertain
from kinxr.cohorts.life_records import SexCodes, read_sexes
from kinxr.execution.lazy import call
from kinxr.execution.reader import read_text
from kinxr.execution.runner import compute, persist
from kinxr.fitting.class_thresholds import expected_shares
from kinxr.fitting.classes import HS
from kinxr.fitting.filters import FilterOptions, Filters
from kinxr.kinship.inspection import (
    DUPLICATE,
    STAGES,
    Inspection,
    KinSearch,
    inspectable,
    inspected,
    is_scanned,
)
from kinxr.models.depth import with_depth
from kinxr.models.frequencies import frequency_table
from kinxr.results import Overviewed, provenance, with_long_names
from kinxr.scoring.pair_sets import PairSet
from kinxr.scoring.reducers import Histogram
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.search import search as search_tiles
from kinxr.scoring.tiles import plan_tiles

_FREQUENT = 5


@dataclass(frozen=True, repr=False)
class QualityControl(Overviewed):
    """What ``qc`` finds. In ``loci`` and ``samples``, a ``reason`` marks what is set aside."""

    loci: pd.DataFrame
    samples: pd.DataFrame
    set_aside: pd.DataFrame
    """Every locus and sample that is not used, and why."""
    duplicates: pd.DataFrame
    frequencies: pd.DataFrame
    fit: pd.DataFrame
    """For each population, the spread of HS/U in theory and in the data."""
    histogram: pd.DataFrame
    """The HS/U of all pairs, observed and expected."""
    model: xr.Dataset
    """The model of the loci that are kept, with any revised frequencies, null alleles and error."""
    attrs: dict[str, Any]


def qc(
    cohort: xr.Dataset,
    model: xr.Dataset,
    *,
    sex: str | None = None,
    sex_codes: SexCodes | None = None,
    seed: int = 0,
    **filters: Unpack[FilterOptions],
) -> QualityControl:
    """Check the loci, the samples and the model's fit, and say what ``classify`` would set aside.

    Parameters
    ----------
    cohort, model
        Calls, likelihoods or posteriors, and a model from ``model`` or ``open_model``.
    sex
        The sample column of sexes, or ``"none"``. By default, one headed sex or gender.
    sex_codes
        What numbers or other codes in that column mean, as ``"1=F,2=M"`` or a mapping.
    seed
        Fixes the samples in which the fit is measured.
    **filters
        The fields of ``Filters``.
    """
    (cohort, model), chosen = inspectable(cohort, model), Filters(**filters)
    check_whole("seed", seed)
    sexes, column = read_sexes(cohort, sex, sex_codes)
    with inspected(cohort, model, sexes, chosen, seed, refuse_structure=False) as found:
        return summarise(found, {"sex": column, "seed": seed, **asdict(chosen)})


def population_names(model: xr.Dataset) -> np.ndarray:
    is_split = "populations" in model.dims
    return read_text(model, "populations") if is_split else np.array(["all"], dtype=object)


def summarise(found: Inspection, settings: dict[str, Any]) -> QualityControl:
    aligned, search, names = found.aligned, found.search, population_names(found.aligned.model)
    samples = search.samples.copy()
    samples.insert(1, "population", np.append(names, "")[aligned.population])
    attrs = provenance(
        search.aligned.model,
        assumed_error=aligned.model.attrs.get("error"),
        **settings,
        **{f"estimated_error_{name}": value for name, value in asdict(found.error).items()},
        structure=found.structure or None,
        **_frequent_samples(found),
    )
    return QualityControl(
        found.loci, samples, _set_aside(found),
        found.duplicates.reset_index(drop=True), frequency_table(aligned.model),
        _fit_table(found, names), _histogram(search, names), _final_model(search), attrs,
    )  # fmt: skip


def _final_model(search: KinSearch) -> xr.Dataset:
    """That of the search. For likelihoods, error rates need the depth of the samples kept."""
    aligned = search.aligned
    if not is_uncertain(aligned.cohort):
        return aligned.model
    population = np.where(search.samples["reason"] == "", aligned.population, -1)
    model = with_depth(aligned.model, aligned.cohort, aligned.loci, population)
    return persist("Measuring depth", with_long_names(model))


def _set_aside(found: Inspection) -> pd.DataFrame:
    outside = np.delete(read_text(found.aligned.cohort, "variant_id"), found.aligned.loci)
    reasons = found.search.samples["reason"].copy()
    repeats = reasons.index[reasons == DUPLICATE]
    reasons[repeats] = [
        f"{DUPLICATE} of {name}" for name in found.duplicates.loc[repeats, "kept_as"]
    ]
    parts = [
        ("sample", found.search.samples["sample"], reasons),
        ("locus", found.loci["locus"], found.loci["reason"]),
        ("locus", outside, "not in the model: filtered, on a sex chromosome, or with no frequency"),
    ]
    table = pd.concat([pd.DataFrame({"kind": k, "name": n, "reason": r}) for k, n, r in parts])
    return table[table["reason"] != ""].reset_index(drop=True)


def kept_sizes(search: KinSearch) -> dict[int, int]:
    """How many samples each population has left."""
    kept = search.aligned.population[search.samples["reason"] == ""]
    return {number: int((kept == number).sum()) for number in search.thresholds}


def counting_shift(search: KinSearch, number: int) -> float:
    """How far HS/U falls because the frequencies were counted in the very samples compared.

    Two of 2n counted copies are alike less often than independent ones, by 1 / (2n - 1).
    Doubt hides kinship in both members of a pair, but also makes the frequencies less sure, so the
    fall follows the information in one sample.
    """
    model = search.aligned.model
    if "allele_count" not in model:
        return 0.0
    counts = model["allele_count"].sum("alleles")
    copies = float(np.median(counts.isel(populations=number, missing_dims="ignore")))
    information = 4 * search.thresholds[number].null.slope
    if is_uncertain(search.aligned.cohort):
        information = call(_information, search.scorer, number).compute()
    return -information / max(copies - 1, 1)


def _information(scorer: PairScorer, population: int) -> float:
    return float(scorer.outcomes.information[population].sum())


def _fit_table(found: Inspection, names: np.ndarray) -> pd.DataFrame:
    rows = []
    for number, size in kept_sizes(found.search).items():
        look, fit = found.first_look.populations[number], found.search.thresholds[number]
        null = fit.null
        rows.append(
            {
                "population": names[number],
                "samples": size,
                "comparisons": size * (size - 1) // 2,
                "raw_theory_sd": look.null.sd if look.n_samples else np.nan,
                "raw_sd": look.raw_sd,
                "raw_unrelated_sd": look.unrelated_sd,
                "theory_mean": null.mean,
                "theory_shift": counting_shift(found.search, number),
                "observed_shift": null.shift,
                "theory_sd": null.sd,
                "observed_sd": null.sd * null.width,
                "spread_used": "theoretical" if null.fits else "observed",
                "threshold": fit.thresholds[HS],
            }
        )
    return pd.DataFrame(rows)


def _histogram(search: KinSearch, names: np.ndarray) -> pd.DataFrame:
    aligned, chosen = search.aligned, search.thresholds
    scanned = np.flatnonzero(is_scanned(aligned, search.samples, list(chosen)))
    unused = np.flatnonzero(search.samples["reason"] != "")
    blocks = PairSet(aligned.cohort, scanned, scanned).involving(unused).blocks(aligned.population)
    histogram = Histogram({number: own.bins for number, own in chosen.items()})
    [aside] = search_tiles(search.scorer, plan_tiles(aligned, blocks, 1), STAGES, [histogram])
    parts, lazy = [], []
    for number, fit in search.thresholds.items():
        counts, edges = search.histograms[number], fit.bins.edges
        filled = np.flatnonzero(counts) if counts.any() else [len(counts) // 2]
        rows = np.arange(max(filled[0] - 4, 0), min(filled[-1] + 5, len(counts)))
        columns = {
            "population": names[number],
            "bin_lower": edges[rows],
            "bin_upper": edges[rows + 1],
            "all_pairs": counts[rows],
            "kept_pairs": (counts - aside.counts[number])[rows],
        }
        parts.append(pd.DataFrame(columns))
        plan = (
            fit.null,
            edges[rows[0] : rows[-1] + 2],
            counting_shift(search, number),
        )
        lazy.append(call(expected_shares, fit.pair_model, *plan))
    for part, shares in zip(parts, compute("Comparing with theory", *lazy), strict=True):
        part["expected_in_theory"], part["expected_as_fitted"] = shares * part["kept_pairs"].sum()
    return pd.concat(parts, ignore_index=True)


def _frequent_samples(found: Inspection) -> dict[str, Any]:
    """How far a few samples account for the high scores, before anything is set aside."""
    search, samples = found.search, found.search.samples
    positives = np.concatenate([own.positives for own in found.first_look.populations.values()])
    is_positive = len(positives) > 0
    n_partners = samples["n_pairs"].to_numpy()
    if is_positive:
        n_partners = np.bincount(positives.ravel(), minlength=len(samples))
    is_frequent = (n_partners >= _FREQUENT) & ~samples["reason"].isin(["", DUPLICATE]).to_numpy()
    if not is_frequent.any():
        return {}
    pieces = [positives] if is_positive else search.suggestive_pairs()
    summary = {
        "samples": int(is_frequent.sum()),
        "pairs": sum(int(is_frequent[pairs].any(axis=1).sum()) for pairs in pieces),
        "of_pairs": int(n_partners.sum()) // 2,
        "with": "HS/U above 0" if is_positive else "a suggestive HS/U",
        "heterozygosity": float(samples["heterozygosity"][is_frequent].mean()),
    }
    return {"frequent_samples": summary}
