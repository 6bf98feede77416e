"""The mixture likelihood and its derivatives at parameters that the user gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from scipy import special

from kinxr.association.codings import Coding, coding_matrix, is_genotypic
from kinxr.association.footprint import ScanSize
from kinxr.association.null_model import prior_design
from kinxr.association.phenotypes import read_covariates, read_trait, usable_samples
from kinxr.association.request import Request
from kinxr.association.weights import Evidence, harden
from kinxr.cohorts.cohort import as_cohort
from kinxr.cohorts.selection import in_order_of
from kinxr.execution.lazy import node
from kinxr.execution.small import read_text
from kinxr.io.files import TableSource
from kinxr.io.samples import kept_samples
from kinxr.messages import KinxrError, some
from kinxr.results import provenance


@dataclass(frozen=True)
class _Model:
    evidence: Evidence
    n_samples: int
    samples: np.ndarray
    prior_design: np.ndarray
    family: str
    y: np.ndarray
    design: np.ndarray
    coding: np.ndarray
    method: str
    parameters: np.ndarray
    """(variants, parameters): the intercept, the covariates', the effects, and σ if normal."""


def mixture_loglik(cohort: xr.Dataset, trait: str, **options: Any) -> xr.DataArray:
    """log Σ_g q_g f(y | g, covariates) for each variant and sample, lazily.

    It is NaN where a sample lacks the trait, a covariate or the call. The options are those of
    ``mixture_terms``, such as ``beta=1.0, sigma=1.0``.
    """
    terms = mixture_terms(cohort, trait, **options)
    return terms["loglik"].assign_attrs(terms.attrs)


def mixture_terms(
    cohort: xr.Dataset,
    trait: str,
    *,
    beta: Any = 0.0,
    intercept: Any = 0.0,
    sigma: Any = None,
    gamma: Any = None,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    family: str | None = None,
    case: object = None,
    coding: Coding = "additive",
    method: str = "mixture",
    prior: str | None = None,
    stated_prior: Any = None,
    keep: TableSource | None = None,
) -> xr.Dataset:
    """The parts of the likelihood at given parameters, lazily.

    Parameters
    ----------
    beta, intercept, sigma
        A number, or one for each variant. A normal trait needs ``sigma``. With the coding
        ``"genotypic"``, ``beta`` has a last axis with the effect of each state after the first.
    gamma
        The coefficients of the covariates, by name (``"site=north"`` for a category) or along a
        last axis. They are zero by default.

    The other options are those of ``associate``.

    Returns
    -------
    ``loglik`` (variants, samples); ``weight``, which is q, and ``responsibility``, which is
    P(state | evidence, trait), both (variants, samples, states); and each variant's ``score``
    (parameters) and observed ``information`` (parameters, parameters_1).
    """
    cohort, request = (
        as_cohort(cohort),
        Request(family=family, coding=coding, method=method, prior=prior),
    )
    evidence, coding = Evidence(cohort, request.prior, stated_prior), request.coding
    measured = read_trait(cohort, trait, request.families([trait], sigma is not None)[0], case)
    adjusters = read_covariates(cohort, covariates, categorical)
    samples = usable_samples(cohort, measured, adjusters, kept_samples(cohort, keep))
    terms, matrix = adjusters.design(samples), coding_matrix(coding, evidence.n_states)
    ids, genotypic = read_text(cohort, "variant_id")[evidence.variants], is_genotypic(coding)
    effects = [f"beta_{state + 1}" for state in range(len(matrix))] if genotypic else ["beta"]
    names = ["intercept", *terms.columns, *effects]
    parts = [
        _per_variant("intercept", intercept, ids),
        _per_variant("gamma", _in_order(gamma, list(terms.columns), ids), ids, terms.shape[1]),
        _per_variant("beta", beta, ids, len(matrix) if genotypic else None),
    ]
    if measured.family == "normal":
        if sigma is None:
            raise KinxrError(f"The trait {trait} is normal, so it needs a sigma.")
        names.append("sigma")
        parts.append(_per_variant("sigma", sigma, ids))
        if (parts[-1] <= 0).any():
            raise KinxrError("sigma must be positive.")
    design = np.vstack([np.ones(len(samples)), terms.to_numpy().T])
    model = _Model(
        evidence, cohort.sizes["samples"], samples, prior_design(terms), measured.family,
        measured.values[samples], design, matrix, request.method, np.hstack(parts),
    )  # fmt: skip

    sizes = {"samples": model.n_samples, "states": evidence.n_states}
    sizes |= {"parameters": len(names), "parameters_1": len(names)}
    size = ScanSize(len(ids), model.n_samples, evidence.n_states, len(matrix), terms.shape[1])
    variants = da.arange(len(ids), chunks=(tuple(map(len, size.cut(evidence.blocks()))),))
    shared = node(model)

    def lazy(name: str, *dims: str) -> tuple[tuple[str, ...], da.Array]:
        shape = {dim: sizes[dim] for dim in dims}
        return ("variants", *dims), da.blockwise(
            _evaluate_block, ("variants", *dims), shared, None, variants, ("variants",),
            term=name, shape=tuple(shape.values()), new_axes=shape,
            meta=np.empty((0,) * (1 + len(dims))),
        )  # fmt: skip

    labels = np.array(names, dtype=object)
    return xr.Dataset(
        {
            "loglik": lazy("loglik", "samples"),
            "weight": lazy("weight", "samples", "states"),
            "responsibility": lazy("responsibility", "samples", "states"),
            "score": lazy("score", "parameters"),
            "information": lazy("information", "parameters", "parameters_1"),
        },
        coords={
            "variants": ids,
            "samples": read_text(cohort, "sample_id"),
            "parameters": labels,
            "parameters_1": labels,
        },
        attrs=provenance(trait=trait, family=measured.family, method=request.method),
    )


def _in_order(gamma: Any, terms: list[str], ids: np.ndarray) -> Any:
    if isinstance(gamma, xr.DataArray) and "covariates" in gamma.coords:
        gamma = {term: gamma.sel(covariates=term) for term in gamma["covariates"].to_numpy()}
    if not isinstance(gamma, Mapping):
        return 0.0 if gamma is None else gamma
    if unknown := set(gamma) - set(terms):
        raise KinxrError(f"gamma names {some(unknown)}, but the covariates are [{some(terms)}].")
    columns = [_per_variant(term, gamma.get(term, 0.0), ids) for term in terms]
    return np.hstack([np.empty((len(ids), 0)), *columns])


def _per_variant(name: str, value: Any, ids: np.ndarray, width: int | None = None) -> np.ndarray:
    """A parameter as (variants, width). One that is labelled by variant is joined by label."""
    if isinstance(value, xr.DataArray) and "variants" in value.dims:
        value = in_order_of(value, ids, name).transpose("variants", ...)
    try:
        values = np.asarray(value, dtype=np.float64)
        if width is None:
            return np.broadcast_to(values, len(ids))[:, None]
        return np.broadcast_to(values, (len(ids), width))
    except ValueError:
        each = "one number" if width is None else f"{width} numbers"
        raise KinxrError(
            f"{name} needs {each}, for all variants or for each of the {len(ids):,}."
        ) from None


def _evaluate_block(
    model: _Model, variants: np.ndarray, term: str, shape: tuple[int, ...]
) -> np.ndarray:
    out = np.full((len(variants), *shape), np.nan)
    block = model.evidence.read(model.evidence.variants[variants], model.samples)
    for strip in model.evidence.strips(block, model.samples, model.prior_design):
        if model.method == "hard-call":
            harden(strip)
        own = replace(model, method="dosage") if strip.are_dosages else model
        for local, row in enumerate(range(strip.rows.start, strip.rows.stop)):
            present = strip.called[local] > 0
            parameters = model.parameters[variants[row]]
            if not strip.settled[local] or np.isnan(parameters).any():
                continue
            value = _evaluate(own, term, strip.weights[local][:, present], present, parameters)
            per_sample = term not in ("score", "information")
            out[(row, model.samples[present]) if per_sample else row] = value
    return out


def _evaluate(
    model: _Model, term: str, weights: np.ndarray, present: np.ndarray, parameters: np.ndarray
) -> np.ndarray:
    """One term of one variant. Arrays are (states, samples), with parameters in front."""
    if term == "weight" or (term == "responsibility" and model.method == "dosage"):
        return weights.T
    y, design, codes = model.y[present], model.design[:, None, present], model.coding[:, :, None]
    if model.method == "dosage":
        codes, weights = (model.coding @ weights)[:, None], np.ones((1, len(y)))
    rows = np.concatenate([np.broadcast_to(x, (len(x), *weights.shape)) for x in (design, codes)])
    linear = np.tensordot(parameters[: len(rows)], rows, 1)
    sigma = parameters[-1]
    log_density, slope, bend = _density(model.family, y, linear, sigma)
    with np.errstate(divide="ignore"):
        joint = np.log(weights) + log_density
    loglik = special.logsumexp(joint, axis=0)
    if term == "loglik":
        return loglik
    shares = special.softmax(joint, axis=0)
    if term == "responsibility":
        return shares.T

    scores = rows * slope
    known = np.einsum("jgi,kgi->jk", rows * (shares * bend), rows)
    if model.family == "normal":
        squares = (slope * sigma) ** 2
        across = 2 * np.sum(shares * scores, axis=(1, 2)) / sigma
        corner = np.sum(shares * (3 * squares - 1)) / sigma**2
        known = np.block([[known, across[:, None]], [across, corner]])
        scores = np.concatenate([scores, (squares[None] - 1) / sigma])
    mean_scores = np.sum(shares * scores, axis=1)
    if term == "score":
        return mean_scores.sum(axis=1)
    deviations = (scores - mean_scores[:, None]) * np.sqrt(shares)
    return known - np.einsum("jgi,kgi->jk", deviations, deviations)


def _density(
    family: str, y: np.ndarray, linear: np.ndarray, sigma: float
) -> tuple[np.ndarray, np.ndarray, Any]:
    """log f, its slope along the linear predictor, and minus its second derivative."""
    if family == "normal":
        z = (y - linear) / sigma
        return -(z**2) / 2 - np.log(sigma * np.sqrt(2 * np.pi)), z / sigma, sigma**-2
    if family == "binary":
        sign = 2 * y - 1
        miss = special.expit(-sign * linear)
        return special.log_expit(sign * linear), sign * miss, miss * special.expit(sign * linear)
    mean = np.exp(np.minimum(linear, 700))
    return y * linear - mean - special.gammaln(y + 1), y - mean, mean
