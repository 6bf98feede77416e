"""How well theory fits each population's unrelated pairs, and the thresholds that follow."""

import math
from dataclasses import dataclass

import numpy as np

from kinxr.execution.compute import compute
from kinxr.execution.lazy import Lazy, call
from kinxr.kinship.join import Join
from kinxr.kinship.likeness import sample_likeness
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region, count_pairs
from kinxr.kinship.scenarios import lazy_region_scenarios
from kinxr.kinship.scope import Scope
from kinxr.kinship.spread import Spread, is_plainly_kin, measure_spread
from kinxr.kinship.structure import populations_in_sample
from kinxr.kinship.sweep import Bins, Net
from kinxr.messages import KinxrError
from kinxr.models.ratios import Ratio, parse_ratios
from kinxr.rates.estimates import NoiseFree, Question
from kinxr.rates.linkage import Linkage
from kinxr.rates.saddlepoint import Saddles
from kinxr.rates.scenario import Scenario
from kinxr.rates.thresholds import EXPECTED_FALSE_PAIRS, stated_threshold
from kinxr.workflow.stages import CLASSES, HAN, HS, TESTS

HALF_SIBS = ("HS", "U")
# The unrelated pairs that the scan may keep for exact scoring, as a budget of pair-loci.
_RESCORED, _CANDIDATES = 3e7, (200, 40_000)
_CHANCE_PARTNERS = 0.1


def regions_of(join: Join, samples: np.ndarray) -> list[Region]:
    """Each population's pairs among some samples."""
    regions = Scope(join.cohort, samples, samples).regions(join.population)
    if not regions:
        raise KinxrError("There are no two usable samples of one population to compare.")
    return regions


def _affordable(panel: Panel, budget: float, most: int) -> int:
    return int(np.clip(math.sqrt(budget / len(panel.loci)), 256, most))


@dataclass(frozen=True)
class FirstLook:
    """HS/U among up to 2,000 samples of a population, before anything is set aside."""

    n_samples: int
    theory_sd: float
    observed_sd: float
    unrelated_sd: float
    """Without the pairs that are plainly kin."""
    positives: np.ndarray
    """The pairs above 0, if all samples were taken and unrelated ones seldom score so high."""
    subpopulations: list[np.ndarray]


def first_looks(join: Join, panel: Lazy[Panel], seed: int) -> dict[int, FirstLook]:
    regions = regions_of(join, np.arange(len(join.population)))
    looks = [call(_look, panel, region, seed) for region in regions]
    found = compute("Checking the fit", *looks)
    return {region.population: look for region, look in zip(regions, found, strict=True)}


def _look(panel: Panel, region: Region, seed: int) -> FirstLook:
    most = _affordable(panel, 8e9, 2000)
    likeness = sample_likeness(panel, [region], [HALF_SIBS], most, seed)
    if not len(likeness.pairs):
        return FirstLook(0, np.nan, np.nan, np.nan, likeness.pairs, [])
    spread, deviates = measure_spread(likeness, 0), likeness.deviates(0)
    unrelated = deviates[~is_plainly_kin(likeness, 0)]
    is_telling = len(region.queries) <= most and -spread.mean > 4.5 * spread.sd
    is_positive = likeness.excess[0] + spread.mean * likeness.share > 0
    return FirstLook(
        min(len(region.queries), most),
        spread.sd,
        spread.sd * float(deviates.std()),
        spread.sd * float(unrelated.std()) if len(unrelated) else np.nan,
        likeness.pairs[is_positive & is_telling],
        populations_in_sample(likeness, spread.baseline),
    )


@dataclass(frozen=True)
class Fit:
    """One population's unrelated pairs. Lists follow ``CLASSES``."""

    scenario: Lazy[Scenario]
    spreads: list[Spread]
    thresholds: np.ndarray
    fpr: np.ndarray
    floor: float
    """The scan keeps the pairs whose HS/U is above this."""
    suggestive: float
    """A sample seldom has an unrelated partner above this."""

    @property
    def net(self) -> Net:
        return Net(self.floor, self.thresholds[HS], Bins.around(self.spreads[HS]))


def fit_populations(
    join: Join, panel: Lazy[Panel], regions: list[Region], n_scored: np.ndarray, seed: int
) -> dict[int, Fit]:
    ratios = parse_ratios(TESTS, join.model)
    linkage = Linkage.of(join.model.isel(variants=join.model_loci), CLASSES, True)
    n_pairs = count_pairs(regions)
    strict = EXPECTED_FALSE_PAIRS / n_pairs
    lenient = min(np.clip(_RESCORED / len(join.loci), *_CANDIDATES) / n_pairs, 0.5)
    scenarios = [own.persist() for own in lazy_region_scenarios(panel, regions, n_scored, linkage)]
    lazy = []
    for region, scenario in zip(regions, scenarios, strict=True):
        spreads = call(_spreads, panel, region, seed)
        plans = [(number, [(strict, 0.0)], "auto") for number in range(HAN)]
        # No stated rate rests on these two, so the quickest method serves.
        rough = [(lenient, -np.inf), (_CHANCE_PARTNERS / len(region.queries), 0.0)]
        solved = [
            call(_solve, scenario, spreads[number], (ratios[number], aims, method))
            for number, aims, method in [*plans, (HS, rough, "saddlepoint")]
        ]
        lazy.append((spreads, solved))
    fits = {}
    found = compute("Choosing thresholds", *lazy)
    for region, scenario, (spreads, solved) in zip(regions, scenarios, found, strict=True):
        *strictest, ((floor, _), (suggestive, _)) = solved
        thresholds, fpr = np.vstack([*strictest, strictest[HS]]).T
        # No kin that could be listed are far below 0.
        floor = max(min(floor, thresholds[HS]), -spreads[HS].sd)
        fits[region.population] = Fit(scenario, spreads, thresholds, fpr, floor, suggestive)
    return fits


def _spreads(panel: Panel, region: Region, seed: int) -> list[Spread]:
    order = np.roll(np.arange(len(CLASSES)), -HS)  # the first term measures a pair's information
    terms = [(CLASSES[number], "U") for number in order]
    likeness = sample_likeness(panel, [region], terms, _affordable(panel, 2e9, 800), seed)
    return [measure_spread(likeness, int(row)) for row in np.argsort(order)]


def _solve(
    scenario: Scenario, spread: Spread, plan: tuple[Ratio, list[tuple[float, float]], str]
) -> list[tuple[float, float]]:
    """For each target and floor, the threshold and its FPR."""
    ratio, aims, method = plan
    engine = NoiseFree(scenario, Question(ratio, ratio.denominator, True), method)
    rate = spread.applied_to(engine, scenario)
    found = [stated_threshold(rate, *aim) for aim in aims]
    return [(own, math.exp(rate(own).log) if own < np.inf else 0.0) for own in found]


def expected_shares(
    scenario: Scenario, spread: Spread, edges: np.ndarray, theory_shift: float
) -> np.ndarray:
    """(2, bins): the share of unrelated pairs in each bin of HS/U, in theory and as fitted."""
    saddles = Saddles(scenario.sum_under("U", [HALF_SIBS])[0].finite().coarse())
    shares = np.zeros((2, len(edges) - 1))
    fitted = (theory_shift, 1.0) if spread.fits else (spread.shift, spread.stretch)
    for row, (shift, width) in enumerate([(theory_shift, 1.0), fitted]):
        for pattern, (mean, weight) in enumerate(
            zip(saddles.mean, scenario.log_weights, strict=True)
        ):
            if mean < 0:
                own = mean + (edges - mean * (1 + shift / spread.mean)) / width
                below, above = np.exp(weight + saddles.log_tails(np.full(len(own), pattern), own))
                shares[row] += np.where(own[1:] < mean, np.diff(below), -np.diff(above))
    return np.maximum(shares, 0)
