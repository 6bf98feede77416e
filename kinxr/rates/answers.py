"""The thresholds that are asked for, and the error rates at them, by the method that suits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from kinxr.execution.budget import Footprint
from kinxr.execution.lazy import Lazy, call, node
from kinxr.messages import KinxrError
from kinxr.models.footprint import TABLE_BYTES, table_footprint
from kinxr.models.ratios import Ratio, names_in
from kinxr.rates.chromosomes import LEAST_RATE, SimulatedChromosomes, lazy_chromosomes
from kinxr.rates.monte_carlo import MonteCarlo, Simulation, lazy_rates
from kinxr.rates.pair_model import PairModel, Summable
from kinxr.rates.tails import NOISE_FREE, Rate, TailQuery
from kinxr.rates.thresholds import (
    EXPECTED_FALSE_PAIRS,
    best_engine,
    reachable_threshold,
    rounded_up,
)

# For each way of asking: the result's dimension, what is allowed, and a test of that.
_KINDS: dict[str, tuple[str, str, Callable[[np.ndarray], np.ndarray]]] = {
    "thresholds": ("threshold", "numbers", lambda values: ~np.isnan(values)),
    "fpr": ("target_fpr", "between 0 and 1", lambda values: (values > 0) & (values < 1)),
    "fnr": ("target_fnr", "between 0 and 1", lambda values: (values > 0) & (values < 1)),
    "comparisons": ("comparisons", "at least 1", lambda values: (values >= 1) & (values < np.inf)),
}
_DOUBTFUL_ERROR = 0.3
SIMULATED = ("importance", "vanilla")
_OUTCOME_BYTES = 34


@dataclass(frozen=True)
class Targets:
    """Thresholds, or the rates or numbers of comparisons for which to find them."""

    kind: str
    values: np.ndarray
    as_in_search: bool = False
    """Whether a threshold for some comparisons is rounded up, as a search's is."""

    @classmethod
    def of(cls, **options: ArrayLike | None) -> "Targets":
        given = {kind: values for kind, values in options.items() if values is not None}
        if len(given) != 1:
            raise KinxrError(
                "Give one kind of target: a threshold, an FPR, an FNR or a number of comparisons."
            )
        [(kind, values)] = given.items()
        _, allowed, is_allowed = _KINDS[kind]
        try:
            numbers = np.array(values, dtype=float, ndmin=1)
        except (TypeError, ValueError):
            numbers = np.array([np.nan])
        if numbers.ndim != 1 or not len(numbers) or not is_allowed(numbers).all():
            values = values[0] if isinstance(values, tuple) and len(values) == 1 else values
            raise KinxrError(f"The {kind} must be {allowed}, not {values!r}.")
        return cls(kind, numbers)

    @property
    def dimension(self) -> str:
        return _KINDS[self.kind][0]

    @property
    def side(self) -> int | None:
        """The rate that decides the thresholds, if one does: 0 for the FPR and 1 for the FNR."""
        return {"thresholds": None, "fnr": 1}.get(self.kind, 0)

    def solve(self, rate: Callable[[float], Rate], query: TailQuery) -> list[float]:
        rates, floor = self.values, -np.inf
        if self.kind == "comparisons":
            rates, floor = EXPECTED_FALSE_PAIRS / self.values, 0.0
        found = [reachable_threshold(rate, query, target, floor) for target in rates]
        is_rounded = self.as_in_search and self.kind == "comparisons"
        return list(map(rounded_up, found)) if is_rounded else found


def linked_rates(
    chromosomes: SimulatedChromosomes,
    query: TailQuery,
    simulation: Simulation,
    thresholds: list[float],
) -> list[Rate]:
    """The rates of simulated chromosomes, with standard errors from those of their batches."""
    parts = chromosomes.parts()
    small = replace(simulation, draws=max(simulation.draws // len(parts), 2))
    whole = _engine(chromosomes, query, simulation)
    engines = [
        _engine(part, query, replace(small, seed=small.seed + number))
        for number, part in enumerate(parts, 1)
    ]
    return [
        _with_error(whole(threshold), [engine(threshold) for engine in engines], simulation)
        for threshold in thresholds
    ]


def _engine(
    chromosomes: SimulatedChromosomes, query: TailQuery, simulation: Simulation
) -> Callable[[float], Rate]:
    if simulation.method == "vanilla":
        return MonteCarlo(chromosomes, query, simulation)
    return best_engine(chromosomes, query, "auto", simulation)


def _with_error(rate: Rate, of_batches: list[Rate], simulation: Simulation) -> Rate:
    method = f"{simulation.method} by chromosome"
    if rate.status == "upper bound":
        return replace(rate, method=method)
    if rate.log < np.log(LEAST_RATE):
        return Rate(np.nan, method, np.nan, 0.0, "out of reach")
    logs = np.array([-np.inf if own.status == "upper bound" else own.log for own in of_batches])
    error = float(np.exp(np.minimum(logs - rate.log, 50)).std(ddof=1) / np.sqrt(len(logs)))
    # Batches that all fall far short of the whole have missed the draws that carry it.
    error = max(error, abs(float(np.exp(np.minimum(logs - rate.log, 50)).mean()) - 1) / 2)
    effective = min(1 / max(error**2, 1e-300), simulation.draws)
    return Rate(
        rate.log, method, error, effective, "few draws" if error > _DOUBTFUL_ERROR else "ok"
    )


class Answer(NamedTuple):
    thresholds: list[float]
    fpr: list[Rate]
    fnr: list[Rate]


def answer_footprint(model: xr.Dataset, ratios: Sequence[Ratio], simulated: bool) -> Footprint:
    """That of answering one inquiry, which lists every outcome under each relationship."""
    names = max(len(ratio.numerator.names + ratio.denominator.names) for ratio in ratios)
    return table_footprint(model, (TABLE_BYTES, _OUTCOME_BYTES * names * (1 + simulated)))


@dataclass(frozen=True)
class RateQueries:
    """One test, under one truth. The first question is of its FPR, and the second of its FNR."""

    queries: tuple[TailQuery, TailQuery]
    targets: Targets
    method: str
    simulation: Simulation

    def answer(self, pair_model: Lazy[PairModel], is_linked: bool) -> Lazy[Answer]:
        if is_linked:
            return self._by_chromosome(pair_model)
        engines = self._engines(pair_model)
        found, rates = self._thresholds(engines), []
        for query, engine in zip(self.queries, engines, strict=True):
            if self.method in SIMULATED or query.ratio.is_mixture:
                own = self.simulation if query.above else replace(self.simulation, source=None)
                rates.append(lazy_rates(pair_model, query, own, found, len(self.targets.values)))
            else:
                rates.append(call(_at_each, engine, found))
        return call(Answer, found, rates[0], rates[1])

    def _by_chromosome(self, pair_model: Lazy[PairModel]) -> Lazy[Answer]:
        simulation, first = self.simulation, self.queries[0]
        names = [*first.truth.names, *names_in([first.ratio])]
        chromosomes = lazy_chromosomes(pair_model, names, simulation.draws, [simulation.seed])
        found = self._thresholds(self._engines(chromosomes))
        fpr, fnr = (call(linked_rates, chromosomes, own, simulation, found) for own in self.queries)
        return call(Answer, found, fpr, fnr)

    def _engines(self, pair_model: Lazy[Summable]) -> list[Lazy[Callable[[float], Rate]]]:
        """What finds thresholds is free of noise where it can be, whatever then gives the rates."""
        method = self.method if self.method in NOISE_FREE else "auto"
        tilted = replace(self.simulation, method="importance", source=None)
        return [call(best_engine, pair_model, own, method, tilted) for own in self.queries]

    def _thresholds(self, engines: list[Lazy[Callable[[float], Rate]]]) -> Lazy[list[float]]:
        if (side := self.targets.side) is None:
            return node(self.targets.values.tolist())
        return call(Targets.solve, self.targets, engines[side], self.queries[side])


def _at_each(engine: Callable[[float], Rate], thresholds: list[float]) -> list[Rate]:
    return [engine(threshold) for threshold in thresholds]
