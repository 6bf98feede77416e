"""The likelihood ratio of two samples' having one maternal line, from their mitochondria."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.glimpse import Glimpse, evenly
from kinxr.labels import NO_VALUE, fold
from kinxr.messages import KinxrError, some
from kinxr.models.settings import UNUSUAL

_NO_HAPLOTYPE = {*NO_VALUE, "0", "?", "-", "-9", "unknown", "failed"}
_FEWEST_TO_REPEAT = 50
_COUNTED, _MOST_SITES, _PAIRS_AT_ONCE, _SAMPLES_AT_ONCE = 4096, 512, 1024, 4096


@dataclass(frozen=True)
class Haplotypes:
    alleles: np.ndarray
    """(samples, sites), with -1 for none. A named haplotype is one site."""
    miscall: float
    """What each site at which two differ leaves of the chance that they are the same."""
    groups: np.ndarray
    """Each sample's population, which has frequencies of its own."""
    is_counted: np.ndarray

    @classmethod
    def named(cls, names: np.ndarray, groups: np.ndarray, is_counted: np.ndarray) -> "Haplotypes":
        keys = [None if name.casefold() in _NO_HAPLOTYPE else fold(name) for name in names]
        codes = pd.factorize(np.array(keys, object))[0]
        if (codes >= 0).sum() == codes.max() + 1 >= _FEWEST_TO_REPEAT:
            raise KinxrError(
                f"No two samples have the same haplotype, of {some(names[codes >= 0], 3)}."
            )
        return cls(codes[:, None], 0.0, groups, is_counted)

    @classmethod
    def called(
        cls, cohort: xr.Dataset, loci: np.ndarray, groups: np.ndarray, is_counted: np.ndarray
    ) -> "Haplotypes":
        """From the most variable of some loci. A heterozygote counts as no call."""
        glimpse, everyone = Glimpse.of(cohort), np.arange(len(groups))

        def read(loci: np.ndarray, samples: np.ndarray) -> np.ndarray:
            first, second = np.moveaxis(glimpse.read(loci, samples), 2, 0)
            return np.where(first == second, first, np.int8(-1))

        if len(loci) > _MOST_SITES:
            some = read(loci, evenly(everyone, _COUNTED))
            counts = np.array([(some == allele).sum(axis=1) for allele in range(some.max() + 2)])
            rarer = counts.sum(axis=0) - counts.max(axis=0)
            loci = np.sort(loci[np.argsort(-rarer, kind="stable")[:_MOST_SITES]])
        runs = np.array_split(everyone, len(everyone) // _SAMPLES_AT_ONCE + 1)
        return cls(np.vstack([read(loci, own).T for own in runs]), UNUSUAL, groups, is_counted)

    def ratios(self, pairs: np.ndarray) -> np.ndarray:
        """Each member's chance of being a copy of the other, over that of its being a copy of any
        sample of its population. The two are averaged, and only sites called in both are used."""
        both, ratios = np.vstack([pairs, pairs[:, ::-1]]), np.ones(2 * len(pairs))
        is_typed = self.is_counted & (self.alleles >= 0).any(axis=1)
        for group in np.unique(groups := self.groups[both[:, 0]]):
            counted = evenly(np.flatnonzero(is_typed & (self.groups == group)), _COUNTED)
            rows = np.flatnonzero(groups == group)
            for own in np.array_split(rows, len(rows) // _PAIRS_AT_ONCE + 1):
                ratios[own] = self._ratios(both[own], counted)
        return ratios.reshape(2, -1).mean(axis=0)

    def _ratios(self, pairs: np.ndarray, counted: np.ndarray) -> np.ndarray:
        own, other = self.alleles[pairs.T]
        own = np.where(other >= 0, own, -1)
        kinds, counts = np.unique(self.alleles[counted], axis=0, return_counts=True)
        differ = (own >= 0).astype("f4") @ (kinds >= 0).T.astype("f4")
        for allele in np.unique(own[own >= 0]):
            differ -= (own == allele).astype("f4") @ (kinds == allele).T.astype("f4")
        alike = self.miscall ** ((own != other) & (own >= 0)).sum(axis=1).astype(float)
        # Both members count among the population, so a match is never rarer than two in it.
        absent = ~np.isin(pairs, counted)
        total = self.miscall ** differ.astype(float) @ counts + absent[:, 0] + absent[:, 1] * alike
        return alike * (len(counted) + absent.sum(axis=1)) / total
