"""PLINK 1 filesets: .bed, .bim and .fam."""

import dask.array as da
import xarray as xr

from kinxr.cohorts.packed import PackedCalls, RowFile
from kinxr.execution.tokens import token
from kinxr.io.files import Source, locate
from kinxr.io.plink_tables import (
    BIM_COLUMNS,
    FAM_COLUMNS,
    companion,
    describe_fileset,
    fileset_prefix,
    read_columns,
)
from kinxr.messages import KinxrError

MAGIC = b"\x6c\x1b"
SUFFIXES = (".bed", ".bim", ".fam")
_HEADER_BYTES = 3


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
    rows = RowFile(filesystem, path, _HEADER_BYTES, row_bytes)
    version = token(path, filesystem.ukey(path), n_variants, n_samples)
    return PackedCalls(version, (n_variants, n_samples), rows).to_dask()
