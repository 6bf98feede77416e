"""How each locus is inherited. Its contig's name may say, or else its genotypes.

All that follows takes a locus that is not ``AUTOSOMAL`` out of the model, which records its kind.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from kinxr.cohorts.contigs import bare_name, bare_names
from kinxr.cohorts.glimpse import Glimpse, count_alleles_in, evenly
from kinxr.cohorts.many_tests import discoveries, usual_spread
from kinxr.messages import KinxrError, counted, notice, some

AUTOSOMAL, X, Y, Z, W, MITOCHONDRIAL, OTHER = (
    "autosomal", "X", "Y", "Z", "W", "mitochondrial", "other",
)  # fmt: skip
"""The last is a plastid, or a locus that goes with sex in no plain way."""

_PIECE = r"(_\w+_(RANDOM|ALT|FIX)|_RANDOM)?"
_NAMES = {
    # The accessions are the human ones in RefSeq.
    X: rf"(X\d?|X[LR]){_PIECE}|NC_000023(\.\d+)?",
    Y: rf"Y\d?{_PIECE}|NC_000024(\.\d+)?",
    Z: rf"Z\d?{_PIECE}",
    W: rf"W\d?{_PIECE}",
    MITOCHONDRIAL: rf"(M|MT|MTDNA|MITO|MITOCHONDRI\w*){_PIECE}|NC_012920(\.\d+)?",
    OTHER: rf"(CHLOROPLAST\w*|PLTD){_PIECE}",
}
_PATTERN = re.compile("|".join(f"(?P<{kind}>{names})" for kind, names in _NAMES.items()))
_PLINK = {"23": X, "24": Y, "26": MITOCHONDRIAL}  # 25 is the part of X that both sexes have twice
_MOST_LOCI, _MOST_SAMPLES, _MOST_AUTOSOMES, _FEWEST_CONTIGS = 256, 1024, 8, 3
# One copy reads as a heterozygote now and then, so it is taken as two that are this inbred.
_ONE_COPY = 0.95
_SHARES = np.concatenate([[0], np.geomspace(1e-3, 0.05, 12), np.linspace(0.1, 1, 19)])
_LOG_ODDS, _UNSUSPECTED_SHARE = np.log(1e6), 0.1


def inheritance_by_contig(
    contigs: np.ndarray, cohort: xr.Dataset | None, loci: np.ndarray | None = None
) -> np.ndarray:
    """The kind of each of some loci, by default of all.

    X is an autosome where IX and XI follow. So is 23 in most species, so PLINK's numbers count
    only where the genotypes of the ``cohort`` show it.
    """
    loci = np.arange(len(contigs)) if loci is None else loci
    contig_of, names = pd.factorize(contigs[loci])
    bare = bare_names(names)
    matches = map(_PATTERN.fullmatch, bare)
    kinds = np.array([own.lastgroup if own else AUTOSOMAL for own in matches], object)
    if not {"IX", "XI"}.isdisjoint(map(bare_name, set(contigs))):
        kinds[bare == "X"] = AUTOSOMAL
    if cohort is not None and len(numbered := np.flatnonzero(np.isin(bare, list(_PLINK)))):
        largest = np.argsort(-np.bincount(contig_of), kind="stable")
        autosomes = largest[(kinds[largest] == AUTOSOMAL) & ~np.isin(largest, numbered)]
        read = [loci[contig_of == n] for n in (*numbered, *autosomes[:_MOST_AUTOSOMES])]
        found = numbered[Zygosity.glimpsed(cohort, read).has_single_copies(len(numbered))]
        kinds[found] = [_PLINK[name] for name in bare[found]]
    return kinds[contig_of]


def autosomal_loci(
    contigs: np.ndarray | None, loci: np.ndarray, cohort: xr.Dataset | None = None
) -> tuple[np.ndarray, pd.Series]:
    """Those of some loci that are autosomal, and with a notice the kinds of the others."""
    if contigs is None:
        return loci, pd.Series([], dtype=object)
    kinds, shown = inheritance_by_contig(contigs, cohort, loci), ""
    names = pd.unique(contigs[loci[is_out := kinds != AUTOSOMAL]])
    if numbered := [name for name in names if bare_name(name) in _PLINK]:
        shown = (
            f" Samples have a single copy of {some(numbered)}, so these are PLINK's numbers for "
            "sex chromosomes or mitochondria."
        )
    if is_out.all():
        raise KinxrError(
            f"Every locus is on {some(names)}, where inheritance is not diploid.{shown} If these "
            "are autosomes, use --keep-sex-chromosomes."
        )
    if is_out.any():
        notice(
            f"Left out {counted(is_out.sum(), 'locus', 'loci')} on {some(names)}, "
            f"where inheritance is not diploid.{shown} --keep-sex-chromosomes keeps them."
        )
    return loci[~is_out], pd.Series(kinds[is_out], loci[is_out], dtype=object)


class Zygosity(NamedTuple):
    """What shows that samples have one copy of a contig. The first two are (contigs, samples)."""

    called: np.ndarray
    hets: np.ndarray
    expected: np.ndarray
    """Each contig's heterozygosity with two copies."""

    @classmethod
    def glimpsed(
        cls, cohort: xr.Dataset, contigs: list[np.ndarray], most: int = _MOST_SAMPLES
    ) -> "Zygosity":
        """From a few of each contig's loci, in at ``most`` so many samples."""
        samples, glimpse = evenly(np.arange(cohort.sizes["samples"]), most), Glimpse.of(cohort)
        rows = []
        for loci in contigs:
            calls = glimpse.read(evenly(loci, _MOST_LOCI), samples)
            is_called = calls[..., 0] >= 0
            copies = count_alleles_in(calls, max(calls.max(), 0) + 1)
            squares = (copies**2).sum(axis=1) / copies.sum(axis=1).clip(1) ** 2
            expected = (1 - squares) @ is_called.sum(axis=1) / max(is_called.sum(), 1)
            rows.append(
                (is_called.sum(axis=0), (calls[..., 0] != calls[..., 1]).sum(axis=0), expected)
            )
        return cls(*map(np.array, zip(*rows, strict=True)))

    def one_copy(self, inbreeding: np.ndarray) -> np.ndarray:
        """The (contigs, samples) log likelihood ratio of one copy against two."""
        one, two = (
            self.hets * np.log1p(-f)
            + (self.called - self.hets) * np.log1p((f - 1) * self.expected[:, None])
            for f in (_ONE_COPY, inbreeding.clip(0, _ONE_COPY))
        )
        return one - two

    def has_single_copies(self, n_suspects: int | None = None) -> np.ndarray:
        """On which contigs more samples have one copy than inbreeding makes it seem on autosomes.

        If the first few are suspects, it is of those alone, and the rest are autosomes. Otherwise
        most are taken to be, and a contig must stand well out from them.
        """
        usual = slice(n_suspects, None)
        expected = self.expected[usual] @ self.called[usual]
        logs = self.one_copy((expected - self.hets[usual].sum(axis=0)) / (expected + 1))
        with np.errstate(divide="ignore"):
            one, two = np.log(_SHARES)[:, None], np.log1p(-_SHARES)[:, None]
        curves = np.array([np.logaddexp(one + own, two).sum(axis=1) for own in logs])
        shares = _SHARES[curves[usual].argmax(axis=1)]
        most = shares.max(initial=0)
        if n_suspects is None and len(shares) >= _FEWEST_CONTIGS:
            most = min(2 * np.median(shares) + _UNSUSPECTED_SHARE, 1)
        own = curves[:n_suspects]
        return own.max(axis=1) - own[:, most >= _SHARES].max(axis=1) > _LOG_ODDS


class BySex(NamedTuple):
    """What shows it given the sexes: (populations, 2, loci) counts in males and in females."""

    called: np.ndarray
    hets: np.ndarray
    missing: np.ndarray
    major: np.ndarray
    """The copies of the commonest allele."""

    def inheritance(self, contigs: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Each locus's kind, and its p over its heterozygosity, call rate and alleles."""
        called, hets, missing, major = self
        if not (called + missing).min(axis=1).any():
            return np.full(len(contigs), AUTOSOMAL, object), np.full(len(contigs), np.nan)
        tests = [(hets, called), (missing, missing + called), (major, 2 * called)]
        excess, variance = np.swapaxes([_in_males(*own) for own in tests], 0, 1)
        # A hemizygous sex has one copy to count, not two, which may double the variance.
        variance[2] *= 2
        # Sexes from different places or plates differ at every locus, as the median one shows.
        deviates = _deviates(excess, variance)
        deviates /= usual_spread(deviates)
        p = np.minimum(2 * len(tests) * ndtr(-deviates.max(axis=0)), 1)
        # A locus with a second copy on the Y or W also lacks heterozygotes in one sex, but the
        # sexes then differ in their alleles.
        is_plain = deviates[1:].max(axis=0) < -ndtri(level / 2)
        kinds = np.where(is_plain, _lacking(hets.sum(axis=0), called.sum(axis=0)), OTHER)
        kinds = np.where(discoveries(p, level), kinds, AUTOSOMAL)
        # Rare alleles show nothing one by one, so a whole contig goes if one sex has one copy.
        contig, names = pd.factorize(contigs)
        whole = _deviates(*(np.bincount(contig, own) for own in (excess[0], variance[0])))
        totals = (
            np.array([np.bincount(contig, one) for one in own.sum(0)]) for own in (hets, called)
        )
        of_contigs = _lacking(*totals)
        is_single = (of_contigs != OTHER) & (2 * ndtr(-whole) < level / len(names)) & (names != "")
        return np.where(is_single[contig], of_contigs[contig], kinds).astype(object), p


def _lacking(hets: np.ndarray, called: np.ndarray) -> np.ndarray:
    """X or Z if one sex has under half the other's heterozygotes."""
    males, females = hets / called.clip(1)
    return np.select([males < females / 2, females < males / 2], [X, Z], OTHER)


def _in_males(events: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mantel and Haenszel's excess, and its variance."""
    n = np.maximum(trials.sum(axis=1), 2)
    rate = events.sum(axis=1) / n
    variance = trials.prod(axis=1) * rate * (1 - rate) / (n - 1)
    return (events[:, 0] - trials[:, 0] * rate).sum(axis=0), variance.sum(axis=0)


def _deviates(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """With a correction for continuity."""
    return np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(np.maximum(variance, 0.5))
