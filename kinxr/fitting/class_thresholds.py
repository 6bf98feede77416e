"""Each population's threshold for each class of kin, and the HS/U that it expects of strangers."""

import math
from dataclasses import dataclass

import numpy as np

from kinxr.execution.lazy import Lazy, call, gather
from kinxr.execution.runner import compute
from kinxr.fitting.classes import CLASSES, HAN, HS, TESTS
from kinxr.fitting.empirical_null import EmpiricalNull
from kinxr.fitting.fit import Effort, PopulationFit, lazy_population_fit
from kinxr.fitting.thresholds import lazy_pair_models
from kinxr.models.ratios import Ratio, parse_ratios
from kinxr.rates.pair_model import Linkage, PairModel
from kinxr.rates.saddlepoint import Saddles
from kinxr.rates.tails import NoiseFree, TailQuery
from kinxr.rates.thresholds import EXPECTED_FALSE_PAIRS, stated_threshold
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBlock, count_pairs
from kinxr.scoring.reducers import Bins
from kinxr.scoring.scorer import PairScorer

HALF_SIBS = ("HS", "U")
# The unrelated pairs that the scan may keep for exact scoring, as a budget of pair-loci.
_RESCORED, _CANDIDATES = 3e7, (200, 40_000)
_CHANCE_PARTNERS = 0.1
_EFFORT = Effort(800, 2e9)


@dataclass(frozen=True)
class ClassThresholds:
    """Those of one population. Arrays follow ``CLASSES``."""

    pair_model: Lazy[PairModel]
    fit: PopulationFit
    thresholds: np.ndarray
    fpr: np.ndarray
    floor: float
    """The scan keeps the pairs whose HS/U is above this."""
    suggestive: float
    """A sample seldom has an unrelated partner above this."""

    @property
    def nulls(self) -> dict[str, EmpiricalNull]:
        return self.fit.nulls

    @property
    def null(self) -> EmpiricalNull:
        """That of HS/U."""
        return self.fit.null

    @property
    def bins(self) -> Bins:
        """Of HS/U, from far below unrelated pairs to beyond duplicates."""
        reach = 4 * self.null.slope + 12 * self.null.sd + 1
        width = max(self.null.sd / 4, reach / 2000, 1e-3)
        return Bins(width, 2 * int(reach / width + 1))


def choose_class_thresholds(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    blocks: list[PairBlock],
    n_called: np.ndarray,
    seed: int,
) -> dict[int, ClassThresholds]:
    """``blocks`` are one for each population."""
    ratios = parse_ratios(TESTS, aligned.model)
    linkage = Linkage.of(aligned.model.isel(variants=aligned.model_loci), CLASSES, True)
    n_pairs = count_pairs(blocks)
    strict = EXPECTED_FALSE_PAIRS / n_pairs
    lenient = min(np.clip(_RESCORED / len(aligned.loci), *_CANDIDATES) / n_pairs, 0.5)
    models = [own.persist() for own in lazy_pair_models(scorer, blocks, n_called, linkage)]
    names = (*CLASSES[HS:], *CLASSES[:HS])  # the first measures a pair's information
    fits = [lazy_population_fit(scorer, [block], seed, names, _EFFORT) for block in blocks]
    lazy = []
    for block, model, fit in zip(blocks, models, fits, strict=True):
        strictest = [call(_solve, model, fit, own, [(strict, 0.0)], "auto") for own in ratios[:HAN]]
        # No stated rate rests on these two, so the quickest method serves.
        aims = [(lenient, -np.inf), (_CHANCE_PARTNERS / len(block.queries), 0.0)]
        lazy.append(gather([*strictest, call(_solve, model, fit, ratios[HS], aims, "saddlepoint")]))
    measured, solved = compute("Choosing thresholds", gather(fits), gather(lazy))
    chosen = {}
    for block, model, own, found in zip(blocks, models, measured, solved, strict=True):
        *firsts, ((floor, _), (suggestive, _)) = found
        thresholds, fpr = np.vstack([*firsts, firsts[HS]]).T
        # No kin that could be listed are far below 0.
        floor = max(min(floor, thresholds[HS]), -own.null.sd)
        chosen[block.population] = ClassThresholds(model, own, thresholds, fpr, floor, suggestive)
    return chosen


def _solve(
    model: PairModel, fit: PopulationFit, ratio: Ratio, aims: list[tuple[float, float]], method: str
) -> list[tuple[float, float]]:
    """For each target and floor, the threshold and its FPR."""
    engine = NoiseFree(model, TailQuery(ratio, ratio.denominator, True), method)
    rate = fit.nulls[ratio.numerator.names[0]].applied_to(engine, model)
    found = [stated_threshold(rate, *aim) for aim in aims]
    return [(own, math.exp(rate(own).log) if own < np.inf else 0.0) for own in found]


def expected_shares(
    model: PairModel, null: EmpiricalNull, edges: np.ndarray, theory_shift: float
) -> np.ndarray:
    """(2, bins): the share of unrelated pairs in each bin of HS/U, in theory and as fitted."""
    saddles = Saddles(model.sum_under("U", [HALF_SIBS])[0].finite().coarse())
    shares = np.zeros((2, len(edges) - 1))
    fitted = (theory_shift, 1.0) if null.fits else (null.shift, null.stretch)
    for row, (shift, width) in enumerate([(theory_shift, 1.0), fitted]):
        for pattern, (mean, weight) in enumerate(zip(saddles.mean, model.log_weights, strict=True)):
            if mean < 0:
                own = mean + (edges - mean * (1 + shift / null.mean)) / width
                below, above = np.exp(weight + saddles.log_tails(np.full(len(own), pattern), own))
                shares[row] += np.where(own[1:] < mean, np.diff(below), -np.diff(above))
    return np.maximum(shares, 0)
