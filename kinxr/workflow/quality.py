"""Quality control of loci and samples, and of the model's fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.checks import check_whole
from kinxr.cohorts.cohort import as_cohort
from kinxr.cohorts.evidence import diploid_calls, is_uncertain, without_polyploid_calls
from kinxr.execution.compute import compute, persist
from kinxr.execution.lazy import call
from kinxr.execution.small import read_text
from kinxr.io.staging import well_chunked
from kinxr.kinship.crowding import find_families
from kinxr.kinship.join import Join
from kinxr.kinship.sample_checks import UNSCANNED
from kinxr.kinship.scope import Scope
from kinxr.kinship.sweep import Net, sweep
from kinxr.messages import KinxrError, each_notice_once, notice
from kinxr.models.depth import EVIDENCE_CLASSES
from kinxr.models.footprint import INSPECTION_BYTES, table_footprint
from kinxr.models.frequencies import frequency_table
from kinxr.models.opening import as_model
from kinxr.results import Overviewed, provenance
from kinxr.schema import CALLS, EVIDENCE
from kinxr.workflow.fit import expected_shares
from kinxr.workflow.inspection import DUPLICATE, Inspection, Search, inspect
from kinxr.workflow.options import Filters
from kinxr.workflow.records import SexCodes, read_sexes
from kinxr.workflow.reweighting import with_families_weighed_down
from kinxr.workflow.stages import HS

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
    **filters: Any,
) -> QualityControl:
    """Check the loci, the samples and the model's fit, and say what ``classify`` would set aside.

    Parameters
    ----------
    cohort, model
        Called genotypes, and a model from ``model`` or ``open_model``.
    sex
        The sample column of sexes, or ``"none"``. By default, one headed sex or gender.
    sex_codes
        What numbers or other codes in that column mean, as ``"1=F,2=M"`` or a mapping.
    seed
        Fixes the samples in which the fit is measured.
    **filters
        The fields of ``Filters``.
    """
    cohort, chosen = called_cohort(cohort), Filters(**filters)
    check_whole("seed", seed)
    sexes, column = read_sexes(cohort, sex, sex_codes)
    with joined(cohort, model) as (join, independent):
        found = inspect(join, independent, sexes, chosen, seed, refuse_structure=False)
        return summarise(join, found, {"sex": column, "seed": seed, **asdict(chosen)})


def called_cohort(cohort: xr.Dataset) -> xr.Dataset:
    """A cohort with only its hard calls."""
    cohort = without_polyploid_calls(as_cohort(cohort))
    if CALLS not in cohort:
        raise KinxrError(
            "qc and classify need called genotypes, and this cohort has only likelihoods or "
            "posteriors. `kinxr pairs` can search those."
        )
    diploid_calls(cohort)
    if is_uncertain(cohort):
        notice("qc and classify use the called genotypes, and not the likelihoods or posteriors.")
    return cohort.drop_vars(EVIDENCE[1:], errors="ignore")


@contextmanager
def joined(cohort: xr.Dataset, model: xr.Dataset) -> Iterator[tuple[Join, np.ndarray | None]]:
    """A cohort that reads well, joined to a model whose alleles are counted once.

    With it come its independent samples, if large families crowd it.
    """
    unused = ["pattern_called", "pattern_samples", EVIDENCE_CLASSES]
    model = as_model(model).drop_vars(unused, errors="ignore").assign_attrs(evidence="calls")
    with (
        table_footprint(model, INSPECTION_BYTES).reserved(),
        well_chunked(cohort) as readable,
        each_notice_once(),
    ):
        join = Join.of(readable, persist("Counting alleles", model))
        join.lazy_checks(states_rates=True).compute()
        families = find_families(join)
        yield with_families_weighed_down(join, families.weights), families.independent


def population_names(model: xr.Dataset) -> np.ndarray:
    is_split = "populations" in model.dims
    return read_text(model, "populations") if is_split else np.array(["all"], dtype=object)


def summarise(join: Join, found: Inspection, settings: dict[str, Any]) -> QualityControl:
    search, names = found.search, population_names(join.model)
    samples = search.samples.copy()
    samples.insert(1, "population", np.append(names, "")[join.population])
    attrs = provenance(
        search.join.model,
        assumed_error=join.model.attrs.get("error"),
        **settings,
        **{f"estimated_error_{name}": value for name, value in asdict(found.error).items()},
        structure=found.structure or None,
        **_frequent_samples(found),
    )
    return QualityControl(
        found.loci, samples, _set_aside(join, found),
        found.duplicates.reset_index(drop=True), frequency_table(join.model),
        _fit_table(found, names), _histogram(search, names), search.join.model, attrs,
    )  # fmt: skip


def _set_aside(join: Join, found: Inspection) -> pd.DataFrame:
    outside = np.delete(read_text(join.cohort, "variant_id"), join.loci)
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


def kept_sizes(search: Search) -> dict[int, int]:
    """How many samples each population has left."""
    kept = search.join.population[search.samples["reason"] == ""]
    return {number: int((kept == number).sum()) for number in search.fits}


def counting_shift(search: Search, number: int) -> float:
    """How far HS/U falls because the frequencies were counted in the very samples compared.

    Two of 2n counted copies are alike less often than independent ones, by 1 / (2n - 1).
    """
    model = search.join.model
    if "allele_count" not in model:
        return 0.0
    counts = model["allele_count"].sum("alleles")
    copies = float(np.median(counts.isel(populations=number, missing_dims="ignore")))
    return -4 * search.fits[number].spreads[HS].slope / max(copies - 1, 1)


def _fit_table(found: Inspection, names: np.ndarray) -> pd.DataFrame:
    rows = []
    for number, size in kept_sizes(found.search).items():
        look, fit = found.looks[number], found.search.fits[number]
        spread = fit.spreads[HS]
        rows.append(
            {
                "population": names[number],
                "samples": size,
                "comparisons": size * (size - 1) // 2,
                "raw_theory_sd": look.theory_sd,
                "raw_sd": look.observed_sd,
                "raw_unrelated_sd": look.unrelated_sd,
                "theory_mean": spread.mean,
                "theory_shift": counting_shift(found.search, number),
                "observed_shift": spread.shift,
                "theory_sd": spread.sd,
                "observed_sd": spread.sd * spread.width,
                "spread_used": "theoretical" if spread.fits else "observed",
                "threshold": fit.thresholds[HS],
            }
        )
    return pd.DataFrame(rows)


def _histogram(search: Search, names: np.ndarray) -> pd.DataFrame:
    join, reasons = search.join, search.samples["reason"]
    scanned = np.flatnonzero(~reasons.isin(UNSCANNED) & np.isin(join.population, list(search.fits)))
    scope = Scope(join.cohort, scanned, scanned).involving(np.flatnonzero(reasons != ""))
    nets = {number: Net(np.inf, np.inf, fit.net.bins) for number, fit in search.fits.items()}
    aside = sweep(join, search.panel, scope.regions(join.population), nets)
    parts, lazy = [], []
    for number, fit in search.fits.items():
        counts, edges = search.caught.histograms[number], fit.net.bins.edges
        filled = np.flatnonzero(counts) if counts.any() else [len(counts) // 2]
        rows = np.arange(max(filled[0] - 4, 0), min(filled[-1] + 5, len(counts)))
        columns = {
            "population": names[number],
            "bin_lower": edges[rows],
            "bin_upper": edges[rows + 1],
            "all_pairs": counts[rows],
            "kept_pairs": (counts - aside.histograms[number])[rows],
        }
        parts.append(pd.DataFrame(columns))
        plan = (
            fit.spreads[HS],
            edges[rows[0] : rows[-1] + 2],
            counting_shift(search, number),
        )
        lazy.append(call(expected_shares, fit.scenario, *plan))
    for part, shares in zip(parts, compute("Comparing with theory", *lazy), strict=True):
        part["expected_in_theory"], part["expected_as_fitted"] = shares * part["kept_pairs"].sum()
    return pd.concat(parts, ignore_index=True)


def _frequent_samples(found: Inspection) -> dict[str, Any]:
    """How far a few samples account for the high scores, before anything is set aside."""
    search, samples = found.search, found.search.samples
    pairs = np.concatenate([look.positives for look in found.looks.values()])
    is_positive = len(pairs) > 0
    if not is_positive:
        limits = {number: fit.suggestive for number, fit in search.fits.items()}
        limit = pd.Series(search.population_of(search.caught.pairs)).map(limits).to_numpy()
        pairs = search.caught.pairs[search.caught.scores > limit]
    is_frequent = np.bincount(pairs.ravel(), minlength=len(samples)) >= _FREQUENT
    is_frequent &= ~samples["reason"].isin(["", DUPLICATE]).to_numpy()
    if not is_frequent.any():
        return {}
    summary = {
        "samples": int(is_frequent.sum()),
        "pairs": int(is_frequent[pairs].any(axis=1).sum()),
        "of_pairs": len(pairs),
        "with": "HS/U above 0" if is_positive else "a suggestive HS/U",
        "heterozygosity": float(samples["heterozygosity"][is_frequent].mean()),
    }
    return {"frequent_samples": summary}
