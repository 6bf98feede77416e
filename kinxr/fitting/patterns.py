"""The few samples that stand for all in error rates, for a search and for a fitted model alike."""

import numpy as np
import xarray as xr

from kinxr.execution.lazy import call
from kinxr.execution.runner import compute
from kinxr.fitting.usable_calls import scorer_and_counts
from kinxr.models.missingness import SAMPLE_PATTERNS, Patterns, representatives, without_calls
from kinxr.models.placing import lazy_individuals
from kinxr.models.ratios import parse_ratios
from kinxr.models.schema import EVIDENCE_CLASSES, settings_of
from kinxr.rates.empirical_null import EmpiricalNull
from kinxr.results import with_long_names
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.individuals import IndividualScorer
from kinxr.scoring.likelihoods import LikelihoodScorer
from kinxr.scoring.pair_sets import PairSet
from kinxr.scoring.scorer import PairScorer


def sample_patterns(
    scorer: PairScorer, population: int, groups: list[np.ndarray], n_called: np.ndarray
) -> list[Patterns]:
    """Those of each group of samples, given every sample's number of calls."""
    typical = scorer.typical
    telling = n_called * typical.worth if typical else n_called
    chosen = [
        (group[places], weights)
        for group in groups
        for places, weights in [
            representatives(telling[group], np.ones(len(group)), SAMPLE_PATTERNS)
        ]
    ]
    samples = np.unique(np.concatenate([own for own, _ in chosen]))
    called = scorer.patterns(population, samples)
    return [
        Patterns(
            called[np.searchsorted(samples, own)],
            weights,
            typical.worth[own] if typical else None,
            typical.genotypes.individuals.ancestry[own] if typical else None,
        )
        for own, weights in chosen
    ]


def with_rates(model: xr.Dataset, cohort: xr.Dataset) -> xr.Dataset:
    """A fitted model whose error rates are those of a search of all a cohort's pairs.

    The cohort may be a new batch. A model that was not fitted is returned as it is.
    """
    if not settings_of(model).fitted:
        return model
    model = without_calls(model)
    aligned = AlignedCohort.of(PairSet.of(cohort).cohort, model)
    samples = np.arange(cohort.sizes["samples"])
    scorer, counts = scorer_and_counts(aligned, parse_ratios("HS/U", model), samples)
    found, individuals = compute(
        "Describing the calls",
        call(_variables, scorer, counts.n_called),
        lazy_individuals(aligned.cohort, aligned.loci, model, aligned.model_loci),
    )
    if len(order := np.argsort(aligned.model_loci)) < model.sizes["variants"]:
        model = EmpiricalNull.at_loci(model, aligned.model_loci[order])
    model = model.assign(found.isel(variants=order, missing_dims="ignore").variables)
    return with_long_names(model).assign_attrs(
        comparisons=max(len(samples) * (len(samples) - 1) // 2, 1),
        smallest_population=len(samples),
        typical_dropout=float(individuals.dropout.mean()),
        typical_inbreeding=float(individuals.inbreeding.mean()),
        counted_share=float(individuals.counted.mean()),
    )


def _variables(scorer: PairScorer, n_called: np.ndarray) -> xr.Dataset:
    found = xr.Dataset()
    plain = scorer.textbook if isinstance(scorer, IndividualScorer) else scorer
    if isinstance(plain, LikelihoodScorer) and (classes := plain.classes) is not None:
        found[EVIDENCE_CLASSES] = (("variants", "genotypes", "evidence_classes"), classes[0])
    if not scorer.knows_outcomes(0):
        return found
    [own] = sample_patterns(scorer, 0, [np.arange(len(n_called))], n_called)
    found["pattern_called"] = (("variants", "patterns"), own.called.T)
    found["pattern_samples"] = ("patterns", own.weights)
    if own.worth is not None:
        found["pattern_worth"] = ("patterns", own.worth)
        found["pattern_ancestry"] = (("patterns", "components"), own.ancestry)
    return found
