"""The tasks that answer a request for error rates, by whichever method it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import xarray as xr

from kinxr.execution.budget import Footprint
from kinxr.execution.lazy import Lazy, call, node
from kinxr.models.footprint import TABLE_BYTES, table_footprint
from kinxr.models.ratios import Ratio, names_in
from kinxr.rates.chromosomes import lazy_pool
from kinxr.rates.estimates import Question, Rate
from kinxr.rates.monte_carlo import Simulation, lazy_rates
from kinxr.rates.pool_rates import pool_rates
from kinxr.rates.scenario import Scenario, Summable
from kinxr.rates.tails import NOISE_FREE
from kinxr.rates.targets import Targets
from kinxr.rates.thresholds import best_engine

SIMULATED = ("importance", "vanilla")
_OUTCOME_BYTES = 34


class Answer(NamedTuple):
    thresholds: list[float]
    fpr: list[Rate]
    fnr: list[Rate]


def answer_footprint(model: xr.Dataset, ratios: Sequence[Ratio], simulated: bool) -> Footprint:
    """That of answering one inquiry, which lists every outcome under each relationship."""
    names = max(len(ratio.numerator.names + ratio.denominator.names) for ratio in ratios)
    return table_footprint(model, (TABLE_BYTES, _OUTCOME_BYTES * names * (1 + simulated)))


@dataclass(frozen=True)
class Inquiry:
    """One test, under one truth. The first question is of its FPR, and the second of its FNR."""

    questions: tuple[Question, Question]
    targets: Targets
    method: str
    simulation: Simulation

    def answer(self, scenario: Lazy[Scenario], is_linked: bool) -> Lazy[Answer]:
        if is_linked:
            return self._by_chromosome(scenario)
        engines = self._engines(scenario)
        found, rates = self._thresholds(engines), []
        for question, engine in zip(self.questions, engines, strict=True):
            if self.method in SIMULATED or question.ratio.is_mixture:
                own = self.simulation if question.above else replace(self.simulation, source=None)
                rates.append(lazy_rates(scenario, question, own, found, len(self.targets.values)))
            else:
                rates.append(call(_at_each, engine, found))
        return call(Answer, found, rates[0], rates[1])

    def _by_chromosome(self, scenario: Lazy[Scenario]) -> Lazy[Answer]:
        simulation, first = self.simulation, self.questions[0]
        names = [*first.truth.names, *names_in([first.ratio])]
        pool = lazy_pool(scenario, names, simulation.draws, [simulation.seed])
        found = self._thresholds(self._engines(pool))
        fpr, fnr = (call(pool_rates, pool, own, simulation, found) for own in self.questions)
        return call(Answer, found, fpr, fnr)

    def _engines(self, scenario: Lazy[Summable]) -> list[Lazy[Callable[[float], Rate]]]:
        """What finds thresholds is free of noise where it can be, whatever then gives the rates."""
        method = self.method if self.method in NOISE_FREE else "auto"
        tilted = replace(self.simulation, method="importance", source=None)
        return [call(best_engine, scenario, own, method, tilted) for own in self.questions]

    def _thresholds(self, engines: list[Lazy[Callable[[float], Rate]]]) -> Lazy[list[float]]:
        if (side := self.targets.side) is None:
            return node(self.targets.values.tolist())
        return call(Targets.solve, self.targets, engines[side], self.questions[side])


def _at_each(engine: Callable[[float], Rate], thresholds: list[float]) -> list[Rate]:
    return [engine(threshold) for threshold in thresholds]
