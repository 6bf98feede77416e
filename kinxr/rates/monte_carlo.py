"""Rates estimated from simulated pairs, block by block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from kinxr.execution.lazy import Lazy, call, gather
from kinxr.execution.runner import lazy_tasks
from kinxr.rates.distribution import TIE
from kinxr.rates.pair_model import Summable
from kinxr.rates.sampling import Proposal, Sampler, block_sizes
from kinxr.rates.tails import Rate, TailQuery

DRAWS, MAX_DRAWS = 10_000, 100_000_000
# With fewer effective draws than this, a weighted mean is likelier far too low than right.
_LEAST_EFFECTIVE_DRAWS = 25
_CONFIDENCE = 0.95
_BLOCKS_PER_TASK = 4


@dataclass(frozen=True)
class Simulation:
    """How to simulate: plainly, tilted to each threshold, or from a named relationship."""

    method: str
    draws: int
    seed: int
    source: str | None = None

    @property
    def is_tilted(self) -> bool:
        return self.method == "importance" and self.source is None

    def __str__(self) -> str:
        return self.method if self.source is None else f"importance from {self.source}"


@dataclass(frozen=True)
class _Aim:
    """A proposal, the thresholds it serves, and the side of them that its draws measure."""

    proposal: Proposal
    thresholds: np.ndarray
    above: bool


class MonteCarlo:
    """Answers a question at any threshold, here and now, or lazily with ``lazy_rates``."""

    def __init__(self, pair_model: Summable, query: TailQuery, simulation: Simulation) -> None:
        self._query, self._simulation = query, simulation
        self._sampler = Sampler(pair_model, [query.ratio], query.truth, simulation.source)

    def __call__(self, threshold: float) -> Rate:
        aim = self.aim([threshold])
        blocks = list(enumerate(block_sizes(self._simulation.draws)))
        return self.estimate(aim, [self.tally(aim, blocks)])[0]

    def aim(self, thresholds: Sequence[float]) -> _Aim:
        """A tilted simulation serves one threshold, and any other serves them all."""
        proposal, above = self._sampler.plain(), self._query.above
        if self._simulation.is_tilted:
            proposal, above = self._sampler.tilted(thresholds[0], above)
        return _Aim(proposal, np.array(thresholds), above)

    def tally(self, aim: _Aim, blocks: Sequence[tuple[int, int]]) -> np.ndarray:
        """(2, thresholds): the logs of the sum of the hits' weights, and of their squares."""
        sums = np.full((2, len(aim.thresholds)), -np.inf)
        for block, n_draws in blocks:
            key = [self._simulation.seed, int(self._query.above), block]
            values, log_weights = self._sampler.draw(aim.proposal, n_draws, key)
            hits = (values > aim.thresholds[:, None] + TIE) == aim.above
            logs = np.where(hits, log_weights, -np.inf)
            sums = np.logaddexp(sums, logsumexp([logs, 2 * logs], axis=2))
        return sums

    def estimate(self, aim: _Aim, tallies: Sequence[np.ndarray]) -> list[Rate]:
        totals = logsumexp(tallies, axis=0)
        return [self._rate(aim, *column) for column in zip(*totals, aim.thresholds, strict=True)]

    def _rate(self, aim: _Aim, log_sum: float, log_squares: float, threshold: float) -> Rate:
        n, method = self._simulation.draws, str(self._simulation)
        is_complement = aim.above != self._query.above
        effective = 0.0 if log_sum == -np.inf else float(np.exp(2 * log_sum - log_squares))
        if self._simulation.source is not None and (
            effective < _LEAST_EFFECTIVE_DRAWS or not self._sampler.source_covers_truth
        ):
            return Rate(np.nan, method, np.nan, effective, "withheld")
        if not effective:
            heaviest = min(self._sampler.largest_log_weight(aim.proposal, threshold), np.log(n / 3))
            if is_complement:
                return Rate(0.0, method, np.exp(heaviest) / n, effective)
            bound = heaviest + np.log(-np.expm1(np.log(1 - _CONFIDENCE) / n))
            return Rate(bound, method, np.nan, effective, "upper bound")
        log_rate = min(float(log_sum - np.log(n)), 0.0)
        # Draws that are all alike show only that the exceptions are rarer than about 1 in n.
        relative_se = np.sqrt(max(n / effective - 1, 1 / n) / (n - 1))
        if is_complement:
            rest = max(-np.expm1(log_rate), 1e-300)
            log_rate, relative_se = np.log(rest), relative_se * np.exp(log_rate) / rest
        doubtful = self._simulation.is_tilted and effective < _LEAST_EFFECTIVE_DRAWS
        return Rate(log_rate, method, relative_se, effective, "few draws" if doubtful else "ok")


def lazy_rates(
    pair_model: Lazy[Summable],
    query: TailQuery,
    simulation: Simulation,
    thresholds: Lazy[list[float]],
    count: int,
) -> Lazy[list[Rate]]:
    """The list of rates at ``count`` thresholds, with the blocks of draws as separate tasks."""
    engine = call(MonteCarlo, pair_model, query, simulation)
    blocks = list(enumerate(block_sizes(simulation.draws)))
    step = max(1, min(len(blocks) // 4, _BLOCKS_PER_TASK), len(blocks) // 1000)
    tasks = [blocks[at : at + step] for at in range(0, len(blocks), step)]
    groups = (
        [thresholds[at : at + 1] for at in range(count)] if simulation.is_tilted else [thresholds]
    )
    rates = []
    for group in groups:
        aim = call(MonteCarlo.aim, engine, group)
        tallies = lazy_tasks(_tally, call(_aimed, engine, aim), tasks)
        rates.append(call(MonteCarlo.estimate, engine, aim, gather(tallies)))
    return call(_joined, gather(rates))


def _aimed(engine: MonteCarlo, aim: _Aim) -> tuple[MonteCarlo, _Aim]:
    return engine, aim


def _tally(aimed: tuple[MonteCarlo, _Aim], blocks: Sequence[tuple[int, int]]) -> np.ndarray:
    return aimed[0].tally(aimed[1], blocks)


def _joined(groups: list[list[Rate]]) -> list[Rate]:
    return [rate for group in groups for rate in group]
