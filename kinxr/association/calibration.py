"""What makes ``p`` hold its level where the plain tests do not, and which estimates to distrust.

``p`` is the null model's score test, with four corrections:

1. Its tail is a saddlepoint approximation, from ``Calibration.cumulants``.
2. Each residual has a scale of its own: ``_residual_shape``.
3. The variance follows the firmness of large residuals' calls. That depends on each
   variant's weights, so the kernel applies it, from the ``excess`` that those scales leave.
4. Curvature of the trait along the covariates joins the null model: ``Calibration.curved``.

All four assume independent samples. Among relatives they are applied to whitened residuals.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from kinxr.association.families import NORMAL, Normal
from kinxr.association.mixed_model import Families, Whitening
from kinxr.association.null_model import Design, NullModel, fit_null_model
from kinxr.association.phenotypes import Trait
from kinxr.kernels.association.maximise import CONVERGED
from kinxr.kernels.association.mixture import COUNT, Regression
from kinxr.kernels.association.saddlepoint import BERNOULLI, POISSON, tabulate_cumulants
from kinxr.kernels.association.variant_fits import Fits, fit_null
from kinxr.messages import KinxrError

_HEAVY_TAILS = 1.05


@dataclass(frozen=True)
class Calibration:
    """A null model that is ready to test variants."""

    null: NullModel
    cumulants: np.ndarray
    """A table of the residuals' cumulants, or ``BERNOULLI`` or ``POISSON``."""
    curved: "Calibration | None" = None
    """The model behind ``p``, where the trait plainly curves along this one's predictor."""
    whitening: Whitening | None = None
    """If given, the null is of whitened residuals, and doses must be whitened too."""

    def skewed(
        self, fits: Fits, log_p: np.ndarray, log_p_plain: np.ndarray, df: np.ndarray
    ) -> np.ndarray:
        """Which estimates use uncertain genotypes to fit the shape of non-normal residuals.

        They are those that the dosage fit, which holds for any shape, does not bear out.
        """
        if not isinstance(self.null.family, Normal):
            return np.zeros(len(df), dtype=bool)
        p = len(self.null.model.design)
        effects = slice(p, p + fits.tests.shape[1])
        shift = fits.theta[:, effects] - fits.first_step[:, effects]
        distance = np.sum((shift[:, None] @ fits.metric[:, effects, effects]) ** 2, axis=(1, 2))
        overstated = log_p_plain < np.minimum(np.log(0.05), log_p - np.log(3))
        overstated &= (log_p > np.log(1e-6)) & (distance > 0.01)
        suspect = (distance > 6 + 3 * df) | overstated
        return suspect & (suspect.any() and self._departs_from_normal)

    @functools.cached_property
    def _departs_from_normal(self) -> bool:
        from scipy.stats import jarque_bera  # slow to load, and many scans never ask

        return bool(jarque_bera(self.null.fit.pull).pvalue < 1e-3)


def calibrate(null: NullModel, trait: Trait, design: Design, sigma: float | None) -> Calibration:
    """Prepare the corrections for a null model, given the arguments that it was fitted with."""
    plain = _from_residuals(null, design)
    if design.intercept is not None or not len(powers := _curvature(plain.null)):
        return plain
    terms = design.terms.assign(**{f"curvature {n}": row for n, row in enumerate(powers)})
    wider = replace(design, terms=terms)
    try:
        return replace(plain, curved=_from_residuals(fit_null_model(trait, wider, sigma), wider))
    except KinxrError:  # too few samples for more terms
        return plain


def among_relatives(plain: Calibration, families: Families, design: Design) -> Calibration | None:
    """The calibration of the whitened residuals, or None if relatives are no more alike."""
    null, is_normal = plain.null, isinstance(plain.null.family, Normal)
    spreads = np.ones(len(null.model.y)) if is_normal else null.fit.spread
    if null.risk_sets:  # a hazard is part of its sample's outcome, so it cannot weigh the doses
        spreads = np.sqrt(_expected(null.model.y, design.for_prior) * null.model.y.mean())
    residuals = null.model.y if is_normal else null.fit.pull / spreads
    unit = 1.0 if is_normal else float(np.sqrt(np.mean(spreads**2)))
    if not (whitening := Whitening.of(families, residuals, null.model.design, spreads / unit)):
        return None
    terms = pd.DataFrame(whitening.of_predictors(null.model.design).T)
    trait = Trait.of("the residuals", NORMAL, whitening.of_residuals(residuals) / unit)
    sigma = null.model.sigma if is_normal and null.model.sigma else None
    own = fit_null_model(trait, Design(np.arange(len(terms)), terms, 0.0), sigma)
    own = replace(
        own, to_coefficients=null.to_coefficients @ own.to_coefficients, centre=null.centre,
        free_intercept=null.free_intercept, scale=null.scale * own.scale,
        constants=own.constants - np.log(null.scale) - whitening.log_determinant / 2 / len(terms),
    )  # fmt: skip
    curved = plain.curved and among_relatives(plain.curved, families, design)
    return replace(_from_residuals(own, design), curved=curved, whitening=whitening)


def calibrated_log_p(fits: Fits, curved: Fits | None) -> np.ndarray:
    """Each variant's log ``p``, from the scores of its uncorrelated components.

    Heavy-tailed scores can be large together although uncorrelated, so for them the result is no
    smaller than Bonferroni's bound.
    """
    tests = fits.tests
    if curved is not None:
        tests = np.where(np.isnan(tests + curved.tests), tests, curved.tests)
    _, log_p, tail_weights = np.moveaxis(tests, 2, 0)
    df = np.sum(~np.isnan(log_p), axis=1)
    least = np.fmin.reduce(log_p, axis=1)
    chi2 = special.ndtri_exp(log_p - np.log(2)) ** 2
    joint = log_chi2_tail(np.nansum(chi2, axis=1), df)
    bound = np.minimum(least + np.log(np.maximum(df, 1)), 0)
    heavy = np.any(tail_weights > _HEAVY_TAILS, axis=1) & (joint < np.log(0.05))
    return np.where(df > 1, np.where(heavy, np.maximum(joint, bound), joint), least)


def overdispersed(fits: Fits, n: np.ndarray) -> np.ndarray:
    """Which fits of counts leave plainly more variance than Poisson counts have."""
    return (fits.dispersion > 1.1) & ((fits.dispersion - 1) * np.sqrt(n / 2) > 4)


def log_chi2_tail(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """log P(χ² ≥ statistic), continued by its asymptotic series where the tail underflows."""
    tail = special.chdtrc(np.maximum(df, 1), np.maximum(statistic, 0))
    x, a = np.maximum(statistic, 1) / 2, np.maximum(df, 1) / 2
    series = np.log1p(np.maximum((a - 1) / x * (1 + (a - 2) / x * (1 + (a - 3) / x)), -0.5))
    far = (a - 1) * np.log(x) - x - special.gammaln(a) + series
    return np.where(tail < 1e-290, far, np.log(np.maximum(tail, 1e-300)))


def _from_residuals(null: NullModel, design: Design) -> Calibration:
    if null.family.is_bernoulli or null.risk_sets:
        return Calibration(null, (POISSON if null.risk_sets else BERNOULLI).copy())
    shape = _residual_shape(null.fit.pull, np.sqrt(null.fit.bend), design.for_prior)
    fit, _ = fit_null(null.model, null.fit.theta, shape)
    return Calibration(replace(null, fit=fit), tabulate_cumulants(fit.pull / shape))


def _residual_shape(residuals: np.ndarray, shape: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The family's standard deviations, corrected where the covariates predict residuals' sizes."""
    sizes = np.abs(residuals / shape)
    sizes /= sizes.mean()
    explained = np.sum((design @ (sizes - 1)) ** 2) / len(sizes)
    if not len(design) or explained <= sizes.var() * special.chdtri(len(design), 0.01):
        return shape
    return shape * _expected(sizes, design)


def _expected(sizes: np.ndarray, design: np.ndarray) -> np.ndarray:
    """What the covariates predict of some positive values, over their mean."""
    ones = np.ones(len(sizes))
    model = Regression(COUNT, sizes / sizes.mean(), np.vstack([ones, design]), 0 * ones, 1.0)
    fit, outcome = fit_null(model, np.zeros(len(design) + 1), ones)
    # The floor keeps a category of one sample, whose residual is zero, from being divided by it.
    return np.maximum(fit.mean, 0.02) if outcome == CONVERGED else ones


def _curvature(null: NullModel) -> np.ndarray:
    """What the square and cube of the linear predictor add to the design, if Ramsey's test agrees.

    Allele frequencies curve along ancestry too, so curvature left in the trait is a confounder.
    """
    design = null.model.design
    predictor = null.fit.theta[1 : len(design)] @ design[1:]
    z = predictor / (predictor.std() or 1.0)
    powers = np.stack([z**2, z**3])
    powers -= powers @ design.T @ design / len(z)
    _, sizes, basis = np.linalg.svd(powers / np.sqrt(len(z)), full_matrices=False)
    powers, pull = basis[sizes > 1e-4] * np.sqrt(len(z)), null.fit.pull
    explained = np.sum((powers @ pull) ** 2) / np.mean(pull**2) / len(z)
    return powers if explained > special.chdtri(len(powers), 0.05) else powers[:0]
