"""Scored pairs, in named columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kinxr.execution.spill import Spill, in_order
from kinxr.models.ratios import Ratio

PAIR_COUNTS = ("n_loci", "n_mismatch", "n_incompatible")
ORDINARY, LOG_P = "ordinary", "log_p_unrelated"
_ORDER = ["rank", "first", "second"]


@dataclass(frozen=True)
class PairTable:
    """A row for each pair.

    Beside ``PAIR_COUNTS`` and each test's Λ, it has the first test's ``ORDINARY`` Λ, which differs
    under linkage, and that statistic's ``LOG_P``.
    """

    rows: np.ndarray

    @classmethod
    def unscored(cls, pairs: np.ndarray, ratios: Sequence[Ratio]) -> "PairTable":
        whole = ("first", "second", *PAIR_COUNTS)
        real = ("rank", *(ratio.column for ratio in ratios), ORDINARY, LOG_P)
        rows = np.zeros(len(pairs), [*((n, "f8") for n in real), *((n, "i4") for n in whole)])
        rows["first"], rows["second"] = pairs.T
        for name in real:
            rows[name] = np.nan
        return cls(rows)

    @classmethod
    def joined(cls, tables: Sequence["PairTable"]) -> "PairTable":
        """Their rows, in sample order."""
        return cls(in_order([table.rows for table in tables], _ORDER[1:]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.rows[column]

    @property
    def pairs(self) -> np.ndarray:
        """The (pairs, 2) positions of the samples."""
        return np.column_stack([self["first"], self["second"]]).astype(np.int64)

    def only(self, kept: np.ndarray | slice) -> "PairTable":
        return PairTable(self.rows[kept])

    def passing(self, threshold: float | None, screen: float = -np.inf) -> "PairTable":
        """The pairs above any threshold of the first test, and with the ordinary Λ of a screen."""
        scores = -self["rank"]
        kept = ~np.isnan(scores) if threshold is None else scores > threshold
        return self.only(kept & (self[ORDINARY] >= screen) if screen > -np.inf else kept)

    def ranked(self) -> "PairTable":
        """Best first by the first test, with ties in sample order."""
        return PairTable(in_order([self.rows], _ORDER))


class RankedPairs:
    """Tables that come out as one ``ranked`` table, however many pairs they hold."""

    def __init__(self, ratios: Sequence[Ratio]) -> None:
        self._empty = PairTable.unscored(np.empty((0, 2), int), ratios)
        self._rows = Spill(self._empty.rows.dtype)

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, table: PairTable) -> None:
        self._rows.add(len(self), table.ranked().rows)

    def keep_only(self, keep: Callable[[PairTable], np.ndarray]) -> int:
        """Keep the pairs that a function marks, and return how many are not."""
        before, self._rows = self._rows, Spill(self._rows.dtype)
        for rows in before.merged(_ORDER):
            self._rows.add(len(self), rows[keep(PairTable(rows))])
        return len(before) - len(self)

    def pieces(self) -> Iterator[PairTable]:
        """There is always one."""
        return map(PairTable, self._rows.merged(_ORDER)) if len(self) else iter([self._empty])
