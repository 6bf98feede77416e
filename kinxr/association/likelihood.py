"""One variant's likelihood, from the scan's own kernel: its terms, profile and Firth's fit."""

import numpy as np

from kinxr.association.families import Family
from kinxr.kernels.association import mixture
from kinxr.kernels.association.mixture import Regression


class VariantLikelihood:
    """The product of Σ_g q_g f(y | g) over the samples that are ``present``, less its constants.

    ``theta`` holds the coefficients of the design, then the effects, then log σ if it is free.
    """

    def __init__(
        self,
        model: Regression,
        weights: np.ndarray,
        present: np.ndarray,
        coding: np.ndarray,
        on_dosages: bool,
    ) -> None:
        model = model._replace(
            y=model.y[present],
            offset=model.offset[present],
            design=model.design.compress(present, axis=1),
        )
        # The copy is writable on a worker too, so numba need not compile again.
        weights, coding = weights.compress(present, axis=1), coding.copy()
        if on_dosages:
            model, weights, coding = mixture.on_dosages(model, coding @ weights)
        self._model, self._weights, self._coding = model, weights, coding
        self._at = mixture.new_evaluation(*weights.shape)

    def evaluate(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood and its gradient."""
        return mixture.evaluate(self._model, self._weights, self._coding, theta, self._at)

    def sample_logliks(self, theta: np.ndarray) -> np.ndarray:
        return mixture.sample_logliks(self._model, self._weights, self._coding, theta, self._at)

    def responsibilities(self, theta: np.ndarray) -> np.ndarray:
        """P(state | evidence, trait), as (states, samples)."""
        self.evaluate(theta)
        # The kernel's exp stops at 1e-304, where a share should vanish.
        return np.where(self._at.responsibility < 1e-250, 0.0, self._at.responsibility)

    def derivatives(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score and the observed information."""
        _, score = self.evaluate(theta)
        lower = np.tril(mixture.information(self._model, self._coding, theta, self._at, 1.0))
        return score, lower + np.tril(lower, -1).T

    def profile(self, start: np.ndarray, fixed: int) -> float:
        """The maximum over every parameter but one, or NaN if none was found."""
        from scipy.optimize import minimize

        n = max(len(self._model.y), 1)

        def loss(others: np.ndarray) -> tuple[float, np.ndarray]:
            loglik, gradient = self.evaluate(np.insert(others, fixed, start[fixed]))
            return -loglik / n, -np.delete(gradient, fixed) / n

        others = np.delete(start, fixed)
        if not len(others):
            return -n * loss(others)[0]
        with np.errstate(all="ignore"):
            found = minimize(loss, others, jac=True, method="BFGS", tol=1e-9)
        return -n * found.fun if np.abs(found.jac).max() < 1e-5 else np.nan

    def fit_firth(self, family: Family) -> tuple[np.ndarray, np.ndarray] | None:
        """Estimates that stay finite under separation, and their covariance. None if it fails.

        The penalty is half the log determinant of the information that known genotypes would
        carry, averaged over the weights. For certain calls that is exactly Firth's (1993).
        """
        from scipy.optimize import minimize

        design = self._model.design
        start = np.zeros(len(design) + len(self._coding))
        if len(design) and (design[0] == 1).all():
            start[0] = family.link(self._model.y.mean())
        # In these coordinates the information starts as the identity, which is what BFGS assumes.
        sizes, directions = np.linalg.eigh(self._expected_information(family, start)[0])
        if not (sizes > 1e-12 * sizes.max()).all():
            return None
        basis = directions / np.sqrt(sizes)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._penalised(family, start + basis @ point)
            return -value, -gradient @ basis

        with np.errstate(all="ignore"):
            found = minimize(loss, np.zeros(len(start)), jac=True, tol=1e-7, method="BFGS")
        theta = start + basis @ found.x
        _, observed = self.derivatives(theta)
        if not np.abs(found.jac).max() < 1e-4 or not np.linalg.eigvalsh(observed)[0] > 0:
            return None
        return theta, np.linalg.inv(observed)

    def _expected_information(
        self, family: Family, theta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The matrix, and the slope of each term's weight in it along its own linear predictor."""
        design, coding, p = self._model.design, self._coding, len(self._model.design)
        linear = self._model.offset + theta[:p] @ design + (theta[p:] @ coding)[:, None]
        bends, slopes = (self._weights * own for own in family.variance(linear.clip(-200, 200)))
        mixed = coding @ bends @ design.T
        corner = coding * bends.sum(axis=1) @ coding.T
        return np.block([[design * bends.sum(axis=0) @ design.T, mixed.T], [mixed, corner]]), slopes

    def _penalised(self, family: Family, theta: np.ndarray) -> tuple[float, np.ndarray]:
        design, coding, p = self._model.design, self._coding, len(self._model.design)
        loglik, gradient = self.evaluate(theta)
        matrix, slopes = self._expected_information(family, theta)
        sign, log_determinant = np.linalg.slogdet(matrix)
        if sign <= 0:
            return -np.inf, gradient
        inverse = np.linalg.inv(matrix)
        leverage = (
            np.sum(design * (inverse[:p, :p] @ design), axis=0)
            + 2 * coding.T @ inverse[p:, :p] @ design
            + np.sum(coding * (inverse[p:, p:] @ coding), axis=0)[:, None]
        )
        pull = slopes * leverage / 2
        gradient += np.concatenate([design @ pull.sum(axis=0), coding @ pull.sum(axis=1)])
        return loglik + log_determinant / 2, gradient
