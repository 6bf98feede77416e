"""The threshold at which a rate meets a target."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logsumexp

from kinxr.messages import KinxrError
from kinxr.rates.monte_carlo import MonteCarlo, Simulation
from kinxr.rates.pair_model import Summable
from kinxr.rates.tails import NoiseFree, Rate, TailQuery

EXPECTED_FALSE_PAIRS = 0.01
_PRECISION = 1e-4
_ESCAPE = 1e7


def best_engine(
    pair_model: Summable, query: TailQuery, method: str, simulation: Simulation
) -> Callable[[float], Rate]:
    """The most accurate way to answer a query: noise-free, unless the test is a mixture."""
    if query.ratio.is_mixture:
        return MonteCarlo(pair_model, query, simulation)
    return NoiseFree(pair_model, query, method)


def pooled(
    engines: Sequence[Callable[[float], Rate]], sizes: Sequence[float]
) -> Callable[[float], Rate]:
    """The rate over the comparisons of several populations."""

    def rate(threshold: float) -> Rate:
        rates = [engine(threshold) for engine in engines]
        logs = np.array([rate.log for rate in rates]) + np.log(np.divide(sizes, sum(sizes)))
        return Rate(min(float(logsumexp(logs)), 0.0), rates[logs.argmax()].method)

    return rate


def find_threshold(
    rate: Callable[[float], Rate], above: bool, target: float, floor: float = -np.inf
) -> float:
    """The most lenient threshold at which a rate is at most the target, to within 1e-4.

    That is the lowest, and at least ``floor``, for the rate ``above`` a threshold, and otherwise
    the highest. It is infinite if no threshold is enough, or if every one is.
    """
    sign = 1.0 if above else -1.0

    def excess(x: float) -> float:
        return max(rate(sign * x).log - np.log(target), -1e3)

    near = floor if floor > -np.inf else 0.0
    near_excess = excess(near)
    if near_excess <= 0 and floor > -np.inf:
        return floor
    # Against its own denominator, a ratio is above x with a chance of at most exp(-x).
    step = max(-np.log(target) - near, 1.0) * (1 if near_excess > 0 else -1)
    while ((far_excess := excess(near + step)) > 0) == (near_excess > 0):
        near, near_excess, step = near + step, far_excess, 2 * step
        if abs(near) > _ESCAPE:
            return sign * np.sign(step) * np.inf
    return sign * _first_passing(excess, *sorted([(near, near_excess), (near + step, far_excess)]))


def stated_threshold(rate: Callable[[float], Rate], fpr: float, floor: float) -> float:
    """The threshold for an FPR, rounded up as it is printed, so that it can be reused."""
    return rounded_up(find_threshold(rate, True, fpr, floor))


def rounded_up(threshold: float) -> float:
    return float(np.ceil(100 * threshold) / 100)


def as_fitted(rate: float) -> float:
    """A rate to the two digits that a fitted model can support."""
    return float(f"{rate:.2g}")


def _first_passing(
    excess: Callable[[float], float], failing: tuple[float, float], passing: tuple[float, float]
) -> float:
    """The lowest x whose excess is at most 0, by false position with a bisection when it stalls.

    The excess may be a staircase, and unlike a root the answer must be a point that passes.
    """
    widths = [np.inf] * 3
    while (width := passing[0] - failing[0]) > _PRECISION:
        share = 0.5 if width > widths[-3] / 2 else failing[1] / (failing[1] - passing[1])
        x = failing[0] + float(np.clip(share * width, _PRECISION / 2, width - _PRECISION / 2))
        point = (x, excess(x))
        failing, passing = (point, passing) if point[1] > 0 else (failing, point)
        widths.append(width)
    return passing[0]


def reachable_threshold(
    rate: Callable[[float], Rate], query: TailQuery, target: float, floor: float
) -> float:
    """The threshold for a target, or an error if only a test that decides nothing would meet it."""
    threshold = find_threshold(rate, query.above, target, floor)
    name = "FPR" if query.above else "FNR"
    inward = -2 * _PRECISION if query.above else 2 * _PRECISION
    is_hopeless = threshold == (np.inf if query.above else -np.inf)
    if query.above and np.isfinite(threshold):
        found = rate(threshold)
        is_hopeless = found.log == -np.inf or found.status == "upper bound"
    if is_hopeless:
        least = rate(float(np.clip(threshold + inward, -_ESCAPE, _ESCAPE))).log
        raise KinxrError(
            f"These loci cannot reach an {name} of {target:g} for {query.ratio}: the lowest at "
            f"which any pair passes is {_exp_text(least)}. Use more loci, or a higher {name}."
        )
    return threshold


def _exp_text(log: float) -> str:
    exponent, fraction = divmod(log / np.log(10), 1)
    return f"{10**fraction:.2f}e{exponent:.0f}"
