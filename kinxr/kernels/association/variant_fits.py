"""Testing and fitting each variant of a block against one trait."""

import math
from typing import NamedTuple

import numpy as np

from kinxr.kernels.association.cholesky import solve
from kinxr.kernels.association.maximise import STUCK, maximise
from kinxr.kernels.association.mixture import (
    COUNT,
    Evaluation,
    Regression,
    evaluate,
    new_evaluation,
    on_dosages,
)
from kinxr.kernels.association.score_tests import (
    LEAST_SIGNAL,
    LEAST_VARIATION,
    NullFit,
    describe_null,
    moments,
    score_test,
    sums_of_squares,
)
from kinxr.kernels.association.state_weights import (
    count_called,
    state_totals,
    take_columns,
    where_called,
)
from kinxr.kernels.dense import add_scaled, assign, dot
from kinxr.kernels.jit import jit

MONOMORPHIC, UNINFORMATIVE, COLLINEAR, TOO_FEW, CONSTANT_TRAIT, TESTED = range(STUCK + 1, STUCK + 7)
SCORE_ONLY, MIXTURE, DOSAGE = range(3)


class Fits(NamedTuple):
    """What the kernel writes, with variants along the first axis."""

    outcome: np.ndarray
    tests: np.ndarray
    loglik_null: np.ndarray
    loglik: np.ndarray
    first_step: np.ndarray
    """One Newton step from the null, whose effects are the dosage fit's if the trait is normal."""
    metric: np.ndarray
    theta: np.ndarray
    covariance: np.ndarray
    dispersion: np.ndarray
    is_loosened: bool = False
    """It is given, and says that large residuals have noisy calls at variants in general."""


def new_fits(n_variants: int, n_codes: int, n_parameters: int) -> Fits:
    def blank(*shape: int) -> np.ndarray:
        return np.full((n_variants, *shape), np.nan)

    square = (n_parameters, n_parameters)
    return Fits(
        np.zeros(n_variants, np.int64), blank(n_codes, 3), blank(), blank(), blank(n_parameters),
        np.zeros((n_variants, *square)), blank(n_parameters), blank(*square), blank(),
    )  # fmt: skip


@jit
def fit_null(model: Regression, start: np.ndarray, shape: np.ndarray) -> tuple[NullFit, int]:
    """Regress the trait on the covariates, and give the outcome."""
    n = len(model.y)
    theta, certain, no_coding = start.copy(), np.ones((1, n)), np.zeros((0, 1))
    at = new_evaluation(1, n)
    loglik, factor, outcome = maximise(model, certain, no_coding, theta, np.zeros((0, 0)), at)
    evaluate(model, certain, no_coding, theta, at)
    return describe_null(model, theta, loglik, factor, at, shape), outcome


@jit
def _dispersion(model: Regression, at: Evaluation) -> float:
    """The mean squared Pearson residual of counts."""
    total, squares = 0.0, at.scratch[0]
    for g in range(len(at.residual)):
        share, residual = at.responsibility[g], at.residual[g]
        for i in range(len(residual)):
            squares[i] = residual[i] ** 2 / max(model.y[i] - residual[i], 1e-9)
        total += dot(share, squares)
    return total / len(model.y)


@jit
def _fit(
    model: Regression, null: NullFit, weights: np.ndarray, coding: np.ndarray, out: Fits, v: int
) -> None:
    """Maximise the likelihood from one Newton step of the dosage fit, in that fit's metric."""
    n, p, theta, metric = len(model.y), len(null.factor), out.theta[v], out.metric[v]
    gradient, explained = np.zeros(len(theta)), 0.0
    for j in range(out.tests.shape[1]):
        if metric[p + j, p + j] > 0:
            explained += out.tests[v, j, 0] ** 2
            for k in range(j, out.tests.shape[1]):
                gradient[p + k] += metric[p + k, p + j] * out.tests[v, j, 0]
    for j in range(p):
        assign(metric[j], null.factor[j])
    step = solve(metric, gradient)
    assign(out.first_step[v], step)
    # A long step can land where the likelihood is level, and nothing leads back.
    theta.fill(0.0)
    add_scaled(theta, 1 / max(math.sqrt(dot(step[p:], step[p:])), 1.0), step)
    add_scaled(theta[:p], 1.0, null.theta)
    if model.sigma == 0:
        theta[-1] = null.theta[-1] + math.log(max(1 - explained / n, 0.25)) / 2
        metric[-1, -1] = math.sqrt(2 * n)
    at = new_evaluation(len(weights), n)
    out.loglik[v], factor, out.outcome[v] = maximise(model, weights, coding, theta, metric, at)
    for j in range(len(theta)):
        if factor[j, j] > 0:
            unit = np.zeros(len(theta))
            unit[j] = 1.0
            assign(out.covariance[v, j], solve(factor, unit))
    if model.family == COUNT:
        out.dispersion[v] = _dispersion(model, at)


@jit
def _test(
    model: Regression,
    null: NullFit,
    table: np.ndarray,
    doses: np.ndarray,
    doubts: np.ndarray,
    out: Fits,
    v: int,
) -> bool:
    """Say whether there is anything to fit. The doses that cannot be tested are set to 0."""
    n, p = doses.shape[1], len(model.design)
    variation = signal = 0.0
    for j in range(len(doses)):
        total, squares, doubt = sums_of_squares(doses[j], doubts[j])
        if p == 0 or model.design[0, 0] != 1:  # without a free intercept, the level informs too
            squares += total * total / n
        variation, signal = variation + squares + doubt, signal + squares
    out.loglik_null[v] = null.loglik
    if variation < LEAST_VARIATION or signal < LEAST_SIGNAL:
        out.outcome[v] = MONOMORPHIC if variation < LEAST_VARIATION else UNINFORMATIVE
        return False
    score_test(model, null, table, doses, doubts, out.is_loosened, out.metric[v], out.tests[v])
    tested = 0
    for j in range(len(doses)):
        if out.metric[v, p + j, p + j] > 0:
            tested += 1
        else:
            doses[j].fill(0.0)
    out.outcome[v] = COLLINEAR if tested == 0 else TESTED
    if n <= p + tested:
        out.outcome[v] = TOO_FEW
    return tested > 0 and n > p + tested


@jit
def _analyse(
    model: Regression,
    null: NullFit,
    table: np.ndarray,
    weights: np.ndarray,
    coding: np.ndarray,
    method: int,
    out: Fits,
    v: int,
) -> None:
    (n_states, n), p = weights.shape, len(model.design)
    doses, doubts = np.empty((len(coding), n)), np.empty((len(coding), n))
    for j in range(len(coding)):
        moments(weights, coding[j], doses[j], doubts[j])
    if not _test(model, null, table, doses, doubts, out, v) or method == SCORE_ONLY:
        return
    own_coding = np.zeros((len(coding), n_states))
    for j in range(len(coding)):
        if out.metric[v, p + j, p + j] > 0:
            assign(own_coding[j], coding[j, :n_states])
    if method == DOSAGE:
        model, weights, own_coding = on_dosages(model, doses)
    _fit(model, null, weights, own_coding, out, v)


@jit
def fit_doses(
    model: Regression,
    null: NullFit,
    table: np.ndarray,
    doses: np.ndarray,
    doubts: np.ndarray,
    method: int,
    out: Fits,
    first: int,
) -> None:
    """As ``fit_block``, for (variants, effects, samples) predictors and their variances."""
    for local in range(len(doses)):
        own, v = doses[local].copy(), first + local
        if _test(model, null, table, own, doubts[local], out, v) and method != SCORE_ONLY:
            plain, weights, coding = on_dosages(model, own)
            _fit(plain, null, weights, coding, out, v)


@jit
def fit_block(
    model: Regression,
    null: NullFit,
    table: np.ndarray,
    weights: np.ndarray,
    called: np.ndarray,
    coding: np.ndarray,
    method: int,
    out: Fits,
    first: int,
) -> None:
    """Analyse (variants, states, samples) weights, and write to ``out`` from row ``first``."""
    n_states, n = weights.shape[1:]
    for local in range(len(weights)):
        v, count = first + local, count_called(called[local])
        out.outcome[v] = TOO_FEW
        if count == 0:
            continue
        own = weights[local, : state_totals(weights[local], np.empty(n_states))]
        own_model, own_null = model, null
        if count < n:
            # Samples without a call leave the null model too, so that the two fits compare.
            present = where_called(called[local])
            own = take_columns(own, present)
            y = take_columns(model.y.reshape(1, n), present)[0]
            shape = take_columns(null.spread.reshape(1, n), present)[0]
            varies = False
            for value in y:
                varies |= value != y[0]
            if count <= len(model.design) + 1 or not varies:
                out.outcome[v] = TOO_FEW if count <= len(model.design) + 1 else CONSTANT_TRAIT
                continue
            design = take_columns(model.design, present)
            offset = take_columns(model.offset.reshape(1, n), present)[0]
            own_model = Regression(model.family, y, design, offset, model.sigma)
            own_null, out.outcome[v] = fit_null(own_model, null.theta, shape)
            if out.outcome[v] == STUCK:
                continue
        _analyse(own_model, own_null, table, own, coding[local], method, out, v)
