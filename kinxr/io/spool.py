"""Arrays that grow as a file is read once from start to end, in bounded memory."""

import weakref
from typing import Any

import dask.array as da
import numpy as np
import zarr
from numcodecs import Blosc

from kinxr.execution.chunks import call_chunks
from kinxr.execution.tokens import temporary_token, token
from kinxr.io.temporary import TemporaryFolder
from kinxr.messages import KinxrError

_HELD_BYTES = 2**25
COMPRESSOR = Blosc("zstd", clevel=1, shuffle=Blosc.BITSHUFFLE)
# Likelihoods repeat whole, which shuffling would hide. This is smaller, and four times as fast.
EVIDENCE_COMPRESSOR = Blosc("lz4", clevel=5, shuffle=Blosc.NOSHUFFLE)


def _read_spooled(stored: zarr.Array, key: Any, *unused: object) -> Any:
    """Where the temporary folder is absent, Zarr would read every call as missing."""
    if not stored.store.root.exists():  # type: ignore[attr-defined]
        raise KinxrError(
            "This file was read into a temporary folder that a worker cannot reach. Convert it to "
            "a store that every worker can."
        )
    return stored[key]


class Spool:
    """A (variants, samples, width) array, appended to along one of its first two axes.

    It stays in memory while small, then moves to a temporary Zarr array that lasts as long as
    anything refers to it. Narrow blocks are padded with ``fill`` to the width of the widest.
    """

    def __init__(self, axis: int, fill: Any) -> None:
        self._axis = axis
        self._fill = fill
        self._held: list[np.ndarray] = []
        self._held_calls = self._held_width = 0
        self._stored: zarr.Array | None = None
        self._content = token(axis, fill)

    def append(self, block: np.ndarray) -> None:
        # Held blocks count at the width of the widest, which is what joining them takes.
        if self._held and self._held_calls * block.shape[2] * block.itemsize > _HELD_BYTES:
            self._store(self._take_held())
        self._held.append(block)
        self._held_calls += block.shape[0] * block.shape[1]
        self._held_width = max(self._held_width, block.shape[2])
        if self._held_calls * self._held_width * block.itemsize > _HELD_BYTES:
            self._store(self._take_held())

    def finish(self) -> da.Array:
        """Everything appended, as a lazy array."""
        if self._stored is None:
            values = self._take_held()
            return da.from_array(
                values, call_chunks(values.shape, values.itemsize), f"calls-{token(values)}"
            )
        if self._held:
            self._store(self._take_held())
        chunks = (*self._stored.chunks[:2], -1)
        name = f"calls-{temporary_token(self._content)}"
        return da.from_array(self._stored, chunks, name, getitem=_read_spooled)

    def _take_held(self) -> np.ndarray:
        blocks, width = self._held, self._held_width
        self._held, self._held_calls, self._held_width = [], 0, 0
        return np.concatenate([self._widen(block, width) for block in blocks], axis=self._axis)

    def _widen(self, block: np.ndarray, width: int) -> np.ndarray:
        if block.shape[2] == width:
            return block
        return np.pad(
            block, [(0, 0), (0, 0), (0, width - block.shape[2])], constant_values=self._fill
        )

    def _store(self, block: np.ndarray) -> None:
        if self._stored is None:
            self._stored = self._create(block)
        start = self._stored.shape[self._axis]
        shape = [*block.shape[:2], max(block.shape[2], self._stored.shape[2])]
        shape[self._axis] += start
        self._stored.resize(tuple(shape))
        region = [slice(None), slice(None), slice(block.shape[2])]
        region[self._axis] = slice(start, None)
        self._stored[tuple(region)] = block
        self._content = token(self._content, block)

    def _create(self, block: np.ndarray) -> zarr.Array:
        folder = TemporaryFolder()
        shape = list(block.shape)
        shape[self._axis] = 0
        stored = zarr.create_array(
            folder.name,
            shape=tuple(shape),
            chunks=call_chunks(block.shape, block.itemsize),
            dtype=block.dtype,
            fill_value=self._fill,
            compressors=EVIDENCE_COMPRESSOR if block.dtype.kind == "f" else COMPRESSOR,
            zarr_format=2,
        )
        weakref.finalize(stored.store, folder.cleanup)
        return stored
