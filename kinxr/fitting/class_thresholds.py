"""Each population's threshold for each class of kin, and what it expects of strangers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kinxr.execution.lazy import Lazy, call, gather
from kinxr.execution.runner import compute
from kinxr.fitting.classes import HAN, HS, TESTS
from kinxr.fitting.misfit import lazy_null
from kinxr.fitting.mixture.draws import AnyLocus
from kinxr.fitting.thresholds import lazy_pair_models
from kinxr.models.ratios import Ratio, parse_ratios
from kinxr.rates.empirical_null import EmpiricalNull
from kinxr.rates.pair_model import Linkage, PairModel
from kinxr.rates.tails import NoiseFree, TailQuery
from kinxr.rates.thresholds import EXPECTED_FALSE_PAIRS, stated_threshold
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBlock, count_pairs
from kinxr.scoring.scorer import PairScorer


@dataclass(frozen=True)
class ClassThresholds:
    """Those of one population. Arrays follow ``CLASSES``."""

    thresholds: np.ndarray
    fpr: np.ndarray
    null: EmpiricalNull
    locus: AnyLocus
    mean: float
    sd: float
    """Of HS/U in strangers with every call, in theory."""
    slope: float
    """How much that rises for each copy that is shared."""


def choose_class_thresholds(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    blocks: list[PairBlock],
    n_called: np.ndarray,
    seed: int,
) -> dict[int, ClassThresholds]:
    """``blocks`` are one for each population."""
    ratios = parse_ratios(TESTS[:HAN], aligned.model)
    linkage = Linkage.of(aligned.model.isel(variants=aligned.model_loci), (), False)
    target = EXPECTED_FALSE_PAIRS / count_pairs(blocks)
    lazy = []
    for block, model in zip(
        blocks, lazy_pair_models(scorer, blocks, n_called, linkage), strict=True
    ):
        null = lazy_null(aligned, scorer, [block], seed)
        solved = gather([call(_solve, model, null, own, target) for own in ratios])
        lazy.append(call(_describe, model, null, solved))
    [found] = compute("Choosing thresholds", gather(lazy))
    return {block.population: own for block, own in zip(blocks, found, strict=True)}


def _solve(
    model: PairModel, null: EmpiricalNull, ratio: Ratio, target: float
) -> tuple[float, float]:
    """The threshold, and its FPR."""
    rate = NoiseFree(replace(model, null=null), TailQuery(ratio, ratio.denominator, True), "auto")
    threshold = stated_threshold(rate, target, 0.0)
    return threshold, math.exp(rate(threshold).log) if threshold < np.inf else 0.0


def _describe(
    model: PairModel, null: EmpiricalNull, solved: list[tuple[float, float]]
) -> ClassThresholds:
    kappas = np.array([[model.kappas[name][model.linkage.order] for name in ("HS", "U")]])
    starts, (scores,), chances = model.outcomes(kappas)
    means = np.add.reduceat(chances * scores[:, None], starts[:-1])
    variance = max(chances[:, 0] @ scores**2 - means[:, 0] @ means[:, 0], 0.0)
    thresholds, fpr = np.array([*solved, solved[HS]]).T
    unshared, shared, _ = means.sum(axis=0).tolist()
    moments = (unshared, variance**0.5, shared - unshared)
    return ClassThresholds(thresholds, fpr, null, AnyLocus.of(model), *moments)
