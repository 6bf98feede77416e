"""The distributions that a trait can have, given its linear predictor.

A new family is a class here, its name in ``FAMILIES``, and its density in the mixture kernel.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from kinxr.kernels.association import mixture


class Standardised(NamedTuple):
    """A trait as the kernels see it, ``(trait - centre) / scale``, and where its fit starts."""

    y: np.ndarray
    centre: float
    scale: float
    offset: np.ndarray
    start: np.ndarray


class Family(ABC):
    """All that depends on a trait's distribution, outside the kernels."""

    name: ClassVar[str]
    code: ClassVar[int]
    """Its case in the kernels."""
    has_sigma: ClassVar[bool] = False
    has_cases: ClassVar[bool] = False
    can_separate: ClassVar[bool] = True
    """Whether the likelihood can rise for ever along an effect, so that Firth's fit is needed."""
    is_bernoulli: ClassVar[bool] = False
    """Whether the mean settles the whole distribution, so that residuals need no checking."""

    @abstractmethod
    def link(self, mean: float) -> float:
        """The linear predictor that gives a mean."""

    @abstractmethod
    def variance(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variance in units of σ², and its slope along the linear predictor."""

    @abstractmethod
    def constants(self, y: np.ndarray) -> np.ndarray:
        """Each sample's share of log f that holds no parameter, which the kernels leave out."""

    def impossible(self, values: np.ndarray) -> np.ndarray:
        """Which values such a trait cannot take. A missing one is not among them."""
        return np.zeros(len(values), dtype=bool)

    def is_perfect(self, loglik: float) -> bool:
        """Whether a fit leaves nothing to explain."""
        return False

    def standardise(
        self,
        y: np.ndarray,
        offset: np.ndarray,
        design: np.ndarray,
        intercept: float | None,
        sigma: float | None,
    ) -> Standardised | None:
        """Given an orthonormal design and any fixed parameters. None if nothing is left of y."""
        start = np.zeros(len(design))
        if intercept is None:
            start[0] = (
                self.link(y.mean()) - np.log(np.exp(offset - offset.max()).mean()) - offset.max()
            )
        return Standardised(y, 0.0, 1.0, offset + (intercept or 0), start)


class Normal(Family):
    name, code = "normal", mixture.NORMAL
    has_sigma, can_separate = True, False

    def link(self, mean: float) -> float:
        return mean

    def variance(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(linear), np.zeros_like(linear)

    def constants(self, y: np.ndarray) -> np.ndarray:
        return np.full(len(y), -np.log(2 * np.pi) / 2)

    def standardise(
        self,
        y: np.ndarray,
        offset: np.ndarray,
        design: np.ndarray,
        intercept: float | None,
        sigma: float | None,
    ) -> Standardised | None:
        y = y - offset
        centre = y.mean() if intercept is None else intercept
        fitted = design @ (y - centre) / len(y)
        scale = sigma or float(np.sqrt(np.mean((y - centre - fitted @ design) ** 2)))
        if scale < 1e-7 * y.std():
            return None
        log_sigma = [0.0] if sigma is None else []
        start = np.concatenate([fitted / scale, log_sigma])
        return Standardised((y - centre) / scale, centre, scale, np.zeros(len(y)), start)


class Binary(Family):
    name, code = "binary", mixture.BINARY
    is_bernoulli = has_cases = True

    def link(self, mean: float) -> float:
        return special.logit(mean)

    def variance(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds = np.exp(linear)
        variance = odds / (1 + odds) ** 2
        return variance, variance * (1 - odds) / (1 + odds)

    def constants(self, y: np.ndarray) -> np.ndarray:
        return np.zeros(len(y))

    def is_perfect(self, loglik: float) -> bool:
        return loglik > -1e-3


class Count(Family):
    name, code = "count", mixture.COUNT

    def link(self, mean: float) -> float:
        return np.log(mean)

    def variance(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.exp(linear)
        return mean, mean

    def constants(self, y: np.ndarray) -> np.ndarray:
        return -special.gammaln(y + 1)

    def impossible(self, values: np.ndarray) -> np.ndarray:
        return (values < 0) | (values % 1 > 0)


class Survival(Count):
    """Whether an event happened is a count, whose offset is the log of the baseline hazard."""

    name, code = "survival", mixture.EVENTS
    has_cases, can_separate = True, False


NORMAL, BINARY, SURVIVAL = Normal(), Binary(), Survival()
BY_NAME: dict[str, Family] = {family.name: family for family in (NORMAL, BINARY, Count())}
