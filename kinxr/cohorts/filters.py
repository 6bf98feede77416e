"""The records and calls that a file's own filters reject."""

from collections.abc import Iterable

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.special_alleles import block_lengths
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import as_text
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import CALLS, CAUSES, COPY_NUMBERS, EVIDENCE, FILTERED, PER_CALL, SET_ASIDE

# Manta, GATK-SV and Minimac also describe good calls and records in these columns.
_PASSING = {"PASS", ".", "", "HOMREF", "MULTIALLELIC", "GENOTYPED", "GENOTYPED_ONLY"}
_REASONS = (
    "masked as ./. beside evidence for a genotype",
    "failing FT",
    "that had no reads",
)


def fails(filters: Iterable[object]) -> np.ndarray:
    """Which values of FILTER or FT, each perhaps a list with semicolons, name a failure."""
    texts = np.asarray(filters)
    codes, distinct = pd.factorize(texts.ravel(), use_na_sentinel=False)
    failing = [not set(text.upper().split(";")) <= _PASSING for text in as_text(distinct)]
    return np.array(failing, dtype=bool)[codes].reshape(texts.shape)


def count_set_aside(causes: np.ndarray) -> np.ndarray:
    """How many calls were made missing for each of ``CAUSES``."""
    return np.array([np.count_nonzero(causes == cause + 1) for cause in range(len(CAUSES))])


def report_set_aside(counts: np.ndarray, where: str) -> None:
    reasons = [f"{counted(n, 'call')} {why}" for n, why in zip(counts, _REASONS, strict=True) if n]
    if reasons:
        keeping = " --keep-filtered keeps those that a filter removed." * bool(counts[:2].any())
        notice(f"Missing in {where}: {'; '.join(reasons)}.{keeping}")


def passing_variants(cohort: xr.Dataset, variants: np.ndarray | None = None) -> np.ndarray:
    """The variants that analyses use: neither failed records nor a gVCF's reference blocks."""
    variants = np.arange(cohort.sizes["variants"]) if variants is None else variants
    unused = {"of reference calls, as a gVCF has between its variants": block_lengths(cohort) > 0}
    if FILTERED in cohort:
        unused["that failed a filter. --keep-filtered keeps them"] = read_small(cohort[FILTERED])
    for reason, is_unused in unused.items():
        if (left_out := is_unused[variants]).all():
            raise KinxrError(f"There are only records {reason}.")
        if left_out.any():
            ids = read_text(cohort, "variant_id")[variants[left_out]]
            notice(f"Left out {counted(len(ids), 'record')} ({some(ids, 3)}) {reason}.")
        variants = variants[~left_out]
    return variants


def keeping_filtered(cohort: xr.Dataset) -> xr.Dataset:
    """A cohort in which no record counts as failed."""
    if FILTERED not in cohort:
        return cohort
    return cohort.assign({FILTERED: ("variants", np.zeros(cohort.sizes["variants"], dtype=bool))})


def with_missing_as_reference(cohort: xr.Dataset) -> xr.Dataset:
    """A cohort in which a call with no evidence at all is 0/0, unless a filter removed it."""
    if CALLS not in cohort:
        raise KinxrError("Missing calls can be read as 0/0 only where there are hard calls.")
    calls = da.asarray(cohort[CALLS].data)
    blank = (calls < 0).all(axis=2)
    for name in [name for name in (*EVIDENCE[1:], *PER_CALL) if name in cohort]:
        values = da.asarray(cohort[name].data)
        if name == SET_ASIDE:
            blank &= values == 0
        elif not name.startswith(COPY_NUMBERS):
            blank &= da.isnan(values[:, :, 0] if values.ndim == 3 else values)
    # A merge writes one dot for the whole call, whatever its ploidy.
    reference = np.where(np.arange(calls.shape[2]) < 2, 0, -2).astype(calls.dtype)
    filled = cohort[CALLS].variable.copy(data=da.where(blank[:, :, None], reference, calls))
    notes = [*cohort.attrs.get("read_as", []), "missing calls as 0/0"]
    return cohort.assign({CALLS: filled}).assign_attrs(read_as=notes)
