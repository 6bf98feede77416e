"""The mixture that the candidates make likeliest: each class's share, and the shape of them all."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from kinxr.cohorts.glimpse import evenly
from kinxr.fitting.mixture.census import Census
from kinxr.fitting.mixture.components import (
    COMPONENTS,
    DEGREE_OF,
    DEGREES,
    PLAUSIBILITY,
    Inheritance,
    Shape,
)
from kinxr.fitting.mixture.draws import AnyLocus, Draws, draw_pairs
from kinxr.fitting.mixture.shares import Sightings
from kinxr.fitting.mixture.sieve import Sieve
from kinxr.fitting.mixture.surfaces import GRID_KAPPAS, Surfaces
from kinxr.models.settings import SHAPE_DOUBT, WRONG_RECORDS
from kinxr.rates.empirical_null import EmpiricalNull

_LOG_WIDTHS = np.log(2) * np.arange(-3, 4)
_AROUND, _FURTHEST = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [-1, 0], [0, -1]]), 3
_MOST_OF_A_CLASS = 3000
# The draws go mostly to the second and third degrees, which are the hardest to tell apart.
_DRAWN = np.array([1, 2, 3, 8, 5, 2, 1, 2])[DEGREE_OF] * PLAUSIBILITY**0.5
_AFTER = np.array([DEGREES.index(own.after) if own.after else -1 for own in COMPONENTS])
_RATIOS = np.array([own.ratio for own in COMPONENTS])


def by_records(possible: np.ndarray) -> np.ndarray:
    """The factors by which birth years change the priors."""
    return np.where(possible, 1.0, WRONG_RECORDS)


@dataclass(frozen=True)
class Mixture:
    """Arrays follow ``DEGREES``."""

    priors: np.ndarray
    """(points, classes): what the pairs of each really share."""
    shares: np.ndarray
    """Of the pairs whose birth years allow it."""
    shape: Shape

    def chances(self, likelihoods: np.ndarray, possible: np.ndarray) -> np.ndarray:
        """The (pairs, classes) probabilities."""
        joint = likelihoods * self.shares * by_records(possible)
        return joint / joint.sum(axis=1, keepdims=True)

    def kappas(self, surfaces: Surfaces) -> np.ndarray:
        """The (pairs, 3) posterior means."""
        sums = surfaces.averaged((self.priors @ self.shares)[:, None] * GRID_KAPPAS)
        return sums / sums.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Scan:
    """One population's candidates, and how they came to be kept."""

    pairs: np.ndarray
    surfaces: Surfaces
    census: Census
    draws: Draws
    sieve: Sieve

    @functools.cached_property
    def patterns(self) -> np.ndarray:
        return self.census.pattern_of(self.pairs)

    @functools.cached_property
    def is_kept(self) -> np.ndarray:
        """Which draws would be candidates."""
        draws = self.draws
        return (draws.sharing > self.sieve.cuts[draws.level]) & self.sieve.admits(draws.surfaces)

    @functools.cached_property
    def _kept_by_point(self) -> np.ndarray:
        return self.draws.by_point(self.is_kept)

    def seen(self, priors: np.ndarray) -> np.ndarray:
        """The (levels, priors) chances of becoming a candidate."""
        kept, every = self._kept_by_point @ priors
        return kept / every


def simulate(
    locus: AnyLocus,
    inheritance: Inheritance,
    census: Census,
    n_draws: int,
    null: EmpiricalNull,
    key: list[int],
) -> Draws:
    """Pairs of every class, at any width."""
    source = sum(inheritance.priors(Shape(width)) for width in _LOG_WIDTHS[1::2]) @ _DRAWN
    effort = np.sqrt(census.counts.sum(axis=0))
    sizes = n_draws * effort / max(effort.sum(), 1)
    return draw_pairs(locus, source, census.information, sizes, null, np.random.default_rng(key))


def fit_mixture(scan: Scan, inheritance: Inheritance) -> tuple[Mixture, Mixture]:
    """The best mixture, and one that is a standard error wider, which shows what rests on that.

    The width is first sought alone, far and wide. A parabola about it then gives the whole shape.
    """
    from scipy.interpolate import CubicSpline  # slow to load

    fitter = _Fitter(scan, inheritance)

    def heights(shapes: np.ndarray) -> list[float]:
        return [height for _, height in fitter.at(shapes)]

    doubt, logs = np.array(SHAPE_DOUBT), np.linspace(_LOG_WIDTHS[0], _LOG_WIDTHS[-1], 601)
    curve = CubicSpline(_LOG_WIDTHS, heights(np.outer(_LOG_WIDTHS, [1, 0])))
    centre = np.array([softmax(curve(logs) - (logs / doubt[0]) ** 2 / 2) @ logs, 0])
    steps = doubt * [1 / 4, 1]
    middle, wide, high, both, narrow, low = heights(centre + steps * _AROUND)
    slope, twist = np.array([wide - narrow, high - low]) / 2, wide + high - middle - both
    bends = [[2 * middle - wide - narrow, twist], [twist, 2 * middle - high - low]]
    sizes, axes = np.linalg.eigh(bends)
    covariance = np.linalg.inv(axes * sizes.clip(0) @ axes.T + np.diag((steps / doubt) ** 2))
    move = covariance @ (slope - centre * steps / doubt**2)
    best = centre + steps * move / max(np.abs(move).max() / _FURTHEST, 1)
    chosen = np.array([best, best + steps * covariance[0] / covariance[0, 0] ** 0.5])
    (mixture, _), (wider, _) = fitter.at(chosen)
    return mixture, wider


class _Fitter:
    """Fits shares to the candidates. Of a class that has very many, some stand for all."""

    def __init__(self, scan: Scan, inheritance: Inheritance) -> None:
        self._scan, self._inheritance = scan, inheritance
        likeliest = np.fmax(scan.surfaces.scores, -np.inf).argmax(axis=0)
        sizes = np.bincount(likeliest, minlength=1)
        rows = np.concatenate(
            [evenly(np.flatnonzero(likeliest == n), _MOST_OF_A_CLASS) for n in range(len(sizes))]
        )
        self._weights = (sizes / np.bincount(likeliest[rows], minlength=1).clip(1))[likeliest[rows]]
        self._factors = by_records(scan.census.possible)[:, DEGREE_OF]
        self._exposure = (scan.census.counts.sum(axis=1) @ self._factors).clip(WRONG_RECORDS)
        self._surfaces = scan.surfaces.only(rows)
        self._of_pairs = self._factors[scan.patterns[rows]] / self._exposure
        self._means = np.ones((1, len(COMPONENTS)))  # each fit starts from the last

    def at(self, shapes: np.ndarray) -> Iterator[tuple[Mixture, float]]:
        """The best mixture of each shape, and its log posterior."""
        every = [self._inheritance.priors(Shape(*own)) for own in shapes.tolist()]
        likelihoods = np.hsplit(self._surfaces.averaged(np.hstack(every)), len(every))
        for shape, priors, own in zip(shapes.tolist(), every, likelihoods, strict=True):
            seen = self._factors * (self._scan.census.counts @ self._scan.seen(priors))
            sightings = Sightings(
                own * self._of_pairs, np.zeros(1, int), seen.sum(axis=0)[None] / self._exposure,
                self._weights[:, None],
            )  # fmt: skip
            self._means = means = sightings.fit(self._means, self._guess)
            parts = (means / self._exposure).T * np.eye(len(DEGREES))[DEGREE_OF]
            shares = parts.sum(axis=0)
            # Pairs that stand for several tell no more than themselves.
            worth = (len(self._weights) + 1) / (self._weights.sum() + 1)
            height = worth * sightings.log_posterior(means, self._guess(means))
            yield Mixture(priors @ parts / shares, shares, Shape(*shape)), height

    def _guess(self, means: np.ndarray) -> np.ndarray:
        any_number = self._scan.census.counts.sum() + 1
        return np.where(_AFTER < 0, any_number, _RATIOS * (means[:, _AFTER] + 1))
