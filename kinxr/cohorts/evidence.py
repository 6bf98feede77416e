"""The kinds of evidence that a cohort holds, and which of them kin finding can use."""

import numpy as np
import xarray as xr

from kinxr.execution.chunks import VARIANT_CHUNK, split_along_chunks
from kinxr.execution.reader import BlockReader, read_small, read_text
from kinxr.execution.runner import run_tasks
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import (
    ABSENT,
    CALL_DIMS,
    CALLS,
    COPY_NUMBERS,
    DOSAGES,
    LIKELIHOODS,
    MISSING,
    POSTERIORS,
)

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


def without_polyploid_calls(cohort: xr.Dataset) -> xr.Dataset:
    """A diploid cohort in which the odd call of more copies, as at a duplication, is missing."""
    if CALLS not in cohort or cohort.sizes["ploidy"] <= 2:
        return cohort
    calls = cohort[CALLS].variable
    is_wider = calls[:, :, 2] != ABSENT
    if read_small(is_wider[:256, :256]).mean() > 0.5:
        return cohort  # these are polyploids
    notice("Calls of more than two gene copies are treated as missing.")
    diploid = {CALLS: calls[:, :, :2].where(~is_wider, np.int8(MISSING))}
    diploid |= {
        n: cohort[n].variable.where(~is_wider) for n in (LIKELIHOODS, POSTERIORS) if n in cohort
    }
    return cohort.drop_dims("ploidy").assign(diploid)


def evidence_names(cohort: xr.Dataset) -> list[str]:
    """The variables that kin finding uses. Each call takes the first in which it has values."""
    names = [name for name in KINDS if name in cohort]
    return (
        names
        if names and not (CALLS in names and cohort.sizes.get("genotypes", 3) < 3)
        else [CALLS]
    )


def in_memory(cohort: xr.Dataset, loci: np.ndarray, samples: np.ndarray) -> xr.Dataset:
    """Some loci and samples, with that evidence read. Dask would decode all that lies between."""
    names = evidence_names(cohort)
    others = [name for name, own in cohort.variables.items() if {*CALL_DIMS[:2]} <= {*own.dims}]
    subset = cohort.drop_vars(others).isel(variants=loci, samples=samples)
    for name in names:
        reader = BlockReader(cohort[name].data)
        blocks = split_along_chunks(loci, reader.chunks[0], VARIANT_CHUNK)
        parts = dict(run_tasks("Reading", _read_block, (reader, samples), blocks))
        values = np.concatenate([parts.pop(at) for at in range(len(blocks))])
        subset[name] = xr.Variable(cohort[name].dims, values, cohort[name].attrs)
    return subset


def _read_block(shared: tuple[BlockReader, np.ndarray], loci: np.ndarray) -> np.ndarray:
    return shared[0].read(loci, shared[1])


def is_uncertain(cohort: xr.Dataset) -> bool:
    return evidence_names(cohort)[0] != CALLS


def describe_evidence(cohort: xr.Dataset) -> str:
    return KINDS[evidence_names(cohort)[0]]


def diploid_loci(cohort: xr.Dataset, loci: np.ndarray) -> np.ndarray:
    """Those of some loci whose evidence is about diploid genotypes. There must be some."""
    if CALLS in cohort or not is_uncertain(cohort):
        diploid_calls(cohort)
    if not is_uncertain(cohort):
        if DOSAGES in cohort or COPY_NUMBERS in cohort:
            unused = "dosages" if DOSAGES in cohort else "copy numbers"
            notice(f"Kin finding uses the hard calls, and not the {unused} beside them.")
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
