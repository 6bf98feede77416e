"""From the kernel's fits to columns in the user's units, each variant with its status."""

import numpy as np

from kinxr.association.codings import supported_states
from kinxr.association.null_model import NullModel
from kinxr.association.significance import combine_components, log_chi2_tail
from kinxr.kernels import variant_fits
from kinxr.kernels.maximise import CONVERGED, STUCK
from kinxr.kernels.mixture import NORMAL
from kinxr.kernels.variant_fits import Fits

Columns = dict[str, np.ndarray]

SEPARATED = variant_fits.TESTED + 1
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
    SEPARATED: "separation_firth",
}
_LARGEST_PLAIN_EFFECT = 5.0


def describe_variants(
    sums: np.ndarray, totals: np.ndarray, copy_number: np.ndarray, are_dosages: np.ndarray
) -> Columns:
    """Each variant's frequency and information score."""
    n, ploidy, copies, squares, doubt = sums.T
    with np.errstate(divide="ignore", invalid="ignore"):
        known = np.maximum(squares - copies**2 / n, 0)
        variation = known + np.maximum(doubt, 0)
        # A dosage does not say how far genotypes vary, so they are taken to be in equilibrium.
        in_equilibrium = np.where(copy_number, np.nan, copies * (1 - copies / ploidy))
        variation = np.where(are_dosages, np.maximum(in_equilibrium, known), variation)
        return {
            "frequency": np.where(copy_number, 1 - totals.max(axis=1) / n, copies / ploidy),
            "mean_copies": copies / n,
            "info": np.where(variation > 1e-6, known / variation, np.nan),
        }


def ran_away(null: NullModel, fits: Fits, rows: slice) -> np.ndarray:
    """Which fits found the likelihood rising, or level, out to an effect of no finite size."""
    p, (n_variants, n_effects, _) = len(null.model.design), fits.tests[rows].shape
    if null.model.family == NORMAL:
        return np.zeros(n_variants, dtype=bool)
    effects = fits.theta[rows, p : p + n_effects]
    variances = np.diagonal(fits.covariance[rows], axis1=1, axis2=2)[:, p : p + n_effects]
    return np.any((np.abs(effects) > _LARGEST_PLAIN_EFFECT) & ~(variances < effects**2), axis=1)


def score_columns(fits: Fits, constants: np.ndarray, settled: np.ndarray) -> Columns:
    """What the fit without the variant gives."""
    z, log_p, tail_weights = np.moveaxis(fits.tests, 2, 0)
    df = np.sum(~np.isnan(z), axis=1) * (fits.outcome != variant_fits.TOO_FEW) * settled
    score = np.where(df > 0, np.nansum(z**2, axis=1), np.nan)
    calibrated = np.where(df > 0, combine_components(log_p, tail_weights), np.nan)
    status = np.array([_STATUSES[code] for code in range(len(_STATUSES))], object)[fits.outcome]
    return {
        "p": np.exp(calibrated),
        "minus_log10_p": np.abs(calibrated) / np.log(10),
        "loglik_null": fits.loglik_null + constants,
        "status": np.where(settled, status, "prior_not_converged"),
        "df": df,
        "chi2_score": score,
        "p_score": np.exp(log_chi2_tail(score, df)),
    }


def fit_columns(
    null: NullModel,
    fits: Fits,
    known: Columns,
    constants: np.ndarray,
    coding: np.ndarray,
    totals: np.ndarray | None,
) -> Columns:
    """The estimates and their tests. ``totals`` of each state are given for one mean per state."""
    p, n_effects = len(null.model.design), coding.shape[1]
    effects = slice(p, p + n_effects)
    tested = ~np.isnan(fits.tests[:, :, 0])
    status = known["status"].copy()
    variances = np.diagonal(fits.covariance, axis1=1, axis2=2)[:, effects]
    fitted = np.isin(status, ["ok", "separation_firth"])
    status[fitted & np.any(tested & ~(variances > 0), axis=1)] = "not_converged"
    status[fitted & np.any(coding.any(axis=2) & ~tested, axis=1)] = "collinear"
    loglik = np.where(fitted & (status != "not_converged"), fits.loglik, np.nan)
    fitted = np.isin(status, ["ok", "separation_firth"])
    theta = np.where(fitted[:, None], fits.theta, np.nan)
    covariance = np.where(fitted[:, None, None], np.nan_to_num(fits.covariance), np.nan)

    # Effects that were not estimated are zero, and get unit variance so that they add nothing.
    own = np.nan_to_num(covariance[:, effects, effects])
    own += np.eye(n_effects) * ~(tested & fitted[:, None])[:, None]
    solved = np.linalg.solve(own, np.nan_to_num(theta[:, effects, None]))[:, :, 0]
    wald = np.sum(theta[:, effects] * solved, axis=1)
    ratio = np.maximum(2 * (loglik - fits.loglik_null), 0)
    log_p_ratio = log_chi2_tail(ratio, known["df"])
    if null.is_skewed:
        status[fitted & _fits_the_skew(fits, effects, log_p_ratio, known)] = "skew"
    excess = (fits.dispersion - 1) * np.sqrt(known["n"] / 2)
    status[(status == "ok") & (fits.dispersion > 1.1) & (excess > 4)] = "overdispersed"
    return {
        **_parameters(null, fits, theta, covariance, coding, totals),
        "loglik": loglik + constants,
        "status": status,
        "chi2_lrt": ratio,
        "p_lrt": np.exp(log_p_ratio),
        "chi2_wald": wald,
        "p_wald": np.exp(log_chi2_tail(wald, known["df"])),
    }


def _fits_the_skew(
    fits: Fits, effects: slice, log_p_ratio: np.ndarray, known: Columns
) -> np.ndarray:
    """Which estimates the dosage fit, which holds for residuals of any shape, does not bear out."""
    shift = fits.theta[:, effects] - fits.first_step[:, effects]
    distance = np.sum((shift[:, None] @ fits.metric[:, effects, effects]) ** 2, axis=(1, 2))
    log_p = -known["minus_log10_p"] * np.log(10)
    overstated = (log_p_ratio < np.minimum(np.log(0.05), log_p - np.log(3))) & (known["p"] > 1e-6)
    return (distance > 6 + 3 * known["df"]) | (overstated & (distance > 0.01))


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
    if null.model.family == NORMAL:
        is_free = null.model.sigma == 0
        columns["sigma"] = null.scale * np.exp(theta[:, -1] * is_free)
        columns["sigma_se"] = columns["sigma"] * np.sqrt(covariance[:, -1, -1] * is_free)
    return columns
