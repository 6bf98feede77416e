"""Estimating a model's terms: frequencies, ancestry, missing heterozygotes and errors.

All that needs pairs of samples is done in a reference set of fixed size. The other samples are then
placed by the reference loci, and the other loci are fitted to the samples, each in one pass.
"""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from kinxr.cohorts.columns import sample_columns
from kinxr.cohorts.evidence import in_memory
from kinxr.execution.runner import run_tasks
from kinxr.fitting.filters import Filters
from kinxr.fitting.terms.assembly import Terms, source_of
from kinxr.fitting.terms.close_kin import close_pairs, estimate_error, find_causes
from kinxr.fitting.terms.frequencies import Design, regress
from kinxr.fitting.terms.heterozygotes import (
    lie_in_runs,
    locus_deficits,
    null_frequencies,
    split_deficit,
)
from kinxr.fitting.terms.reference import MOST_SAMPLES, Reference, Stated, reference_loci
from kinxr.models.deficits import Deficits, outlying
from kinxr.models.individuals import IndividualGenotypes
from kinxr.models.placing import Causes, Placed, Prior, place, runs_of, with_deficits
from kinxr.models.schema import settings_of


def estimate_terms(
    cohort: xr.Dataset, model: xr.Dataset, stated: Stated, filters: Filters, seed: int
) -> Terms:
    """``model`` has one population, and its loci are in the cohort's order."""
    pooled, settings = source_of(cohort, model, stated), settings_of(model)
    samples = np.sort(np.random.default_rng(seed).permutation(len(stated.labels))[:MOST_SAMPLES])
    loci = reference_loci(pooled.frequencies[0], len(samples))
    fit = _Fit.of(cohort, model, pooled, stated, (samples, loci), seed)
    # A few samples of another ancestry may all be outside the reference set, but they stand out.
    if not stated.by_label and len(samples := _with_outliers(samples, fit.placed.deficits)):
        fit = _Fit.of(cohort, model, pooled, stated, (samples, loci), seed)

    source = fit.with_frequencies(pooled, stated)
    if filters.null_alleles:
        source = fit.with_null_alleles(source)
    means, null = source.frequencies[0], source.null
    of_loci = float(np.average(2 * null / (1 + null), weights=(means * (1 - means)).sum(1) + 1e-12))

    everyone = with_deficits(source, source.individuals, fit.placed.deficits, Causes(of_loci))
    held = fit.held(replace(source, individuals=everyone))
    pairs = close_pairs(
        fit.reference.residuals, fit.reference.links, ~held.individuals.contaminated
    )
    is_inbreeding = everyone.dropout.any() and lie_in_runs(fit.reference.residuals)
    causes = find_causes(held, pairs, Causes(of_loci, 0.0, float(is_inbreeding)))
    source = replace(source, individuals=causes.divide(everyone, everyone.dropout))
    error, rates = estimate_error(fit.held(source), pairs, settings.error_rate or 0)
    if settings.error_is_stated or not filters.revise_error:
        rates = None
    return Terms(source, fit.weights, stated.labels, loci, causes, error, rates)


@dataclass(frozen=True)
class _Fit:
    """A reference set, and every sample as its loci place them."""

    samples: np.ndarray
    loci: np.ndarray
    reference: Reference
    placed: Placed

    @classmethod
    def of(
        cls,
        cohort: xr.Dataset,
        model: xr.Dataset,
        pooled: IndividualGenotypes,
        stated: Stated,
        chosen: tuple[np.ndarray, np.ndarray],
        seed: int,
    ) -> "_Fit":
        samples, loci = chosen
        columns = [name for name in sample_columns(cohort) if name != "sample_id"]
        subset = in_memory(cohort.drop_vars(columns), pooled.genotypes.loci[loci], samples)
        own = stated.only(samples)
        reference = Reference.of(source_of(subset, model.isel(variants=loci), own), own, seed)

        fitted, residuals = reference.source, reference.residuals
        quality = residuals.quality * residuals.sureness.mean()
        others = np.setdiff1d(np.arange(len(stated.labels)), samples)
        source = replace(fitted, genotypes=pooled.genotypes.only(loci))
        prior = Prior.among(fitted.individuals.ancestry, own.labels, stated.labels)
        runs = runs_of(source, others) if len(others) else []
        parts = dict(run_tasks("Placing samples", _place, (source, prior), runs, resumable=True))
        inside = Placed(fitted.individuals.ancestry, quality, *residuals.deficits)
        placed = Placed.joined([inside, *(parts[at] for at in range(len(runs)))])
        order = np.argsort(np.append(samples, others))
        return cls(samples, loci, reference, Placed(*(values[order] for values in placed)))

    @property
    def weights(self) -> np.ndarray:
        """Where families crowd the reference set, the other samples are of those families."""
        weights = np.full(len(self.placed.quality), float(self.reference.weights.min() == 1))
        weights[self.samples] = self.reference.weights
        return weights

    def held(self, source: IndividualGenotypes) -> IndividualGenotypes:
        """The reference set, which is in memory, under the terms that the whole cohort has."""
        own = source.only(self.loci)
        individuals = source.individuals.only(self.samples)
        return replace(own, genotypes=self.reference.source.genotypes, individuals=individuals)

    def with_frequencies(self, pooled: IndividualGenotypes, stated: Stated) -> IndividualGenotypes:
        weights, quality = self.weights, self.placed.quality
        if stated.by_label:
            return pooled
        if (len(self.samples), len(self.loci)) == (len(weights), len(pooled.null)):
            return self.reference.source
        ancestry = self.placed.ancestry
        columns = stated.columns(ancestry[:, max(ancestry.shape[1] - self.reference.n_found, 0) :])
        design = Design.of(weights, quality, columns)
        leverage = np.array([(not stated.means) / max(weights @ quality, 1)])
        individuals = replace(pooled.individuals, counted=weights > 0, leverage=leverage)
        source = replace(pooled, individuals=individuals)
        if design.ancestry.size or (weights.min() < 1 and not stated.means):
            return regress(source, design, stated.means).applied_to(source, design)
        return source

    def with_null_alleles(self, source: IndividualGenotypes) -> IndividualGenotypes:
        """The other loci are looked at only if the reference loci have any."""
        links, everyone = self.reference.links, np.arange(len(self.samples))
        deficits = locus_deficits(self.held(source), everyone, links)
        of_samples = split_deficit(self.placed.deficits, deficits)
        if not (found := null_frequencies(deficits, of_samples)).any():
            return source
        if len(found) < len(source.null):
            found = null_frequencies(locus_deficits(source, self.samples, links), of_samples)
        return replace(source, null=np.where(source.null > 0, source.null, found))


def _place(shared: tuple[IndividualGenotypes, Prior], run: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(place(shared[0], run, shared[1].only(run)))


def _with_outliers(samples: np.ndarray, deficits: Deficits) -> np.ndarray:
    """A reference set with the most homozygous of the others in it, if two or more stand out."""
    share, se = deficits.calibrated()
    deviates = (share - np.median(share)) / np.maximum(se, np.median(se))
    deviates[samples] = 0
    odd = np.argsort(-deviates, kind="stable")[: len(samples) // 8]
    if len(odd := odd[deviates[odd] > outlying(len(share))]) < 2:
        return samples[:0]
    usual = samples[np.argsort(share[samples], kind="stable")[: len(samples) // 2]]
    return np.union1d(np.setdiff1d(samples, usual[:: len(usual) // len(odd)][: len(odd)]), odd)
