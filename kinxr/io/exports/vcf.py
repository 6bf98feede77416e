"""VCF 4.2 with one field, GT."""

import struct
import zlib
from typing import IO

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.execution.reader import read_text
from kinxr.io.exports.calls import call_blocks, listed_alleles, places, refuse_labels, writable
from kinxr.messages import notice
from kinxr.schema import ABSENT, MAX_ALLELES, MISSING
from kinxr.version import __version__

_BGZF_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
_BGZF_BYTES = 0xFF00


def write_vcf(cohort: xr.Dataset, stream: IO[bytes], zipped: bool) -> None:
    """Write the loci in the cohort's order. A zipped file is in blocks, so it can be indexed."""
    labels, n_alleles = listed_alleles(cohort)
    refuse_labels(labels, r"[\s,]", "VCF")
    if any(label.upper().strip("ACGTN*.") and label[0] != "<" for label in set(labels.ravel())):
        notice("Alleles that are not bases keep their labels, which strict VCF readers may refuse.")
    samples = writable(read_text(cohort, "sample_id"), r"[\t\r\n]", "sample name")
    loci = writable(read_text(cohort, "variant_id"), r"[\t\r\n ]", "locus name")
    contigs, positions = places(cohort)
    positions = positions if positions.any() else np.arange(1, len(loci) + 1)  # 0 upsets an index

    def write(data: bytes) -> None:
        stream.write(_blocked_gzip(data) if zipped else data)

    header = [
        "##fileformat=VCFv4.2",
        f"##source=kinxr {__version__}",
        *(f"##contig=<ID={name}>" for name in pd.unique(contigs)),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(
            ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]
        ),
    ]
    write("\n".join([*header, ""]).encode())
    for block, calls in call_blocks(cohort, n_alleles):
        lines = []
        for locus, text in zip(block, _call_texts(calls), strict=True):
            reference, *others = (label or "." for label in labels[locus, : n_alleles[locus]])
            site = [
                contigs[locus],
                positions[locus],
                loci[locus],
                "N" if reference == "." else reference,
                ",".join(others) or ".",
            ]
            lines += ["\t".join(map(str, site)).encode(), b"\t.\t.\t.\tGT", text, b"\n"]
        write(b"".join(lines))
    if zipped:
        stream.write(_gzip_block(b""))


def _call_texts(calls: np.ndarray) -> list[bytes]:
    """Each locus's columns of calls. Every copy is looked up as four bytes, padded with zeros."""
    first, later = (np.zeros(256, dtype="S4") for _ in range(2))
    for table, mark in ((first, "\t"), (later, "/")):
        table[: MAX_ALLELES + 1] = [f"{mark}{allele}" for allele in range(MAX_ALLELES + 1)]
        table[MISSING] = f"{mark}."
    first[ABSENT] = first[MISSING]
    texts = later[calls]
    texts[..., 0] = first[calls[..., 0]]
    return [locus.tobytes().translate(None, b"\0") for locus in texts]


def _blocked_gzip(data: bytes) -> bytes:
    starts = range(0, len(data), _BGZF_BYTES)
    return b"".join(_gzip_block(data[start : start + _BGZF_BYTES]) for start in starts)


def _gzip_block(data: bytes) -> bytes:
    """A gzip member that records its own size less one. An empty one ends the file."""
    deflated = zlib.compress(data, level=4, wbits=-15)
    trailer = struct.pack("<II", zlib.crc32(data), len(data))
    return _BGZF_HEADER + struct.pack("<H", len(deflated) + 25) + deflated + trailer
