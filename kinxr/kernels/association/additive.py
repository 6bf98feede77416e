"""The mixture likelihood in its commonest case: three states, additive, a normal or binary trait.

One exponential per sample then serves every state. The parameters are those of ``mixture``, and
a sample's *level* is its linear predictor with no copies.
"""

import math

import numpy as np

from kinxr.kernels.dense import (
    add_combination,
    add_up,
    assign,
    dot,
    exp,
    project,
    sum_logs,
    weighted_gram,
)
from kinxr.kernels.jit import jit

# Larger exponents could overflow here, and are left to the general routines.
_LARGEST_EXPONENT = 90.0


@jit
def set_levels(
    levels: np.ndarray, offset: np.ndarray, theta: np.ndarray, design: np.ndarray
) -> None:
    assign(levels, offset)
    add_combination(levels, theta, design)


@jit
def normal_gradient(
    y: np.ndarray, weights: np.ndarray, beta: float, variance: float, scratch: np.ndarray
) -> tuple[float, float, float]:
    """The log likelihood (NaN if out of range), and the scores of β and log σ.

    ``scratch`` comes with levels in row 0. It leaves with the trait less them there, the levels'
    scores in row 1, and the responsibilities of one and two copies in rows 2 and 3.
    """
    residuals, pull, one, two, totals = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    q0, q1, q2, precision = weights[0], weights[1], weights[2], 1 / variance
    slope, damping = beta * precision, math.exp(-0.5 * beta * beta * precision)
    outside = 0
    for i in range(len(y)):
        residuals[i] = r = y[i] - residuals[i]
        outside += abs(slope * r) > _LARGEST_EXPONENT
        one[i] = exp(slope * r) * damping
    if outside or beta * slope > _LARGEST_EXPONENT:
        return np.nan, 0.0, 0.0
    for i in range(len(y)):
        w1, w2 = q1[i] * one[i], q2[i] * (one[i] * damping) ** 2
        totals[i] = q0[i] + w1 + w2
        scale = 1 / totals[i]
        one[i], two[i] = w1 * scale, w2 * scale
    plain = dot(residuals, residuals)
    loglik = sum_logs(totals) - 0.5 * (len(y) * math.log(variance) + precision * plain)
    means = totals
    for i in range(len(y)):
        means[i] = one[i] + 2 * two[i]
        pull[i] = precision * (residuals[i] - beta * means[i])
    cross, second = dot(residuals, means), add_up(means) + 2 * add_up(two)
    squares = plain - 2 * beta * cross + beta * beta * second
    return loglik, precision * (cross - beta * second), precision * squares - len(y)


@jit
def normal_information(
    design: np.ndarray, beta: float, variance: float, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Fill the observed information, from what ``normal_gradient`` left in ``scratch``."""
    residuals, one, two = scratch[0], scratch[2], scratch[3]
    with_level, with_effect, with_spread = scratch[4], scratch[5], scratch[6]
    p, precision = len(design), 1 / variance
    a1 = -precision * beta
    for i in range(len(residuals)):
        r, p1, p2 = residuals[i], one[i], two[i]
        b1, b2, c1, c2 = _score_changes(r, beta, precision)
        mean, b, c = p1 + 2 * p2, p1 * b1 + p2 * b2, p1 * c1 + p2 * c2
        with_level[i] = precision - a1 * a1 * (p1 + 4 * p2 - mean * mean)
        with_effect[i] = precision * mean - a1 * (p1 * b1 + 2 * p2 * b2 - mean * b)
        with_spread[i] = 2 * precision * (r - beta * mean) - a1 * (p1 * c1 + 2 * p2 * c2 - mean * c)
    weighted_gram(design, with_level, out)
    project(design, with_effect, out[p])
    if len(out) > p + 1:
        project(design, with_spread, out[p + 1])
    effects, mixed, spreads = with_level, with_effect, with_spread
    for i in range(len(residuals)):
        r, p1, p2 = residuals[i], one[i], two[i]
        b1, b2, c1, c2 = _score_changes(r, beta, precision)
        b, c = p1 * b1 + p2 * b2, p1 * c1 + p2 * c2
        effects[i] = precision * (p1 + 4 * p2) - (p1 * b1 * b1 + p2 * b2 * b2 - b * b)
        mixed[i] = 2 * b - (p1 * b1 * c1 + p2 * b2 * c2 - b * c)
        spreads[i] = 2 * (precision * r * r + c) - (p1 * c1 * c1 + p2 * c2 * c2 - c * c)
    out[p, p] = add_up(effects)
    if len(out) > p + 1:
        out[p + 1, p], out[p + 1, p + 1] = add_up(mixed), add_up(spreads)


@jit
def _score_changes(r: float, beta: float, precision: float) -> tuple[float, float, float, float]:
    """How one and two copies change the score of β, and then that of log σ."""
    slope = precision * beta
    b1, b2 = precision * (r - beta), 2 * precision * (r - 2 * beta)
    return b1, b2, slope * (beta - 2 * r), 4 * slope * (beta - r)


@jit
def binary_gradient(
    y: np.ndarray, weights: np.ndarray, beta: float, scratch: np.ndarray
) -> tuple[float, float]:
    """The log likelihood (NaN if out of range), and the score of β.

    ``scratch`` comes with levels in row 0. It leaves with the levels' scores in row 1, and the
    information of each level with itself in row 2, with β in row 3, and that of β in row 5.
    """
    levels, pull, totals = scratch[0], scratch[1], scratch[4]
    with_level, with_effect, effects = scratch[2], scratch[3], scratch[5]
    q0, q1, q2, outside = weights[0], weights[1], weights[2], 0
    for i in range(len(y)):
        outside += abs(levels[i]) + 2 * abs(beta) > _LARGEST_EXPONENT
        pull[i] = exp(-levels[i] if y[i] > 0 else levels[i])
    if outside:
        return np.nan, 0.0
    down, up, scores = math.exp(-beta), math.exp(beta), scratch[6]
    for i in range(len(y)):
        # z is the odds against the outcome seen, f its chance, and e the chance of the other.
        sign, ratio, z0 = 1.0 if y[i] > 0 else -1.0, down if y[i] > 0 else up, pull[i]
        z1, z2 = z0 * ratio, z0 * ratio * ratio
        d0, d1, d2 = 1 + z0, 1 + z1, 1 + z2
        inverse = 1 / (d0 * d1 * d2)
        f0, f1, f2 = d1 * d2 * inverse, d0 * d2 * inverse, d0 * d1 * inverse
        e0, e1, e2 = z0 * f0, z1 * f1, z2 * f2
        total = q0[i] * f0 + q1[i] * f1 + q2[i] * f2
        scale = 1 / total
        m0, m1, m2 = q0[i] * f0 * e0 * scale, q1[i] * f1 * e1 * scale, q2[i] * f2 * e2 * scale
        h0, h1, h2 = m0 * (f0 - e0), m1 * (f1 - e1), m2 * (f2 - e2)
        a, b = m0 + m1 + m2, m1 + 2 * m2
        totals[i], pull[i] = total, sign * a
        with_level[i], with_effect[i] = h0 + h1 + h2 + a * a, h1 + 2 * h2 + a * b
        effects[i], scores[i] = h1 + 4 * h2 + b * b, sign * b
    return sum_logs(totals), add_up(scores)


@jit
def binary_information(design: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Fill the observed information, from what ``binary_gradient`` left in ``scratch``."""
    p = len(design)
    weighted_gram(design, scratch[2], out)
    project(design, scratch[3], out[p])
    out[p, p] = add_up(scratch[5])
