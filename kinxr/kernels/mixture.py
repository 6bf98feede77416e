"""Maximising one variant's likelihood, the product over samples of Σ_g q_g f(y | g).

Samples lie along the last axis. The parameters are the coefficients of the design's rows, then
those of the coding's rows, then log σ if it is estimated.
"""

import math
from typing import NamedTuple

import numpy as np

from kinxr.kernels import additive
from kinxr.kernels.dense import (
    add_combination,
    add_scaled,
    assign,
    cholesky,
    dot,
    exp,
    project,
    solve,
    sum_logs,
    weighted_gram,
)
from kinxr.kernels.jit import jit, simd_jit

NORMAL, BINARY, COUNT = range(3)
CONVERGED, STUCK = range(2)

_MOST_STEPS = 300
_CHEAP_STEPS = 5
_LONGEST_STEP = 3.0
_LEAST_LOG_SIGMA = -14.0


class Regression(NamedTuple):
    """A trait and its covariates."""

    family: int
    y: np.ndarray
    design: np.ndarray
    """(coefficients, samples)."""
    offset: float
    sigma: float
    """The standard deviation: 1 unless the trait is normal, and 0 if it is to be estimated."""


class Evaluation(NamedTuple):
    """What ``evaluate`` leaves behind, so that nothing is allocated per step."""

    responsibility: np.ndarray
    residual: np.ndarray
    """(states, samples): the trait less its mean in each state."""
    scratch: np.ndarray


@jit
def new_evaluation(n_states: int, n_samples: int) -> Evaluation:
    shape = (n_states, n_samples)
    return Evaluation(np.empty(shape), np.empty(shape), np.empty((7, n_samples)))


@jit
def variance_of(model: Regression, theta: np.ndarray) -> float:
    return model.sigma**2 if model.sigma > 0 else math.exp(2 * theta[-1])


@jit
def curvature(family: int, mean: float) -> float:
    """The variance that a mean implies, in units of σ²."""
    return 1.0 if family == NORMAL else mean * (1 - mean) if family == BINARY else mean


@simd_jit
def _weigh_states(
    model: Regression, weights: np.ndarray, effects: np.ndarray, variance: float, at: Evaluation
) -> float:
    """Set the residuals and each state's q·f, up to a factor per sample, whose logs are summed."""
    y, n = model.y, len(model.y)
    linear, peak, odds = at.scratch[0], at.scratch[1], at.scratch[2]
    if model.family != NORMAL:
        for i in range(n):
            odds[i] = exp(min(max(linear[i], -300.0), 300.0))
    peak.fill(-np.inf)
    for g in range(len(weights)):
        q, joint, residual, effect = weights[g], at.responsibility[g], at.residual[g], effects[g]
        ratio = math.exp(min(max(effect, -300.0), 300.0))
        if model.family == BINARY:
            for i in range(n):
                control = 1 / (1 + odds[i] * ratio)
                case = odds[i] * ratio * control
                joint[i] = q[i] * (case if y[i] > 0 else control)
                residual[i] = control if y[i] > 0 else -case
            continue
        if model.family == NORMAL:
            factor = -0.5 / variance
            for i in range(n):
                residual[i] = y[i] - linear[i] - effect
                joint[i] = factor * residual[i] * residual[i]
        else:
            for i in range(n):
                residual[i] = y[i] - odds[i] * ratio
                joint[i] = y[i] * (linear[i] + effect) - odds[i] * ratio
        for i in range(n):
            peak[i] = joint[i] if (q[i] > 0) & (joint[i] > peak[i]) else peak[i]
    if model.family == BINARY:
        return 0.0
    for g in range(len(weights)):
        q, joint = weights[g], at.responsibility[g]
        for i in range(n):
            joint[i] = q[i] * exp(joint[i] - peak[i])
    total = -0.5 * n * math.log(variance)
    for i in range(n):
        total += peak[i]
    return total


@simd_jit
def evaluate(
    model: Regression, weights: np.ndarray, coding: np.ndarray, theta: np.ndarray, at: Evaluation
) -> tuple[float, np.ndarray]:
    """The log likelihood, less the terms that hold no parameter, and its gradient."""
    n, p, variance = len(model.y), len(model.design), variance_of(model, theta)
    at.scratch[0].fill(model.offset)
    add_combination(at.scratch[0], theta, model.design)
    effects = np.zeros(len(weights))
    add_combination(effects, theta[p:], coding)
    loglik = _weigh_states(model, weights, effects, variance, at)

    total, pull = at.scratch[1], at.scratch[2]
    total.fill(0.0)
    for g in range(len(weights)):
        add_scaled(total, 1.0, at.responsibility[g])
    loglik += sum_logs(total)
    for i in range(n):
        total[i], pull[i] = 1 / total[i], 0.0
    gradient, squares, precision = np.zeros(len(theta)), 0.0, 1 / variance
    for g in range(len(weights)):
        share, residual, state_pull = at.responsibility[g], at.residual[g], 0.0
        for i in range(n):
            share[i] *= total[i]
            term = share[i] * residual[i] * precision
            pull[i] += term
            state_pull += term
            squares += term * residual[i]
        for j in range(len(coding)):
            gradient[p + j] += coding[j, g] * state_pull
    project(model.design, pull, gradient)
    if model.sigma == 0:
        gradient[-1] = squares - n
    return loglik, gradient


@simd_jit
def information(
    model: Regression, coding: np.ndarray, theta: np.ndarray, at: Evaluation, lost: float
) -> np.ndarray:
    """The lower triangle of the information at the last point evaluated.

    With ``lost`` 1 it is the observed information: that of known genotypes, less the variance of
    their scores. With 0 it is the former alone, and Newton's step becomes EM's.
    """
    n, p, n_states = len(model.y), len(model.design), len(at.residual)
    precision, y, family = 1 / variance_of(model, theta), model.y, model.family
    out = np.zeros((len(theta), len(theta)))
    row, pull, centre = at.scratch[0], at.scratch[2], at.scratch[3]

    # One pass serves the whole design, and one each further parameter. `bend` is the information
    # between that parameter and a sample's mean in one state.
    for parameter in range(p - 1, len(theta)):
        is_spread = parameter == p + len(coding)
        is_coded = parameter >= p and not is_spread
        if parameter >= p:
            centre.fill(0.0)
            for g in range(n_states):
                share, residual = at.responsibility[g], at.residual[g]
                code = coding[parameter - p, g] if is_coded else 0.0
                for i in range(n):
                    lever = residual[i] if is_spread else code
                    centre[i] += share[i] * residual[i] * precision * lever
        mean_score = centre if parameter >= p else pull
        row.fill(0.0)
        for g in range(n_states):
            share, residual = at.responsibility[g], at.residual[g]
            code = coding[parameter - p, g] if is_coded else 1.0
            state_total = spread_total = 0.0
            for i in range(n):
                score = residual[i] * precision
                varying = lost * (score * (residual[i] if is_spread else code) - mean_score[i])
                known = code * precision * curvature(family, y[i] - residual[i])
                bend = share[i] * ((2 * lost * score if is_spread else known) - score * varying)
                row[i] += bend
                state_total += bend
                spread_total += share[i] * score * residual[i] * (2 - varying)
            for j in range(min(len(coding), parameter - p + 1)):
                out[parameter, p + j] += coding[j, g] * state_total
            if is_spread:
                out[parameter, parameter] += spread_total
        if parameter < p:
            weighted_gram(model.design, row, out)
        else:
            project(model.design, row, out[parameter])
    return out


@jit
def _climb_at(
    model: Regression, weights: np.ndarray, coding: np.ndarray, theta: np.ndarray, at: Evaluation
) -> tuple[float, np.ndarray, bool]:
    """As ``evaluate``, by the additive routines where they apply, and whether they did."""
    if model.family != COUNT and coding.shape == (1, 3) and _is_additive(coding[0]):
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
        additive.normal_information(model.y, model.design, beta, variance, at.scratch, out)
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
