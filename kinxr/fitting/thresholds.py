"""A search's threshold and screen, from the error rates of the very comparisons it makes."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask
import numpy as np

from kinxr.cohorts.evidence import is_uncertain
from kinxr.execution.lazy import Lazy, call, gather
from kinxr.execution.runner import compute
from kinxr.fitting.patterns import sample_patterns
from kinxr.messages import KinxrError, counted, notice
from kinxr.models.missingness import Ancestries, pair_patterns
from kinxr.models.ratios import Hypothesis, Ratio
from kinxr.rates.chromosomes import lazy_chromosomes
from kinxr.rates.conditions import Conditions
from kinxr.rates.empirical_null import THEORY, EmpiricalNull
from kinxr.rates.monte_carlo import DRAWS, Simulation
from kinxr.rates.pair_model import Linkage, PairModel, Summable
from kinxr.rates.tails import Rate, TailQuery
from kinxr.rates.thresholds import (
    EXPECTED_FALSE_PAIRS,
    as_fitted,
    best_engine,
    find_threshold,
    pooled,
    stated_threshold,
)
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBlock, by_population, count_pairs
from kinxr.scoring.scorer import PairScorer

_AMPLE_LOCI, _AMPLE_LINKED_LOCI = 20_000, 4_000
_POPULATION_LOCI = 400_000  # each of many populations has its own rates, and so fewer loci
# A search of fewer pair-loci than this takes seconds without a screen.
_EXHAUSTIVE = 2e9
_MOST_LOST = 1e-4
# Rescoring this share of unrelated pairs costs less than the screen itself.
_AFFORDABLE = 0.002


def lazy_pair_models(
    scorer: Lazy[PairScorer],
    blocks: list[PairBlock],
    n_called: np.ndarray,
    linkage: Linkage,
    null: EmpiricalNull = THEORY,
) -> list[Lazy[PairModel]]:
    """That of each population's blocks, given each sample's number of calls."""
    populations = by_population(blocks).values()
    return [call(_pair_model, scorer, own, n_called, linkage, null) for own in populations]


def _pair_model(
    scorer: PairScorer,
    blocks: list[PairBlock],
    n_called: np.ndarray,
    linkage: Linkage,
    null: EmpiricalNull,
) -> PairModel:
    population, outcomes = blocks[0].population, scorer.outcomes
    sides = [side for block in blocks for side in block.sides]
    patterns = iter(sample_patterns(scorer, population, sides, n_called))
    groups = [(next(patterns), None if block.triangle else next(patterns)) for block in blocks]
    if scorer.morgans is not None:  # its loci are pruned, and in map order
        linkage = replace(linkage, order=np.arange(scorer.n_loci), morgans=scorer.morgans)
    cells, kappas = outcomes.pair_probability[population], scorer.model.kappas
    typical = scorer.typical
    strangers = (
        Ancestries(groups, typical.overlap) if typical and typical.overlap.slopes.size else None
    )
    return PairModel(
        outcomes.sizes, cells, cells, kappas, linkage, pair_patterns(groups), outcomes.are_classes,
        strangers, null,
    )  # fmt: skip


@dataclass(frozen=True)
class Calibration:
    threshold: float
    fpr: float
    fnr: float
    linkage: str
    n_comparisons: int
    are_bounds: bool
    """Whether the rates are those of a share of the loci, and so too high."""

    def attrs(self, fitted: bool) -> dict[str, Any]:
        rates = {"fpr": self.fpr, "fnr": self.fnr}
        rates["expected_false_pairs"] = self.fpr * self.n_comparisons
        return {
            "threshold": self.threshold,
            **{name: as_fitted(rate) if fitted else rate for name, rate in rates.items()},
            "linkage": self.linkage,
            "rates": "upper bounds" if self.are_bounds else "estimates",
        }

    def report(self, ratio: Ratio) -> None:
        linkage = f" (linkage: {self.linkage})" if self.linkage != "no effect" else ""
        most = "at most " * self.are_bounds
        notice(
            f"Threshold {self.threshold:g} for {ratio}: {most}{self.fpr * self.n_comparisons:.2g} "
            f"false pairs are expected in {counted(self.n_comparisons, 'comparison')} of unrelated "
            f"samples, and the FNR is {most}{self.fnr:.2g}{linkage}."
        )
        if self.fnr > 0.5:
            notice(
                f"These loci cannot find most {ratio.numerator} pairs among so many comparisons."
            )


def require_unrelated(ratio: Ratio) -> None:
    if not ratio.is_against_unrelated:
        raise KinxrError(
            f"A threshold is chosen only for a test against U, and {ratio} is not one. Give "
            f"--threshold, or put a test such as {ratio.numerator}/U first."
        )


def calibrate(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    ratio: Ratio,
    blocks: list[PairBlock],
    n_called: np.ndarray,
    null: EmpiricalNull,
    seed: int,
) -> Calibration:
    """The lowest threshold, of at least 0, that keeps the expected false pairs to 0.01."""
    sizes = list(map(count_pairs, by_population(blocks).values()))

    def solve(step: int) -> Calibration:
        model = aligned.model.isel(variants=aligned.model_loci[::step])
        linkage = Conditions(linked=aligned.linked).linkage(model, ratio.numerator.names, [ratio])
        used = scorer if step == 1 else call(PairScorer.thinned, scorer, step)
        models = lazy_pair_models(used, blocks, n_called, linkage, null.on_share(1 / step))
        sources: Sequence[Lazy[Summable]] = models
        if linkage.changes(ratio):
            sources = [lazy_chromosomes(own, linkage.every_chain, DRAWS, [seed]) for own in models]
        # The two sides are prepared at once; the FNR then waits only for the threshold.
        fpr, fnr = (
            call(_rate, gather(sources), TailQuery(ratio, *own), _RatePlan(sizes, seed, step))
            for own in ((ratio.denominator, True), (ratio.numerator, False))
        )
        threshold = call(_choose, fpr, count_pairs(blocks))
        rates = [call(_rate_at, own, threshold) for own in (fpr, fnr)]
        found, above, below = compute("Choosing a threshold", threshold, *rates)
        return Calibration(found, above, below, linkage.description, sum(sizes), step > 1)

    # Fewer loci can only do worse. If some of a huge panel's allow a threshold of 0, so do all.
    ample = int(np.clip(_POPULATION_LOCI // len(sizes), _AMPLE_LINKED_LOCI, _AMPLE_LOCI))
    step = len(aligned.loci) // ample
    if aligned.linked:
        step = int(n_called.max()) // _AMPLE_LINKED_LOCI
    calibration = solve(1 if is_uncertain(aligned.cohort) else max(step, 1))
    if calibration.are_bounds and calibration.threshold > 0:
        calibration = solve(1)
    calibration.report(ratio)
    return calibration


class _RatePlan(NamedTuple):
    sizes: list[int]
    """The pairs that are compared in each population."""
    seed: int
    step: int
    """The models have one locus in so many."""


def _rate(sources: list[Summable], query: TailQuery, plan: _RatePlan) -> Callable[[float], Rate]:
    sizes, seed, step = plan
    simulation = Simulation("importance", DRAWS, seed)
    engines = [best_engine(source, query, "auto", simulation) for source in sources]
    if step > 1:
        engines = [functools.partial(_on_every, step, engine) for engine in engines]
    rate = pooled(engines, sizes)
    rate(0.0)  # the usual answer, and it fills the caches
    return rate


def _on_every(step: int, engine: Callable[[float], Rate], threshold: float) -> Rate:
    return engine(threshold / step)


def _rate_at(rate: Callable[[float], Rate], threshold: float) -> float:
    return math.exp(rate(threshold).log)


def _choose(rate: Callable[[float], Rate], n_comparisons: int) -> float:
    return stated_threshold(rate, EXPECTED_FALSE_PAIRS / n_comparisons, floor=0.0)


def needs_screen(ratio: Ratio, threshold: float, pair_loci: float) -> bool:
    is_slow = pair_loci >= dask.config.get("kinxr.exhaustive", _EXHAUSTIVE)
    return is_slow and ratio.is_against_unrelated and threshold >= 0


def choose_screen(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    ratio: Ratio,
    blocks: list[PairBlock],
    n_called: np.ndarray,
    *,
    null: EmpiricalNull,
    stated: float | None,
    threshold: float,
    seed: int,
) -> dict[str, float]:
    """The attributes ``screen`` and ``screen_fnr``, for a stated level or else a safe one."""
    model = aligned.model.isel(variants=aligned.model_loci)
    linkage = Linkage.of(model, itertools.chain(*ratio.terms), True)
    sizes = list(map(count_pairs, by_population(blocks).values()))
    models = gather(lazy_pair_models(scorer, blocks, n_called, linkage, null))
    lazy = call(_level, models, (ratio, sizes), stated, threshold, seed)
    [(level, lost)] = compute("Choosing a screen", lazy)
    notice(
        f"The linked Λ is computed for pairs whose ordinary Λ is at least {level:g}. This screen "
        f"loses at most {lost:.2g} of {ratio.numerator} pairs, and more of distant kin."
    )
    return {"screen": level, "screen_fnr": lost}


def _level(
    models: list[PairModel],
    search: tuple[Ratio, list[int]],
    level: float | None,
    threshold: float,
    seed: int,
) -> tuple[float, float]:
    ratio, sizes = search

    def rate(truth: Hypothesis, above: bool) -> Callable[[float], Rate]:
        query, simulation = TailQuery(ratio, truth, above), Simulation("importance", DRAWS, seed)
        return pooled([best_engine(own, query, "auto", simulation) for own in models], sizes)

    lost = rate(ratio.numerator, False)
    if level is None:
        safe = find_threshold(lost, False, _MOST_LOST)
        cheap = find_threshold(rate(ratio.denominator, True), True, _AFFORDABLE)
        level = float(np.floor(min(safe, cheap, threshold) * 100) / 100)
    return level, math.exp(lost(level).log)
