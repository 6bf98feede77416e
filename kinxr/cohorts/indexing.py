"""A cohort as users hold it, indexed by id, and as analyses and stores take it, without indexes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from kinxr.cohorts.restoring import cannot_join, restored
from kinxr.cohorts.unchunked import unchunked
from kinxr.execution.reader import read_small, read_text
from kinxr.labels import positions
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


@dataclass(eq=False, repr=False)
class Numbering(xr.Index):
    """What the numbers along a dimension stood for when a cohort was opened."""

    name: str
    dim: str
    joined_along: str
    """The dimension along which a join would mix two numberings."""
    keys: np.ndarray
    labels: np.ndarray
    """A row for each key, such as a locus, and a column for each number."""
    disputed: frozenset[str] = frozenset()
    """The keys that were numbered differently in cohorts since joined."""

    @property
    def size(self) -> int:
        return self.labels.shape[1]

    def create_variables(self, variables: Mapping[Any, Any] | None = None) -> dict[Hashable, Any]:
        return {self.name: xr.Variable(self.dim, np.arange(self.size))}

    def to_pandas_index(self) -> pd.Index:
        return pd.RangeIndex(self.size, name=self.name)

    def equals(self, other: xr.Index, *, exclude: frozenset[Hashable] | None = None) -> bool:
        if not isinstance(other, Numbering) or self.size != other.size:
            return False
        # concat excludes its own dimension. Anything else may pair two cohorts as it likes.
        return self.joined_along not in (exclude or ()) or self._disputes(other) == self.disputed

    def join(self, other: Self, how: str = "inner") -> Self:
        size = (max if how == "outer" else min)(self.size, other.size)
        return replace(self, labels=self._widened(size)[:, :size], disputed=self._disputes(other))

    def reindex_like(self, other: Self) -> dict[Hashable, Any]:
        numbers = np.arange(other.size)
        return {self.dim: np.where(numbers < self.size, numbers, -1)}

    def copy(self, deep: bool = True) -> Self:
        return self  # it never changes, and may hold millions of labels

    def _widened(self, size: int) -> np.ndarray:
        return np.pad(self.labels, [(0, 0), (0, max(size - self.size, 0))], constant_values="")

    def _disputes(self, other: "Numbering") -> frozenset[str]:
        rows = positions(other.keys, self.keys)
        own, others = self._widened(other.size)[rows], other._widened(self.size)
        differs = ((own != others) & (others != "")).any(axis=1) & (rows >= 0)
        return self.disputed.union(other.disputed, other.keys[differs])
