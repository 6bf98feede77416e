"""Fitting P(state | covariates) to one variant's likelihoods.

The prior is log P(g | c) = a_g + g·(α·c) + constant. With three states and a_1 = log 2 +
(a_0 + a_2)/2 that is Hardy-Weinberg equilibrium at an allele frequency logistic in c.
"""

import math

import numpy as np

from kinxr.kernels.association.cholesky import cholesky, solve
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

# Weak penalties, which keep the prior finite and decide it only where the data cannot.
_SLOPE_PENALTY = 1e-2
_LEVEL_PENALTY = 1e-4
_DISEQUILIBRIUM_PENALTY = 0.25


@jit
def _apply_prior(
    likelihoods: np.ndarray,
    design: np.ndarray,
    theta: np.ndarray,
    prior: np.ndarray,
    posterior: np.ndarray,
) -> float:
    """Fill in each sample's prior and posterior, and return the log probability of the evidence."""
    (n_states, n), p = likelihoods.shape, len(design)
    odds, power = np.zeros(n), np.ones(n)
    add_combination(odds, theta, design)
    reach = 200 / (n_states - 1)
    for i in range(n):
        odds[i] = exp(-reach if odds[i] < -reach else reach if odds[i] > reach else odds[i])
    before, after = np.zeros(n), np.zeros(n)
    for g in range(n_states):
        level = math.exp(theta[p + g])
        likelihood, own_prior, own_posterior = likelihoods[g], prior[g], posterior[g]
        for i in range(n):
            own_prior[i] = level * power[i]
            before[i] += own_prior[i]
            power[i] *= odds[i]
        for i in range(n):
            own_posterior[i] = own_prior[i] * likelihood[i]
            after[i] += own_posterior[i]
    loglik = sum_logs(after) - sum_logs(before)
    for i in range(n):
        before[i], after[i] = 1 / before[i], 1 / after[i]
    for g in range(n_states):
        own_prior, own_posterior = prior[g], posterior[g]
        for i in range(n):
            own_prior[i] *= before[i]
            own_posterior[i] *= after[i]
    return loglik


@jit
def _prior_information(
    design: np.ndarray, prior: np.ndarray, posterior: np.ndarray, lost: float
) -> np.ndarray:
    """The prior's variance of the scores, less ``lost`` times the posterior's."""
    (n_states, n), p = prior.shape, len(design)
    out = np.zeros((p + n_states, p + n_states))
    prior_mean, posterior_mean = np.zeros(n), np.zeros(n)
    for g in range(1, n_states):
        add_scaled(prior_mean, float(g), prior[g])
        add_scaled(posterior_mean, float(g), posterior[g])
    row, spread = np.empty(n), np.zeros(n)
    for g in range(n_states):
        before, after = prior[g], posterior[g]
        for i in range(n):
            row[i] = before[i] * (g - prior_mean[i]) - lost * after[i] * (g - posterior_mean[i])
            spread[i] += g * row[i]
        project(design, row, out[p + g])
        for h in range(g + 1):
            out[p + g, p + h] = lost * dot(after, posterior[h]) - dot(before, prior[h])
        out[p + g, p + g] += add_up(before) - lost * add_up(after)
    weighted_gram(design, spread, out)
    return out


@jit
def _penalty(p: int, n_states: int, diploid: bool) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and centre of the quadratic penalty."""
    matrix, centre = np.zeros((p + n_states, p + n_states)), np.zeros(p + n_states)
    for j in range(p + n_states):
        matrix[j, j] = _SLOPE_PENALTY if j < p else _LEVEL_PENALTY
    if diploid:
        centre[p + 1] = math.log(2)
        contrast = (-0.5, 1.0, -0.5)
        for g in range(3):
            for h in range(3):
                matrix[p + g, p + h] += _DISEQUILIBRIUM_PENALTY * contrast[g] * contrast[h]
    return matrix, centre


@jit
def _starting_levels(likelihoods: np.ndarray, levels: np.ndarray) -> None:
    """Log state frequencies from a few EM steps without covariates."""
    n_states, n = likelihoods.shape
    frequencies, totals = np.ones(n_states), np.empty(n)
    for _ in range(4):
        totals.fill(0.0)
        add_combination(totals, frequencies, likelihoods)
        for i in range(n):
            totals[i] = 1 / totals[i]
        for g in range(n_states):
            frequencies[g] = frequencies[g] * dot(likelihoods[g], totals) + 1e-3
    mean = 0.0
    for g in range(n_states):
        levels[g] = math.log(frequencies[g])
        mean += levels[g] / n_states
    for g in range(n_states):
        levels[g] -= mean


@jit
def fit_prior(likelihoods: np.ndarray, design: np.ndarray, diploid: bool, out: np.ndarray) -> bool:
    """Put the posteriors under the best prior in ``out``, and say whether the fit converged.

    ``design`` has no constant row. Each step is EM's, corrected for the information that the
    evidence lacks (Louis 1982) wherever that leaves the problem concave.
    """
    (n_states, n), p = likelihoods.shape, len(design)
    size = p + n_states
    penalty, centre = _penalty(p, n_states, diploid)
    theta, start, step, gradient = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    _starting_levels(likelihoods, theta[p:])
    prior, surplus, factor = np.empty((n_states, n)), np.empty(n), np.zeros((size, size))
    best, gain, length, stale = -np.inf, np.inf, 0.0, True
    for _ in range(300):
        offset, pull = theta.copy(), np.zeros(size)
        add_scaled(offset, -1.0, centre)
        project(penalty, offset, pull)
        objective = _apply_prior(likelihoods, design, theta, prior, out) - dot(offset, pull) / 2
        if objective >= best - 1e-12 * abs(best):
            best = objective
            surplus.fill(0.0)
            for g in range(n_states):
                before, after = prior[g], out[g]
                for i in range(n if g else 0):
                    surplus[i] += g * (after[i] - before[i])
                gradient[p + g] = add_up(after) - add_up(before)
            project(design, surplus, gradient)
            add_scaled(gradient, -1.0, pull)
            # The information is formed anew only when the old one stops giving quick progress.
            step = solve(factor, gradient)
            if stale or dot(step, gradient) > 0.03 * gain:
                for lost in (1.0, 0.9, 0.0):
                    matrix = _prior_information(design, prior, out, lost)
                    add_scaled(matrix.reshape(size * size), 1.0, penalty.reshape(size * size))
                    factor, concave = cholesky(matrix)
                    if concave:
                        break
                step = solve(factor, gradient)
            gain, length, stale = dot(step, gradient), 1.0, False
            if gain < 1e-7:
                return True
            for change in step:
                length = min(length, 3 / abs(change))
            assign(start, theta)
        else:
            length, stale = length / 2, True
        assign(theta, start)
        add_scaled(theta, length, step)
    return False
