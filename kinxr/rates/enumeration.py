"""Exact tails where the loci are few: every value of each half of the sum, then their pairings."""

import math
from collections import Counter
from typing import TypeAlias

import numpy as np

from kinxr.kernels.rates.chains import fill_transition
from kinxr.rates.distribution import LogLRDistribution

_MOST_LOCI = 400
_SAME = 1e-12
_LEAST_LOG_CHANCE = -650

_Outcomes: TypeAlias = dict[np.integer, tuple[np.ndarray, np.ndarray]]
"""Each locus's distinct scores, and their chances."""


class Enumeration:
    """The exact distribution of a finite sum under one pattern of missing calls."""

    def __init__(
        self, total: LogLRDistribution, halves: list[np.ndarray], outcomes: _Outcomes
    ) -> None:
        chain = total.chain
        self._outcomes, self._chain = outcomes, chain
        # The chain is reversible, so the second half can be walked from its far end.
        self._left_values, self._left = self._values_of(halves[0])
        right_values, right = self._values_of(halves[1][::-1])
        if len(halves[0]) and len(halves[1]):
            self._left = self._left @ self._transition(halves[0][-1], halves[1][0])
        right = right / chain.start
        none = np.zeros((1, len(chain.ibd_state)))
        self._right_values = right_values
        self._below = np.vstack([none, right.cumsum(axis=0)])
        self._above = np.vstack([right[::-1].cumsum(axis=0)[::-1], none])

    @classmethod
    def if_small(
        cls, total: LogLRDistribution, pattern: int, most_values: int
    ) -> "Enumeration | None":
        """The enumeration, if neither half can take more than so many values."""
        loci = np.flatnonzero(total.called[pattern])
        if len(loci) > _MOST_LOCI:
            return None
        # A quick look first: merging equal scores seldom leaves a locus under the root of its size.
        fingerprints = np.add.reduceat(total.scores**2, total.starts[:-1])[loci].round(9)
        _, unlike = np.unique(fingerprints, return_index=True)
        if np.log(np.diff(total.starts)[loci[unlike]]).sum() > 4 * math.log(most_values):
            return None
        outcomes: _Outcomes = {}
        for locus in loci:
            own = slice(total.starts[locus], total.starts[locus + 1])
            outcomes[locus] = _merged(
                total.scores[own], total.chances[own][:, total.chain.ibd_state]
            )
        logs = np.cumsum([math.log(len(values)) for values, _ in outcomes.values()])
        halves = np.split(loci, [np.searchsorted(logs, logs[-1] / 2 + 1e-9) if len(loci) else 0])
        smallest = sum(math.log(c[c > 0].min(initial=1)) for _, c in outcomes.values())
        if smallest < _LEAST_LOG_CHANCE or any(_count(h, outcomes) > most_values for h in halves):
            return None
        return cls(total, halves, outcomes)

    def log_tails(self, edges: np.ndarray) -> np.ndarray:
        """(2, edges): the logs of the chances of a sum at most each edge, and above it."""
        distinct, places = np.unique(edges, return_inverse=True)
        tails = np.empty((2, len(distinct)))
        for column, edge in enumerate(distinct):
            cuts = np.searchsorted(self._right_values, edge - self._left_values, side="right")
            tails[:, column] = [
                (self._left * side[cuts]).sum() for side in (self._below, self._above)
            ]
        with np.errstate(divide="ignore"):
            return np.log(tails)[:, places]

    def _values_of(self, loci: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sorted values of a partial sum, and their chances by the state at the last locus."""
        values, chances = np.zeros(1), self._chain.start[None]
        for step, locus in enumerate(loci):
            if step:
                chances = chances @ self._transition(*sorted([loci[step - 1], locus]))
            scores, emitted = self._outcomes[locus]
            product = (chances[:, None] * emitted).reshape(-1, chances.shape[1])
            values, chances = _merged((values[:, None] + scores).ravel(), product)
        return values, chances

    def _transition(self, earlier: int, later: int) -> np.ndarray:
        transition = np.empty((len(self._chain.ibd_state),) * 2)
        fill_transition(
            transition, self._chain.modes, self._chain.decay[earlier + 1 : later + 1].prod()
        )
        return transition


def _merged(values: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(values, kind="stable")
    firsts = np.flatnonzero(np.diff(values[order], prepend=-np.inf) > _SAME)
    return values[order[firsts]], np.add.reduceat(chances[order], firsts)


def _count(loci: np.ndarray, outcomes: _Outcomes) -> int:
    """The most values that a sum of loci can take. Alike loci can be added in any order."""
    alike = Counter(tuple(outcomes[locus][0].round(10)) for locus in loci)
    return math.prod(math.comb(n + len(values) - 1, n) for values, n in alike.items())
