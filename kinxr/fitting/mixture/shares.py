"""How many pairs each class has, from the candidates that a scan kept, in one or many cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kinxr.models.settings import PRIOR_PAIRS

_MOST_STEPS, _TOLERANCE = 50, 0.003


@dataclass(frozen=True)
class Sightings:
    """Pairs arise from each class as a Poisson process, and some of them are seen."""

    likelihoods: np.ndarray
    """(pairs, classes), in order of cell."""
    starts: np.ndarray
    """The first pair of each cell. None is empty, unless there is only one."""
    seen: np.ndarray
    """(cells, classes): the chance that a pair becomes a candidate."""
    weights: np.ndarray | float = 1.0
    """(pairs, 1): for how many candidates each stands."""

    def chances(self, means: np.ndarray) -> np.ndarray:
        """(pairs, classes), if each cell expects so many pairs of each class."""
        sizes = np.diff(self.starts, append=len(self.likelihoods))
        joint = self.likelihoods * np.repeat(means, sizes, axis=0)
        return joint / joint.sum(axis=1, keepdims=True)

    def sums(self, values: np.ndarray) -> np.ndarray:
        values = values * self.weights
        return np.add.reduceat(values, self.starts) if len(self.starts) > 1 else values.sum(0)[None]

    def overlaps(self, chances: np.ndarray) -> np.ndarray:
        """(cells, classes, classes): the summed products of a pair's chances."""
        if len(self.starts) == 1:
            return (chances.T @ (chances * self.weights))[None]
        return np.stack([self.sums(chances * own[:, None]) for own in chances.T], axis=1)

    def improved(self, means: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """A step of EM and then one of Newton's, under a weak gamma prior that peaks at a guess."""
        exposure = self.seen + PRIOR_PAIRS / guess
        means = (self.sums(self.chances(means)) + PRIOR_PAIRS) / exposure
        chances = self.chances(means)
        slope = self.sums(chances) + PRIOR_PAIRS - means * exposure
        curvature = self.overlaps(chances) + PRIOR_PAIRS * np.eye(means.shape[1])
        change = np.linalg.solve(curvature, slope[..., None])[..., 0]
        return means * (1 + change / np.maximum(-change.min(axis=1, keepdims=True) / 0.7, 1))

    def fit(self, start: np.ndarray, guess: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The (cells, classes) expected numbers of pairs that are likeliest."""
        means = start
        for _ in range(_MOST_STEPS):
            before, means = means, self.improved(means, guess(means))
            change, pairs = np.abs(means / before - 1), means * self.seen
            if (change * np.sqrt(pairs + PRIOR_PAIRS)).max() < _TOLERANCE:  # in standard errors
                break
        return means

    def log_posterior(self, means: np.ndarray, guess: np.ndarray) -> float:
        """Of one cell, up to a constant."""
        prior = PRIOR_PAIRS * (np.log(means / guess) - means / guess)
        return float(
            self.sums(np.log(self.likelihoods @ means.T)).sum() + (prior - means * self.seen).sum()
        )

    def variances(self, means: np.ndarray) -> np.ndarray:
        """(cells, classes): of the numbers that there really are, seen or not.

        Each pair's class is in doubt, and so are the means, whose information is Louis's.
        """
        chances, unit = self.chances(means), np.eye(means.shape[1])
        overlaps = self.overlaps(chances)
        given = (self.sums(chances) + means * (1 - self.seen))[..., None] * unit - overlaps
        total = given + given @ np.linalg.solve(overlaps + PRIOR_PAIRS * unit, given)
        return total.diagonal(axis1=1, axis2=2).clip(0)
