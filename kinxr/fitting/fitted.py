"""Fitting a model to a cohort: frequencies, ancestry, missing heterozygotes, errors and the null.

All that needs pairs of samples is done in a reference set of fixed size. The other samples are then
placed by the reference loci, and the other loci are fitted to the samples, each in one pass.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.checks import check_whole
from kinxr.cohorts.cohort import as_cohort
from kinxr.cohorts.evidence import evidence_names, without_polyploid_calls
from kinxr.cohorts.life_records import SexCodes, read_sexes
from kinxr.execution.reader import read_small
from kinxr.execution.runner import compute, run_tasks
from kinxr.fitting.assembly import Terms, assemble, pool, source_of
from kinxr.fitting.close_kin import (
    FIRST_DEGREE,
    ErrorEstimate,
    close_pairs,
    estimate_error,
    inbreeding_share,
)
from kinxr.fitting.components import MOST_COMPONENTS
from kinxr.fitting.filters import Filters
from kinxr.fitting.frequencies import Design, regress
from kinxr.fitting.heterozygotes import locus_deficits, null_frequencies, split_deficit
from kinxr.fitting.inputs import lazy_checks
from kinxr.fitting.loci import check_loci
from kinxr.fitting.patterns import with_rates
from kinxr.fitting.reference import MOST_SAMPLES, Reference, Stated, reference_loci
from kinxr.fitting.spread import lazy_spread
from kinxr.io.staging import well_chunked
from kinxr.messages import KinxrError, each_notice_once, some
from kinxr.models.build import model as stated_model
from kinxr.models.deficits import Deficits, outlying
from kinxr.models.footprint import INSPECTION_BYTES, table_footprint
from kinxr.models.individuals import IndividualGenotypes
from kinxr.models.placing import Prior, place, runs_of, with_deficits
from kinxr.models.schema import NULL_FREQUENCY, as_model, settings_of
from kinxr.scoring.aligned import AlignedCohort


class Fit(NamedTuple):
    model: xr.Dataset
    loci: pd.DataFrame
    """The checks of every locus of the model that was given, and the reason for any left out."""
    error: ErrorEstimate


def fit_model(
    cohort: xr.Dataset,
    model: xr.Dataset | None = None,
    *,
    ancestry: int | None = None,
    sex: str | None = None,
    sex_codes: SexCodes | None = None,
    filters: Filters | None = None,
    seed: int = 0,
    **options: Any,
) -> xr.Dataset:
    """Fit the model that a cohort's genotypes support. Whatever is stated is used as stated.

    It estimates frequencies that families do not distort, each sample's own frequencies from its
    ancestry, null alleles and errors by locus, dropout or inbreeding by sample, and the spread of
    unrelated pairs. A term that the data do not clearly show is left as the textbook has it.

    Parameters
    ----------
    cohort
        The calls, likelihoods or posteriors.
    model
        A model to start from, in place of the ``options``. One that is fitted is returned as it is.
    ancestry
        The number of components of ancestry, or 0 for none. By default the data decide.
    sex, sex_codes
        As for ``qc``. Loci that differ between the sexes are left out.
    filters
        The ``Filters`` for loci, null alleles and errors.
    seed
        Fixes the reference samples of a cohort that has over 2,048.
    **options
        Those of ``model``. The groups of a ``population`` column get their own frequencies, and
        pairs across them are compared too.
    """
    cohort = without_polyploid_calls(as_cohort(cohort))
    if model is not None and options:
        raise KinxrError(
            f"Give a model or the options that make one ({some(list(options))}), not both."
        )
    model = stated_model(cohort, **options) if model is None else as_model(model)
    if settings_of(model).fitted:
        return model
    sexes, _ = read_sexes(cohort, sex, sex_codes)
    with table_footprint(model, INSPECTION_BYTES).reserved(), well_chunked(cohort) as readable:
        return fitted(readable, model, sexes, filters or Filters(), ancestry, seed).model


def fitted(
    cohort: xr.Dataset,
    model: xr.Dataset,
    sexes: np.ndarray,
    filters: Filters,
    ancestry: int | None,
    seed: int,
) -> Fit:
    check_whole("seed", seed)
    if ancestry is not None:
        check_whole("number of components of ancestry", ancestry, 0, MOST_COMPONENTS)
    with each_notice_once():
        model, stated = pool(cohort, model, ancestry)
        aligned = AlignedCohort.of(cohort, model)
        lazy_checks(aligned, states_rates=True).compute()
        loci = check_loci(aligned, sexes, filters)
        if not (kept := (loci["reason"] == "").to_numpy()).any():
            causes = some(sorted(set(loci["reason"])))
            raise KinxrError(f"Every locus is set aside, for: {causes}. --keep-loci keeps them.")
        model = model.isel(variants=aligned.model_loci[kept])
        if not settings_of(model).fitted:
            terms = _Fitter(aligned.cohort, model, stated, filters, seed).terms()
            model = _with_null(aligned.cohort, assemble(aligned.cohort, model, terms), seed)
    null = np.zeros(len(loci))
    null[kept] = read_small(model[NULL_FREQUENCY]) if NULL_FREQUENCY in model else 0
    loci = loci.assign(null_modelled=null > 0)
    loci["null_frequency"] = loci["null_frequency"].mask(null > 0, null)
    names = {name: f"estimated_error_{name}" for name in vars(ErrorEstimate())}
    return Fit(
        model,
        loci,
        ErrorEstimate(**{n: model.attrs[a] for n, a in names.items() if a in model.attrs}),
    )


def _with_null(cohort: xr.Dataset, model: xr.Dataset, seed: int) -> xr.Dataset:
    aligned = AlignedCohort.of(cohort, model)
    sound = np.where(read_small(model["sample_contaminated"]), -1, 0)
    [spread] = compute("Measuring the spread", lazy_spread(aligned, sound, seed))
    return with_rates(
        model.assign_attrs(null_location=spread.location, null_scale=spread.scale), cohort
    )


@dataclass(frozen=True)
class _Fitter:
    cohort: xr.Dataset
    model: xr.Dataset
    stated: Stated
    filters: Filters
    seed: int

    def terms(self) -> Terms:
        n_samples, settings = self.cohort.sizes["samples"], settings_of(self.model)
        pooled = source_of(self.cohort, self.model, self.stated)
        samples = np.sort(np.random.default_rng(self.seed).permutation(n_samples)[:MOST_SAMPLES])
        loci = reference_loci(pooled.frequencies[0], len(samples))
        reference = self._reference(pooled, samples, loci)
        components, quality, deficits = self._everyone(pooled, reference, samples, loci)
        # A few samples of another ancestry may all be outside the reference set, but stand out.
        if len(chosen := _with_outliers(samples, deficits)) and not self.stated.by_label:
            reference = self._reference(pooled, samples := chosen, loci)
            components, quality, deficits = self._everyone(pooled, reference, samples, loci)

        # Where families crowd the reference set, the others are of those families.
        weights = np.full(n_samples, float(reference.weights.min() == 1))
        weights[samples] = reference.weights
        source = self._frequencies(pooled, weights, quality, components)
        held = replace(
            reference.source, frequencies=source.frequencies[:, loci], slopes=source.slopes[loci]
        )
        held = replace(held, individuals=source.individuals.only(samples))
        null, of_loci = self._null_alleles(source, held, reference, samples)

        def with_share(share: float) -> IndividualGenotypes:
            individuals = with_deficits(source, source.individuals, deficits, of_loci, share)
            return replace(source, null=null, individuals=individuals)

        def in_reference(source: IndividualGenotypes) -> IndividualGenotypes:
            return replace(held, null=null[loci], individuals=source.individuals.only(samples))

        held = in_reference(with_share(0))
        pairs = close_pairs(reference.residuals, reference.links, ~held.individuals.contaminated)
        source = with_share(share := inbreeding_share(held, pairs))
        error, rates = estimate_error(in_reference(source), pairs, settings.error_rate or 0)
        if settings.error_is_stated or not self.filters.revise_error:
            rates = None
        return Terms(source, weights, self.stated.labels, loci, of_loci, share, error, rates)

    def _reference(
        self, pooled: IndividualGenotypes, samples: np.ndarray, loci: np.ndarray
    ) -> Reference:
        subset = self.cohort.isel(variants=np.sort(pooled.genotypes.loci[loci]), samples=samples)
        [evidence] = compute("Reading the reference set", subset[evidence_names(subset)])
        stated = self.stated.only(samples)
        source = source_of(
            subset.assign(evidence.data_vars), self.model.isel(variants=loci), stated
        )
        return Reference.of(source, stated, self.seed)

    def _everyone(
        self,
        pooled: IndividualGenotypes,
        reference: Reference,
        samples: np.ndarray,
        loci: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, Deficits]:
        """Each sample's components, its quality, and the heterozygotes that it lacks."""
        labels, own, residuals = self.stated.labels, reference.source, reference.residuals
        ancestry, found = own.individuals.ancestry, np.empty((len(labels), own.slopes.shape[2] + 3))
        found[samples] = np.column_stack([ancestry, residuals.quality, *residuals.deficits])
        if len(others := np.setdiff1d(np.arange(len(labels)), samples)):
            source = replace(pooled.only(loci), frequencies=own.frequencies, slopes=own.slopes)
            shared, runs = (
                (source, Prior.among(ancestry, labels[samples], labels)),
                runs_of(source, others),
            )
            usual = max(residuals.sureness.mean(), 1e-12)
            for at, rows in run_tasks("Placing samples", _place_run, shared, runs, resumable=True):
                quality = np.maximum(rows[:, -5] / usual, 1e-6)
                found[runs[at]] = np.column_stack(
                    [rows[:, :-5], quality, *Deficits.of(rows[:, -4:].T)]
                )
        return found[:, : reference.n_found], found[:, -3], Deficits(*found[:, -2:].T)

    def _frequencies(
        self,
        pooled: IndividualGenotypes,
        weights: np.ndarray,
        quality: np.ndarray,
        components: np.ndarray,
    ) -> IndividualGenotypes:
        if self.stated.by_label:
            return pooled
        design = Design.of(weights, quality, self.stated.columns(components))
        individuals = replace(pooled.individuals, counted=weights > 0)
        if design.ancestry.size or (weights.min() < 1 and not self.stated.means):
            fit = regress(pooled, design, self.stated.means)
            return fit.applied_to(replace(pooled, individuals=individuals), design)
        return replace(
            pooled,
            individuals=replace(individuals, leverage=np.array([self._leverage(pooled, weights)])),
        )

    def _leverage(self, pooled: IndividualGenotypes, weights: np.ndarray) -> float:
        return (not self.stated.means) / weights.sum()

    def _null_alleles(
        self,
        source: IndividualGenotypes,
        held: IndividualGenotypes,
        reference: Reference,
        samples: np.ndarray,
    ) -> tuple[np.ndarray, float]:
        """Their frequencies, and the share of a sample's heterozygotes that they take."""
        null = source.null
        if self.filters.null_alleles:
            # Only full sibs and duplicates have whole genotypes in common.
            weights = 1 / (
                1 + np.square(2 * reference.links * (reference.links > FIRST_DEGREE)).sum(axis=1)
            )
            deficits = locus_deficits(held, np.arange(len(samples)), weights)
            through_samples, _ = split_deficit(reference.residuals.deficits, deficits)
            found = null_frequencies(deficits, through_samples)
            if found.any() and len(found) < len(null):
                found = null_frequencies(locus_deficits(source, samples, weights), through_samples)
            null = np.where(null > 0, null, found) if found.any() else null
        means = source.frequencies[0]
        return null, float(
            np.average(2 * null / (1 + null), weights=(means * (1 - means)).sum(axis=1) + 1e-12)
        )


def _place_run(shared: tuple[IndividualGenotypes, Prior], run: np.ndarray) -> np.ndarray:
    return place(shared[0], run, shared[1].only(run))


def _with_outliers(samples: np.ndarray, deficits: Deficits) -> np.ndarray:
    """A reference set with the most homozygous of the others in it, if two or more stand out."""
    share, se = deficits.calibrated()
    deviates = (share - np.median(share)) / np.maximum(se, np.median(se))
    deviates[samples] = 0
    odd = np.argsort(-deviates, kind="stable")[: len(samples) // 8]
    odd = odd[deviates[odd] > outlying(len(share))]
    if len(odd) < 2:
        return samples[:0]
    usual = samples[np.argsort(-share[samples], kind="stable")]
    dropped = usual[len(usual) // 2 :][:: len(usual) // 2 // len(odd)][: len(odd)]
    return np.union1d(np.setdiff1d(samples, dropped), odd)
