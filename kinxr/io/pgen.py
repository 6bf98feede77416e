"""PLINK 2 filesets: .pgen, .pvar and .psam."""

import functools
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.cohorts.filters import fails
from kinxr.execution.chunks import SAMPLE_CHUNK, generate_calls
from kinxr.io.files import Source, is_local, locate
from kinxr.io.plink_tables import (
    BIM_COLUMNS,
    FAM_COLUMNS,
    companion,
    describe_fileset,
    fileset_prefix,
    read_columns,
)
from kinxr.kernels.evidence.calls import calls_of_counts
from kinxr.labels import pad_alleles
from kinxr.messages import KinxrError, import_extra
from kinxr.schema import CALL_DIMS, DOSAGES, FILTERED, MAX_ALLELES, MISSING

SUFFIXES = (".pgen", ".pvar", ".pvar.zst", ".psam")
_FIXED_WIDTH_DOSAGES, _VARIABLE_WIDTH = (3, 4), (0x10, 0x11)
_BLOCK_VARIANTS, _DOSAGE_BITS = 2**16, 0x60


def read_pgen(source: Source) -> xr.Dataset:
    """Open a fileset's calls and dosages lazily, given any of its files or their common prefix."""
    if not is_local(source):
        raise KinxrError(f"A .pgen is read from a local disk only. Download {source} first.")
    prefix = fileset_prefix(source, SUFFIXES)
    filesystem, path = locate(companion(prefix, ".pgen"))
    variants = read_columns(companion(prefix, ".pvar", ".pvar.zst", ".bim"), BIM_COLUMNS)
    samples = read_columns(companion(prefix, ".psam", ".fam"), FAM_COLUMNS)
    listed = [[ref, *alt.split(",")] for ref, alt in variants[["REF", "ALT"]].to_numpy()]
    counts = np.array([len(alleles) for alleles in listed])
    if counts.max() > MAX_ALLELES:
        name = variants["ID"].iloc[counts.argmax()]
        raise KinxrError(
            f"{source}: {name} has more than {MAX_ALLELES} alleles, which is the limit."
        )
    offsets = np.append(0, counts.cumsum()).astype(np.uintp) if counts.max() > 2 else None
    shape = len(variants), len(samples)
    # The file's date enters the array's name, so Dask never confuses two versions.
    file = (path, filesystem.ukey(path), shape, offsets)
    _read_calls(file, np.array([shape[0] - 1]), np.array([0]))  # fails now if the file is cut short
    # A record is decoded whole, whichever of its samples are wanted.
    width = SAMPLE_CHUNK * (8 if offsets is None else 1)
    calls = generate_calls(functools.partial(_read_calls, file), *shape, width)
    cohort = describe_fileset(calls, variants, pad_alleles(listed), samples)
    if "FILTER" in variants and (failed := fails(variants["FILTER"].to_numpy())).any():
        cohort[FILTERED] = cohort.get(FILTERED, False) | xr.Variable("variants", failed)
    if not (has_dosages := _variants_with_dosages(path, shape[0])).any():
        return cohort.assign_attrs(read_as=["hard calls; allele 0 is REF"])
    rows, columns = (
        da.arange(n, chunks=(own,)) for n, own in zip(shape, calls.chunks, strict=False)
    )
    dosages = da.blockwise(
        functools.partial(_read_dosages, file), "vs", rows, "v", columns, "s",
        da.from_array(has_dosages, rows.chunks), "v", align_arrays=False,
        meta=np.empty((0, 0), np.float32),
    )  # fmt: skip
    cohort[DOSAGES] = (CALL_DIMS[:2], dosages)
    return cohort.assign_attrs(read_as=["hard calls and dosages; allele 0 is REF"])


def _variants_with_dosages(path: str, n_variants: int) -> np.ndarray:
    """pgenlib does not say, but the file's header gives the type of each record."""
    found = np.zeros(n_variants, dtype=bool)
    with Path(path).open("rb") as stream:
        mode, layout = struct.unpack("<2xB8xB", stream.read(12).ljust(12))
        if mode not in _VARIABLE_WIDTH or not 4 <= layout & 15 < 8:  # else types have four bits
            return found | (mode in _FIXED_WIDTH_DOSAGES)
        stream.seek(8 * -(-n_variants // _BLOCK_VARIANTS), os.SEEK_CUR)
        for first in range(0, n_variants, _BLOCK_VARIANTS):
            size = min(n_variants - first, _BLOCK_VARIANTS)
            found[first : first + size] = np.frombuffer(stream.read(size), np.uint8) & _DOSAGE_BITS
            # Then come the records' lengths, allele counts, and flags for provisional references.
            rest = size * ((layout & 3) + 1 + (layout >> 4 & 3)) + (layout >> 6 == 3) * -(
                -size // 8
            )
            stream.seek(rest, os.SEEK_CUR)
    return found


_File = tuple[str, str, tuple[int, int], Any]


@contextmanager
def _reader(file: _File, samples: np.ndarray) -> Iterator[Any]:
    path, _, shape, offsets = file
    pgenlib = import_extra("pgenlib", "pgen", "Reading .pgen")
    try:
        with pgenlib.PgenReader(
            os.fsencode(path),
            raw_sample_ct=shape[1],
            variant_ct=shape[0],
            sample_subset=samples.astype(np.uint32),
            allele_idx_offsets=offsets,
        ) as reader:
            yield reader
    except RuntimeError as error:
        raise KinxrError(
            f"{path} is damaged, or does not hold the {shape[1]:,} samples and {shape[0]:,} "
            f"variants of its other files: {str(error).strip()}"
        ) from error


def _read_calls(file: _File, variants: np.ndarray, samples: np.ndarray) -> np.ndarray:
    first, end = int(variants[0]), int(variants[-1]) + 1
    with _reader(file, samples) as reader:
        if file[3] is None:  # two alleles, whose counts are far quicker to read
            reader.read_range(first, end, counts := np.empty((end - first, len(samples)), np.int8))
            return calls_of_counts(counts)
        calls = np.empty((end - first, 2 * len(samples)), dtype=np.int32)
        reader.read_alleles_range(first, end, calls)
    return np.maximum(calls, MISSING).astype(np.int8).reshape(end - first, -1, 2)


def _read_dosages(
    file: _File, variants: np.ndarray, samples: np.ndarray, has_dosages: np.ndarray
) -> np.ndarray:
    dosages = np.full((len(variants), len(samples)), np.nan, np.float32)
    with _reader(file, samples) as reader:
        for row in np.flatnonzero(has_dosages):
            reader.read_dosages(int(variants[row]), dosages[row])
    dosages[dosages < 0] = np.nan
    return dosages
