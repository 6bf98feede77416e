"""One variant's likelihood, the product over samples of Σ_g q_g f(y | g), and its derivatives.

Samples lie along the last axis. The parameters are the coefficients of the design's rows, then
those of the coding's rows, then log σ if it is estimated.
"""

import math
from typing import NamedTuple

import numpy as np

from kinxr.kernels.dense import (
    add_combination,
    add_scaled,
    add_up,
    assign,
    dot,
    exp,
    project,
    sum_logs,
    weighted_gram,
)
from kinxr.kernels.jit import jit

NORMAL, BINARY, COUNT, EVENTS = range(4)
"""The last is a count of 0 or 1 whose offset is a cumulative hazard."""
_FAR = 300.0  # the largest log whose odds can be multiplied by others without overflow


class Regression(NamedTuple):
    """A trait and its covariates."""

    family: int
    y: np.ndarray
    design: np.ndarray
    """(coefficients, samples)."""
    offset: np.ndarray
    """The part of each sample's linear predictor that is not estimated."""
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


@jit
def on_dosages(model: Regression, doses: np.ndarray) -> tuple[Regression, np.ndarray, np.ndarray]:
    """The model, weights and coding of a plain regression on (effects, samples) mean codes."""
    p, n = model.design.shape
    design = np.empty((p + len(doses), n))
    for j in range(len(design)):
        assign(design[j], model.design[j] if j < p else doses[j - p])
    plain = Regression(model.family, model.y, design, model.offset, model.sigma)
    return plain, np.ones((1, n)), np.zeros((0, 1))


@jit
def _far_density(family: int, y: float, linear: float) -> tuple[float, float]:
    """log f and the residual, where odds or rates are too extreme to be multiplied."""
    if family >= COUNT:
        mean = math.exp(min(linear, 2 * _FAR))
        return y * linear - mean, y - mean
    sign = 2 * y - 1
    tail = math.exp(-abs(linear))
    miss = (tail if sign * linear > 0 else 1.0) / (1 + tail)
    return min(sign * linear, 0.0) - math.log1p(tail), sign * miss


@jit
def _weigh_states(
    model: Regression, weights: np.ndarray, coding: np.ndarray, theta: np.ndarray, at: Evaluation
) -> float:
    """Set the residuals and each state's q·f, up to a factor per sample, whose logs are summed.

    Those logs are left in the second row of the scratch, but for the share of σ.
    """
    y, n, variance = model.y, len(model.y), variance_of(model, theta)
    linear, peak, odds = at.scratch[0], at.scratch[1], at.scratch[2]
    assign(linear, model.offset)
    add_combination(linear, theta, model.design)
    effects = np.zeros(len(weights))
    add_combination(effects, theta[len(model.design) :], coding)
    far = False
    if model.family != NORMAL:
        for i in range(n):
            odds[i] = exp(linear[i])
            far |= abs(linear[i]) > _FAR
        for g in range(len(effects)):
            far |= abs(effects[g]) > _FAR
    in_logs = far or model.family != BINARY
    peak.fill(-np.inf if in_logs else 0.0)
    for g in range(len(weights)):
        q, joint, residual, effect = weights[g], at.responsibility[g], at.residual[g], effects[g]
        ratio = math.exp(min(effect, _FAR))
        if not in_logs:
            for i in range(n):
                control = 1 / (1 + odds[i] * ratio)
                case = odds[i] * ratio * control
                joint[i] = q[i] * (case if y[i] > 0 else control)
                residual[i] = control if y[i] > 0 else -case
            continue
        if far:
            for i in range(n):
                joint[i], residual[i] = _far_density(model.family, y[i], linear[i] + effect)
        elif model.family == NORMAL:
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
    if not in_logs:
        return 0.0
    for g in range(len(weights)):
        q, joint = weights[g], at.responsibility[g]
        for i in range(n):
            joint[i] = q[i] * exp(joint[i] - peak[i])
    return add_up(peak) - 0.5 * n * math.log(variance)


@jit
def sample_logliks(
    model: Regression, weights: np.ndarray, coding: np.ndarray, theta: np.ndarray, at: Evaluation
) -> np.ndarray:
    """Each sample's share of the log likelihood that ``evaluate`` gives."""
    _weigh_states(model, weights, coding, theta, at)
    logliks, log_sigma = np.zeros(len(model.y)), 0.5 * math.log(variance_of(model, theta))
    for g in range(len(weights)):
        add_scaled(logliks, 1.0, at.responsibility[g])
    for i in range(len(logliks)):
        logliks[i] = math.log(logliks[i]) + at.scratch[1, i] - log_sigma
    return logliks


@jit
def evaluate(
    model: Regression, weights: np.ndarray, coding: np.ndarray, theta: np.ndarray, at: Evaluation
) -> tuple[float, np.ndarray]:
    """The log likelihood, less the terms that hold no parameter, and its gradient."""
    n, p, variance = len(model.y), len(model.design), variance_of(model, theta)
    loglik = _weigh_states(model, weights, coding, theta, at)

    total, pull, terms = at.scratch[1], at.scratch[2], at.scratch[3]
    total.fill(0.0)
    for g in range(len(weights)):
        add_scaled(total, 1.0, at.responsibility[g])
    loglik += sum_logs(total)
    for i in range(n):
        total[i], pull[i] = 1 / total[i], 0.0
    gradient, squares, precision = np.zeros(len(theta)), 0.0, 1 / variance
    for g in range(len(weights)):
        share, residual = at.responsibility[g], at.residual[g]
        for i in range(n):
            share[i] *= total[i]
            terms[i] = share[i] * residual[i] * precision
            pull[i] += terms[i]
        state_pull, squares = add_up(terms), squares + dot(terms, residual)
        for j in range(len(coding)):
            gradient[p + j] += coding[j, g] * state_pull
    project(model.design, pull, gradient)
    if model.sigma == 0:
        gradient[-1] = squares - n
    return loglik, gradient


@jit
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
    bends, spreads = at.scratch[4], at.scratch[5]

    # One pass serves the whole design, and one each further parameter. `bends` is the information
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
            for i in range(n):
                score = residual[i] * precision
                varying = lost * (score * (residual[i] if is_spread else code) - mean_score[i])
                known = code * precision * curvature(family, y[i] - residual[i])
                bends[i] = share[i] * ((2 * lost * score if is_spread else known) - score * varying)
                spreads[i] = share[i] * score * residual[i] * (2 - varying)
            add_scaled(row, 1.0, bends)
            state_total = add_up(bends)
            for j in range(min(len(coding), parameter - p + 1)):
                out[parameter, p + j] += coding[j, g] * state_total
            if is_spread:
                out[parameter, parameter] += add_up(spreads)
        if parameter < p:
            weighted_gram(model.design, row, out)
        else:
            project(model.design, row, out[parameter])
    return out
