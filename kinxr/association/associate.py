"""The association scan: what is asked for, and the labelled result."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.association.codings import Coding, coding_matrix, is_genotypic
from kinxr.association.null_model import fit_null_model, prior_design
from kinxr.association.phenotypes import as_names, read_covariates, read_trait, usable_samples
from kinxr.association.scan import Plan, SampleGroup, scan_block
from kinxr.association.weights import Evidence
from kinxr.blocks.run import Job, opaque
from kinxr.messages import KinxrError
from kinxr.schema import as_cohort, contig_names, read_small, read_text
from kinxr.version import __version__

METHODS = ("mixture", "dosage", "hard-call")

_COLUMNS = (
    "n", "beta", "se", "p", "loglik", "loglik_null", "status", "minus_log10_p", "df", "frequency",
    "mean_copies", "info", "weights", "chi2_score", "p_score",
)  # fmt: skip
_FIT_COLUMNS = (
    "chi2_lrt", "p_lrt", "chi2_wald", "p_wald", "intercept", "intercept_se", "gamma", "gamma_se",
)  # fmt: skip
_STATE_COLUMNS = ("state_beta", "state_se", "state_mean", "state_mean_se")
_TYPES = {"n": "i8", "df": "i8", "status": "O", "weights": "O"}
_EXTRA_DIMENSIONS = {"gamma": "covariates", "state": "states"}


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

    Returns
    -------
    A lazy dataset along ``variants``, with ``beta``, ``se``, ``p``, ``status`` and more.
    """
    return plan_scan(**locals()).lazy()


@dataclass(frozen=True)
class Scan:
    """A checked request with its null models fitted, of which no block has run yet."""

    plan: Plan
    blocks: list[np.ndarray]
    labels: xr.Dataset
    single: bool

    def job(self) -> Job:
        """One task per block, each of which returns that block's records."""
        costs = [len(block) for block in self.blocks]
        return Job("Scanning", scan_block, opaque(self.plan), self.blocks, costs)

    def lazy(self) -> xr.Dataset:
        sizes = tuple(map(len, self.blocks))
        records = da.blockwise(
            scan_block, "vt", opaque(self.plan), None, da.arange(sum(sizes), chunks=(sizes,)), "v",
            new_axes={"t": len(self.plan.traits)}, meta=np.empty((0, 0), self.plan.record),
        )  # fmt: skip
        return self.label(records)

    def label(self, records: Any, variants: slice = slice(None)) -> xr.Dataset:
        """The (variants, traits) records of some variants, as a dataset."""
        result = self.labels.isel(variants=variants)
        for name in self.plan.record.names or ():
            extra = _EXTRA_DIMENSIONS.get(name.partition("_")[0])
            dims = ("variants", "traits", extra) if extra else ("variants", "traits")
            result[name] = (dims, _field(records, name))
        return result.isel(traits=0, drop=True) if self.single else result


def _field(records: Any, name: str) -> Any:
    if isinstance(records, np.ndarray):
        return records[name]
    dtype = records.dtype[name]
    return da.blockwise(
        operator.getitem, "vtx"[: 2 + dtype.ndim], records, "vt", name, None,
        new_axes=dict(zip("x", dtype.shape, strict=False)),
        meta=np.empty((0,) * (2 + dtype.ndim), dtype.base),
    )  # fmt: skip


def plan_scan(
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
) -> Scan:
    """Check the arguments of ``associate``, and fit each trait's null model."""
    cohort = as_cohort(cohort)
    check_method(method)
    if sigma is not None and not 0 < sigma < np.inf:
        raise KinxrError(f"sigma must be positive, not {sigma}.")
    if intercept is not None and not np.isfinite(intercept):
        raise KinxrError(f"The intercept must be finite, not {intercept}.")
    names = list(dict.fromkeys(as_names(trait)))
    if not names:
        raise KinxrError("Name a trait to scan.")
    families = family if isinstance(family, Mapping) else dict.fromkeys(names, family)
    if unknown := set(families) - set(names):
        raise KinxrError(f"A family is given for {unknown.pop()}, which is not among the traits.")
    evidence = Evidence(cohort, prior, stated_prior)
    matrix = coding_matrix(coding, evidence.n_states)
    adjusters = read_covariates(cohort, as_names(covariates), as_names(categorical))

    groups: dict[bytes, SampleGroup] = {}
    found, dropped = [], []
    for name in names:
        measured = read_trait(cohort, name, implied_family(families.get(name), sigma), case)
        samples = usable_samples(cohort, measured, adjusters)
        terms = adjusters.design(samples)
        group = SampleGroup(samples, prior_design(terms), list(terms.columns), {})
        group = groups.setdefault(samples.tobytes(), group)
        group.nulls[name] = fit_null_model(measured, samples, terms, intercept, sigma)
        found.append(measured.family)
        dropped.append(cohort.sizes["samples"] - len(samples))
    all_terms = list(dict.fromkeys(term for group in groups.values() for term in group.terms))

    columns = list(_COLUMNS)
    if not score_only:
        columns += [*_FIT_COLUMNS, *("sigma", "sigma_se") * ("normal" in found)]
        columns += _STATE_COLUMNS * is_genotypic(coding)
    coords = {"covariates": np.array(all_terms, object), "states": np.arange(evidence.n_states)}
    shapes = {prefix: (len(coords[dim]),) for prefix, dim in _EXTRA_DIMENSIONS.items()}
    record = np.dtype(
        [(name, _TYPES.get(name, "f8"), shapes.get(name.partition("_")[0], ())) for name in columns]
    )
    plan = Plan(
        evidence, list(groups.values()), names, all_terms, matrix, is_genotypic(coding), method,
        score_only, record,
    )  # fmt: skip
    used = {_EXTRA_DIMENSIONS.get(name.partition("_")[0]) for name in columns}
    labels = _variant_labels(cohort).assign_coords(
        {"traits": np.array(names, object)} | {d: v for d, v in coords.items() if d in used}
    )
    single = isinstance(trait, str)
    per_trait: dict[str, list[Any]] = {"trait": names, "family": found, "dropped_samples": dropped}
    settings = {"intercept": intercept, "sigma": sigma}
    labels.attrs = {
        "kinxr_version": __version__,
        **{key: values[0] if single else values for key, values in per_trait.items()},
        "covariate_columns": list(adjusters.columns),
        "coding": coding if isinstance(coding, str) else matrix[0].tolist(),
        "method": method,
        **{f"fixed_{key}": value for key, value in settings.items() if value is not None},
    }
    return Scan(plan, evidence.blocks(), labels, single)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise KinxrError(f"There is no method {method!r}; there are {', '.join(METHODS)}.")


def implied_family(family: str | None, sigma: Any) -> str | None:
    if sigma is not None and family not in (None, "normal"):
        raise KinxrError(f"Only a normal trait has a sigma, and this one is {family}.")
    return family if sigma is None else "normal"


def _variant_labels(cohort: xr.Dataset) -> xr.Dataset:
    ids = read_text(cohort, "variant_id")
    labels = {"variant": ids}
    if (contigs := contig_names(cohort)) is not None:
        labels["contig"] = contigs
    if "variant_position" in cohort:
        labels["position"] = read_small(cohort["variant_position"])
    if "variant_allele" in cohort:
        alleles = read_text(cohort, "variant_allele")
        labels["ref"] = alleles[:, 0]
        labels["alt"] = np.array([",".join(filter(None, row)) for row in alleles[:, 1:]], object)
    columns = {name: ("variants", values) for name, values in labels.items()}
    return xr.Dataset(columns, coords={"variants": ids})
