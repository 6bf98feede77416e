"""What every writer needs: calls in blocks, allele labels, and names that its format can hold."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.alleles import allele_labels
from kinxr.cohorts.cohort import contig_names
from kinxr.execution.chunks import split_along_chunks
from kinxr.execution.progress import progress_bar
from kinxr.execution.reader import BlockReader, read_small, read_text
from kinxr.labels import as_text, count_alleles, make_unique
from kinxr.messages import KinxrError, counted, notice
from kinxr.schema import CALLS

_READ_CALLS = 2**24
_WRITE_CALLS = 2**18


def call_blocks(
    cohort: xr.Dataset, n_alleles: np.ndarray, samples: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Positions and their (loci, samples, ploidy) calls: by locus, or by these samples if given."""
    reader = BlockReader(cohort[CALLS].data)
    axis = int(samples is not None)
    index = [np.arange(reader.shape[0]), np.arange(reader.shape[1]) if samples is None else samples]
    across = len(index[1 - axis])
    with progress_bar("Writing", total=len(index[axis]), unit="") as bar:
        # Stored chunks are read in large runs, and made into text in small ones.
        for run in split_along_chunks(index[axis], reader.chunks[axis], _READ_CALLS // across + 1):
            loci = index[0] if axis else run
            calls = reader.read(loci, run if axis else index[1])
            if (unlisted := calls.max(axis=(1, 2)) >= n_alleles[loci]).any():
                name = read_text(cohort, "variant_id")[loci[unlisted.argmax()]]
                raise KinxrError(f"{name} has a call of an allele that it does not list.")
            step = _WRITE_CALLS // across + 1
            for start in range(0, len(run), step):
                part = slice(start, start + step)
                yield run[part], calls[:, part] if axis else calls[part]
            bar.update(len(run))


def listed_alleles(cohort: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """(variants, alleles) labels, and how many each locus has. Unlabelled ones count from 1."""
    labels = allele_labels(cohort)
    if "variant_allele" not in cohort:
        labels = np.where(labels == "", "", as_text(np.arange(labels.shape[1]) + 1))
    return labels, count_alleles(labels)


def places(cohort: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each locus's contig and position. Both are 0 where unknown, as PLINK has it."""
    contigs, n_loci = contig_names(cohort), cohort.sizes["variants"]
    contigs = np.full(n_loci, "0", dtype=object) if contigs is None else contigs
    known = "variant_position" in cohort
    positions = read_small(cohort["variant_position"]) if known else np.zeros(n_loci, dtype=int)
    contig, names = pd.factorize(np.where(contigs == "", "0", contigs))
    # PLINK leaves out a variant whose position is negative, as VCF Zarr's unknown ones are.
    return writable(names, r"[\s,<>]|^#", "contig name")[contig], positions.clip(0)


def in_genome_order(cohort: xr.Dataset, by_position: bool) -> xr.Dataset:
    """The cohort, sorted if it splits a contig or, where that matters too, steps back in one.

    PLINK refuses the first, and tabix both.
    """
    if "variant_contig" in cohort:
        contigs = read_small(cohort["variant_contig"])
    else:
        contigs = np.zeros(cohort.sizes["variants"], dtype=int)
    known = "variant_position" in cohort
    positions = read_small(cohort["variant_position"]) if known else np.zeros_like(contigs)
    is_same = contigs[1:] == contigs[:-1]
    is_split = (~is_same).sum() >= len(np.unique(contigs))
    if not is_split and not (by_position and (is_same & (positions[1:] < positions[:-1])).any()):
        return cohort
    notice("The loci are written in order of contig and position, as this format needs.")
    return cohort.isel(variants=np.lexsort((positions, contigs)))


def writable(names: np.ndarray, forbidden: str, what: str) -> np.ndarray:
    """Names with an underscore for each character of a class, and still distinct."""
    pattern = re.compile(forbidden)
    written = np.array([pattern.sub("_", name) or "_" for name in names], dtype=object)
    if (changed := np.flatnonzero(written != names)).size:
        written = make_unique(written)
        notice(
            f"{counted(len(changed), what)} changed to suit the format, as "
            f"{names[changed[0]]!r} to {written[changed[0]]!r}."
        )
    return written


def refuse_labels(labels: np.ndarray, forbidden: str, program: str) -> None:
    """Alleles are joined by label, so one that a format cannot hold is not quietly respelt."""
    for label in set(labels.ravel()):
        if re.search(forbidden, label):
            raise KinxrError(f"{program} cannot hold the allele label {label!r}.")
