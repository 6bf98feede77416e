"""PLINK 2 filesets: .pgen, .pvar and .psam."""

import functools
import os
from typing import Any

import numpy as np
import xarray as xr

from kinxr.execution.chunks import generate_calls
from kinxr.io.files import Source, is_local, locate
from kinxr.io.plink_tables import (
    BIM_COLUMNS,
    FAM_COLUMNS,
    companion,
    describe_fileset,
    fileset_prefix,
    read_columns,
)
from kinxr.labels import pad_alleles
from kinxr.messages import KinxrError, import_extra
from kinxr.schema import MAX_ALLELES, MISSING

SUFFIXES = (".pgen", ".pvar", ".pvar.zst", ".psam")


def read_pgen(source: Source) -> xr.Dataset:
    """Open a fileset's hard calls lazily, given any of its files or their common prefix."""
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
    read = functools.partial(_read_chunk, path, filesystem.ukey(path), shape, offsets)
    read(np.array([shape[0] - 1]), np.array([0]))  # fails now if the file is cut short
    calls = generate_calls(read, *shape)
    cohort = describe_fileset(calls, variants, pad_alleles(listed), samples)
    return cohort.assign_attrs(read_as=["hard calls; allele 0 is REF"])


def _read_chunk(
    path: str,
    version: str,
    shape: tuple[int, int],
    offsets: Any,
    variants: np.ndarray,
    samples: np.ndarray,
) -> np.ndarray:
    pgenlib = import_extra("pgenlib", "pgen", "Reading .pgen")
    copies = np.empty((len(variants), 2 * len(samples)), dtype=np.int32)
    try:
        with pgenlib.PgenReader(
            os.fsencode(path),
            raw_sample_ct=shape[1],
            variant_ct=shape[0],
            sample_subset=samples.astype(np.uint32),
            allele_idx_offsets=offsets,
        ) as reader:
            reader.read_alleles_range(int(variants[0]), int(variants[-1]) + 1, copies)
    except RuntimeError as error:
        raise KinxrError(
            f"{path} is damaged, or does not hold the {shape[1]:,} samples and {shape[0]:,} "
            f"variants of its other files: {str(error).strip()}"
        ) from error
    return np.maximum(copies, MISSING).astype(np.int8).reshape(len(variants), -1, 2)
