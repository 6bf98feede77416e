"""The score test of a variant, which needs only the fit without it."""

import math
from typing import NamedTuple

import numpy as np

from kinxr.kernels.association.cholesky import solve
from kinxr.kernels.association.mixture import (
    BINARY,
    EVENTS,
    Evaluation,
    Regression,
    curvature,
    variance_of,
)
from kinxr.kernels.association.saddlepoint import cumulants, log_two_sided
from kinxr.kernels.dense import add_combination, add_scaled, add_up, assign, dot, project
from kinxr.kernels.jit import jit

_COLLINEAR = 1e-8
LEAST_VARIATION, LEAST_SIGNAL = 0.1, 1e-3
"""Sums of squares, in copies, below which a variant does not vary."""


class NullFit(NamedTuple):
    """The regression on covariates alone."""

    theta: np.ndarray
    loglik: float
    factor: np.ndarray
    """The Cholesky factor of the information about the design's coefficients."""
    pull: np.ndarray
    """Each sample's score for its own mean."""
    bend: np.ndarray
    """Each sample's information about its own mean."""
    mean: np.ndarray
    spread: np.ndarray
    """The standard deviation of each sample's ``pull``."""
    excess: np.ndarray
    """How far the square of each sample's ``pull`` exceeds its variance."""


@jit
def _is_settled(model: Regression) -> bool:
    """Whether a sample's mean gives its whole distribution."""
    return model.family in (BINARY, EVENTS)


@jit
def describe_null(
    model: Regression,
    theta: np.ndarray,
    loglik: float,
    factor: np.ndarray,
    at: Evaluation,
    shape: np.ndarray,
) -> NullFit:
    """Gather what score tests need, just after the null model was evaluated at its maximum.

    Unless the means settle them, the residuals' standard deviations are proportional to ``shape``.
    """
    n, p, precision = len(model.y), len(model.design), 1 / variance_of(model, theta)
    pull, bend, mean, spread, excess = (
        np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n),
    )  # fmt: skip
    residual = at.residual[0]
    for i in range(n):
        pull[i], mean[i] = residual[i] * precision, model.y[i] - residual[i]
        bend[i] = curvature(model.family, mean[i]) * precision
    for i in range(n):
        spread[i] = pull[i] / shape[i]
    scale = math.sqrt(dot(spread, spread) / max(n - p, 1))
    for i in range(n):
        spread[i] = math.sqrt(bend[i]) if _is_settled(model) else scale * shape[i]
        excess[i] = pull[i] ** 2 - spread[i] ** 2
    own_factor = np.zeros((p, p))
    for j in range(p):
        assign(own_factor[j], factor[j, :p])
    return NullFit(theta, loglik, own_factor, pull, bend, mean, spread, excess)


@jit
def moments(weights: np.ndarray, codes: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    """Each sample's mean and variance of a value per state."""
    mean.fill(0.0)
    variance.fill(0.0)
    for g in range(len(weights)):
        row, code = weights[g], codes[g]
        if code != 0:
            for i in range(len(mean)):
                mean[i] += code * row[i]
                variance[i] += code * code * row[i]
    for i in range(len(mean)):
        variance[i] -= mean[i] * mean[i]


@jit
def sums_of_squares(mean: np.ndarray, variance: np.ndarray) -> tuple[float, float, float]:
    """The sum of the means, of their squared deviations, and of the variances."""
    total, squares, doubt = add_up(mean), dot(mean, mean), add_up(variance)
    return total, max(squares - total * total / len(mean), 0.0), max(doubt, 0.0)


@jit
def _variance_from_depth(
    null: NullFit, doubt: np.ndarray, is_loosened: bool, firmness: np.ndarray
) -> float:
    """What the score's variance gains when samples with large residuals have firmer calls.

    A dosage's variance is the genotype's less the call's own. The gain counts only where it
    exceeds its standard error, so it is zero for certain calls and small at even depth.
    Carriers have looser calls, so a loss comes with any large score. It counts only if other
    variants show one too, and then only as far as it is beyond doubt.
    """
    mean_doubt = max(add_up(doubt), 0.0) / len(doubt)
    for i in range(len(doubt)):
        firmness[i] = mean_doubt - doubt[i]
    gain, noise = dot(null.excess, firmness), dot(firmness, firmness)
    fourth = dot(null.excess, null.excess)
    error = math.sqrt(noise * fourth / len(doubt)) + 1e-9
    return gain if gain > error else min(gain + 3 * error, 0.0) * is_loosened


@jit
def score_test(
    model: Regression,
    null: NullFit,
    table: np.ndarray,
    doses: np.ndarray,
    doubts: np.ndarray,
    is_loosened: bool,
    metric: np.ndarray,
    tests: np.ndarray,
) -> None:
    """Test each row of ``doses`` given the covariates and the rows before it.

    A row of ``tests`` gets the plain z, the calibrated log p, and how much the score's variance
    grows one standard deviation out; it is left alone if the dose is collinear. The rows of
    ``metric`` after the design's are filled to make the Cholesky factor of the dosage fit.
    """
    n, p = len(model.y), len(model.design)
    adjusted, weighted = np.empty(doses.shape), np.empty(n)
    for j in range(len(doses)):
        dose, own, row = doses[j], adjusted[j], metric[p + j]
        for i in range(n):
            own[i], weighted[i] = dose[i], dose[i] * null.bend[i]
        whole = dot(weighted, dose)
        project(model.design, weighted, row)
        fitted = solve(null.factor, row)
        for k in range(p):
            row[k] = 0.0
            for m in range(k, p):
                row[k] += null.factor[m, k] * fitted[m]
        for k in range(p):
            fitted[k] = -fitted[k]
        add_combination(own, fitted, model.design)
        for k in range(j):
            if metric[p + k, p + k] > 0:
                row[p + k] = dot(weighted, adjusted[k]) / metric[p + k, p + k]
                add_scaled(own, -row[p + k] / metric[p + k, p + k], adjusted[k])
        score, bend = dot(own, null.pull), dot(own, _times(own, null.bend, weighted))
        variance = dot(_times(own, null.spread, weighted), weighted)
        if not bend > _COLLINEAR * whole:
            continue
        row[p + j] = math.sqrt(bend)
        tests[j, 0] = score / row[p + j]
        gain = _variance_from_depth(null, doubts[j], is_loosened, weighted)
        # Fitted risks lie too near their outcomes; other families' spreads allow for that already.
        overfit = n / max(n - p, 1) if _is_settled(model) else 1.0
        z = score / math.sqrt(max(variance + gain, variance / 10) * overfit)
        if abs(z) > 2 or len(doses) > 1:
            unit = 1 / math.sqrt(variance)
            for i in range(n):
                weighted[i] = own[i] * unit * (1.0 if _is_settled(model) else null.spread[i])
        tests[j, 1] = log_two_sided(z, weighted, null.mean, table)
        tests[j, 2] = _tail_weight(weighted, null.mean, table) if len(doses) > 1 else 1.0


@jit
def _times(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> np.ndarray:
    for i in range(len(out)):
        out[i] = left[i] * right[i]
    return out


@jit
def _tail_weight(loadings: np.ndarray, risks: np.ndarray, table: np.ndarray) -> float:
    below, above = cumulants(-1.0, loadings, risks, table), cumulants(1.0, loadings, risks, table)
    return (below[2] + above[2]) / 2
