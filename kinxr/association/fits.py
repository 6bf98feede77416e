"""One trait's tests and fits over a block of variants, as columns in the user's units."""

from dataclasses import replace

import numpy as np

from kinxr.association.calibration import (
    Calibration,
    calibrated_log_p,
    log_chi2_tail,
    overdispersed,
)
from kinxr.association.codings import supported_states
from kinxr.association.cox import RiskSets
from kinxr.association.families import NORMAL
from kinxr.association.interactions import Interactions
from kinxr.association.likelihood import VariantLikelihood
from kinxr.association.null_model import NullModel
from kinxr.association.study import Study
from kinxr.association.weights import Strip, doubt_of_scale
from kinxr.kernels.association import variant_fits
from kinxr.kernels.association.maximise import CONVERGED, STUCK
from kinxr.kernels.association.state_weights import filled_doses
from kinxr.kernels.association.variant_fits import (
    DOSAGE,
    MIXTURE,
    SCORE_ONLY,
    Fits,
    fit_block,
    fit_doses,
    new_fits,
)

Columns = dict[str, np.ndarray]
Doses = tuple[np.ndarray, np.ndarray]
"""Those of ``filled_doses``."""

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


class _Tests:
    """The fits of one calibration, and those of its curved model."""

    def __init__(
        self, calibration: Calibration, n_variants: int, n_effects: int, is_loosened: bool = False
    ) -> None:
        self.calibration = calibration
        size = len(calibration.null.fit.theta) + n_effects
        self.fits = new_fits(n_variants, n_effects, size)._replace(is_loosened=is_loosened)
        self.curved = calibration.curved and _Tests(
            calibration.curved, n_variants, n_effects, is_loosened
        )

    def add(self, strip: Strip, coding: np.ndarray, doses: Doses | None, method: int) -> None:
        """``doses`` are needed only among relatives."""
        null, whitening = self.calibration.null, self.calibration.whitening
        model = null.model, null.fit, self.calibration.cumulants
        if whitening and doses:
            own = whitening.of_predictors(doses[0]), doses[1] * whitening.spreads**2
            fit_doses(*model, *own, method, self.fits, strip.rows.start)
        else:
            fit_block(
                *model, strip.weights, strip.called, coding, method, self.fits, strip.rows.start
            )
        if self.curved:
            self.curved.add(strip, coding, doses, SCORE_ONLY)

    @property
    def log_p(self) -> np.ndarray:
        return calibrated_log_p(self.fits, self.curved.fits if self.curved else None)


class TraitFits:
    """Takes a block's weights a strip at a time, and then gives its columns.

    Among relatives, a normal trait is fitted to whitened doses. Any other is only tested on those,
    and keeps its ordinary fit with wider errors.
    """

    def __init__(
        self,
        study: Study,
        plain: Calibration,
        related: Calibration | None,
        n_variants: int,
        moderator: np.ndarray | None,
        is_loosened: bool,
    ) -> None:
        self._tests = _Tests(related or plain, n_variants, study.n_effects, is_loosened)
        self._estimates = self._tests
        if related and plain.null.family is not NORMAL:
            self._estimates = _Tests(replace(plain, curved=None), n_variants, study.n_effects)
        self._study, self._calibration = study, self._estimates.calibration
        self._null, self._fits = self._calibration.null, self._estimates.fits
        self._constants = np.full(n_variants, self._null.constants.sum())
        self._cases, self._inflation = (
            np.full(n_variants, self._null.model.y.sum()),
            np.ones(n_variants),
        )
        self._interactions = (
            None if moderator is None else Interactions(related or plain, moderator, n_variants)
        )
        self._design, self._doubts = plain.null.model.design, np.zeros(n_variants)
        p = len(self._null.model.design)
        self._effects = slice(p, p + study.n_effects)

    def add(self, strip: Strip, coding: np.ndarray, n: np.ndarray) -> None:
        """Analyse variants with a (variants, effects, states) coding, and ``n`` calls each."""
        study, null, whitening = self._study, self._null, self._tests.calibration.whitening
        method = DOSAGE if study.on_dosages(strip) else MIXTURE
        method = SCORE_ONLY if study.score_only or null.risk_sets else method
        doses = None
        if whitening or self._interactions:
            doses = filled_doses(strip.weights, strip.called, coding, null.free_intercept)
        self._estimates.add(strip, coding, doses, method)
        if whitening and doses and self._tests is not self._estimates:
            self._tests.add(strip, coding, doses, SCORE_ONLY)
            self._inflation[strip.rows] = 1 if study.score_only else whitening.inflation(doses[0])
        if not (study.score_only or study.genotypic or study.method == "hard-call"):
            # That doubt is a small share of the effect, so it shows only beside a clear one.
            is_clear = np.abs(self._fits.tests[strip.rows, 0, 0]) > 2
            for local in np.flatnonzero(strip.is_fitted & is_clear).tolist():
                present = strip.called[local] > 0
                self._doubts[strip.rows.start + local] = doubt_of_scale(
                    strip.weights[local][:, present], coding[local, 0], self._design[:, present]
                )
        if self._interactions and doses:
            self._interactions.add(strip.rows.start, doses[0])
        if self._calibration.whitening:
            self._fits.outcome[strip.rows][n <= self._effects.stop] = variant_fits.TOO_FEW
            return
        for gap in np.flatnonzero(n < len(null.constants)):
            row, is_missing = strip.rows.start + gap, strip.called[gap] == 0
            self._constants[row] -= null.constants[is_missing].sum()
            self._cases[row] -= null.model.y[is_missing].sum()
        if study.score_only:
            return
        if null.risk_sets:
            is_tested = self._fits.outcome[strip.rows] == variant_fits.TESTED
            for local in np.flatnonzero(is_tested).tolist():
                self._fit_cox(null.risk_sets, strip, local, coding[local])
        if null.family.can_separate:
            for local in np.flatnonzero(self._ran_away(strip.rows)).tolist():
                self._refit_firth(strip, local, coding[local])

    def columns(
        self,
        n: np.ndarray,
        settled: np.ndarray,
        coding: np.ndarray,
        totals: np.ndarray,
        references: np.ndarray,
    ) -> Columns:
        """Given whether each variant's prior ``settled``, its states' totals and its reference."""
        fits, z = self._fits, self._tests.fits.tests[:, :, 0]
        z = np.where(np.isnan(fits.tests[:, :, 0]), np.nan, z)
        df = np.sum(~np.isnan(z), axis=1) * (fits.outcome != variant_fits.TOO_FEW) * settled
        score = np.where(df > 0, np.nansum(z**2, axis=1), np.nan)
        log_p = np.where(df > 0, self._tests.log_p, np.nan)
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
        if self._null.family.has_cases:
            columns["n_cases"] = self._cases
        if self._interactions:
            columns |= self._interactions.columns(df > 0)
        if self._study.score_only:
            if self._null.risk_sets:  # only a fit gives that of the times
                del columns["loglik_null"]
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
        covariance = self._widened(theta, covariance, slice(None))
        wald = _wald(theta[:, effects], covariance[:, effects, effects], tested & fitted[:, None])
        ratio = np.maximum(2 * (loglik - fits.loglik_null), 0) / self._inflation
        log_p_lrt, log_p_wald = log_chi2_tail(ratio, df), log_chi2_tail(wald, df)
        is_skewed = self._calibration.skewed(fits, log_p, np.fmin(log_p_lrt, log_p_wald), df)
        status[is_skewed := fitted & is_skewed] = "skew"
        if is_skewed.any():  # least squares hold for residuals of any shape
            theta[is_skewed], plain = _on_dosages(self._null, fits, is_skewed)
            covariance[is_skewed] = self._widened(theta[is_skewed], plain, is_skewed)
        status[is_wide := (status == "ok") & overdispersed(fits, n)] = "overdispersed"
        covariance[is_wide] *= fits.dispersion[is_wide, None, None]
        per_state = (totals, references) if self._study.genotypic else None
        return {
            **columns,
            **_parameters(self._null, fits, theta, covariance, coding, per_state),
            "loglik": loglik + self._constants,
            "chi2_lrt": ratio,
            "p_lrt": np.exp(log_p_lrt),
            "chi2_wald": wald,
            "p_wald": np.exp(log_p_wald),
        }

    def _widened(
        self, theta: np.ndarray, covariance: np.ndarray, rows: np.ndarray | slice
    ) -> np.ndarray:
        """For relatives, and for the doubt about a fitted prior."""
        widths, first = np.ones(theta.shape), self._effects.start
        widths[:, self._effects] = np.sqrt(self._inflation[rows, None])
        covariance = covariance * widths[:, None] * widths[..., None]
        covariance[:, first, first] += self._doubts[rows] * theta[:, first] ** 2
        return covariance

    def _ran_away(self, rows: slice) -> np.ndarray:
        """Which fits found the likelihood rising, or level, out to an effect of no finite size."""
        effects = self._fits.theta[rows, self._effects]
        variances = np.diagonal(self._fits.covariance[rows], axis1=1, axis2=2)[:, self._effects]
        return np.any((np.abs(effects) > _LARGEST_PLAIN_EFFECT) & ~(variances < effects**2), axis=1)

    def _fit_cox(self, risk_sets: RiskSets, strip: Strip, local: int, coding: np.ndarray) -> None:
        """The baseline takes the place of the intercept, which is left without a value."""
        fits, v, p = self._fits, strip.rows.start + local, self._effects.start
        tested = np.flatnonzero(~np.isnan(fits.tests[v, :, 0]))
        weights, codes, present = (
            strip.weights[local],
            coding[tested, :, None],
            strip.called[local, None] > 0,
        )
        if self._study.on_dosages(strip):
            weights, codes = present * 1.0, (coding[tested] @ weights)[:, None]
        else:
            weights, codes = weights[is_used := weights.any(axis=1)], codes[:, is_used]
        without = risk_sets.fit(self._null.fit.theta[1:], present * 1.0, np.zeros((0, 1, 1)))
        found = without and risk_sets.fit(
            np.append(without.theta, np.zeros(len(tested))), weights, codes
        )
        fits.outcome[v] = CONVERGED if found else STUCK
        if without and found:
            kept = np.append(np.arange(1, p), p + tested)
            fits.theta[v], fits.covariance[v] = 0, 0
            fits.theta[v, kept], fits.covariance[v][np.ix_(kept, kept)] = found[:2]
            fits.loglik[v], fits.loglik_null[v] = found.loglik, without.loglik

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


def _on_dosages(null: NullModel, fits: Fits, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares estimates of some variants, and their covariance."""
    p, factor = len(null.model.design), fits.metric[rows]
    is_used = np.diagonal(factor, axis1=1, axis2=2) > 0
    inverse = np.linalg.inv(factor + np.eye(factor.shape[1]) * ~is_used[:, None]) * is_used[:, None]
    theta = fits.first_step[rows]
    theta[:, :p] += null.fit.theta[:p]
    return theta, inverse.transpose(0, 2, 1) @ inverse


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
    per_state: tuple[np.ndarray, np.ndarray] | None,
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
    base = np.nan if null.risk_sets else null.centre
    columns: Columns = {}
    columns["gamma"], columns["gamma_se"] = combination(coefficients[1:])
    intercept = np.broadcast_to(coefficients[0], (n_variants, 1, size))
    if per_state is None:
        beta, se = (part[:, 0] for part in combination(np.eye(size)[p : p + 1]))
    else:
        supported, every = supported_states(per_state[0]), np.arange(n_variants)
        supported[:, 0] |= not null.free_intercept
        states = np.pad(coding.transpose(0, 2, 1), [(0, 0), (0, 0), (p, size - p - n_effects)])
        distance = np.abs(np.arange(supported.shape[1]) - per_state[1][:, None])
        base_state = states[every, np.where(supported, distance, np.inf).argmin(axis=1)][:, None]
        means, errors = np.where(supported, combination(intercept + states), np.nan)
        columns["state_mean"], columns["state_mean_se"] = means + base, errors
        contrasts = np.where(supported, combination(states - base_state), np.nan)
        columns["state_beta"], columns["state_se"] = contrasts
        only = contrasts[
            :,
            every,
            np.where(supported, distance + 1e-3 * np.arange(len(distance.T)), -1).argmax(axis=1),
        ]
        beta, se = np.where(supported.sum(axis=1) == 2, only, np.nan)
        intercept = intercept + base_state
    value, error = combination(intercept)
    columns |= {"beta": beta, "se": se, "intercept": value[:, 0] + base}
    columns["intercept_se"] = error[:, 0] + 0 * base
    if null.family.has_sigma:
        is_free = null.model.sigma == 0
        columns["sigma"] = null.scale * np.exp(theta[:, -1] * is_free)
        columns["sigma_se"] = columns["sigma"] * np.sqrt(covariance[:, -1, -1] * is_free)
    return columns
