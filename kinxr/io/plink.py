"""PLINK 1 filesets: .bed, .bim and .fam."""

import functools

import dask.array as da
import numpy as np
import xarray as xr
from fsspec import AbstractFileSystem

from kinxr.execution.chunks import generate_calls
from kinxr.io.files import Source, locate
from kinxr.io.plink_tables import (
    BIM_COLUMNS,
    FAM_COLUMNS,
    companion,
    describe_fileset,
    fileset_prefix,
    read_columns,
)
from kinxr.kernels.evidence.calls import decode_bed
from kinxr.messages import KinxrError

MAGIC = b"\x6c\x1b"
SUFFIXES = (".bed", ".bim", ".fam")
_HEADER_BYTES = 3

# Two bits per call: homozygous A1, missing, heterozygous, homozygous A2. A2 is our allele 0.
_CODE_CALLS = np.array([[1, 1], [-1, -1], [0, 1], [0, 0]], dtype=np.int8)
_BYTE_CALLS = (
    _CODE_CALLS[np.arange(256)[:, None] >> [0, 2, 4, 6] & 3].reshape(256, 8).view(np.uint64)
)


def read_plink(source: Source) -> xr.Dataset:
    """Open a fileset lazily, given any of its three files or their common prefix."""
    prefix = fileset_prefix(source, SUFFIXES)
    bed, fam = companion(prefix, ".bed"), companion(prefix, ".fam")
    bim = companion(prefix, ".bim", ".bim.zst")
    variants, samples = read_columns(bim, BIM_COLUMNS), read_columns(fam, FAM_COLUMNS)
    alleles = variants[["REF", "ALT"]].replace("0", ".").to_numpy()  # 0 is an allele not seen
    calls = _calls(bed, len(variants), len(samples))
    cohort = describe_fileset(calls, variants, alleles, samples)
    return cohort.assign_attrs(read_as=["allele 0 is the .bim file's A2"])


def _calls(bed: str, n_variants: int, n_samples: int) -> da.Array:
    filesystem, path = locate(bed)
    head = filesystem.head(path, _HEADER_BYTES)
    if head != MAGIC + b"\x01":
        cause = (
            "is stored sample by sample" if head == MAGIC + b"\x00" else "is not a PLINK .bed file"
        )
        raise KinxrError(f"{bed} {cause}. PLINK's --make-bed writes the form kinxr reads.")
    row_bytes = -(-n_samples // 4)
    expected, size = _HEADER_BYTES + n_variants * row_bytes, filesystem.size(path)
    if size != expected:
        raise KinxrError(
            f"{bed} has {size:,} bytes, but {n_samples:,} samples and {n_variants:,} "
            f"variants need {expected:,}. It is cut short, or belongs to another .bim or .fam."
        )
    # The file's checksum or date enters the array's name, so Dask never confuses two versions.
    read = functools.partial(_read_chunk, filesystem, path, filesystem.ukey(path), row_bytes)
    return generate_calls(read, n_variants, n_samples)


def _read_chunk(
    filesystem: AbstractFileSystem,
    path: str,
    version: str,
    row_bytes: int,
    variants: np.ndarray,
    samples: np.ndarray,
) -> np.ndarray:
    first, end = int(samples[0]) // 4, int(samples[-1]) // 4 + 1
    starts = (_HEADER_BYTES + variants.astype(np.int64) * row_bytes).tolist()
    if row_bytes <= 16 * (end - first):
        data = filesystem.cat_file(path, start=starts[0], end=starts[-1] + row_bytes)
        packed = np.frombuffer(data, np.uint8).reshape(len(variants), row_bytes)[:, first:end]
    else:
        with filesystem.open(path, "rb") as stream:
            parts = [(stream.seek(start + first), stream.read(end - first))[1] for start in starts]
        packed = np.frombuffer(b"".join(parts), np.uint8).reshape(len(variants), end - first)
    calls = decode_bed(packed.copy(), _BYTE_CALLS.ravel()).view(np.int8)
    return calls.reshape(len(variants), -1, 2)[:, : len(samples)]
