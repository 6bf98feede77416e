"""The association scan, as a lazy dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from kinxr.association.codings import Coding
from kinxr.association.planning import plan_scan
from kinxr.association.request import Request
from kinxr.io.files import TableSource


def associate(
    cohort: xr.Dataset,
    trait: str | Sequence[str],
    *,
    covariates: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    family: str | Mapping[str, str] | None = None,
    case: object = None,
    coding: Coding = "additive",
    method: str = "mixture",
    prior: str | None = None,
    stated_prior: Any = None,
    intercept: float | None = None,
    sigma: float | None = None,
    score_only: bool = False,
    keep: TableSource | None = None,
) -> xr.Dataset:
    """Test and fit every variant, summing the trait's likelihood over its possible genotypes.

    Parameters
    ----------
    cohort
        Likelihoods, posteriors or calls, with the traits and covariates as sample columns.
    trait
        A column. A list of them is scanned in one pass, and adds the dimension ``traits``.
    covariates
        Columns to adjust for. Text is categorical.
    categorical
        Covariates whose numbers are codes of categories.
    family
        ``"normal"``, ``"binary"`` or ``"count"``, or one for each trait by name. By default a
        trait with two values is binary, and any other is normal.
    case
        The value of a binary trait that marks a case.
    coding
        ``"additive"``, ``"dominant"``, ``"recessive"``, ``"genotypic"`` for one mean per state,
        or a number for each state.
    method
        ``"mixture"`` or, for comparison, ``"dosage"`` or ``"hard-call"``.
    prior
        The prior that likelihoods get: fitted given the ``"covariates"`` (the default), fitted
        as one ``"constant"``, or ``"flat"``.
    stated_prior
        The prior inside posteriors, which is then replaced by ``prior``. It is ``"flat"``,
        ``"cohort"`` for the mean of each variant's posteriors, a value per state, a (variants,
        states) array, allele frequencies as a ``DataArray`` along ``variants``, the name of such
        a variable, or a table of ``variant`` with ``frequency`` or with ``p0``, ``p1``, ...
    intercept, sigma
        Values to fix the intercept and a normal trait's standard deviation at.
    score_only
        Give ``p`` without fitting an effect.
    keep
        A table of the samples to use, such as the ``unrelated`` of ``classify``.

    Returns
    -------
    A lazy dataset along ``variants``, with ``beta``, ``se``, ``p``, ``status`` and more.
    """
    request = Request(
        covariates, categorical, family, case, coding, method, prior, stated_prior, intercept,
        sigma, score_only, keep,
    )  # fmt: skip
    return plan_scan(cohort, trait, request).lazy()
