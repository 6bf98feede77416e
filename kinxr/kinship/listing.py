"""The pairs that a search keeps, in order, however many they are."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.execution.spill import Spill, in_order
from kinxr.kinship.listed import PAIR_COUNTS
from kinxr.models.ratios import Ratio

_ORDER = ["rank", "first", "second"]
_FRAME_ROWS = 2**16


class Listing:
    """Scored pairs, which come out best first with ties in sample order."""

    def __init__(self, ids: np.ndarray, ratios: list[Ratio], attrs: dict[str, Any]) -> None:
        self._ids, self._ratios = ids, ratios
        self.attrs = attrs
        self._columns_of_scores = [ratio.column for ratio in ratios]
        if attrs.get("linked"):
            self._columns_of_scores.append(f"{ratios[0].column}_unlinked")
        self.histogram = xr.Dataset()
        fields = [
            ("scores", "f8", (len(self._columns_of_scores) + 1,)),
            ("counts", "i4", (len(PAIR_COUNTS),)),
        ]
        self._rows = Spill(np.dtype([("rank", "f8"), ("first", "i4"), ("second", "i4"), *fields]))

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, pairs: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> None:
        """Take (pairs, 2) samples with what ``score_pairs`` gave for them."""
        rows = np.empty(len(pairs), self._rows.dtype)
        rows["first"], rows["second"] = pairs.T
        rows["rank"], rows["scores"], rows["counts"] = -scores[0], scores.T, counts.T
        self._rows.add(len(self), in_order([rows], _ORDER))

    def keep_only(self, keep: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> int:
        """Keep the pairs that a function of ``add``'s arguments marks. Return how many are not."""
        before, self._rows = self._rows, Spill(self._rows.dtype)
        for rows in before.merged(_ORDER):
            pairs = np.column_stack([rows["first"], rows["second"]])
            self._rows.add(len(self), rows[keep(pairs, rows["scores"].T, rows["counts"].T)])
        return len(before) - len(self)

    def frames(self) -> Iterator[pd.DataFrame]:
        """The table in pieces, of which there is always one."""
        for rows in self._rows.merged(_ORDER) if len(self) else [np.empty(0, self._rows.dtype)]:
            for start in range(0, max(len(rows), 1), _FRAME_ROWS):
                frame = pd.DataFrame(self._columns(rows[start : start + _FRAME_ROWS]))
                frame.attrs = self.attrs
                yield frame

    def to_dataset(self) -> xr.Dataset:
        rows = np.concatenate([np.empty(0, self._rows.dtype), *self._rows.merged(_ORDER)])
        columns = {name: ("pairs", values.copy()) for name, values in self._columns(rows).items()}
        return xr.Dataset(columns, attrs=self.attrs).assign(self.histogram)

    def _columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        *scores, log_tails = rows["scores"].T
        n_loci, *comparisons = rows["counts"].T
        columns = {
            "sample_0": self._ids[rows["first"]],
            "sample_1": self._ids[rows["second"]],
            PAIR_COUNTS[0]: n_loci,
            **dict(zip(self._columns_of_scores, scores, strict=True)),
            **dict(zip(PAIR_COUNTS[1:], comparisons, strict=True)),
        }
        if self._ratios[0].is_against_unrelated:
            columns |= {"p_unrelated": np.exp(log_tails), "log_p_unrelated": log_tails}
        return columns
