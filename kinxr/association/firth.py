"""Firth's penalised fit, which stays finite where a state separates cases from controls."""

import numpy as np

from kinxr.kernels.mixture import BINARY, Regression, evaluate, information, new_evaluation


def fit_penalised(
    model: Regression, weights: np.ndarray, coding: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The estimates and their covariance, or None if the fit fails.

    The penalty is half the log determinant of the information that known genotypes would carry,
    averaged over the weights. For certain calls that is exactly Firth's (1993).
    """
    from scipy.optimize import minimize

    design, p = model.design, len(model.design)
    at = new_evaluation(*weights.shape)

    def expected_information(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrix, and the slope of each term's weight in it along its own mean."""
        linear = model.offset + theta[:p] @ design + (theta[p:] @ coding)[:, None]
        odds = np.exp(np.clip(linear, -200, 200))
        if model.family == BINARY:
            bends = weights * odds / (1 + odds) ** 2
            slopes = bends * (1 - odds) / (1 + odds)
        else:
            bends = slopes = weights * odds
        mixed = coding @ bends @ design.T
        corner = coding * bends.sum(axis=1) @ coding.T
        return np.block([[design * bends.sum(axis=0) @ design.T, mixed.T], [mixed, corner]]), slopes

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        loglik, gradient = evaluate(model, weights, coding, theta, at)
        matrix, slopes = expected_information(theta)
        sign, log_determinant = np.linalg.slogdet(matrix)
        if sign <= 0:
            return np.inf, -gradient
        inverse = np.linalg.inv(matrix)
        leverage = (
            np.sum(design * (inverse[:p, :p] @ design), axis=0)
            + 2 * coding.T @ inverse[p:, :p] @ design
            + np.sum(coding * (inverse[p:, p:] @ coding), axis=0)[:, None]
        )
        pull = slopes * leverage / 2
        gradient += np.concatenate([design @ pull.sum(axis=0), coding @ pull.sum(axis=1)])
        return -loglik - log_determinant / 2, -gradient

    start = np.zeros(p + len(coding))
    if p and (design[0] == 1).all():
        mean = model.y.mean()
        start[0] = np.log(mean / (1 - mean) if model.family == BINARY else mean)
    # In these coordinates the information starts as the identity, which is what BFGS assumes.
    sizes, directions = np.linalg.eigh(expected_information(start)[0])
    kept = sizes > 1e-12 * sizes.max()
    basis = directions[:, kept] / np.sqrt(sizes[kept])
    if not kept.all():
        return None

    def whitened_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(start + basis @ point)
        return value, gradient @ basis

    with np.errstate(all="ignore"):
        found = minimize(whitened_loss, np.zeros(len(start)), jac=True, tol=1e-7, method="BFGS")
    theta = start + basis @ found.x
    evaluate(model, weights, coding, theta, at)
    lower = np.tril(information(model, coding, theta, at, 1.0))
    observed = lower + np.tril(lower, -1).T
    if not np.abs(found.jac).max() < 1e-4 or not np.linalg.eigvalsh(observed)[0] > 0:
        return None
    return theta, np.linalg.inv(observed)
