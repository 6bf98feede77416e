"""An xarray index that notices when joined cohorts numbered their alleles or contigs differently.

A call is a place in ``variant_allele``, and ``variant_contig`` a place in ``contig_id``. With
``compat="override"``, which xarray means to make its default, ``concat`` keeps the first cohort's
labels without looking at the others. Only an index is still asked whether they agree.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.labels import positions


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
