"""Whether a variant's effect changes with a covariate, given the effects of both."""

import numpy as np

from kinxr.association.calibration import Calibration
from kinxr.kernels.association.maximise import CONVERGED
from kinxr.kernels.association.mixture import on_dosages
from kinxr.kernels.association.variant_fits import DOSAGE, fit_doses, fit_null, new_fits


class Interactions:
    """Each variant's dose joins the null model, and its product with the moderator is tested."""

    def __init__(self, calibration: Calibration, moderator: np.ndarray, n_variants: int) -> None:
        self._calibration, self._spread = calibration, moderator.std() or 1.0
        self._moderator = (moderator - moderator.mean()) / self._spread
        self._fits = new_fits(n_variants, 1, len(calibration.null.fit.theta) + 2)

    def add(self, first: int, doses: np.ndarray) -> None:
        null, table = self._calibration.null, self._calibration.cumulants
        products, doubts = doses * self._moderator, np.zeros_like(doses)
        if whitening := self._calibration.whitening:
            doses, products = map(whitening.of_predictors, (doses, products))
        start = np.insert(null.fit.theta, len(null.model.design), 0.0)
        for local, dose in enumerate(doses):
            model, own = on_dosages(null.model, dose)[0], slice(local, local + 1)
            fit, outcome = fit_null(model, start, null.fit.spread)
            if outcome == CONVERGED:
                fit_doses(
                    model, fit, table, products[own], doubts[own], DOSAGE, self._fits, first + local
                )

    def columns(self, is_tested: np.ndarray) -> dict[str, np.ndarray]:
        fits, null = self._fits, self._calibration.null
        at = len(null.model.design) + 1
        unit = np.where(is_tested & (fits.outcome == CONVERGED), null.scale / self._spread, np.nan)
        return {
            "beta_interaction": fits.theta[:, at] * unit,
            "se_interaction": np.sqrt(fits.covariance[:, at, at]) * unit,
            "p_interaction": np.where(is_tested, np.exp(fits.tests[:, 0, 1]), np.nan),
        }
