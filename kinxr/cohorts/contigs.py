"""Which contigs are not autosomes: by name in any species, or by their genotypes in PLINK's."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.glimpse import Glimpse, evenly
from kinxr.messages import KinxrError, counted, notice, some

_PREFIX = re.compile(r"^(chromosome|chrom|chr|ch|lg|super|group)?[ ._-]?(0+(?=\w))?", re.IGNORECASE)
_SEX_OR_ORGANELLE = re.compile(
    r"([XYZW]\d?|X[LR]|M|MT|MTDNA|MITO|MITOCHONDRI\w*|CHLOROPLAST\w*|PLTD)(_\w+_(RANDOM|ALT|FIX)|_RANDOM)?"
    r"|NC_(000023|000024|012920)(\.\d+)?"  # the human X, Y and mitochondria in RefSeq
)
_UNPLACED = ["", ".", "0", "NA", "U", "UN", "UNK", "UNKNOWN", "UNPLACED"]
# PLINK's X, Y and mitochondria. Its 25 is the part of X that both sexes have twice.
_PLINK_NUMBERS = ("23", "24", "26")
_MOST_LOCI, _MOST_SAMPLES, _MOST_AUTOSOMES = 256, 1024, 8
# One copy reads as a heterozygote now and then, so it is taken as two that are this inbred.
_ONE_COPY = 0.95
_SHARES = np.concatenate([[0], np.geomspace(1e-3, 0.05, 12), np.linspace(0.1, 1, 19)])
_LOG_ODDS = np.log(1e6)


def bare_name(contig: str) -> str:
    """``chr1``, ``01`` and ``1`` are one chromosome."""
    name = contig.strip().upper()
    return name if name.startswith("CHLOROPLAST") else _PREFIX.sub("", name)


def bare_names(contigs: np.ndarray) -> np.ndarray:
    contig_of, names = pd.factorize(contigs)
    return np.array(list(map(bare_name, names)), dtype=object)[contig_of]


def is_placed(contigs: np.ndarray) -> np.ndarray:
    """Which names are those of a real contig, and do not stand for an unknown one."""
    return ~pd.Index(bare_names(contigs)).isin(_UNPLACED)


def autosomal_loci(
    contigs: np.ndarray | None, loci: np.ndarray, cohort: xr.Dataset | None = None
) -> np.ndarray:
    """Those of some loci that are not on a sex chromosome or an organelle, with a notice.

    X is an autosome where IX and XI follow. So is 23 in most species, so PLINK's numbers count
    only where the genotypes of the ``cohort`` show it.
    """
    if contigs is None:
        return loci
    contig_of, names = pd.factorize(contigs[loci])
    bare = bare_names(names)
    roman = not {"IX", "XI"}.isdisjoint(map(bare_name, set(contigs)))
    other = np.array(
        [bool(_SEX_OR_ORGANELLE.fullmatch(n)) and not (roman and n == "X") for n in bare]
    )
    numbered, shown = np.isin(bare, _PLINK_NUMBERS), ""
    if cohort is not None and numbered.any():
        largest = np.argsort(-np.bincount(contig_of), kind="stable")
        autosomes = largest[~(other | numbered)[largest]][:_MOST_AUTOSOMES]
        own = [
            evenly(loci[contig_of == n], _MOST_LOCI)
            for n in (*np.flatnonzero(numbered), *autosomes)
        ]
        other[numbered] = _hemizygous(cohort, own[: numbered.sum()], own[numbered.sum() :])
        if (found := names[other & numbered]).size:
            shown = (
                f" Samples have a single copy of {some(found)}, so these are PLINK's numbers for "
                "sex chromosomes or mitochondria."
            )
    if other.all():
        raise KinxrError(
            f"Every locus is on {some(names)}, where inheritance is not diploid.{shown} If these "
            "are autosomes, use --keep-sex-chromosomes."
        )
    if other.any():
        notice(
            f"Left out {counted(other[contig_of].sum(), 'locus', 'loci')} on {some(names[other])}, "
            f"where inheritance is not diploid.{shown} --keep-sex-chromosomes keeps them."
        )
    return loci[~other[contig_of]]


def _hemizygous(
    cohort: xr.Dataset, candidates: list[np.ndarray], autosomes: list[np.ndarray]
) -> list[bool]:
    """On which contigs more samples have one copy than inbreeding makes it seem on any autosome."""
    samples = evenly(np.arange(cohort.sizes["samples"]), _MOST_SAMPLES)
    glimpse = Glimpse.of(cohort)
    contigs = [_by_allele(glimpse.read(loci, samples)) for loci in (*candidates, *autosomes)]
    found = expected = np.zeros(len(samples))
    for hets, shares in contigs[len(candidates) :]:
        found, expected = found + hets.sum(axis=0), expected + (1 - shares).sum(axis=0)
    inbreeding = np.clip((expected - found) / (expected + 1), 0, _ONE_COPY)
    curves = np.array([_log_likelihoods(*own, inbreeding) for own in contigs])
    usual = curves[len(candidates) :].argmax(axis=1).max(initial=0)
    own = curves[: len(candidates)]
    return (own[:, usual:].max(axis=1) - own[:, : usual + 1].max(axis=1) > _LOG_ODDS).tolist()


def _by_allele(calls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(loci, samples) heterozygotes, and the mean frequency of each call's alleles or else 1."""
    shares = np.ones(calls.shape[:2])
    for own, alleles in zip(shares, calls, strict=True):
        if len(called := alleles[is_called := alleles[:, 0] >= 0]):
            own[is_called] = (np.bincount(called.ravel()) / called.size)[called].mean(axis=1)
    return calls[:, :, 0] != calls[:, :, 1], shares


def _log_likelihoods(hets: np.ndarray, shares: np.ndarray, inbreeding: np.ndarray) -> np.ndarray:
    """Of a contig's calls, for each of ``_SHARES`` of the samples having one copy."""

    def given(f: np.ndarray | float) -> np.ndarray:
        return np.log(np.where(hets, 1 - np.asarray(f), f + (1 - f) * shares)).sum(axis=0)

    with np.errstate(divide="ignore"):
        one, two = np.log(_SHARES)[:, None], np.log1p(-_SHARES)[:, None]
    return np.logaddexp(one + given(_ONE_COPY) - given(inbreeding), two).sum(axis=1)
