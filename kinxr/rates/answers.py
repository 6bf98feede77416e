"""The tasks that answer a request for error rates, by whichever method it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import xarray as xr
from dask.delayed import Delayed
from dask.tokenize import tokenize

from kinxr.execution.budget import Footprint
from kinxr.execution.run import opaque
from kinxr.models.footprint import TABLE_BYTES, table_footprint
from kinxr.models.ratios import Ratio, names_in
from kinxr.rates.chromosomes import lazy_pool
from kinxr.rates.estimates import Question, Rate
from kinxr.rates.monte_carlo import Simulation, lazy_rates
from kinxr.rates.pool_rates import pool_rates
from kinxr.rates.tails import NOISE_FREE
from kinxr.rates.targets import Targets
from kinxr.rates.thresholds import best_engine

SIMULATED = ("importance", "vanilla")
_OUTCOME_BYTES = 34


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

    def answer(self, scenario: Delayed, is_linked: bool, identity: str) -> list[Any]:
        """The lazy thresholds, FPRs and FNRs. A journal keeps the draws under ``identity``."""
        if is_linked:
            return self._by_chromosome(scenario, identity)
        engines = self._engines(scenario)
        found = self._thresholds(engines)
        answers = [found]
        for question, engine in zip(self.questions, engines, strict=True):
            if self.method in SIMULATED or question.ratio.is_mixture:
                own = self.simulation if question.above else replace(self.simulation, source=None)
                name = tokenize(identity, self.questions, question.above, self.targets, own)
                count = len(self.targets.values)
                answers.append(lazy_rates(scenario, question, own, found, count, name))
            else:
                answers.append(dask.delayed(_at_each)(engine, found))
        return answers

    def _by_chromosome(self, scenario: Delayed, identity: str) -> list[Any]:
        simulation, fpr = self.simulation, self.questions[0]
        names = [*fpr.truth.names, *names_in([fpr.ratio])]
        name = tokenize(identity, self.questions, simulation)
        pool = lazy_pool(scenario, names, simulation.draws, [simulation.seed], name)
        found, rates = self._thresholds(self._engines(pool)), dask.delayed(pool_rates)
        return [
            found,
            *(rates(pool, opaque(own), opaque(simulation), found) for own in self.questions),
        ]

    def _engines(self, scenario: Delayed) -> list[Delayed]:
        """What finds thresholds is free of noise where it can be, whatever then gives the rates."""
        method = self.method if self.method in NOISE_FREE else "auto"
        tilted = opaque(replace(self.simulation, method="importance", source=None))
        return [
            dask.delayed(best_engine)(scenario, opaque(own), method, tilted)
            for own in self.questions
        ]

    def _thresholds(self, engines: list[Delayed]) -> Delayed:
        if (side := self.targets.side) is None:
            return opaque(self.targets.values.tolist())
        solve = dask.delayed(Targets.solve)
        return solve(opaque(self.targets), engines[side], opaque(self.questions[side]))


def _at_each(engine: Callable[[float], Rate], thresholds: list[float]) -> list[Rate]:
    return [engine(threshold) for threshold in thresholds]
