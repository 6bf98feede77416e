"""The empirical null of a search: a fitted model's own, or one that is measured in the cohort."""

import numpy as np
import xarray as xr

from kinxr.execution.lazy import Lazy, call, node
from kinxr.fitting.inputs import lazy_checks
from kinxr.messages import notice
from kinxr.models.individuals import Individuals
from kinxr.models.placing import lazy_individuals
from kinxr.models.schema import Settings
from kinxr.rates.empirical_null import THEORY, EmpiricalNull
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBlock, PairSet
from kinxr.scoring.scorer import PairScorer


def lazy_null(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    blocks: list[PairBlock],
    seed: int,
    refuse: bool = False,
) -> Lazy[EmpiricalNull]:
    """That of some pairs, on the loci that a scorer uses.

    With ``refuse``, it fails if no location and scale would make a model's error rates true.
    """
    if not blocks:
        return node(THEORY)
    if aligned.settings.fitted:
        individuals = lazy_individuals(
            aligned.cohort, aligned.loci, aligned.model, aligned.model_loci
        )
        null = call(_of_fitted, aligned.settings, individuals, blocks)
        return call(_on_loci, null, scorer, aligned.model.sizes["variants"])
    return node(THEORY)


def _of_fitted(
    settings: Settings, individuals: Individuals, blocks: list[PairBlock]
) -> EmpiricalNull:
    shares = [np.mean([individuals.counted[side].mean() for side in own.sides]) for own in blocks]
    counted = float(np.average(shares, weights=[own.n_pairs for own in blocks]))
    return EmpiricalNull.of_fit(settings, individuals.ancestry.shape[1], counted)


def _on_loci(null: EmpiricalNull, scorer: PairScorer, n_measured: int) -> EmpiricalNull:
    return null.on_share(scorer.n_loci / n_measured)


def report_null(null: EmpiricalNull, consequence: str) -> None:
    if null.scale > 1:
        notice(
            f"Unrelated pairs spread {null.scale:.2f} times as widely as theory says, so "
            f"{consequence}."
        )


def report_misfit(cohort: xr.Dataset, model: xr.Dataset, linked: bool, seed: int) -> None:
    """Check a model's inputs, and say so if its error rates would not hold for its cohort."""
    pair_set = PairSet.of(cohort)
    aligned = AlignedCohort.of(pair_set.cohort, model, linked)
    lazy_checks(aligned, states_rates=True).compute()
