"""PLINK 1 filesets."""

from typing import IO

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.columns import sample_groups
from kinxr.cohorts.identity import family_ids, individual_ids, spans_families
from kinxr.execution.reader import read_small, read_text
from kinxr.io.exports.calls import call_blocks, listed_alleles, places, refuse_labels, writable
from kinxr.io.plink import MAGIC
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import ABSENT

_MISSING_CODE = 1
_CODE_BY_COPIES = np.array([3, 2, 0], dtype=np.uint8)  # of allele 1, which becomes A1


def write_plink(cohort: xr.Dataset, bed: IO[bytes], bim: IO[bytes], fam: IO[bytes]) -> None:
    """Write a fileset whose A2 is allele 0."""
    labels, n_alleles = listed_alleles(cohort)
    names = read_text(cohort, "variant_id")
    if (wide := names[n_alleles > 2]).size:
        raise KinxrError(
            f"A .bed file holds two alleles for each locus, and there are more at "
            f"{counted(len(wide), 'locus', 'loci')} ({some(wide, 3)}). Export to VCF, or leave "
            "those out with --biallelic."
        )
    refuse_labels(labels, r"\s|^0$", "PLINK")
    labels = np.pad(labels, [(0, 0), (0, 1)], constant_values="")[:, :2]
    labels[(labels == "") | (labels == ".")] = "0"
    contigs, positions = places(cohort)
    if "variant_filtered" in cohort and "variant_position" in cohort:
        # PLINK excludes a variant by making its position negative.
        stated = read_small(cohort["variant_position"])
        positions = np.where(read_small(cohort["variant_filtered"]), stated, positions)
    known = "variant_cm" in cohort
    centimorgans = np.nan_to_num(read_small(cohort["variant_cm"])) if known else 0
    loci = writable(names, r"\s", "locus name")
    _write_columns(bim, contigs, loci, centimorgans, positions, labels[:, 1], labels[:, 0])
    _write_columns(fam, *_fam_columns(cohort))
    bed.write(MAGIC + b"\x01")
    n_half = n_haploid = 0
    for _, calls in call_blocks(cohort, n_alleles):
        first, haploid = calls[..., 0], calls[..., 1] == ABSENT
        second = np.where(haploid, first, calls[..., 1])
        n_half += int(((first < 0) != (second < 0)).sum())
        n_haploid += int((haploid & (first >= 0)).sum())
        codes = _CODE_BY_COPIES[(first + second).clip(0)]
        codes[(first < 0) | (second < 0)] = _MISSING_CODE
        fours = np.pad(codes, [(0, 0), (0, -codes.shape[1] % 4)]).reshape(len(codes), -1, 4)
        bed.write((fours @ np.array([1, 4, 16, 64], dtype=np.uint8)).tobytes())
    if n_half:
        notice(f"{counted(n_half, 'half call')} written as missing.")
    if n_haploid:
        notice(f"{counted(n_haploid, 'haploid call')} written as homozygous, as PLINK has them.")


def _fam_columns(cohort: xr.Dataset) -> list[np.ndarray]:
    ids = read_text(cohort, "sample_id")
    if spans_families(family_ids(cohort), individual_ids(cohort)):
        ids = individual_ids(cohort)  # as the .fam file had them, so that parents still match
    codes, distinct = pd.factorize(ids)
    samples = writable(distinct, r"\s|^(?=0$)", "sample name")[codes]  # 0 stands for nobody
    renamed = dict(zip(ids, samples, strict=True)) | {"0": "0"}

    def column(name: str, unknown: str) -> np.ndarray:
        values = list(sample_groups(cohort, name)) if name in cohort else [""] * len(ids)
        if name in ("sample_paternal_id", "sample_maternal_id"):
            values = [renamed.get(parent, parent) for parent in values]
        return np.array(["_".join(value.split()) or unknown for value in values], dtype=object)

    return [
        column("sample_family_id", "0"),
        samples,
        *(column(f"sample_{name}", "0") for name in ("paternal_id", "maternal_id", "sex")),
        column("sample_phenotype", "-9"),
    ]


def _write_columns(stream: IO[bytes], *columns: object) -> None:
    rows = pd.DataFrame(dict(enumerate(columns))).astype(str).to_numpy().tolist()
    stream.writelines(("\t".join(row) + "\n").encode() for row in rows)
