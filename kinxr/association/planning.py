"""Planning a scan: its null models, its blocks, and the labels of its result."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.association.codings import coding_matrix, is_genotypic
from kinxr.association.footprint import ScanSize, count_terms
from kinxr.association.null_model import Design, fit_null_model
from kinxr.association.phenotypes import (
    Covariates,
    Trait,
    read_covariates,
    read_trait,
    usable_samples,
)
from kinxr.association.request import Request
from kinxr.association.scan import Plan, SampleGroup, scan_block
from kinxr.association.weights import Evidence
from kinxr.checks import as_names
from kinxr.cohorts.cohort import as_cohort, contig_names
from kinxr.execution.budget import Footprint
from kinxr.execution.lazy import node
from kinxr.execution.small import read_small, read_text
from kinxr.io.samples import kept_samples
from kinxr.messages import KinxrError
from kinxr.models.stated_prior import describe_stated_prior
from kinxr.results import provenance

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


@dataclass(frozen=True)
class PlannedScan:
    """A checked request with its null models fitted, of which no block has run yet."""

    plan: Plan
    blocks: list[np.ndarray]
    labels: xr.Dataset
    single: bool
    footprint: Footprint

    def lazy(self) -> xr.Dataset:
        sizes = tuple(map(len, self.blocks))
        variants = da.from_array(np.concatenate(self.blocks), chunks=(sizes,))
        records = da.blockwise(
            scan_block, "vt", node(self.plan), None, variants, "v",
            new_axes={"t": len(self.plan.traits)}, meta=np.empty((0, 0), self.plan.record),
        )  # fmt: skip
        return self.label(records)

    def label(self, records: Any, variants: slice = slice(None)) -> xr.Dataset:
        """The (variants, traits) records of some variants, as a dataset."""
        result = self.labels.isel(variants=variants)
        for name in self.plan.record.names or ():
            extra = _extra_dimension(name)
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


def plan_scan(cohort: xr.Dataset, trait: str | Sequence[str], request: Request) -> PlannedScan:
    """Read the traits and covariates, and fit each trait's null model."""
    cohort, names = as_cohort(cohort), list(dict.fromkeys(as_names(trait)))
    if not names:
        raise KinxrError("Name a trait to scan.")
    families = request.families(names, request.sigma is not None)
    evidence = Evidence(cohort, request.prior, request.stated_prior)
    coding, genotypic = (
        coding_matrix(request.coding, evidence.n_states),
        is_genotypic(request.coding),
    )
    adjusters = read_covariates(cohort, request.covariates, request.categorical)

    kept = kept_samples(cohort, request.keep)
    measured = [read_trait(cohort, *own, request.case) for own in zip(names, families, strict=True)]
    by_samples: dict[bytes, tuple[np.ndarray, list[Trait]]] = {}
    found, dropped = [own.family for own in measured], []
    for own in measured:
        samples = usable_samples(cohort, own, adjusters, kept)
        by_samples.setdefault(samples.tobytes(), (samples, []))[1].append(own)
        dropped.append(int(kept.sum()) - len(samples))
    size = ScanSize(
        cohort.sizes["variants"], cohort.sizes["samples"], evidence.n_states, len(coding),
        count_terms(adjusters), len(names), len(by_samples),
    )  # fmt: skip
    groups, footprint = _fit_groups(by_samples.values(), adjusters, request, size)
    with footprint.reserved():
        blocks = size.cut(evidence.blocks())

    if request.case is not None and "binary" not in found:
        raise KinxrError(f"A case is named, and {names[0]} is {found[0]}, not binary.")
    all_terms = list(dict.fromkeys(term for group in groups for term in group.terms))
    columns = list(_COLUMNS)
    if not request.score_only:
        columns += [*_FIT_COLUMNS, *("sigma", "sigma_se") * ("normal" in found)]
        columns += _STATE_COLUMNS * genotypic
    coords = {"covariates": np.array(all_terms, object), "states": np.arange(evidence.n_states)}
    record, dims = _record(columns, coords)
    plan = Plan(
        evidence, groups, names, all_terms, coding, genotypic, request.method,
        request.score_only, record,
    )  # fmt: skip
    single = isinstance(trait, str)
    per_trait: dict[str, list[Any]] = {"trait": names, "family": found, "dropped_samples": dropped}
    labels = (
        _variant_labels(cohort)
        .isel(variants=evidence.variants)
        .assign_coords({"traits": np.array(names, object)} | {dim: coords[dim] for dim in dims})
    )
    labels.attrs = provenance(
        None,
        **{key: values[0] if single else values for key, values in per_trait.items()},
        covariate_columns=list(adjusters.columns),
        coding=request.coding if isinstance(request.coding, str) else coding[0].tolist(),
        method=request.method,
        prior=request.prior,
        stated_prior=describe_stated_prior(request.stated_prior),
        case=None if request.case is None else str(request.case),
        categorical=as_names(request.categorical) or None,
        fixed_intercept=request.intercept,
        fixed_sigma=request.sigma,
    )
    return PlannedScan(plan, blocks, labels, single, footprint)


def _fit_groups(
    traits: Iterable[tuple[np.ndarray, list[Trait]]],
    adjusters: Covariates,
    request: Request,
    size: ScanSize,
) -> tuple[list[SampleGroup], Footprint]:
    """The null models of each set of samples, for as long as they fit in memory."""
    groups, curved = [], 0
    for samples, measured in traits:
        size.footprint(curved).check()
        design = Design(samples, adjusters.design(samples), request.intercept)
        nulls = {}
        for trait in measured:
            nulls[trait.name] = fit_null_model(trait, design, request.sigma)
            curved += nulls[trait.name].curved is not None
            size.footprint(curved).check()
        groups.append(SampleGroup(samples, design.for_prior, list(design.terms.columns), nulls))
    return groups, size.footprint(curved)


def _extra_dimension(column: str) -> str | None:
    return _EXTRA_DIMENSIONS.get(column.partition("_")[0])


def _record(columns: list[str], coords: dict[str, np.ndarray]) -> tuple[np.dtype, list[str]]:
    """The type of one variant's columns for one trait, and the further dimensions among them."""
    dims = list(map(_extra_dimension, columns))
    fields = [
        (name, _TYPES.get(name, "f8"), coords[dim].shape if dim else ())
        for name, dim in zip(columns, dims, strict=True)
    ]
    return np.dtype(fields), [dim for dim in coords if dim in dims]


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
