"""A scan as independent blocks of variants, each of which needs only the plan."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinxr.association import estimates
from kinxr.association.codings import free_means
from kinxr.association.estimates import Columns
from kinxr.association.firth import fit_penalised
from kinxr.association.null_model import NullModel
from kinxr.association.weights import Evidence, RawBlock, Strip, harden
from kinxr.kernels.maximise import CONVERGED, STUCK
from kinxr.kernels.state_weights import summarise_block
from kinxr.kernels.variant_fits import DOSAGE, MIXTURE, SCORE_ONLY, Fits, fit_block, new_fits


@dataclass(frozen=True)
class SampleGroup:
    """Traits measured on the same samples, which therefore share their weights."""

    samples: np.ndarray
    prior_design: np.ndarray
    terms: list[str]
    nulls: dict[str, NullModel]


@dataclass(frozen=True)
class Plan:
    evidence: Evidence
    groups: list[SampleGroup]
    traits: list[str]
    terms: list[str]
    coding: np.ndarray
    genotypic: bool
    method: str
    score_only: bool
    record: np.dtype
    """The columns of one variant and trait."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A worker receives read-only arrays, for which numba would compile every kernel again.
        self.__dict__.update(state, groups=copy.deepcopy(state["groups"]))


def scan_block(plan: Plan, variants: np.ndarray) -> np.ndarray:
    """The (variants, traits) records of one block. Its evidence is read once for all traits."""
    samples = np.unique(np.concatenate([group.samples for group in plan.groups]))
    block = plan.evidence.read(variants, samples)
    records = np.zeros((len(variants), len(plan.traits)), plan.record)
    for name in plan.record.names or ():
        if plan.record[name].base.kind == "f":
            records[name] = np.nan
    for group in plan.groups:
        own = block
        if len(group.samples) < len(samples):
            own = block._replace(values=block.values.take(samples.searchsorted(group.samples), 1))
        terms = [plan.terms.index(term) for term in group.terms]
        for trait, columns in _scan_group(plan, group, own).items():
            for name, values in columns.items():
                target = records[name][:, plan.traits.index(trait)]
                target[(slice(None), terms) if name.startswith("gamma") else ...] = values
    return records


def _scan_group(plan: Plan, group: SampleGroup, block: RawBlock) -> dict[str, Columns]:
    n_variants, (n_effects, n_states) = len(block.variants), plan.coding.shape
    stated = SCORE_ONLY if plan.score_only else DOSAGE if plan.method == "dosage" else MIXTURE
    sums, totals = np.empty((n_variants, 5)), np.empty((n_variants, n_states))
    fitted_totals = np.empty_like(totals)
    coding = np.tile(plan.coding, (n_variants, 1, 1))
    settled, counts = np.empty(n_variants, dtype=bool), np.empty(n_variants, np.int64)
    fits = {
        trait: new_fits(n_variants, n_effects, len(null.fit.theta) + n_effects)
        for trait, null in group.nulls.items()
    }
    curved = {
        trait: (
            null.curved,
            new_fits(n_variants, n_effects, len(null.curved.fit.theta) + n_effects),
        )
        for trait, null in group.nulls.items()
        if null.curved is not None
    }
    constants = {
        trait: np.full(n_variants, null.constants.sum()) for trait, null in group.nulls.items()
    }
    for strip in plan.evidence.strips(block, group.samples, group.prior_design):
        rows, weights, called, settled[strip.rows], are_dosages = strip
        method = DOSAGE if are_dosages and not plan.score_only else stated
        summarise_block(weights, called, sums[rows], totals[rows])
        if plan.method == "hard-call":
            harden(strip)
        counts[rows] = np.count_nonzero(called, axis=1)
        if plan.genotypic:
            fitted_totals[rows] = weights.sum(axis=2)
            free_intercept = next(iter(group.nulls.values())).free_intercept
            coding[rows] = free_means(fitted_totals[rows], free_intercept)
        gaps = np.flatnonzero(counts[rows] < len(group.samples))
        for trait, null in group.nulls.items():
            _fit_strip(null, fits[trait], strip, coding[rows], method)
            if trait in curved:
                _fit_strip(*curved[trait], strip, coding[rows], SCORE_ONLY)
            for gap in gaps:
                constants[trait][rows.start + gap] -= null.constants[called[gap] == 0].sum()
            if not plan.score_only:
                for v in np.flatnonzero(estimates.ran_away(null, fits[trait], rows)).tolist():
                    _penalise(null, fits[trait], strip, v, coding[rows][v], method)

    shared = estimates.describe_variants(
        sums, totals, plan.evidence.copy_numbers(block), plan.evidence.are_dosages(block)
    )
    shared |= {"n": counts, "weights": plan.evidence.describe(block.kinds)}
    results = {}
    for trait, null in group.nulls.items():
        if trait in curved:
            calibrated, wider = fits[trait].tests[:, :, 1:], curved[trait][1].tests[:, :, 1:]
            np.copyto(calibrated, wider, where=~np.isnan(calibrated + wider))
        columns = shared | estimates.score_columns(fits[trait], constants[trait], settled)
        if not plan.score_only:
            per_state = fitted_totals if plan.genotypic else None
            columns |= estimates.fit_columns(
                null, fits[trait], columns, constants[trait], coding, per_state
            )
        results[trait] = columns
    return results


def _fit_strip(null: NullModel, fits: Fits, strip: Strip, coding: np.ndarray, method: int) -> None:
    fit_block(
        null.model, null.fit, null.cumulant_table, strip.weights, strip.called, coding, method,
        fits, strip.rows.start,
    )  # fmt: skip


def _penalise(
    null: NullModel, fits: Fits, strip: Strip, local: int, coding: np.ndarray, method: int
) -> None:
    """Replace one variant's estimates by Firth's. Its log likelihood stays the supremum."""
    v, present = strip.rows.start + local, strip.called[local] > 0
    # Rows that the others determine, given the calls present, were left out of the first fit.
    kept = np.diagonal(fits.metric[v]) > 0
    design = null.model.design[kept[: -len(coding)]].compress(present, axis=1)
    weights, coding = strip.weights[local].compress(present, axis=1), coding[kept[-len(coding) :]]
    if method == DOSAGE:
        design = np.vstack([design, coding @ weights])
        weights, coding = np.ones((1, weights.shape[1])), np.zeros((0, 1))
    model = null.model._replace(y=null.model.y[present], design=design)
    found = fit_penalised(model, weights, coding)
    if fits.outcome[v] != CONVERGED:
        fits.loglik[v] = np.nan
    fits.outcome[v] = STUCK if found is None else estimates.SEPARATED
    if found is not None:
        fits.theta[v], fits.covariance[v] = 0, np.nan
        fits.theta[v, kept], fits.covariance[v][np.ix_(kept, kept)] = found
