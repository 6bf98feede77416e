"""One variant's log likelihood along its effect, with the other parameters at their best."""

from typing import Any

import numpy as np
import xarray as xr

from kinxr.association.planning import plan_scan
from kinxr.association.request import Request
from kinxr.association.scan import scan_block
from kinxr.association.weights import harden
from kinxr.kernels.mixture import Regression, evaluate, new_evaluation
from kinxr.messages import KinxrError, suggestion
from kinxr.results import provenance

_POINTS = 81
_STANDARD_ERRORS = 4


def likelihood_profile(
    cohort: xr.Dataset, trait: str, variant: str, *, beta: Any = None, **options: Any
) -> xr.DataArray:
    """The profile log likelihood of one variant, along the dimension ``beta``.

    ``beta`` lists the effects to try: by default, from four standard errors below the estimate
    to four above, and zero. The other options are those of ``associate``.
    """
    scan = plan_scan(cohort, trait, Request(**options))
    plan, ids = scan.plan, scan.labels["variant"].to_numpy()
    chosen = np.flatnonzero(ids == variant)
    if not len(chosen):
        raise KinxrError(f"There is no variant {variant!r}.{suggestion(variant, ids[:100_000])}")
    chosen = plan.evidence.variants[chosen]
    if plan.genotypic or plan.score_only:
        raise KinxrError("A profile is of a single fitted effect, such as an additive one.")
    if beta is None:
        fit = scan_block(plan, chosen)[0, 0]
        if np.isnan(fit["se"]):
            raise KinxrError(f"{variant} has no estimate ({fit['status']}), so list the betas.")
        low, high = fit["beta"] + _STANDARD_ERRORS * fit["se"] * np.array([-1, 1])
        beta = np.linspace(min(low, 0), max(high, 0), _POINTS)
    grid = np.atleast_1d(np.asarray(beta, dtype=np.float64))

    group = plan.groups[0]
    null, block = group.nulls[trait], plan.evidence.read(chosen, group.samples)
    strip = next(plan.evidence.strips(block, group.samples, group.prior_design))
    if plan.method == "hard-call":
        harden(strip)
    present = strip.called[0] > 0
    weights, coding = strip.weights[0].compress(present, axis=1), plan.coding
    design = null.model.design.compress(present, axis=1)
    if plan.method == "dosage" or strip.are_dosages:
        design = np.vstack([design, coding @ weights])
        weights, coding = np.ones((1, weights.shape[1])), np.zeros((0, 1))
    model = null.model._replace(y=null.model.y[present], design=design)
    place = len(null.model.design)
    starts = [np.insert(null.fit.theta, place, effect / null.scale) for effect in grid]
    logliks = np.array([_best_with(model, weights, coding, start, place) for start in starts])
    attrs = provenance(variant=variant, trait=trait, method=plan.method)
    logliks += null.constants[present].sum()
    return xr.DataArray(logliks, coords={"beta": grid}, name="loglik", attrs=attrs)


def _best_with(
    model: Regression, weights: np.ndarray, coding: np.ndarray, start: np.ndarray, fixed: int
) -> float:
    """The maximum over every parameter but one, or NaN if none was found."""
    from scipy.optimize import minimize

    at, n = new_evaluation(*weights.shape), max(len(model.y), 1)

    def loss(others: np.ndarray) -> tuple[float, np.ndarray]:
        theta = np.insert(others, fixed, start[fixed])
        loglik, gradient = evaluate(model, weights, coding, theta, at)
        return -loglik / n, -np.delete(gradient, fixed) / n

    others = np.delete(start, fixed)
    if not len(others):
        return -n * loss(others)[0]
    with np.errstate(all="ignore"):
        found = minimize(loss, others, jac=True, method="BFGS", tol=1e-9)
    return -n * found.fun if np.abs(found.jac).max() < 1e-5 else np.nan
