"""The threshold for a search, from the error rates of the very comparisons it makes."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinxr.cohorts.evidence import is_uncertain
from kinxr.execution.compute import compute
from kinxr.execution.lazy import Lazy, call, gather
from kinxr.execution.small import read_text
from kinxr.kinship.crowding import check_search_crowding
from kinxr.kinship.fit_check import Checked, FitCheck, lazy_check
from kinxr.kinship.join import Join
from kinxr.kinship.listed import Batch
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region, by_population, count_pairs
from kinxr.kinship.scenarios import lazy_region_scenarios
from kinxr.kinship.structure import describe_structure, populations_in_list
from kinxr.messages import KinxrError, counted, notice
from kinxr.models.ratios import Ratio
from kinxr.rates.chromosomes import Pool, lazy_pool
from kinxr.rates.conditions import Conditions
from kinxr.rates.estimates import Question, Rate
from kinxr.rates.linkage import Linkage
from kinxr.rates.monte_carlo import DRAWS, Simulation
from kinxr.rates.scenario import Scenario, Summable
from kinxr.rates.thresholds import (
    EXPECTED_FALSE_PAIRS,
    best_engine,
    pooled,
    stated_threshold,
)

_AMPLE_LOCI, _AMPLE_LINKED_LOCI = 20_000, 4_000


@dataclass(frozen=True)
class Calibration:
    threshold: float
    fpr: float
    fnr: float
    linkage: str
    fit: FitCheck
    term: tuple[str, str]
    """The part of the test whose spread was measured."""
    n_comparisons: int
    are_bounds: bool
    """Whether the rates are those of a share of the loci, and so too high."""

    def attrs(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in ("threshold", "fpr", "fnr", "linkage")},
            "expected_false_pairs": self.fpr * self.n_comparisons,
            "rates": "upper bounds" if self.are_bounds else "estimates",
        }

    def refuse_populations(self, join: Join, panel: Lazy[Panel], pairs: np.ndarray) -> None:
        """Stop if the pairs found hold a population, too small for a sample of pairs to show."""
        spreads = self.fit.spreads
        batches = [Batch(own, pairs[join.population[pairs[:, 0]] == own]) for own in spreads]
        checks = [
            call(populations_in_list, panel, batch, self.term, spread.baseline, self.n_comparisons)
            for batch, spread in zip(batches, spreads.values(), strict=True)
            if len(batch.pairs)
        ]
        _refuse([group for groups in compute("Checking pairs", *checks) for group in groups], join)


def _refuse(groups: list[np.ndarray], join: Join) -> None:
    if groups:
        raise KinxrError(describe_structure(groups, read_text(join.cohort, "sample_id")))


def require_unrelated(ratio: Ratio) -> None:
    if not ratio.is_against_unrelated:
        raise KinxrError(
            f"A threshold is chosen only for a test against U, and {ratio} is not one. Give "
            f"--threshold, or put a test such as {ratio.numerator}/U first."
        )


def calibrate(
    join: Join,
    panel: Lazy[Panel],
    ratio: Ratio,
    regions: list[Region],
    n_scored: np.ndarray,
    seed: int,
) -> Calibration:
    """The lowest threshold, of at least 0, that keeps the expected false pairs to 0.01."""
    populations = by_population(regions)
    sizes = list(map(count_pairs, populations.values()))
    fits = [lazy_check(panel, own, seed) for own in populations.values()]

    # Frequencies from the samples themselves lower the ordinary Λ of kin and strangers alike.
    lowered = fits if join.model.attrs["frequencies"] != "given" and not join.linked else []

    def solve(step: int) -> tuple[tuple, Linkage]:
        model = join.model.isel(variants=join.model_loci[::step])
        linkage = Conditions(linked=join.linked).linkage(model, ratio.numerator.names, [ratio])
        used = panel if step == 1 else call(Panel.thinned, panel, step)
        scenarios = lazy_region_scenarios(used, regions, n_scored, linkage)
        sources: Sequence[Lazy[Summable]] = scenarios
        if linkage.changes(ratio):
            sources = [lazy_pool(own, linkage.every_chain, DRAWS, [seed]) for own in scenarios]
        # The two sides are prepared at once; the FNR then waits only for the threshold.
        fpr, fnr = (
            call(
                _prepare,
                gather(sources),
                gather(scenarios),
                gather(own),
                (Question(ratio, truth, above), sizes, seed, step),
            )
            for truth, above, own in (
                (ratio.denominator, True, fits),
                (ratio.numerator, False, lowered),
            )
        )
        threshold = call(_choose, fpr, count_pairs(regions))
        lazy = (
            threshold,
            call(_rate_at, fpr, threshold),
            call(_rate_at, fnr, threshold),
            gather(fits),
        )
        return compute("Choosing a threshold", *lazy), linkage

    # Fewer loci can only do worse. If some of a huge panel's allow a threshold of 0, so do all.
    step = (
        int(n_scored.max()) // _AMPLE_LINKED_LOCI if join.linked else len(join.loci) // _AMPLE_LOCI
    )
    step = 1 if is_uncertain(join.cohort) else max(step, 1)
    (found, fpr, fnr, checked), linkage = solve(step)
    if step > 1 and found > 0:
        (found, fpr, fnr, checked), linkage = solve(step := 1)
    fit = FitCheck.of(populations, checked)
    if list(ratio.numerator.names) != ["MZ"]:  # duplicates stand out even within a family
        check_search_crowding(join, panel, fit.spreads)
    _refuse(fit.groups, join)
    calibration = Calibration(
        found, math.exp(fpr.log), math.exp(fnr.log), linkage.description,
        fit, checked[0][1], sum(sizes), step > 1,
    )  # fmt: skip
    _give_notice(calibration, ratio, sum(sizes))
    return calibration


def _prepare(
    sources: list[Summable],
    scenarios: list[Scenario],
    fits: list[Checked],
    plan: tuple[Question, list[int], int, int],
) -> Callable[[float], Rate]:
    question, sizes, seed, step = plan
    simulation = Simulation("importance", DRAWS, seed)
    engines = [best_engine(source, question, "auto", simulation) for source in sources]
    if step > 1:
        engines = [functools.partial(_on_every, step, engine) for engine in engines]
    for number, (spread, *_) in enumerate(fits):
        engine = engines[number]
        if isinstance(sources[number], Pool):  # its patterns are not those of the scenario
            engine = pooled([engine], [1])
        adjust = spread.applied_to if question.above else spread.lowering
        engines[number] = adjust(engine, scenarios[number])
    rate = pooled(engines, sizes)
    rate(0.0)  # the usual answer, and it fills the caches
    return rate


def _on_every(step: int, engine: Any, threshold: float) -> Rate:
    return engine(threshold / step)


def _rate_at(rate: Callable[[float], Rate], threshold: float) -> Rate:
    return rate(threshold)


def _choose(rate: Callable[[float], Rate], n_comparisons: int) -> float:
    return stated_threshold(rate, EXPECTED_FALSE_PAIRS / n_comparisons, floor=0.0)


def _give_notice(calibration: Calibration, ratio: Ratio, n_comparisons: int) -> None:
    linkage = f" (linkage: {calibration.linkage})" if calibration.linkage != "no effect" else ""
    most = "at most " * calibration.are_bounds
    notice(
        f"Threshold {calibration.threshold:g} for {ratio}: "
        f"{most}{calibration.fpr * n_comparisons:.2g} "
        f"false pairs are expected in {counted(n_comparisons, 'comparison')} of unrelated samples, "
        f"and the FNR is {most}{calibration.fnr:.2g}{linkage}."
    )
    if calibration.fnr > 0.5:
        notice(f"These loci cannot find most {ratio.numerator} pairs among so many comparisons.")
