"""The empirical null: how the Λ of unrelated pairs is really spread, and the rates that follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from kinxr.fitting.relatedness import ROBUST, Relatedness
from kinxr.rates.pair_model import PairModel
from kinxr.rates.tails import NoiseFree, Rate

Values = TypeVar("Values", float, np.ndarray)

_FEWEST_PAIRS, _FEWEST_FOR_SHIFT = 150, 50
_LEAST_WIDTH, _LEAST_SHIFT, _STANDARD_ERRORS = 1.03, 0.25, 3
_MILD_WIDTH, _MILD_SKEW, _LEAST_HOMOZYGOSITY = 1.25, 0.15, 0.02
_HEAVY_TAIL = 1.1
# A pair is plainly kin this many standard deviations out, if it shares as fourth-degree kin may.
_KIN_DEVIATE, _KIN_IBD = 4.0, 0.06


@dataclass(frozen=True)
class EmpiricalNull:
    """The Λ of unrelated pairs: in theory, with every call, and as the data depart from that."""

    mean: float
    sd: float
    slope: float
    shift: float = 0.0
    """The observed mean less the theoretical."""
    width: float = 1.0
    """The observed standard deviation over the theoretical."""
    fits: bool = True
    baseline: float = 0.0
    """The robust IBD less that by Λ, in a typical pair. Inbreeding makes it negative."""
    tail_width: float = 0.0
    """The same as ``width`` for the upper tail, if that is clearly heavier."""

    @property
    def stretch(self) -> float:
        return max(self.width, self.tail_width)

    def in_theory(self, edges: Values, means: float | np.ndarray) -> Values | np.ndarray:
        """The values that are as rare in theory as these are in the data, and never rarer.

        ``means`` are the theoretical means on the loci that the pairs share.
        """
        if self.fits:
            return edges
        centres = means * (1 + self.shift / self.mean)
        return np.minimum(edges, means + (edges - centres) / self.stretch)

    def applied_to(self, engine: Any, model: PairModel) -> Callable[[float], Rate]:
        """An engine of false-positive rates that follows the data where theory does not fit."""
        if self.fits:
            return engine
        shares = _shares(engine, model)
        return lambda threshold: engine(self.in_theory(threshold, self.mean * shares))

    def lowering(self, engine: Any, model: PairModel) -> Callable[[float], Rate]:
        """An engine of false-negative rates for kin that score as much lower as these pairs do."""
        shifts = min(self.shift, 0.0) * _shares(engine, model)
        return lambda threshold: engine(threshold - shifts)


def _shares(engine: object, model: PairModel) -> float | np.ndarray:
    """The share of the loci in each pattern of missing calls, or their mean if it takes no more."""
    shares = model.called.mean(axis=1)
    is_by_pattern = isinstance(engine, NoiseFree)
    return shares if is_by_pattern else np.average(shares, weights=model.patterns.weights)


def is_plainly_kin(relatedness: Relatedness, row: int) -> np.ndarray:
    """Which pairs stand far out by Λ, with the robust measure in agreement."""
    deviates, ibd = relatedness.deviates(row), relatedness.ibd(row)
    # Frequencies counted in the same samples lower every pair.
    centre, floor = (min(float(np.median(values)), 0.0) for values in (deviates, ibd))
    stands_out = (deviates > centre + _KIN_DEVIATE) & (ibd > floor + _KIN_IBD)
    return stands_out & (relatedness.ibd(ROBUST) > ibd / 2)


def measure_null(relatedness: Relatedness, row: int) -> EmpiricalNull:
    """The spread of one term. It fits theory unless it is clearly wider or higher."""
    mean, variance, third, slope = relatedness.moments[row].tolist()
    sd = variance**0.5
    if len(relatedness.pairs) >= _FEWEST_PAIRS:
        relatedness = relatedness.only(~is_plainly_kin(relatedness, row))
    if len(relatedness.pairs) < _FEWEST_PAIRS or not mean < 0:
        return EmpiricalNull(mean, sd, slope)
    roots = np.sqrt(relatedness.share)
    drift = float(relatedness.deviates(row) @ roots / relatedness.share.sum())
    residuals = relatedness.deviates(row) - drift * roots
    members = np.unique(relatedness.pairs, return_inverse=True)[1].reshape(-1, 2)
    width = float(residuals.std())
    baseline = float(np.median(relatedness.ibd(ROBUST) - relatedness.ibd(row)))
    noise = np.median(relatedness.robust_noise) * np.sqrt(2 / (members.max() + 1))
    # Families leave the samples no more homozygous than theory says, and populations do.
    is_homozygous = -baseline > max(_LEAST_HOMOZYGOSITY, _STANDARD_ERRORS * noise)
    is_wider = (
        width > _LEAST_WIDTH
        and width**2 - 1 > _STANDARD_ERRORS * _standard_error(residuals**2, members)
        and (is_homozygous or _stretches_both_sides(residuals, third / sd**3))
    )
    by_ratio, robust = (float(relatedness.ibd(own).mean()) for own in (row, ROBUST))
    is_higher = (
        members.max() + 1 >= _FEWEST_FOR_SHIFT
        and drift > max(_LEAST_SHIFT, _STANDARD_ERRORS * _standard_error(residuals, members))
        and robust < by_ratio / 2
    )
    fits = not (is_wider or is_higher)
    # Many small populations put a few of the pairs far out, which the variance hardly shows.
    tail = float(np.quantile(residuals, 0.995)) / (2.576 + 0.939 * max(third / sd**3, 0))
    tail = tail if tail > _HEAVY_TAIL * width else 0.0
    return EmpiricalNull(mean, sd, slope, drift * sd, width, fits, baseline, tail)


def _standard_error(values: np.ndarray, members: np.ndarray) -> float:
    """Of a mean over pairs, which are dependent through the samples they have in common."""
    by_sample = np.bincount(members.ravel(), np.repeat(values - values.mean(), 2))
    return float(np.sqrt((by_sample**2).sum()) / len(values))


def _stretches_both_sides(residuals: np.ndarray, skewness: float) -> bool:
    """Kin too faint to tell one by one widen the spread too, but only above."""
    width = residuals.std()
    low, high = np.quantile(residuals, [0.025, 0.25])
    lower_width = (high - low) / max(1.285 - 0.564 * skewness, 0.5)  # Cornish and Fisher's gap
    is_even = width < _MILD_WIDTH and np.mean((residuals / width) ** 3) < skewness + _MILD_SKEW
    return bool(is_even or lower_width > (1 + min(width, _MILD_WIDTH)) / 2)
