"""Choosing among screens that all keep the bound, by what each would cost."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from kinxr.kernels.scoring.lookup import GROUP_NANOSECONDS
from kinxr.kernels.scoring.penalties import LANE_MOST, LANES, TOTAL_MOST
from kinxr.kernels.scoring.vectors import GROUPS_PER_PASS
from kinxr.models.settings import SCREEN_LOSS
from kinxr.scoring.scorer import Costs

# Strangers' sums are skewed, and differ with their missing calls, so their tail is heavier.
_HEAVIER = 1.1
_ROUND_GROUPS = 20  # what a cut costs
_OWN_STREAM = int.from_bytes(b"screen")

ROUNDS = (np.ones(1), 1.3 ** np.arange(3.0), 1.3 ** np.arange(4.0))
"""The ways to screen: how many times the first round's loci have been drawn after each round."""


@dataclass(frozen=True)
class Aim:
    """The pairs that a screen must keep."""

    threshold: float
    """What their Λ exceeds, or else their sharing."""
    is_of_sharing: bool = False
    spread: float = 1.0
    """The standard deviation of unrelated pairs' Λ, over theory's."""
    seed: int = 0
    loss: float = SCREEN_LOSS
    population: int = 0
    samples: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def total(self) -> float:
        """What the sum of their terms exceeds. A term of sharing has the threshold taken off."""
        return 0.0 if self.is_of_sharing else self.threshold

    def log_loss(self, rounds: np.ndarray) -> np.ndarray:
        """(rounds, 1) logs of the chances of a loss. Most is spent early, where it saves most."""
        shares = 0.4 ** np.arange(len(rounds))
        return np.log(self.loss * shares / shares.sum())[:, None]

    def random(self, purpose: int) -> np.random.Generator:
        """The seed alone would repeat the draws of whoever simulated the genotypes with it."""
        return np.random.default_rng([self.seed, self.population, _OWN_STREAM, purpose])

    def inflation(self, share: np.ndarray) -> np.ndarray:
        """What disequilibrium multiplies a variance by, on a share of the loci."""
        return 1 + (self.spread**2 - 1) * share


class Choice(NamedTuple):
    cost: float
    place: int
    step: float
    """What a unit of the rounded scores stands for."""
    rounds: np.ndarray


def even_blocks(n_loci: int, most: int) -> list[slice]:
    """They ignore the chunks, since which lanes overflow depends on where a block begins."""
    return [slice(first, min(first + most, n_loci)) for first in range(0, n_loci, most)]


def rounded_cuts(cuts: np.ndarray, n_scores: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    """In steps. By Hoeffding's lemma, so much less pays for rounding each score at random."""
    return cuts / step - n_scores * step / 8


class Outlook(NamedTuple):
    """For some (rounds, screens), what an unrelated pair's scores have summed to so far."""

    cut: np.ndarray
    """That which keeps the bound, were scores not rounded."""
    mean: np.ndarray
    variance: np.ndarray
    penalty: np.ndarray
    penalty_variance: np.ndarray
    n_scores: np.ndarray
    n_groups: np.ndarray
    highest: np.ndarray
    """The most that any one score can be."""

    def cheapest(self, rounds: np.ndarray, costs: Costs, preparing: float) -> Choice:
        """``preparing`` is what reading and tables cost, as a share of a round's additions."""
        passes = np.maximum(self.n_groups[-1] / GROUPS_PER_PASS, 1)
        of_pass = self.penalty[-1] / passes + 3 * np.sqrt(self.penalty_variance[-1] / passes)
        steps = np.maximum(np.maximum(of_pass, self.highest[-1]) / (LANE_MOST - 1), 1e-12)
        steps = np.maximum(steps, of_pass * passes / TOTAL_MOST)
        spread = np.sqrt(_HEAVIER * (self.variance / steps**2 + self.n_scores / 6)) + 1e-12
        left = ndtr((self.mean / steps - rounded_cuts(self.cut, self.n_scores, steps)) / spread)
        # A later round adds to a whole strip's totals if any one of them is left.
        wanted = np.vstack([np.ones(len(steps)), 1 - (1 - left[:-1]) ** LANES])
        groups = np.diff(self.n_groups, axis=0, prepend=0) * (wanted + preparing)
        rest = np.minimum(left[-1] * costs.alone, costs.in_tile / 2 + left[-1] * costs.listed)
        cost = GROUP_NANOSECONDS * (groups + _ROUND_GROUPS).sum(axis=0) + rest
        best = int(cost.argmin())
        return Choice(float(cost[best]), best, float(steps[best]), rounds)
