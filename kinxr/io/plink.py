"""PLINK 1 filesets: .bed, .bim and .fam."""

import functools
import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.blocks.tiling import generate_calls
from kinxr.io.files import Source, exists, locate, open_bytes
from kinxr.io.spool import call_chunks
from kinxr.kernels.calls import decode_bed
from kinxr.messages import KinxrError

MAGIC = b"\x6c\x1b"
SUFFIXES = (".bed", ".bim", ".fam")
_HEADER_BYTES = 3

# Two bits per call: homozygous A1, missing, heterozygous, homozygous A2. A2 is our allele 0.
_CODE_CALLS = np.array([[1, 1], [-1, -1], [0, 1], [0, 0]], dtype=np.int8)
_BYTE_CALLS = (
    _CODE_CALLS[np.arange(256)[:, None] >> [0, 2, 4, 6] & 3].reshape(256, 8).view(np.uint64)
)

_FAM = ("family", "sample", "father", "mother", "sex", "phenotype")
_BIM = ("chromosome", "variant", "cM", "position", "A1", "A2")


def read_plink(source: Source) -> xr.Dataset:
    """Open a fileset lazily, given any of its three files or their common prefix."""
    prefix = os.fspath(source)
    if prefix.endswith(SUFFIXES):
        prefix = prefix[:-4]
    for suffix in SUFFIXES:
        if not exists(prefix + suffix):
            raise KinxrError(
                f"A PLINK fileset needs .bed, .bim and .fam; {prefix}{suffix} is missing."
            )
    fam, bim = _read_columns(prefix + ".fam", _FAM), _read_columns(prefix + ".bim", _BIM)
    contig, contig_id = pd.factorize(bim["chromosome"])
    variables = {
        "call_genotype": (("variants", "samples", "ploidy"), _calls(prefix, len(bim), len(fam))),
        "variant_id": ("variants", bim["variant"].to_numpy()),
        "variant_allele": (("variants", "alleles"), bim[["A2", "A1"]].to_numpy()),
        "variant_contig": ("variants", contig.astype(np.int32)),
        "variant_position": ("variants", _numbers(bim, "position", prefix).astype(np.int64)),
        "contig_id": ("contigs", np.asarray(contig_id, dtype=object)),
        "sample_id": ("samples", fam["sample"].to_numpy()),
        "sample_family_id": ("samples", fam["family"].to_numpy()),
        "sample_paternal_id": ("samples", fam["father"].to_numpy()),
        "sample_maternal_id": ("samples", fam["mother"].to_numpy()),
        "sample_sex": ("samples", _sexes(fam["sex"])),
        "sample_phenotype": ("samples", _phenotypes(fam["phenotype"])),
    }
    if (centimorgans := _numbers(bim, "cM", prefix)).any():
        variables["variant_cm"] = ("variants", centimorgans)
    return xr.Dataset(variables, attrs={"read_as": ["allele 0 is the .bim file's A2"]})


def _read_columns(source: str, names: tuple[str, ...]) -> pd.DataFrame:
    with open_bytes(source) as stream:
        try:
            frame = pd.read_csv(
                stream, sep=r"\s+", header=None, dtype=object, na_filter=False, quoting=3,
                encoding_errors="backslashreplace",
            )  # fmt: skip
        except ValueError as error:
            raise KinxrError(f"Cannot read {source}: {str(error).strip()}.") from error
    complete = (frame.iloc[:, -1] != "").to_numpy() & (frame.shape[1] == len(names))
    if not complete.all():
        raise KinxrError(
            f"{source}, row {complete.argmin() + 1}: expected the columns {', '.join(names)}."
        )
    return frame.set_axis(names, axis=1)


def _numbers(bim: pd.DataFrame, name: str, prefix: str) -> np.ndarray:
    try:
        return bim[name].to_numpy().astype(np.float64)
    except ValueError as error:
        raise KinxrError(f"{prefix}.bim has a {name} that is not a number: {error}.") from None


def _sexes(column: pd.Series) -> np.ndarray:
    codes = {"1": 1, "M": 1, "m": 1, "2": 2, "F": 2, "f": 2}
    return np.array([codes.get(text, 0) for text in column], dtype=np.int8)


def _phenotypes(column: pd.Series) -> np.ndarray:
    try:
        return column.replace(["NA", "na"], "nan").to_numpy().astype(np.float64)
    except ValueError:
        return column.to_numpy()


def _calls(prefix: str, n_variants: int, n_samples: int) -> Any:
    filesystem, path = locate(prefix + ".bed")
    head = filesystem.head(path, _HEADER_BYTES)
    if head != MAGIC + b"\x01":
        cause = (
            "is stored sample by sample" if head == MAGIC + b"\x00" else "is not a PLINK .bed file"
        )
        raise KinxrError(f"{prefix}.bed {cause}. PLINK's --make-bed writes the form kinxr reads.")
    row_bytes = -(-n_samples // 4)
    expected, size = _HEADER_BYTES + n_variants * row_bytes, filesystem.size(path)
    if size != expected:
        raise KinxrError(
            f"{prefix}.bed has {size:,} bytes, but {n_samples:,} samples and {n_variants:,} "
            f"variants need {expected:,}. It is cut short, or belongs to another .bim or .fam."
        )
    # The file's checksum or date enters the array's name, so Dask never confuses two versions.
    read = functools.partial(_read_chunk, filesystem, path, filesystem.ukey(path), row_bytes)
    variants, samples, _ = call_chunks((n_variants, n_samples, 2))
    return generate_calls(read, (n_variants, n_samples), (variants, samples))


def _read_chunk(
    filesystem: Any,
    path: str,
    version: str,
    row_bytes: int,
    variants: np.ndarray,
    samples: np.ndarray,
) -> np.ndarray:
    first, end = int(samples[0]) // 4, int(samples[-1]) // 4 + 1
    starts = (_HEADER_BYTES + variants.astype(np.int64) * row_bytes).tolist()
    if row_bytes <= 16 * (end - first):
        data = filesystem.cat_file(path, starts[0], starts[-1] + row_bytes)
        packed = np.frombuffer(data, np.uint8).reshape(len(variants), row_bytes)[:, first:end]
    else:
        with filesystem.open(path, "rb") as stream:
            parts = [(stream.seek(start + first), stream.read(end - first))[1] for start in starts]
        packed = np.frombuffer(b"".join(parts), np.uint8).reshape(len(variants), end - first)
    calls = decode_bed(packed.copy(), _BYTE_CALLS.ravel()).view(np.int8)
    return calls.reshape(len(variants), -1, 2)[:, : len(samples)]
