"""Writing hard calls to temporary files, in two bits each where that holds them."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask
import numpy as np
import xarray as xr
from fsspec.implementations.local import LocalFileSystem

from kinxr.cohorts.packed import PackedCalls, RowFile
from kinxr.execution.budget import Footprint
from kinxr.execution.chunks import VARIANT_CHUNK, slices_along_chunks, split_along_chunks
from kinxr.execution.reader import BlockReader, read_text, source_of
from kinxr.execution.runner import run_tasks
from kinxr.execution.tokens import temporary_token, token
from kinxr.kernels.evidence.packed import pack
from kinxr.kernels.jit import read_only
from kinxr.labels import count_alleles
from kinxr.schema import CALLS

_SMALL_BYTES, _TASK_CALLS, _READ_CALLS = 2**25, 2**26, 2**22
# With more loci that need two bytes a call, the copy would be large and save little.
_MOST_ODD = 1 / 4


def are_worth_packing(cohort: xr.Dataset) -> bool:
    """Whether the calls are many, mostly of SNPs, and not packed already."""
    if CALLS not in cohort or cohort.sizes["ploidy"] != 2 or source_of(cohort[CALLS].data):
        return False
    if cohort[CALLS].nbytes <= dask.config.get("kinxr.unpacked_bytes", _SMALL_BYTES):
        return False
    if "variant_allele" not in cohort or cohort.sizes["alleles"] <= 2:
        return True
    return bool((count_alleles(read_text(cohort, "variant_allele")) > 2).mean() <= _MOST_ODD)


def packed_copy(calls: Any, folder: Path) -> PackedCalls | None:
    """That of (loci, samples, 2) calls, unless too many loci turn out not to fit in two bits."""
    reader = BlockReader(calls)
    n_loci, n_samples, _ = reader.shape
    packed = _Copy(reader, np.arange(n_loci), _new_file(folder / "packed", n_samples, 1))
    if len(odd := packed.write()) > _MOST_ODD * n_loci:
        return None
    found = PackedCalls(temporary_token(token(reader)), (n_loci, n_samples), packed.file)
    if not len(odd):
        return found
    whole = _Copy(reader, odd, _new_file(folder / "odd", n_samples, 8))
    whole.write()
    return replace(found, odd_loci=odd, odd_calls=whole.file)


def _new_file(path: Path, n_samples: int, four_bytes: int) -> RowFile:
    path.touch()
    return RowFile(LocalFileSystem(), str(path), 0, -(-n_samples // 4) * four_bytes, four_bytes)


@dataclass(frozen=True)
class _Copy:
    """Some loci, and the file that takes a row for each."""

    reader: BlockReader
    loci: np.ndarray
    file: RowFile

    def write(self) -> np.ndarray:
        """It returns the loci that two bits cannot hold."""
        reader, is_chunked = self.reader, self.reader.chunk_bytes > 0
        height = max(reader.chunks[0]) if is_chunked else VARIANT_CHUNK
        width = max(max(reader.chunks[1]) * is_chunked, _READ_CALLS // height, 4)
        runs = split_along_chunks(np.arange(reader.shape[1]), reader.chunks[1], width)
        edges = [*sorted({int(run[0]) // 4 * 4 for run in runs}), reader.shape[1]]
        step = max(_TASK_CALLS // (height * width * self.file.four_bytes), 1)
        tasks = [
            (rows, edges[first : first + step + 1])
            for rows in slices_along_chunks(self.loci, reader.chunks[0], height)
            for first in range(0, len(edges) - 1, step)
        ]
        work = Footprint("Reading", "store it in smaller chunks", 0, 2 * reader.chunk_bytes)
        with work.reserved():
            parts = [odd for _, odd in run_tasks("Reading", _Copy.write_part, self, tasks)]
        return np.unique(np.concatenate(parts))

    def write_part(self, task: tuple[slice, list[int]]) -> np.ndarray:
        (rows, edges), parts = task, []
        loci = self.loci[rows]
        is_odd = np.zeros(len(loci), bool)
        for ends in itertools.pairwise(edges):
            calls = self.reader.read(loci, np.arange(*ends)).astype(np.int8, copy=False)
            if self.file.four_bytes == 1:
                part, odd = pack(read_only(calls))
                is_odd |= odd
            else:
                part = np.pad(calls, [(0, 0), (0, -calls.shape[1] % 4), (0, 0)])
            parts.append(part.reshape(len(loci), -1))
        content, row_bytes = np.hstack(parts), self.file.row_bytes
        with Path(self.file.path).open("r+b") as stream:
            for at, run in enumerate([content] if len(content.T) == row_bytes else content):
                stream.seek((rows.start + at) * row_bytes + edges[0] // 4 * self.file.four_bytes)
                stream.write(run.data)
        return loci[is_odd]
