"""Records that may not fit in memory: appended in parts, and read back in pieces or in order."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

_HELD_BYTES = 2**23
PIECE = 2**19
"""The number of records handled at once."""


class Spill:
    """Parts of one structured dtype, in memory while few and then in a temporary file."""

    def __init__(self, dtype: np.dtype, piece: int | None = None) -> None:
        self.dtype, self._piece = dtype, piece or PIECE
        self._file = tempfile.SpooledTemporaryFile(_HELD_BYTES, prefix="kinxr-")  # noqa: SIM115
        self._parts: dict[int, range] = {}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __del__(self) -> None:
        self._file.close()

    def add(self, place: int, records: np.ndarray) -> None:
        """Add a part, which is read back in the order of its ``place``, not of its arrival."""
        if len(records):
            self._file.seek(self._size * self.dtype.itemsize)
            self._file.write(records.astype(self.dtype, copy=False).tobytes())
            self._parts[place] = range(self._size, self._size + len(records))
            self._size += len(records)

    def pieces(self) -> Iterator[np.ndarray]:
        """All the records, a piece at a time."""
        held: list[np.ndarray] = []
        for _, part in sorted(self._parts.items()):
            for start in range(0, len(part), self._piece):
                held.append(self._read(part[start : start + self._piece]))
                if sum(map(len, held)) >= self._piece:
                    yield np.concatenate(held)
                    held = []
        if held:
            yield np.concatenate(held)

    def merged(self, keys: list[str]) -> Iterator[np.ndarray]:
        """All the records in order of some fields, given that each part is in that order."""
        unread = list(self._parts.values())
        step = max(self._piece // max(len(unread), 1), 1)
        while unread := [part for part in unread if part]:
            heads = [self._read(part[:step]) for part in unread]
            # Nothing still on disk can come before the earliest of the heads' last records.
            lasts = [
                head[-1:] for head, part in zip(heads, unread, strict=True) if len(part) > step
            ]
            if lasts:
                bound = in_order(lasts, keys)[keys][:1]
                heads = [head[: np.searchsorted(head[keys], bound, "right")[0]] for head in heads]
            yield in_order(heads, keys)
            unread = [part[len(head) :] for head, part in zip(heads, unread, strict=True)]

    def _read(self, records: range) -> np.ndarray:
        self._file.seek(records.start * self.dtype.itemsize)
        return np.frombuffer(self._file.read(len(records) * self.dtype.itemsize), self.dtype)


def in_order(parts: Iterable[np.ndarray], keys: list[str]) -> np.ndarray:
    """Records joined and sorted by some fields, with NaN last."""
    records = np.concatenate(list(parts))
    return records[np.lexsort([records[key] for key in reversed(keys)])]
