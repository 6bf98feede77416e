"""Tails of a score, the sum of fixed loadings times independent residuals."""

import math

import numpy as np

from kinxr.kernels.dense import add_up, dot, exp, sum_logs
from kinxr.kernels.jit import jit

_NODES_PER_SIDE = 512
_MOST_ATOMS = 2048
BERNOULLI, POISSON = np.empty((0, 5)), np.zeros((1, 5))
"""In place of a table: each sample has this distribution, at its own mean."""


def tabulate_cumulants(residuals: np.ndarray) -> np.ndarray:
    """Rows of u, K(u) and three derivatives, for the residuals' own standardised distribution."""
    atoms, counts = residuals, np.ones(len(residuals))
    if len(atoms) > _MOST_ATOMS:
        counts = np.histogram(residuals, _MOST_ATOMS)[0]
        sums = np.histogram(residuals, _MOST_ATOMS, weights=residuals)[0]
        atoms, counts = sums[counts > 0] / counts[counts > 0], counts[counts > 0]
    mass = counts / counts.sum()
    atoms = atoms - mass @ atoms
    atoms /= np.sqrt(mass @ atoms**2) or 1.0
    grid = np.arange(1 - _NODES_PER_SIDE, _NODES_PER_SIDE) / _NODES_PER_SIDE
    nodes = grid / (1 - np.abs(grid))
    peak = np.maximum(nodes * atoms.min(), nodes * atoms.max())
    tilted = mass * np.exp(nodes[:, None] * atoms - peak[:, None])
    total = tilted.sum(axis=1)
    mean = tilted @ atoms / total
    centred = atoms - mean[:, None]
    squares = tilted * centred * centred
    moments = [squares.sum(axis=1) / total, (squares * centred).sum(axis=1) / total]
    table = np.stack([nodes, peak + np.log(total), mean, *moments], axis=1)
    table[[0, -1], 3:] = 0  # beyond the ends, K is a straight line
    return table


@jit
def cumulants(
    t: float, loadings: np.ndarray, risks: np.ndarray, table: np.ndarray
) -> tuple[float, float, float]:
    """The score's cumulant generating function at t, and its first two derivatives.

    Residuals follow ``table``, or the distribution that it names at the means ``risks``.
    """
    value = slope = bend = 0.0
    if len(table) == 1:
        for i in range(len(loadings)):
            a, grown = loadings[i], exp(min(loadings[i] * t, 300.0))
            value += risks[i] * (grown - 1 - a * t)
            slope, bend = slope + risks[i] * a * (grown - 1), bend + risks[i] * a * a * grown
        return value, slope, bend
    if len(table):
        for a in loadings:
            u = a * t
            node = int((u / (1 + abs(u)) + 1) * _NODES_PER_SIDE - 0.5)
            node = min(max(node, 0), len(table) - 1)
            gap, k2, k3 = u - table[node, 0], table[node, 3], table[node, 4]
            value += table[node, 1] + gap * (table[node, 2] + gap * (k2 / 2 + gap * k3 / 6))
            slope += a * (table[node, 2] + gap * (k2 + gap * k3 / 2))
            bend += a * a * max(k2 + gap * k3, 0.0)
        return value, slope, bend
    n = len(loadings)
    totals, values, gaps, variances = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        a, risk = loadings[i], risks[i]
        u = a * t
        small = exp(-abs(u))
        case, control = (risk, (1 - risk) * small) if u > 0 else (risk * small, 1 - risk)
        totals[i] = case + control + 1e-305
        tilted = case / totals[i]
        values[i] = (u if u > 0 else 0.0) - u * risk
        gaps[i], variances[i] = tilted - risk, a * a * tilted * (1 - tilted)
    return add_up(values) + sum_logs(totals), dot(loadings, gaps), add_up(variances)


@jit
def log_tail(z: float, loadings: np.ndarray, risks: np.ndarray, table: np.ndarray) -> float:
    """log P(score beyond z, on z's side), where the score has mean 0 and variance 1."""
    side, target = math.copysign(1.0, z), abs(z)
    low, high, t = 0.0, np.inf, min(target, 2.0)
    exponent = bend = 0.0
    for _ in range(100):
        value, slope, bend = cumulants(side * t, loadings, risks, table)
        exponent, excess = max(t * target - value, 0.0), side * slope - target
        if excess * excess < 1e-14 * bend or high - low < 1e-9 * t:
            break
        if excess < 0 and t > 1e4:  # z is at or past the end of the score's range
            return -exponent
        low, high = (t, high) if excess < 0 else (low, t)
        t -= excess / bend
        if not low < t < min(high, 4 * low + 4):
            t = min((low + high) / 2, 4 * low + 4)
    root = math.sqrt(2 * exponent)
    deviate = root + math.log(t * math.sqrt(bend) / root) / root
    if not deviate > 0:
        return -exponent
    if deviate < 30:
        tail = math.log(math.erfc(deviate / math.sqrt(2)) / 2)
    else:
        tail = -(deviate**2) / 2 - math.log(deviate * math.sqrt(2 * math.pi)) - deviate**-2
    # Chernoff's bound always holds, and takes over where the approximation breaks down.
    return min(tail, -exponent)


@jit
def log_two_sided(z: float, loadings: np.ndarray, risks: np.ndarray, table: np.ndarray) -> float:
    """log P(|score| ≥ |z|). The normal distribution serves within two standard deviations."""
    if not abs(z) > 2:
        return math.log(math.erfc(abs(z) / math.sqrt(2)))
    near, far = log_tail(z, loadings, risks, table), log_tail(-z, loadings, risks, table)
    return min(max(near, far) + math.log1p(math.exp(-abs(near - far))), 0.0)
