"""Many rows of a table at once, so that Python sees each distinct cell and not each cell."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from kinxr.execution.progress import progress_bar
from kinxr.io.tables.table import plain_text
from kinxr.io.text import CELL_END, Sheet
from kinxr.kernels.evidence.cells import number_cells

_BLOCK_CHARACTERS = 2**19


class CellFault(Exception):
    """A cell cannot be read. ``CellBlock`` adds where it stands."""


class CellBlock:
    """Rows of one width, as codes into a list of their distinct cells."""

    def __init__(self, sheet: Sheet, headings: list[str], rows: list[tuple[int, str]]) -> None:
        self._sheet, self._headings = sheet, headings
        self.lines = np.array([line for line, _ in rows], dtype=np.int64)
        self._data = CELL_END.join([*(packed for _, packed in rows), ""]).encode()
        self._codes = np.empty((len(rows), len(headings)), dtype=np.int32)
        self._spans = number_cells(np.frombuffer(self._data, np.uint8), self._codes.ravel())

    def texts(self, columns: Any) -> np.ndarray:
        """The trimmed text of some columns."""
        return self.map(columns, str, object)

    def map(
        self, columns: Any, function: Callable[[str], object], dtype: DTypeLike = np.int32
    ) -> np.ndarray:
        """A function of each trimmed cell of some columns, called once for each distinct one."""
        codes = self._codes.take(columns, axis=1).astype(np.intp)  # once, for two look-ups
        # One column's cells are met in the order of the rows, so that they can be numbered so.
        used = pd.unique(codes) if codes.ndim == 1 else np.flatnonzero(np.bincount(codes.ravel()))
        results = []
        for code, (start, end) in zip(used, self._spans[used].tolist(), strict=True):
            try:
                results.append(function(plain_text(self._data[start:end].decode())))
            except CellFault as fault:
                row, place = divmod(int(np.argmax(codes == code)), np.size(columns))
                column = np.ravel(columns)[place]
                heading = self._headings[column] or f"column {column + 1}"
                raise self._sheet.fault(self.lines[row], f"under {heading}, {fault}") from None
        values = np.array(results, dtype=dtype)
        lookup = np.empty((len(self._spans), *values.shape[1:]), dtype=dtype)
        lookup[used] = values
        return lookup.take(codes, axis=0)


def cell_blocks(
    sheet: Sheet, headings: list[str], rows: Iterable[tuple[int, str]], multiple: int = 1
) -> Iterator[CellBlock]:
    """Packed rows as wide as the headings, in blocks that hold a multiple of some rows."""
    held: list[tuple[int, str]] = []
    size = 0
    with progress_bar("Reading", unit=" rows") as bar:
        for row in rows:
            held.append(row)
            size += len(row[1])
            if size >= _BLOCK_CHARACTERS and len(held) % multiple == 0:
                yield CellBlock(sheet, headings, held)
                bar.update(len(held))
                held, size = [], 0
    if held:
        yield CellBlock(sheet, headings, held)
