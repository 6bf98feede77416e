"""The kinds of evidence that a cohort holds, and which of them kin finding can use."""

import numpy as np
import xarray as xr

from kinxr.execution.small import read_small, read_text
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import CALLS, LIKELIHOODS, POSTERIORS

KINDS = {LIKELIHOODS: "likelihoods", POSTERIORS: "posteriors", CALLS: "calls"}


def is_copy_number(cohort: xr.Dataset) -> np.ndarray:
    """Which variants' likelihoods or posteriors are of copy-number totals, not of genotypes."""
    if "variant_copy_number" in cohort:
        return read_small(cohort["variant_copy_number"])
    unlabelled = "variant_allele" not in cohort and cohort.sizes.get("genotypes", 0) > 3
    return np.full(cohort.sizes["variants"], unlabelled)


def diploid_calls(cohort: xr.Dataset) -> xr.DataArray:
    """The hard calls of a cohort, which kin finding needs to be diploid."""
    if CALLS not in cohort:
        raise KinxrError("Kin finding needs called genotypes, and this cohort has none.")
    if cohort.sizes["ploidy"] != 2:
        raise KinxrError(
            f"Kin finding needs diploid calls, and this cohort has ploidy {cohort.sizes['ploidy']}."
        )
    return cohort[CALLS]


def evidence_names(cohort: xr.Dataset) -> list[str]:
    """The variables that kin finding uses. Each call takes the first in which it has values."""
    names = [name for name in KINDS if name in cohort]
    return (
        names
        if names and not (CALLS in names and cohort.sizes.get("genotypes", 3) < 3)
        else [CALLS]
    )


def is_uncertain(cohort: xr.Dataset) -> bool:
    return evidence_names(cohort)[0] != CALLS


def describe_evidence(cohort: xr.Dataset) -> str:
    return KINDS[evidence_names(cohort)[0]]


def diploid_loci(cohort: xr.Dataset, loci: np.ndarray) -> np.ndarray:
    """Those of some loci whose evidence is about diploid genotypes. There must be some."""
    if CALLS in cohort or not is_uncertain(cohort):
        diploid_calls(cohort)
    if not is_uncertain(cohort):
        return loci
    totals = is_copy_number(cohort)[loci]
    reason = (
        "copy-number totals, which are not diploid genotypes: they do not say what is inherited"
    )
    if totals.all():
        raise KinxrError(f"Kin finding cannot use this cohort. It holds {reason}.")
    if cohort.sizes["genotypes"] < 3:
        raise KinxrError(
            "Kin finding needs diploid genotypes, which have at least three states; this cohort "
            f"has {cohort.sizes['genotypes']}."
        )
    if totals.any():
        ids = read_text(cohort, "variant_id")[loci[totals]]
        notice(f"Left out {counted(len(ids), 'locus', 'loci')} ({some(ids, 3)}) of {reason}.")
    return loci[~totals]
