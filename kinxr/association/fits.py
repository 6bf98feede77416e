"""One trait's tests and fits over a block of variants, as columns in the user's units."""

import numpy as np

from kinxr.association.calibration import (
    Calibration,
    calibrated_log_p,
    log_chi2_tail,
    overdispersed,
)
from kinxr.association.codings import supported_states
from kinxr.association.likelihood import VariantLikelihood
from kinxr.association.null_model import NullModel
from kinxr.association.study import Study
from kinxr.association.weights import Strip
from kinxr.kernels.association import variant_fits
from kinxr.kernels.association.maximise import CONVERGED, STUCK
from kinxr.kernels.association.variant_fits import (
    DOSAGE,
    MIXTURE,
    SCORE_ONLY,
    Fits,
    fit_block,
    new_fits,
)

Columns = dict[str, np.ndarray]

_SEPARATED = variant_fits.TESTED + 1
"""The outcome of a fit whose estimates are Firth's."""

_STATUSES = {
    CONVERGED: "ok",
    STUCK: "not_converged",
    variant_fits.MONOMORPHIC: "monomorphic",
    variant_fits.UNINFORMATIVE: "uninformative",
    variant_fits.COLLINEAR: "collinear",
    variant_fits.TOO_FEW: "too_few_samples",
    variant_fits.CONSTANT_TRAIT: "constant_trait",
    variant_fits.TESTED: "ok",
    _SEPARATED: "separation_firth",
}
_LARGEST_PLAIN_EFFECT = 5.0


class TraitFits:
    """Takes a block's weights a strip at a time, and then gives its columns."""

    def __init__(self, study: Study, calibration: Calibration, n_variants: int) -> None:
        def blank(own: Calibration) -> Fits:
            n_effects = len(study.coding)
            return new_fits(n_variants, n_effects, len(own.null.fit.theta) + n_effects)

        self._study, self._calibration, self._null = study, calibration, calibration.null
        self._fits = blank(calibration)
        self._curved = blank(calibration.curved) if calibration.curved else None
        self._constants = np.full(n_variants, self._null.constants.sum())
        p = len(self._null.model.design)
        self._effects = slice(p, p + len(study.coding))

    def add(self, strip: Strip, coding: np.ndarray, n: np.ndarray) -> None:
        """Analyse variants with a (variants, effects, states) coding, and ``n`` calls each."""
        study, null = self._study, self._null
        method = SCORE_ONLY if study.score_only else DOSAGE if study.on_dosages(strip) else MIXTURE
        _fit_strip(self._calibration, self._fits, strip, coding, method)
        if self._calibration.curved and self._curved:
            _fit_strip(self._calibration.curved, self._curved, strip, coding, SCORE_ONLY)
        for gap in np.flatnonzero(n < len(null.constants)):
            self._constants[strip.rows.start + gap] -= null.constants[strip.called[gap] == 0].sum()
        if null.family.can_separate and not study.score_only:
            for local in np.flatnonzero(self._ran_away(strip.rows)).tolist():
                self._refit_firth(strip, local, coding[local])

    def columns(
        self, n: np.ndarray, settled: np.ndarray, coding: np.ndarray, totals: np.ndarray
    ) -> Columns:
        """Given whether each variant's prior ``settled``, and the ``totals`` of its states."""
        fits, z = self._fits, self._fits.tests[:, :, 0]
        df = np.sum(~np.isnan(z), axis=1) * (fits.outcome != variant_fits.TOO_FEW) * settled
        score = np.where(df > 0, np.nansum(z**2, axis=1), np.nan)
        log_p = np.where(df > 0, calibrated_log_p(fits, self._curved), np.nan)
        names = np.array([_STATUSES[code] for code in range(len(_STATUSES))], object)
        status = np.where(settled, names[fits.outcome], "prior_not_converged")
        columns = {
            "p": np.exp(log_p),
            "minus_log10_p": np.abs(log_p) / np.log(10),
            "loglik_null": fits.loglik_null + self._constants,
            "status": status,
            "df": df,
            "chi2_score": score,
            "p_score": np.exp(log_chi2_tail(score, df)),
        }
        if self._study.score_only:
            return columns

        effects, tested = self._effects, ~np.isnan(z)
        variances = np.diagonal(fits.covariance, axis1=1, axis2=2)[:, effects]
        fitted = np.isin(status, ["ok", "separation_firth"])
        status[fitted & np.any(tested & ~(variances > 0), axis=1)] = "not_converged"
        status[fitted & np.any(coding.any(axis=2) & ~tested, axis=1)] = "collinear"
        loglik = np.where(fitted & (status != "not_converged"), fits.loglik, np.nan)
        fitted = np.isin(status, ["ok", "separation_firth"])
        theta = np.where(fitted[:, None], fits.theta, np.nan)
        covariance = np.where(fitted[:, None, None], np.nan_to_num(fits.covariance), np.nan)
        wald = _wald(theta[:, effects], covariance[:, effects, effects], tested & fitted[:, None])
        ratio = np.maximum(2 * (loglik - fits.loglik_null), 0)
        log_p_lrt = log_chi2_tail(ratio, df)
        status[fitted & self._calibration.skewed(fits, log_p, log_p_lrt, df)] = "skew"
        status[(status == "ok") & overdispersed(fits, n)] = "overdispersed"
        per_state = totals if self._study.genotypic else None
        return {
            **columns,
            **_parameters(self._null, fits, theta, covariance, coding, per_state),
            "loglik": loglik + self._constants,
            "chi2_lrt": ratio,
            "p_lrt": np.exp(log_p_lrt),
            "chi2_wald": wald,
            "p_wald": np.exp(log_chi2_tail(wald, df)),
        }

    def _ran_away(self, rows: slice) -> np.ndarray:
        """Which fits found the likelihood rising, or level, out to an effect of no finite size."""
        effects = self._fits.theta[rows, self._effects]
        variances = np.diagonal(self._fits.covariance[rows], axis1=1, axis2=2)[:, self._effects]
        return np.any((np.abs(effects) > _LARGEST_PLAIN_EFFECT) & ~(variances < effects**2), axis=1)

    def _refit_firth(self, strip: Strip, local: int, coding: np.ndarray) -> None:
        """Replace one variant's estimates by Firth's. Its log likelihood stays the supremum."""
        fits, model, v = self._fits, self._null.model, strip.rows.start + local
        # Rows that the others determine, given the calls present, were left out of the first fit.
        kept = np.diagonal(fits.metric[v]) > 0
        found = VariantLikelihood(
            model._replace(design=model.design[kept[: len(model.design)]]),
            strip.weights[local],
            strip.called[local] > 0,
            coding[kept[self._effects]],
            self._study.on_dosages(strip),
        ).fit_firth(self._null.family)
        if fits.outcome[v] != CONVERGED:
            fits.loglik[v] = np.nan
        fits.outcome[v] = STUCK if found is None else _SEPARATED
        if found is not None:
            fits.theta[v], fits.covariance[v] = 0, np.nan
            fits.theta[v, kept], fits.covariance[v][np.ix_(kept, kept)] = found


def _fit_strip(
    calibration: Calibration, fits: Fits, strip: Strip, coding: np.ndarray, method: int
) -> None:
    null = calibration.null
    fit_block(
        null.model, null.fit, calibration.cumulants, strip.weights, strip.called, coding, method,
        fits, strip.rows.start,
    )  # fmt: skip


def _wald(effects: np.ndarray, covariance: np.ndarray, estimated: np.ndarray) -> np.ndarray:
    # Effects that were not estimated are zero, and get unit variance so that they add nothing.
    covariance = np.nan_to_num(covariance) + np.eye(effects.shape[1]) * ~estimated[:, None]
    solved = np.linalg.solve(covariance, np.nan_to_num(effects[:, :, None]))[:, :, 0]
    return np.sum(effects * solved, axis=1)


def _parameters(
    null: NullModel,
    fits: Fits,
    theta: np.ndarray,
    covariance: np.ndarray,
    coding: np.ndarray,
    totals: np.ndarray | None,
) -> Columns:
    n_variants, size = theta.shape
    p, n_effects = len(null.model.design), coding.shape[1]
    aliased = np.isnan(np.diagonal(fits.covariance, axis1=1, axis2=2)[:, :p]).any(axis=1)

    def combination(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Linear combinations of the parameters, and their standard errors."""
        variance = np.sum(rows @ covariance * rows, axis=-1)
        value = np.sum(rows * theta[:, None], axis=-1)
        # Missing calls can empty a category, and then only the variant's effect has a meaning.
        lost = aliased[:, None] & rows[..., :p].any(axis=-1)
        value, variance = np.where(lost, np.nan, [value, np.maximum(variance, 0)])
        return null.scale * value, null.scale * np.sqrt(variance)

    coefficients = np.pad(null.to_coefficients, [(not null.free_intercept, 0), (0, size - p)])
    base = null.centre + null.model.offset
    columns: Columns = {}
    columns["gamma"], columns["gamma_se"] = combination(coefficients[1:])
    intercept = np.broadcast_to(coefficients[0], (n_variants, 1, size))
    if totals is None:
        beta, se = (part[:, 0] for part in combination(np.eye(size)[p : p + 1]))
    else:
        supported = supported_states(totals)
        supported[:, 0] |= not null.free_intercept
        states = np.pad(coding.transpose(0, 2, 1), [(0, 0), (0, 0), (p, size - p - n_effects)])
        lowest = states[np.arange(n_variants), supported.argmax(axis=1)][:, None]
        means, errors = np.where(supported, combination(intercept + states), np.nan)
        columns["state_mean"], columns["state_mean_se"] = means + base, errors
        contrasts = np.where(supported, combination(states - lowest), np.nan)
        columns["state_beta"], columns["state_se"] = contrasts
        highest = supported.shape[1] - 1 - supported[:, ::-1].argmax(axis=1)
        only = contrasts[:, np.arange(n_variants), highest]
        beta, se = np.where(supported.sum(axis=1) == 2, only, np.nan)
        intercept = intercept + lowest
    value, error = combination(intercept)
    columns |= {"beta": beta, "se": se, "intercept": value[:, 0] + base}
    columns["intercept_se"] = error[:, 0]
    if null.family.has_sigma:
        is_free = null.model.sigma == 0
        columns["sigma"] = null.scale * np.exp(theta[:, -1] * is_free)
        columns["sigma_se"] = columns["sigma"] * np.sqrt(covariance[:, -1, -1] * is_free)
    return columns
