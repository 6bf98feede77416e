"""A cohort as users hold it, indexed by id, and as analyses and stores take it, without indexes."""

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from kinxr.cohorts.numbering import Numbering
from kinxr.cohorts.restoring import cannot_join, restored
from kinxr.cohorts.unchunked import unchunked
from kinxr.execution.small import read_small, read_text
from kinxr.messages import KinxrError, notice, some
from kinxr.schema import IDS

ALLELE_NUMBER, CONTIG_NUMBER = "allele_number", "contig_number"


def indexed(cohort: xr.Dataset) -> xr.Dataset:
    """A checked cohort on which ``sel``, ``where``, ``groupby`` and ``concat`` work.

    Whatever does not vary by sample becomes a coordinate. xarray would otherwise repeat it for
    every sample. The indexes share the labels' memory, and hash nothing until they are used.
    """
    ids = {dim: read_text(cohort, name) for dim, name in IDS.items()}
    indexes: list[xr.Index] = [
        PandasIndex(pd.Index(own, dtype=object, copy=False), dim) for dim, own in ids.items()
    ]
    if "variant_allele" in cohort:
        alleles = read_text(cohort, "variant_allele")
        indexes.append(Numbering(ALLELE_NUMBER, "alleles", "samples", ids["variants"], alleles))
    if "contig_id" in cohort:
        key, contigs = np.array(["contigs"], object), read_text(cohort, "contig_id")[None]
        indexes.append(Numbering(CONTIG_NUMBER, "contigs", "variants", key, contigs))
    labels = [name for name, own in cohort.variables.items() if "samples" not in own.dims]
    cohort = cohort.set_coords(["sample_id", *labels])
    for index in indexes:
        cohort = cohort.assign_coords(xr.Coordinates.from_xindex(index))
    return cohort


def opened(cohort: xr.Dataset) -> xr.Dataset:
    """As ``indexed``, for a reader's cohort. xarray cannot group or filter by a Dask array."""
    columns = [name for name, own in cohort.variables.items() if own.ndim == 1]
    # And its `where` fails on NumPy's own strings.
    texts = {n: v.astype(object) for n, v in cohort.variables.items() if v.dtype.kind == "T"}
    return indexed(unchunked(cohort.assign(texts), columns))


def unindexed(dataset: xr.Dataset) -> xr.Dataset:
    """A cohort without its indexes, and with the effects of ``where`` and ``concat`` undone.

    The ids are ``sample_id`` and ``variant_id``, which a user may have replaced.
    """
    _check_numberings(dataset)
    if "variant_contig" in dataset.coords and "contig_id" not in dataset:
        notice(
            "The cohort has lost contig_id, so its chromosomes are unknown. A selection such as "
            "cohort[names] keeps contig_id and variant_allele only if they are named."
        )
    plain = restored(dataset)
    for dim, name in IDS.items():
        if dim in plain.xindexes and name in plain and pd.isna(read_small(plain[name])).any():
            raise cannot_join(f"Some {dim} have no {name}")
    plain = plain.drop_vars([*IDS, ALLELE_NUMBER, CONTIG_NUMBER], errors="ignore")
    return plain.reset_coords()


def _check_numberings(dataset: xr.Dataset) -> None:
    """Refuse a join that kept only the first cohort's labels, where the others' differed."""
    for name, labels in ((ALLELE_NUMBER, "variant_allele"), (CONTIG_NUMBER, "contig_id")):
        index = dataset.xindexes.get(name)
        if not (isinstance(index, Numbering) and index.disputed and labels in dataset):
            continue
        if index.joined_along in dataset[labels].dims:
            continue  # each cohort's own labels are still there to compare
        disputed = sorted(index.disputed)
        if name == ALLELE_NUMBER and "variants" in dataset.xindexes:
            disputed = sorted(index.disputed.intersection(read_text(dataset, "variants")))
        if disputed:
            error = cannot_join(f"The joined cohorts had different {labels} ({some(disputed)})")
            raise KinxrError(f"{error} If you have made them agree, drop the coordinate {name}.")
