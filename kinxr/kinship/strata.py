"""The comparisons and the kin between each two of the user's strata."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kinxr.fitting.mixture.counts import Cells
from kinxr.messages import KinxrError

_MOST_STRATA = 2000


@dataclass(frozen=True)
class Strata:
    """A *cell* holds the pairs between two strata, or within one."""

    labels: pd.DataFrame
    """A row for each stratum."""
    cells: Cells
    population: np.ndarray

    @classmethod
    def of(cls, labels: pd.DataFrame, population: np.ndarray) -> "Strata":
        """From each sample's labels. Population -1 is that of samples that are no individual."""
        used = population >= 0
        stratum = np.where(used, 0, -1)
        if len(labels.columns):
            keys = labels[used].apply(_natural_ranks)
            stratum[used] = keys.groupby(list(keys.columns)).ngroup()
        if (size := stratum.max() + 1) > _MOST_STRATA:
            raise KinxrError(f"There are {size:,} strata, and the limit is {_MOST_STRATA:,}.")
        described = labels[used].iloc[np.unique(stratum[used], return_index=True)[1]]
        ends = np.nonzero(np.triu(_pairs(stratum, population, used)))
        return cls(described, Cells(stratum, ends), population)

    def within(self, population: int) -> Cells:
        stratum = np.where(self.population == population, self.cells.stratum, -1)
        return Cells(stratum, self.cells.ends)

    def table(
        self, compared: np.ndarray, pairs: np.ndarray, labels: np.ndarray, names: Sequence[str]
    ) -> pd.DataFrame:
        """A row for each cell, given a mask of the samples compared, and labelled pairs of them."""
        stratum, ends = self.cells
        columns = {
            f"{column}_{side}": self.labels[column].to_numpy()[ends[side]]
            for side in range(2)
            for column in self.labels.columns
        }
        columns["comparisons"] = _pairs(stratum, self.population, stratum >= 0)[ends]
        columns["compared"] = _pairs(stratum, self.population, compared)[ends]
        cell = self.cells.of(pairs)
        for name in names:
            columns[name] = np.bincount(cell[labels == name], minlength=len(ends[0]))
        return pd.DataFrame(columns)


def _pairs(stratum: np.ndarray, population: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(strata, strata): how many pairs of the samples of a mask lie within a population."""
    members = np.zeros((population.max() + 1, stratum.max() + 1), dtype=np.int64)
    np.add.at(members, (population[chosen], stratum[chosen]), 1)
    counts = members.T @ members
    np.fill_diagonal(counts, (members * (members - 1) // 2).sum(axis=0))
    return counts


def _natural_ranks(column: pd.Series) -> pd.Series:
    """Ranks by which 9 comes before 10."""
    order = sorted(set(column), key=lambda text: (len(text) if text.isdecimal() else np.inf, text))
    return column.map({text: rank for rank, text in enumerate(order)})
