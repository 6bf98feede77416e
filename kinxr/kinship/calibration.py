"""The threshold for a search, from the error rates of the very comparisons it makes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from kinxr.blocks.run import opaque
from kinxr.kinship.panel import Join, Panel
from kinxr.kinship.tiles import Tile
from kinxr.messages import KinxrError, counted, notice
from kinxr.models.missingness import SAMPLE_PATTERNS, Patterns, pair_patterns, representatives
from kinxr.models.ratios import Ratio
from kinxr.rates.chromosomes import lazy_pool
from kinxr.rates.estimates import Question
from kinxr.rates.monte_carlo import DRAWS, Simulation
from kinxr.rates.scenario import Linkage, Scenario, linkage_for
from kinxr.rates.thresholds import EXPECTED_FALSE_PAIRS, best_engine, find_threshold, pooled


@dataclass(frozen=True)
class Calibration:
    threshold: float
    fpr: float
    fnr: float
    linkage: str

    def attrs(self, n_comparisons: int) -> dict[str, Any]:
        return {**vars(self), "expected_false_pairs": self.fpr * n_comparisons}


def require_unrelated(ratio: Ratio) -> None:
    if not ratio.is_against_unrelated:
        raise KinxrError(
            f"A threshold is chosen only for a test against U, and {ratio} is not one. Give "
            f"--threshold, or put a test such as {ratio.numerator}/U first."
        )


def calibrate(
    join: Join, panel: Delayed, ratio: Ratio, regions: list[Tile], n_scored: np.ndarray, seed: int
) -> Calibration:
    """The lowest threshold, of at least 0, that keeps the expected false pairs to 0.01."""
    model = join.model.isel(variants=join.model_loci)
    linkage = linkage_for(model, ratio.numerator.names, [ratio], join.linked or None)
    populations = sorted({region.population for region in regions})
    by_population = [[r for r in regions if r.population == number] for number in populations]
    scenarios = [
        dask.delayed(scenario_of)(panel, opaque((own, n_scored, linkage))) for own in by_population
    ]
    if linkage.changes(ratio):
        scenarios = [lazy_pool(own, linkage.every_chain, DRAWS, [seed]) for own in scenarios]
    sizes = [sum(region.n_pairs for region in own) for own in by_population]
    # The two sides are prepared at once; the FNR then waits only for the threshold.
    false_positives, false_negatives = (
        dask.delayed(_prepare)(scenarios, opaque((Question(ratio, truth, above), sizes, seed)))
        for truth, above in ((ratio.denominator, True), (ratio.numerator, False))
    )
    threshold = dask.delayed(_choose)(false_positives, sum(sizes))
    found, fpr, fnr = dask.compute(
        threshold, false_positives(threshold), false_negatives(threshold)
    )
    calibration = Calibration(found, math.exp(fpr.log), math.exp(fnr.log), linkage.description)
    _give_notice(calibration, ratio, sum(sizes))
    return calibration


def scenario_of(panel: Panel, plan: tuple[list[Tile], np.ndarray, Linkage]) -> Scenario:
    """The scenario of some regions of one population, given each sample's number of calls."""
    regions, n_scored, linkage = plan
    population = regions[0].population
    sides = [[r.queries] if r.triangle else [r.queries, r.targets] for r in regions]
    chosen = [
        (side[places], weights)
        for pair in sides
        for side in pair
        for places, weights in [
            representatives(n_scored[side], np.ones(len(side)), SAMPLE_PATTERNS)
        ]
    ]
    samples = np.unique(np.concatenate([own for own, _ in chosen]))
    called = panel.patterns(population, samples)
    patterns = (Patterns(called[np.searchsorted(samples, own)], weights) for own, weights in chosen)
    groups = [(next(patterns), None if region.triangle else next(patterns)) for region in regions]
    if panel.morgans is not None:  # its loci are pruned, and in map order
        linkage = replace(linkage, order=np.arange(len(panel.loci)), morgans=panel.morgans)
    cells = panel.outcomes.pair_probability[population]
    return Scenario(
        panel.outcomes.sizes, cells, cells, panel.kappas, linkage, pair_patterns(groups)
    )


def _prepare(scenarios: list[Scenario], plan: tuple[Question, list[int], int]) -> Any:
    question, sizes, seed = plan
    simulation = Simulation("importance", DRAWS, seed)
    rate = pooled(
        [best_engine(scenario, question, "auto", simulation) for scenario in scenarios], sizes
    )
    rate(0.0)  # the usual answer, and it fills the caches
    return rate


def _choose(rate: Any, n_comparisons: int) -> float:
    threshold = find_threshold(rate, True, EXPECTED_FALSE_PAIRS / n_comparisons, floor=0.0)
    return float(np.ceil(threshold * 100) / 100)  # as it is printed, so that it can be reused


def _give_notice(calibration: Calibration, ratio: Ratio, n_comparisons: int) -> None:
    linkage = f" (linkage: {calibration.linkage})" if calibration.linkage != "no effect" else ""
    notice(
        f"Threshold {calibration.threshold:g} for {ratio}: {calibration.fpr * n_comparisons:.2g} "
        f"false pairs are expected in {counted(n_comparisons, 'comparison')} of unrelated samples, "
        f"and the FNR is {calibration.fnr:.2g}{linkage}."
    )
    if calibration.fnr > 0.5:
        notice(f"These loci cannot find most {ratio.numerator} pairs among so many comparisons.")
