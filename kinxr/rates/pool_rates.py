"""Error rates of the linked Λ, with the noise of the simulated chromosomes behind them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kinxr.rates.chromosomes import LEAST_RATE, Pool
from kinxr.rates.estimates import Question, Rate
from kinxr.rates.monte_carlo import MonteCarlo, Simulation
from kinxr.rates.thresholds import best_engine

_DOUBTFUL_ERROR = 0.3


def pool_rates(
    pool: Pool, question: Question, simulation: Simulation, thresholds: list[float]
) -> list[Rate]:
    """The rates of a whole pool, with standard errors from the rates of its batches."""
    parts = pool.parts()
    small = replace(simulation, draws=max(simulation.draws // len(parts), 2))
    whole = _engine(pool, question, simulation)
    engines = [
        _engine(part, question, replace(small, seed=small.seed + number))
        for number, part in enumerate(parts, 1)
    ]
    return [
        _with_error(whole(threshold), [engine(threshold) for engine in engines], simulation)
        for threshold in thresholds
    ]


def _engine(pool: Pool, question: Question, simulation: Simulation) -> Callable[[float], Rate]:
    if simulation.method == "vanilla":
        return MonteCarlo(pool, question, simulation)
    return best_engine(pool, question, "auto", simulation)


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
