"""A trait's regression on its covariates, fitted once, in the units that the kernels work in.

There the design's rows are orthonormal, and a normal trait has unit residual variance.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from kinxr.association.phenotypes import FAMILIES, Trait
from kinxr.kernels.maximise import CONVERGED
from kinxr.kernels.mixture import BINARY, COUNT, NORMAL, Regression
from kinxr.kernels.saddlepoint import tabulate_cumulants
from kinxr.kernels.score_tests import NullFit
from kinxr.kernels.variant_fits import fit_null
from kinxr.messages import KinxrError, counted, some


@dataclass(frozen=True)
class NullModel:
    model: Regression
    fit: NullFit
    cumulant_table: np.ndarray
    to_coefficients: np.ndarray
    """Turns the design's coefficients into the intercept, if it is free, and the covariates'."""
    free_intercept: bool
    centre: float
    scale: float
    constants: np.ndarray
    """Each sample's share of the log likelihood that the kernels leave out."""
    is_skewed: bool
    """Whether the residuals of a normal trait are plainly not normal."""
    curved: "NullModel | None" = None
    """The model behind ``p``, where the trait plainly curves along this one's predictor."""


@dataclass(frozen=True)
class Design:
    """The covariates of some samples, in the forms that all their traits share."""

    samples: np.ndarray
    terms: pd.DataFrame
    intercept: float | None

    @functools.cached_property
    def orthonormal(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and what turns their coefficients into those of the terms."""
        return _orthonormal_design(self.terms, self.intercept is None)

    @functools.cached_property
    def for_prior(self) -> np.ndarray:
        return prior_design(self.terms)


def fit_null_model(trait: Trait, design: Design, sigma: float | None) -> NullModel:
    """Check that the trait and covariates can be fitted, and fit them."""
    null, samples, intercept = _fit(trait, design, sigma), design.samples, design.intercept
    powers = _unexplained_powers(null) if intercept is None else np.empty((0, len(samples)))
    explained = np.sum((powers @ null.fit.pull) ** 2) / np.mean(null.fit.pull**2) / len(samples)
    if not len(powers) or explained <= special.chdtri(len(powers), 0.05):
        return null
    wider = design.terms.assign(**{f"curvature {n}": row for n, row in enumerate(powers)})
    try:
        return replace(null, curved=_fit(trait, replace(design, terms=wider), sigma))
    except KinxrError:  # too few samples for more terms
        return null


def _unexplained_powers(null: NullModel) -> np.ndarray:
    """What the square and cube of the linear predictor add to the design, as in Ramsey's test.

    Allele frequencies curve along ancestry too, so curvature left in the trait is a confounder.
    """
    design = null.model.design
    predictor = null.fit.theta[1 : len(design)] @ design[1:]
    z = predictor / (predictor.std() or 1.0)
    powers = np.stack([z**2, z**3])
    powers -= powers @ design.T @ design / len(z)
    _, sizes, basis = np.linalg.svd(powers / np.sqrt(len(z)), full_matrices=False)
    return basis[sizes > 1e-4] * np.sqrt(len(z))


def _fit(trait: Trait, shared: Design, sigma: float | None) -> NullModel:
    samples, terms, intercept = shared.samples, shared.terms, shared.intercept
    y, family, free = trait.values[samples], FAMILIES.index(trait.family), intercept is None
    if len(y) <= terms.shape[1] + free + 1:
        raise KinxrError(
            f"The trait {trait.name} has {counted(len(y), 'usable sample')}, too few for a model "
            f"with {counted(terms.shape[1] + free + 1, 'coefficient')}."
        )
    if np.ptp(y) == 0:
        raise KinxrError(f"The trait {trait.name} is constant over its {len(y):,} usable samples.")
    design, to_coefficients = shared.orthonormal
    centre, scale, offset = 0.0, 1.0, intercept or 0.0
    start = np.zeros(len(design) + (family == NORMAL and sigma is None))
    if family == NORMAL:
        centre, offset = y.mean() if intercept is None else intercept, 0.0
        fitted = design @ (y - centre) / len(y)
        scale = sigma or float(np.sqrt(np.mean((y - centre - fitted @ design) ** 2)))
        if scale < 1e-7 * y.std():
            raise _explained(trait, terms)
        start[: len(design)], y = fitted / scale, (y - centre) / scale
        constants = np.full(len(y), -np.log(scale * np.sqrt(2 * np.pi)))
    else:
        if free:
            start[0] = special.logit(y.mean()) if family == BINARY else np.log(y.mean())
        constants = -special.gammaln(y + 1)
    model = Regression(family, y, design, float(offset), float(len(start) == len(design)))
    fit, outcome = fit_null(model, start, np.ones(len(y)))
    if outcome != CONVERGED or (family == BINARY and fit.loglik > -1e-3):
        raise _explained(trait, terms)
    table, is_skewed = np.empty((0, 5)), False
    if family != BINARY:
        shape = _residual_shape(fit.pull, np.sqrt(fit.bend), shared.for_prior)
        fit, _ = fit_null(model, fit.theta, shape)
        table = tabulate_cumulants(fit.pull / shape)
        is_skewed = family == NORMAL and _departs_from_normal(fit.pull)
    return NullModel(model, fit, table, to_coefficients, free, centre, scale, constants, is_skewed)


def prior_design(terms: pd.DataFrame) -> np.ndarray:
    """Uncorrelated rows of mean 0 and variance 1 that span the covariates."""
    centred = (terms - terms.mean()).to_numpy()
    spread = centred.std(axis=0)
    centred = centred[:, spread > 0] / spread[spread > 0]
    basis, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    return np.ascontiguousarray(basis.T[sizes > 1e-8 * np.sqrt(len(terms))]) * np.sqrt(len(terms))


def _explained(trait: Trait, terms: pd.DataFrame) -> KinxrError:
    return KinxrError(
        f"The covariates ({some(terms.columns)}) predict {trait.name} perfectly, so nothing is "
        "left for a variant to explain."
    )


def _orthonormal_design(terms: pd.DataFrame, with_intercept: bool) -> tuple[np.ndarray, np.ndarray]:
    values, n = terms.to_numpy(), len(terms)
    means = values.mean(axis=0) * with_intercept
    centred = values - means
    basis, triangle = np.linalg.qr(centred / np.sqrt(n))
    lengths = np.sqrt(np.mean(centred**2, axis=0))
    for j, name in enumerate(terms.columns):
        if lengths[j] <= 1e-13 * abs(means[j]):
            raise KinxrError(f"The covariate {name} is constant over the usable samples.")
        if abs(triangle[j, j]) < 1e-6 * lengths[j]:
            shares = np.linalg.solve(triangle[:j, :j], triangle[:j, j]) * lengths[:j] / lengths[j]
            others = terms.columns[:j][np.abs(shares) > 1e-4]
            raise KinxrError(f"The covariate {name} is collinear with {some(others)}. Drop one.")
    design, inverse = basis.T * np.sqrt(n), np.linalg.inv(triangle)
    if with_intercept:
        design = np.vstack([np.ones(n), design])
        inverse = np.block([[1.0, -means @ inverse], [np.zeros((len(means), 1)), inverse]])
    return np.ascontiguousarray(design), inverse


def _residual_shape(residuals: np.ndarray, shape: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The family's standard deviations, corrected where the covariates predict residuals' sizes."""
    sizes = np.abs(residuals / shape)
    sizes /= sizes.mean()
    explained = np.sum((design @ (sizes - 1)) ** 2) / len(sizes)
    if not len(design) or explained <= sizes.var() * special.chdtri(len(design), 0.01):
        return shape
    rows = np.vstack([np.ones(len(sizes)), design])
    ones = np.ones(len(sizes))
    fit, outcome = fit_null(Regression(COUNT, sizes, rows, 0.0, 1.0), np.zeros(len(rows)), ones)
    # The floor keeps a category of one sample, whose residual is zero, from being divided by it.
    return shape * np.maximum(fit.mean, 0.02) if outcome == CONVERGED else shape


def _departs_from_normal(residuals: np.ndarray) -> bool:
    """Jarque and Bera's test of skewness and kurtosis, at the 0.1% level."""
    z = (residuals - residuals.mean()) / (residuals.std() or 1.0)
    statistic = len(z) * (np.mean(z**3) ** 2 / 6 + (np.mean(z**4) - 3) ** 2 / 24)
    return bool(statistic > special.chdtri(2, 1e-3))
