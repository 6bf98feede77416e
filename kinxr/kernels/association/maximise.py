"""Maximising one variant's likelihood: quasi-Newton steps, with Newton's and EM's as safeguards."""

import math

import numpy as np

from kinxr.kernels.association import additive
from kinxr.kernels.association.cholesky import cholesky, solve
from kinxr.kernels.association.mixture import (
    BINARY,
    COUNT,
    Evaluation,
    Regression,
    evaluate,
    information,
    variance_of,
)
from kinxr.kernels.dense import add_scaled, assign, dot, project
from kinxr.kernels.jit import jit

CONVERGED, STUCK = range(2)
_MOST_STEPS = 300
_CHEAP_STEPS = 5
_LONGEST_STEP = 3.0
_LEAST_LOG_SIGMA = -14.0


@jit
def _climb_at(
    model: Regression, weights: np.ndarray, coding: np.ndarray, theta: np.ndarray, at: Evaluation
) -> tuple[float, np.ndarray, bool]:
    """As ``evaluate``, by the additive routines where they apply, and whether they did."""
    if model.family < COUNT and coding.shape == (1, 3) and _is_additive(coding[0]):
        p, gradient = len(model.design), np.zeros(len(theta))
        additive.set_levels(at.scratch[0], model.offset, theta, model.design)
        if model.family == BINARY:
            loglik, gradient[p] = additive.binary_gradient(model.y, weights, theta[p], at.scratch)
        else:
            variance = variance_of(model, theta)
            loglik, gradient[p], spread = additive.normal_gradient(
                model.y, weights, theta[p], variance, at.scratch
            )
            if model.sigma == 0:
                gradient[-1] = spread
        if math.isfinite(loglik):
            project(model.design, at.scratch[1], gradient)
            return loglik, gradient, True
    loglik, gradient = evaluate(model, weights, coding, theta, at)
    return loglik, gradient, False


@jit
def _is_additive(codes: np.ndarray) -> bool:
    return codes[0] == 0 and codes[1] == 1 and codes[2] == 2


@jit
def _observed_information(
    model: Regression, coding: np.ndarray, theta: np.ndarray, at: Evaluation, is_additive: bool
) -> np.ndarray:
    if not is_additive:
        return information(model, coding, theta, at, 1.0)
    out, beta = np.zeros((len(theta), len(theta))), theta[len(model.design)]
    if model.family == BINARY:
        additive.binary_information(model.design, at.scratch, out)
    else:
        variance = variance_of(model, theta)
        additive.normal_information(model.design, beta, variance, at.scratch, out)
    return out


@jit
def maximise(
    model: Regression,
    weights: np.ndarray,
    coding: np.ndarray,
    theta: np.ndarray,
    metric: np.ndarray,
    at: Evaluation,
) -> tuple[float, np.ndarray, int]:
    """Move ``theta`` to the maximum. Return it, the information's factor, and the outcome.

    The first steps take ``metric``, a Cholesky factor, for the information, unless it is empty.
    """
    # The last step's gain. It leaves standard errors right to five digits or more.
    tolerance = min(1e-14 * len(model.y) * max(len(model.y), 200), 1e-6)
    loglik, gradient, is_additive = _climb_at(model, weights, coding, theta, at)
    factor, cheap_steps, gain = metric, _CHEAP_STEPS if len(metric) else 0, np.inf
    for _ in range(_MOST_STEPS):
        step, concave = gradient, True
        if cheap_steps > 0:
            step, last_gain = solve(factor, gradient), gain
            gain = dot(step, gradient)
            cheap_steps = cheap_steps - 1 if tolerance < gain < 0.1 * last_gain else 0
        if cheap_steps == 0:
            factor, concave = cholesky(_observed_information(model, coding, theta, at, is_additive))
            if not concave:
                evaluate(model, weights, coding, theta, at)
                factor = cholesky(information(model, coding, theta, at, 0.0))[0]
            step = solve(factor, gradient)
            gain = dot(step, gradient)
        if cheap_steps == 0 and not gain > tolerance:
            collapsed = model.sigma == 0 and (factor[-1, -1] == 0 or theta[-1] < _LEAST_LOG_SIGMA)
            if collapsed or not (concave and math.isfinite(gain + loglik)):
                break
            add_scaled(theta, 1.0, step)
            return loglik + gain / 2, factor, CONVERGED

        longest = 0.0
        for change in step:
            longest = max(longest, abs(change))
        # EM's steps are short, so they are lengthened for as long as that helps.
        start, before = theta.copy(), loglik
        length = min(1.0, _LONGEST_STEP / longest)
        growing = not concave
        for _ in range(40):
            assign(theta, start)
            add_scaled(theta, length, step)
            reached = loglik
            loglik, gradient, is_additive = _climb_at(model, weights, coding, theta, at)
            if growing and loglik > reached and 2 * length * longest < _LONGEST_STEP:
                length *= 2
            elif loglik >= before - 1e-12 * abs(before):
                break
            else:
                length, growing, cheap_steps = length / 2, False, 0
    return loglik, factor, STUCK
