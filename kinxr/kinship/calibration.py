"""The threshold for a search, from the error rates of the very comparisons it makes."""

import copy
import functools
import math
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from kinxr.blocks.compute import compute
from kinxr.blocks.run import opaque
from kinxr.blocks.small import read_text
from kinxr.cohorts.evidence import is_uncertain
from kinxr.kinship.join import Join
from kinxr.kinship.likeness import sample_likeness
from kinxr.kinship.listed import Batch
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region, by_population, count_pairs
from kinxr.kinship.scenarios import lazy_region_scenarios
from kinxr.kinship.spread import Spread, measure_spread
from kinxr.kinship.structure import describe_structure, populations_in_list, populations_in_sample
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

_CHECKED_SAMPLES = 256
_AMPLE_LOCI, _AMPLE_LINKED_LOCI = 20_000, 4_000


@dataclass(frozen=True)
class Calibration:
    threshold: float
    fpr: float
    fnr: float
    linkage: str
    spreads: dict[int, Spread]
    """Of each population's unrelated pairs."""
    term: tuple[str, str]
    """The part of the test whose spread was measured."""
    n_comparisons: int
    are_bounds: bool
    """Whether the rates are those of a share of the loci, and so too high."""

    def attrs(self) -> dict[str, Any]:
        misfits = [spread.width for spread in self.spreads.values() if not spread.fits]
        return {
            **{name: getattr(self, name) for name in ("threshold", "fpr", "fnr", "linkage")},
            "expected_false_pairs": self.fpr * self.n_comparisons,
            "rates": "upper bounds" if self.are_bounds else "estimates",
            "spread": "observed" if misfits else "theoretical",
            **({"spread_over_theory": max(misfits)} if misfits else {}),
        }

    def attach(self, panel: Delayed) -> Delayed:
        """The panel, with tail probabilities that follow the observed spread where it matters."""
        if all(spread.fits for spread in self.spreads.values()):
            return panel
        return dask.delayed(_with_spreads)(panel, opaque(self.spreads)).persist()

    def refuse_populations(self, join: Join, panel: Delayed, pairs: np.ndarray) -> None:
        """Stop if the pairs found hold a population, too small for a sample of pairs to show."""
        batches = [Batch(own, pairs[join.population[pairs[:, 0]] == own]) for own in self.spreads]
        checks = [
            dask.delayed(populations_in_list)(
                panel, opaque(batch), opaque(self.term), spread.baseline, self.n_comparisons
            )
            for batch, spread in zip(batches, self.spreads.values(), strict=True)
            if len(batch.pairs)
        ]
        _refuse([group for groups in dask.compute(*checks) for group in groups], join)


def _with_spreads(panel: Panel, spreads: dict[int, Spread]) -> Panel:
    panel = copy.copy(panel)
    panel.spreads = spreads
    return panel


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
    join: Join, panel: Delayed, ratio: Ratio, regions: list[Region], n_scored: np.ndarray, seed: int
) -> Calibration:
    """The lowest threshold, of at least 0, that keeps the expected false pairs to 0.01."""
    populations = by_population(regions)
    sizes = list(map(count_pairs, populations.values()))
    fits = [dask.delayed(_check_fit)(panel, opaque(own), seed) for own in populations.values()]

    def solve(step: int) -> tuple[tuple, Linkage]:
        model = join.model.isel(variants=join.model_loci[::step])
        linkage = Conditions(linked=join.linked).linkage(model, ratio.numerator.names, [ratio])
        used = panel if step == 1 else panel.thinned(step)
        sources = scenarios = lazy_region_scenarios(used, regions, n_scored, linkage)
        if linkage.changes(ratio):
            sources = [lazy_pool(own, linkage.every_chain, DRAWS, [seed]) for own in scenarios]
        # The two sides are prepared at once; the FNR then waits only for the threshold.
        fpr, fnr = (
            dask.delayed(_prepare)(
                sources, scenarios, own, opaque((Question(ratio, truth, above), sizes, seed, step))
            )
            for truth, above, own in ((ratio.denominator, True, fits), (ratio.numerator, False, []))
        )
        threshold = dask.delayed(_choose)(fpr, sum(sizes))
        lazy = (threshold, fpr(threshold), fnr(threshold), fits)
        return compute("Choosing a threshold", *lazy), linkage

    # Fewer loci can only do worse. If some of a huge panel's allow a threshold of 0, so do all.
    step = (
        int(n_scored.max()) // _AMPLE_LINKED_LOCI if join.linked else len(join.loci) // _AMPLE_LOCI
    )
    step = 1 if is_uncertain(join.cohort) else max(step, 1)
    (found, fpr, fnr, checked), linkage = solve(step)
    if step > 1 and found > 0:
        (found, fpr, fnr, checked), linkage = solve(step := 1)
    spreads, terms, groups = zip(*checked, strict=True)
    _refuse([group for own in groups for group in own], join)
    calibration = Calibration(
        found, math.exp(fpr.log), math.exp(fnr.log), linkage.description,
        dict(zip(populations, spreads, strict=True)), terms[0], sum(sizes), step > 1,
    )  # fmt: skip
    _give_notice(calibration, ratio, sum(sizes))
    return calibration


def _check_fit(
    panel: Panel, regions: list[Region], seed: int
) -> tuple[Spread, tuple[str, str], list[np.ndarray]]:
    """The spread among some of the pairs, the term it is of, and any populations among them."""
    # Unrelated pairs pass a mixture through its most distant relationship.
    names = panel.ratios[0].numerator.names
    term = (max(names, key=lambda name: panel.kappas[name][:, 0].mean()), "U")
    likeness = sample_likeness(panel, regions, [term], _CHECKED_SAMPLES, seed)
    spread = measure_spread(likeness, 0)
    return spread, term, populations_in_sample(likeness, spread.baseline)


def _prepare(
    sources: list[Summable],
    scenarios: list[Scenario],
    fits: list,
    plan: tuple[Question, list[int], int, int],
) -> Any:
    question, sizes, seed, step = plan
    simulation = Simulation("importance", DRAWS, seed)
    engines = [best_engine(source, question, "auto", simulation) for source in sources]
    if step > 1:
        engines = [functools.partial(_on_every, step, engine) for engine in engines]
    for number, (spread, *_) in enumerate(fits):
        engine = engines[number]
        if isinstance(sources[number], Pool):  # its patterns are not those of the scenario
            engine = pooled([engine], [1])
        engines[number] = spread.applied_to(engine, scenarios[number])
    rate = pooled(engines, sizes)
    rate(0.0)  # the usual answer, and it fills the caches
    return rate


def _on_every(step: int, engine: Any, threshold: float) -> Rate:
    return engine(threshold / step)


def _choose(rate: Any, n_comparisons: int) -> float:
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
    if width := calibration.attrs().get("spread_over_theory"):
        notice(
            f"Unrelated pairs do not fit theory (their spread is {width:.2f} times as wide), so "
            "the threshold, the FPR and the tail probabilities use the observed spread."
        )
    if calibration.fnr > 0.5:
        notice(f"These loci cannot find most {ratio.numerator} pairs among so many comparisons.")
