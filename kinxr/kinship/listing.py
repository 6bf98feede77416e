"""The pairs that a search keeps, as the tables and the dataset that users see."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.models.ratios import Ratio
from kinxr.results import with_long_names
from kinxr.scoring.table import LOG_P, ORDINARY, PAIR_COUNTS, PairTable, RankedPairs

_FRAME_ROWS = 2**16


@dataclass(frozen=True)
class PairColumns:
    ids: np.ndarray
    ratios: list[Ratio]
    linked: bool

    @property
    def unlinked(self) -> str:
        return f"{self.ratios[0].column}_unlinked"

    def of(self, table: PairTable) -> dict[str, np.ndarray]:
        names = [PAIR_COUNTS[0], *(ratio.column for ratio in self.ratios)]
        columns = {"sample_0": self.ids[table["first"]], "sample_1": self.ids[table["second"]]}
        columns |= {name: table[name] for name in names}
        if self.linked:
            columns[self.unlinked] = table[ORDINARY]
        columns |= {name: table[name] for name in PAIR_COUNTS[1:]}
        if self.ratios[0].is_against_unrelated:
            columns |= {"p_unrelated": np.exp(table[LOG_P]), LOG_P: table[LOG_P]}
        return columns


class Listing:
    """Scored pairs, which come out best first with ties in sample order."""

    def __init__(self, columns: PairColumns, attrs: dict[str, Any]) -> None:
        self._columns, self.attrs = columns, attrs
        self.pairs, self.histogram = RankedPairs(columns.ratios), xr.Dataset()

    def __len__(self) -> int:
        return len(self.pairs)

    def set_histogram(self, counts: np.ndarray, edges: np.ndarray) -> None:
        edges = np.r_[-np.inf, edges[1:-1], np.inf]
        # Empty bins are kept between the finite values, and dropped beyond them.
        filled, keep = np.flatnonzero(counts[1:-1]) + 1, counts > 0
        if len(filled):
            keep[filled[0] : filled[-1]] = True
        columns = {"bin_lower": edges[:-1], "bin_upper": edges[1:], "histogram": counts}
        variables = {name: ("bins", values[keep]) for name, values in columns.items()}
        self.histogram = with_long_names(xr.Dataset(variables))

    def frames(self) -> Iterator[pd.DataFrame]:
        """The table in pieces, of which there is always one."""
        for table in self.pairs.pieces():
            for start in range(0, max(len(table), 1), _FRAME_ROWS):
                frame = pd.DataFrame(
                    self._columns.of(table.only(slice(start, start + _FRAME_ROWS)))
                )
                frame.attrs.update(self.attrs)
                yield frame

    def to_dataset(self) -> xr.Dataset:
        columns = self._columns
        table = PairTable(np.concatenate([piece.rows for piece in self.pairs.pieces()]))
        variables = {name: ("pairs", values.copy()) for name, values in columns.of(table).items()}
        unlinked = {
            columns.unlinked: f"log likelihood ratio Λ, {columns.ratios[0]}, without linkage"
        }
        result = xr.Dataset(variables, attrs=self.attrs).assign(self.histogram)
        return with_long_names(result, columns.ratios, **unlinked)
