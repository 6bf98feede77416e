"""The distribution of the linked Λ, from simulated chromosomes.

Chromosomes are independent, so the linked Λ is a sum with one term for each. A pool of simulated
chromosomes, drawn from every relationship in question and weighted by their exact likelihoods,
gives each term's distribution under each. The sum is then treated like one over loci, which
reaches tails far beyond the number of draws.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kinxr.execution.budget import Footprint
from kinxr.execution.lazy import Lazy, call, gather
from kinxr.execution.runner import lazy_tasks
from kinxr.kernels.rates.chains import advance_likelihoods
from kinxr.kernels.rates.draws import draw_outcomes
from kinxr.models.maps import chromosome_runs
from kinxr.models.missingness import representatives
from kinxr.models.pedigree import SharingChain
from kinxr.rates.distribution import IBDChain, LogLRDistribution
from kinxr.rates.pair_model import Linkage, PairModel

BATCHES = 10
"""A pool is drawn in this many independent parts, whose spread gives its standard error."""
LEAST_RATE = 1e-250
"""A pool gives no rate below this, having left out the chromosomes that floats cannot weigh."""
_LEAST_CHANCE = 1e-260
_MOST_RUNS, _BLOCK_LOCI = 32, 64
_PATTERNS_IF_ALIKE, _PATTERNS = 6, 12
_POOL_BYTES = 60  # for each drawn chromosome under each relationship, at the peak


@dataclass(frozen=True)
class SimulatedChromosomes:
    """Simulated chromosomes, which serve in place of a ``PairModel``."""

    names: list[str]
    log_weights: np.ndarray
    """The log of the share of pairs that have each pattern of missing calls."""
    batches: Sequence[np.ndarray]
    """(2, names, patterns, chromosomes, draws) Λ against U: as scored, and as it truly is."""

    def parts(self) -> list["SimulatedChromosomes"]:
        return [replace(self, batches=[batch]) for batch in self.batches]

    def for_truth(self, *names: str, test: object = None) -> "SimulatedChromosomes":
        """One pool serves every truth. It is drawn as unrelated pairs arise."""
        return self

    def sum_under(
        self, truth: str, terms: Sequence[tuple[str, str]], linked: bool = True
    ) -> tuple[LogLRDistribution, np.ndarray]:
        """As ``PairModel.sum_under``. Each pattern has its own copy of every chromosome."""
        scored, actual = np.concatenate(self.batches, axis=-1)
        n_patterns, n_runs, n_draws = scored.shape[1:]
        chances = np.exp(actual[self.names.index(truth)] - np.logaddexp.reduce(actual))
        chances /= chances.sum(axis=2, keepdims=True)
        chances[chances < _LEAST_CHANCE] = 0
        sides = [[self.names.index(name) for name in side] for side in zip(*terms, strict=True)]
        with np.errstate(invalid="ignore"):  # impossible under both is NaN
            scores = (scored[sides[0]] - scored[sides[1]]).reshape(len(terms), -1)
        called = np.eye(n_patterns, dtype=bool).repeat(n_runs, axis=1)
        starts, chain = (
            np.arange(n_patterns * n_runs + 1) * n_draws,
            IBDChain.independent(called.shape[1]),
        )
        return LogLRDistribution(
            starts, scores[0], chances.reshape(-1, 1), chain, called, is_of_chromosomes=True
        ), scores


class _Inheritance(NamedTuple):
    """A relationship's chain, with each outcome's chance and ratio for each number of copies."""

    chain: IBDChain
    chances: np.ndarray
    ratios: np.ndarray

    @classmethod
    def of(
        cls, chain: SharingChain, linkage: Linkage, chances: np.ndarray, ratios: np.ndarray
    ) -> "_Inheritance":
        # A missing call is one outcome past the last.
        ratios = np.vstack([ratios, np.ones(3)]).copy(order="C")
        return cls(IBDChain.along(chain, linkage.morgans), chances, ratios)


class _Drawer:
    """Draws chromosomes from each relationship in turn, and scores them under all."""

    def __init__(self, pair_model: PairModel, names: list[str], draws: int) -> None:
        segments = pair_model.null.segments
        if segments.long:
            pair_model = replace(pair_model, null=replace(pair_model.null, scale=1.0))
        pair_model = pair_model.for_truth("U")
        self._names, linkage = names, pair_model.linkage
        self._runs = chromosome_runs(linkage.morgans, _MOST_RUNS)
        pure = np.eye(3)[[[0, 0], [1, 0], [2, 0]]][:, :, None].repeat(len(linkage.order), axis=2)
        self._starts, scores, chances = pair_model.outcomes(pure)
        chains = {name: linkage.every_chain[name] for name in names}
        drawn = dict.fromkeys(names, chances)
        self._scored = [
            None if name == "U" else _Inheritance.of(chain, linkage, chances, np.exp(scores.T))
            for name, chain in chains.items()
        ]
        if segments.long and "U" in names:
            chains["U"], drawn["U"] = segments.chain, segments.chances(chances, self._starts)
        is_as_scored = pair_model.weight == 1 and np.array_equal(
            pair_model.actual, pair_model.assumed
        )
        self._actual = [
            own
            if own and is_as_scored
            else _Inheritance.of(chains[name], linkage, drawn[name], drawn[name] / chances[:, :1])
            for name, own in zip(names, self._scored, strict=True)
        ]
        n_called = pair_model.called.sum(axis=1)
        limit = _PATTERNS_IF_ALIKE if np.ptp(n_called) < 0.1 * n_called.max() else _PATTERNS
        chosen, shares = representatives(n_called, np.exp(pair_model.log_weights), limit)
        self._called, self._log_weights = pair_model.called[chosen], np.log(shares)
        size = _POOL_BYTES * len(names) * len(chosen) * len(self._runs) * draws
        Footprint(
            f"Simulating {draws:,} copies of each chromosome", "ask for fewer draws", size
        ).check()

    def pool(self, batches: Sequence[np.ndarray]) -> SimulatedChromosomes:
        return SimulatedChromosomes(self._names, self._log_weights, batches)

    def draw(self, task: tuple[int, Sequence[int]]) -> np.ndarray:
        """One of ``SimulatedChromosomes.batches``, of so many draws from this seed."""
        n_draws, key = task
        rng, each = np.random.default_rng(key), -(-n_draws // len(self._names))
        shape = (2, len(self._names), len(self._called), len(self._runs))
        logs = np.zeros((*shape, len(self._names) * each))
        # Where pairs arise just as they are scored, one likelihood serves for both.
        rows = list(zip(self._scored, self._actual, strict=True))
        needed = {
            (table, name): own
            for name, both in enumerate(rows)
            for table, own in enumerate(both)
            if own and (table == 0 or own is not both[0])
        }
        aheads = [np.ones((1, len(own.chain.decay), len(own.chain.start))) for own in self._actual]
        flat, bounds = np.zeros(self._starts[-1]), np.array([0, each])
        for pattern, (number, run) in itertools.product(range(shape[2]), enumerate(self._runs)):
            seeds = rng.integers(2**64, size=len(self._names), dtype=np.uint64)
            states = np.zeros((len(self._names), each), dtype=np.uint16)
            weights = {
                key: np.repeat(own.chain.start[:, None], logs.shape[-1], axis=1)
                for key, own in needed.items()
            }
            for first in range(run.start, run.stop, _BLOCK_LOCI):
                block = slice(first, min(first + _BLOCK_LOCI, run.stop))
                drawn = np.empty((len(self._names), block.stop - first, each), dtype=np.uint32)
                for source, (chain, chances, _) in enumerate(self._actual):
                    draw_outcomes(
                        drawn[source], states[source], first, seeds[source], self._starts,
                        chances, flat, chain.ibd_state, chain.modes, chain.decay, aheads[source],
                        self._called[pattern : pattern + 1], bounds,
                    )  # fmt: skip
                outcomes = np.hstack(list(drawn))
                for key, (chain, _, ratios) in needed.items():
                    if chain.ibd_state.any():
                        advance_likelihoods(
                            weights[key], logs[(*key, pattern, number)], outcomes, ratios,
                            chain.ibd_state, chain.modes, chain.decay[block],
                        )  # fmt: skip
        shared = [scored is actual for scored, actual in rows]
        logs[1, shared] = logs[0, shared]
        return logs


def lazy_chromosomes(
    pair_model: Lazy[PairModel], names: Iterable[str], draws: int, key: Sequence[int]
) -> Lazy[SimulatedChromosomes]:
    """``SimulatedChromosomes`` for some relationships."""
    drawer = call(_Drawer, pair_model, sorted(set(names)), draws)
    tasks = [(-(-draws // BATCHES), [*key, batch]) for batch in range(BATCHES)]
    return call(_Drawer.pool, drawer, gather(lazy_tasks(_Drawer.draw, drawer, tasks)))
