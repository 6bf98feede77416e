"""The mixture likelihood in its commonest case: three states, additive, a normal or binary trait.

One exponential per sample then serves every state. The parameters are those of ``mixture``, and
a sample's *level* is its linear predictor with no copies.
"""

import math

import numpy as np

from kinxr.kernels.dense import add_combination, exp, project, sum_logs, weighted_gram
from kinxr.kernels.jit import simd_jit

# Larger exponents could overflow here, and are left to the general routines.
_LARGEST_EXPONENT = 90.0


@simd_jit
def set_levels(levels: np.ndarray, offset: float, theta: np.ndarray, design: np.ndarray) -> None:
    levels.fill(offset)
    add_combination(levels, theta, design)


@simd_jit
def normal_gradient(
    y: np.ndarray, weights: np.ndarray, beta: float, variance: float, scratch: np.ndarray
) -> tuple[float, float, float]:
    """The log likelihood (NaN if out of range), and the scores of β and log σ.

    ``scratch`` comes with levels in row 0. It leaves with the levels' scores in row 1 and the
    responsibilities of one and two copies in rows 2 and 3.
    """
    levels, pull, one, two, totals = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    q0, q1, q2, precision = weights[0], weights[1], weights[2], 1 / variance
    slope, damping = beta * precision, math.exp(-0.5 * beta * beta * precision)
    plain = outside = 0.0
    for i in range(len(y)):
        r = y[i] - levels[i]
        outside += 1.0 if abs(slope * r) > _LARGEST_EXPONENT else 0.0
        plain += r * r
        one[i] = exp(slope * r) * damping
    if outside or beta * slope > _LARGEST_EXPONENT:
        return np.nan, 0.0, 0.0
    for i in range(len(y)):
        w1, w2 = q1[i] * one[i], q2[i] * (one[i] * damping) ** 2
        totals[i] = q0[i] + w1 + w2
        scale = 1 / totals[i]
        one[i], two[i] = w1 * scale, w2 * scale
    cross = second = 0.0
    for i in range(len(y)):
        r, mean = y[i] - levels[i], one[i] + 2 * two[i]
        pull[i] = precision * (r - beta * mean)
        cross += r * mean
        second += one[i] + 4 * two[i]
    loglik = sum_logs(totals) - 0.5 * (len(y) * math.log(variance) + precision * plain)
    squares = plain - 2 * beta * cross + beta * beta * second
    return loglik, precision * (cross - beta * second), precision * squares - len(y)


@simd_jit
def normal_information(
    y: np.ndarray,
    design: np.ndarray,
    beta: float,
    variance: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the observed information, from what ``normal_gradient`` left in ``scratch``."""
    levels, one, two = scratch[0], scratch[2], scratch[3]
    with_level, with_effect, with_spread = scratch[4], scratch[5], scratch[6]
    p, precision, effects, mixed, spreads = len(design), 1 / variance, 0.0, 0.0, 0.0
    for i in range(len(y)):
        r, p1, p2 = y[i] - levels[i], one[i], two[i]
        # How one and two copies change the scores of the level (a), β (b) and log σ (c).
        a1, b1, b2 = -precision * beta, precision * (r - beta), 2 * precision * (r - 2 * beta)
        c1, c2 = a1 * (2 * r - beta), 4 * a1 * (r - beta)
        mean = p1 + 2 * p2
        b, c = p1 * b1 + p2 * b2, p1 * c1 + p2 * c2
        with_level[i] = precision - a1 * a1 * (p1 + 4 * p2 - mean * mean)
        with_effect[i] = precision * mean - a1 * (p1 * b1 + 2 * p2 * b2 - mean * b)
        with_spread[i] = 2 * precision * (r - beta * mean) - a1 * (p1 * c1 + 2 * p2 * c2 - mean * c)
        effects += precision * (p1 + 4 * p2) - (p1 * b1 * b1 + p2 * b2 * b2 - b * b)
        mixed += 2 * b - (p1 * b1 * c1 + p2 * b2 * c2 - b * c)
        spreads += 2 * (precision * r * r + c) - (p1 * c1 * c1 + p2 * c2 * c2 - c * c)
    weighted_gram(design, with_level, out)
    project(design, with_effect, out[p])
    out[p, p] = effects
    if len(out) > p + 1:
        project(design, with_spread, out[p + 1])
        out[p + 1, p], out[p + 1, p + 1] = mixed, spreads


@simd_jit
def binary_gradient(
    y: np.ndarray, weights: np.ndarray, beta: float, scratch: np.ndarray
) -> tuple[float, float]:
    """The log likelihood (NaN if out of range), and the score of β.

    ``scratch`` comes with levels in row 0. It leaves with the levels' scores in row 1, and the
    information of each level with itself in row 2, with β in row 3, and that of β in row 5.
    """
    levels, pull, totals = scratch[0], scratch[1], scratch[4]
    with_level, with_effect, effects = scratch[2], scratch[3], scratch[5]
    q0, q1, q2, outside = weights[0], weights[1], weights[2], 0.0
    for i in range(len(y)):
        outside += 1.0 if abs(levels[i]) + 2 * abs(beta) > _LARGEST_EXPONENT else 0.0
        pull[i] = exp(-levels[i] if y[i] > 0 else levels[i])
    if outside:
        return np.nan, 0.0
    down, up, score = math.exp(-beta), math.exp(beta), 0.0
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
        effects[i] = h1 + 4 * h2 + b * b
        score += sign * b
    return sum_logs(totals), score


@simd_jit
def binary_information(design: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Fill the observed information, from what ``binary_gradient`` left in ``scratch``."""
    p, effects, total = len(design), scratch[5], 0.0
    for i in range(len(effects)):
        total += effects[i]
    weighted_gram(design, scratch[2], out)
    project(design, scratch[3], out[p])
    out[p, p] = total
