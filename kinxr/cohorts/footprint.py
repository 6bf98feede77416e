"""The memory that a cohort takes before any analysis: its labels, and a chunk being read."""

import math

import xarray as xr

from kinxr.execution.budget import Footprint
from kinxr.messages import counted
from kinxr.schema import EVIDENCE

_VARIANT_BYTES, _SAMPLE_BYTES = 250, 200


def label_bytes(n_variants: int, n_samples: int = 0) -> int:
    return _VARIANT_BYTES * n_variants + _SAMPLE_BYTES * n_samples


def check_labels_fit(n_variants: int, n_samples: int) -> None:
    work = f"A cohort of {counted(n_variants, 'variant')} and {counted(n_samples, 'sample')}"
    remedy = "split it, such as by chromosome"
    Footprint(work, remedy, label_bytes(n_variants, n_samples)).check()


def check_cohort_fits(cohort: xr.Dataset) -> None:
    """Refuse a cohort that could not even be read within the memory budget."""
    sizes = cohort.sizes["variants"], cohort.sizes["samples"]
    check_labels_fit(*sizes)
    for name in EVIDENCE:
        if name in cohort and cohort[name].chunks:
            size = math.prod(cohort[name].data.chunksize) * cohort[name].dtype.itemsize
            work = f"Reading {name} in chunks of {size / 1e6:,.0f} MB"
            Footprint(work, "store it in smaller chunks", label_bytes(*sizes), size).check()
