"""Hard calls in a file of two bits each, from which any loci and samples are read directly."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import dask.array as da
import numpy as np
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from kinxr.execution.chunks import generate_calls
from kinxr.execution.reader import with_source
from kinxr.kernels.evidence.packed import CALLS, STATES, count_packed, unpack

_READ_BYTES = 2**19
_SKIPPED_BYTES = 2**14  # to pass over fewer is slower than to read them


@dataclass(frozen=True)
class RowFile:
    """A row of bytes for each locus."""

    filesystem: AbstractFileSystem
    path: str
    offset: int
    row_bytes: int
    four_bytes: int = 1
    """What four calls take."""

    def span(self, samples: np.ndarray) -> range:
        """The samples that are read with these. A few are not worth passing over."""
        first, end = int(samples.min()) // 4, int(samples.max()) // 4 + 1
        if self.row_bytes - (end - first) * self.four_bytes <= _SKIPPED_BYTES:
            first, end = 0, self.row_bytes // self.four_bytes
        return range(4 * first, 4 * end)

    def pieces(self, rows: np.ndarray, span: range) -> Iterator[tuple[slice, np.ndarray]]:
        """A few of some rows at a time, each piece in the place of the last."""
        start, width = (size // 4 * self.four_bytes for size in (span.start, len(span)))
        step, places = max(_READ_BYTES // width, 1), self.offset + start + rows * self.row_bytes
        piece = np.empty((min(step, len(rows)), width), np.uint8)
        with self.filesystem.open(self.path, "rb", block_size=8 * _READ_BYTES) as stream:
            for first in range(0, len(rows), step):
                own, content = places[first : first + step], piece.reshape(-1).data
                cuts = (np.flatnonzero(np.diff(own) != width) + 1).tolist()
                for at, end in itertools.pairwise([0, *cuts, len(own)]):
                    stream.seek(int(own[at]))
                    if stream.readinto(run := content[at * width : end * width]) != len(run):
                        raise OSError(f"{self.path} was cut short while it was being read.")
                yield slice(first, first + len(own)), piece[: len(own)]

    def read(self, rows: np.ndarray, samples: np.ndarray, values: tuple[int, ...]) -> np.ndarray:
        """16 bits for each call: those ``values`` of packed calls, or whole calls as they are."""
        found = np.empty((len(rows), len(samples)), np.uint16)
        if found.size:
            columns = samples - (span := self.span(samples)).start
            for own, piece in self.pieces(rows.astype(np.int64), span):
                if self.four_bytes == 1:
                    unpack(piece, columns, found[own], values)
                else:
                    found[own] = piece.view(np.uint16)[:, columns]
        return found


@dataclass(frozen=True)
class PackedCalls:
    """A ``Source`` of diploid calls."""

    version: str
    """It names the content, so that Dask never confuses two files."""
    shape: tuple[int, int]
    packed: RowFile
    odd_loci: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """Those that two bits cannot hold, in order."""
    odd_calls: RowFile | None = None

    def __dask_tokenize__(self) -> str:
        return self.version

    def to_dask(self) -> da.Array:
        calls = generate_calls(functools.partial(PackedCalls.read, self), *self.shape)
        # Each scattered row of a remote file would be a request.
        is_local = isinstance(self.packed.filesystem, LocalFileSystem)
        return with_source(calls, self) if is_local else calls

    def read(self, loci: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """(loci, samples, 2)."""
        found = self.packed.read(loci, samples, CALLS)
        if self.odd_calls and (is_odd := self.is_odd(loci)).any():
            rows = np.searchsorted(self.odd_loci, loci[is_odd])
            found[is_odd] = self.odd_calls.read(rows, samples, CALLS)
        return found.view(np.int8).reshape(len(loci), len(samples), 2)

    def is_odd(self, loci: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.odd_loci, loci) < np.searchsorted(self.odd_loci, loci, "right")

    def states(self, loci: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """(loci, samples), at loci that are not odd."""
        return self.packed.read(loci, samples, STATES)

    def count(
        self, loci: np.ndarray, samples: np.ndarray, group: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (groups, loci, states) counts at loci that are not odd, and each sample's calls."""
        columns = samples - (span := self.packed.span(samples)).start
        members = np.zeros((group.max() + 1, 2 * len(span)), bool)
        members[group, 2 * columns] = True
        masks, n_missing = (
            np.packbits(members, 1, "little"),
            np.zeros((4, len(span) // 4), np.int32),
        )
        counts = np.empty((len(masks), len(loci), len(STATES)), np.int64)
        for own, piece in self.packed.pieces(loci.astype(np.int64), span):
            count_packed(piece, masks, counts[:, own], n_missing)
        return counts, len(loci) - n_missing.T.ravel()[columns]
