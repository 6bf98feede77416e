"""The reference samples' departures from a model, held in memory, and the kinship they show."""

import functools
from dataclasses import dataclass

import numpy as np

from kinxr.models.deficits import Deficits
from kinxr.models.deviations import allele_weights, copy_variance, deviations
from kinxr.models.individuals import IndividualGenotypes


@dataclass(frozen=True)
class Residuals:
    """A locus has a row of ``copies`` for each allele, or just one if it has two."""

    copies: np.ndarray
    """(rows, samples): a call's copies less those expected, in units that weigh alleles alike."""
    locus: np.ndarray
    variance: np.ndarray
    """That of each row in a sure call."""
    sureness: np.ndarray
    """The share of that variance which each row's average call has."""
    quality: np.ndarray
    """Each sample's share, over that of the average sample."""
    pairing: np.ndarray
    """(loci, samples) values that are 0 on average, unless heterozygotes are missing."""
    sensitivity: np.ndarray
    """Their mean at each locus if all were missing."""
    deficits: Deficits

    @classmethod
    def of(
        cls, source: IndividualGenotypes, samples: np.ndarray, population: int = 0
    ) -> "Residuals":
        n_loci, n = len(source.n_alleles), len(samples)
        widths = np.where(source.n_alleles == 2, 1, source.n_alleles)
        starts, locus = np.cumsum(widths) - widths, np.repeat(np.arange(n_loci), widths)
        copies, variance = np.empty((len(locus), n), np.float32), np.empty(len(locus))
        pairing, sureness = np.empty((n_loci, n), np.float32), np.empty(n_loci)
        sensitivity, by_sample, sums = np.empty(n_loci), np.zeros(n), np.zeros((4, n))
        for own in deviations(source, samples, None, population):
            means = source.frequencies[population, own.places, : own.residuals.shape[1]]
            weights, spread = allele_weights(means), copy_variance(means)
            sureness[own.places] = own.reliability.mean(axis=1) / (spread.sum(axis=1) + 1e-12)
            by_sample += own.reliability.sum(axis=0)
            if means.shape[1] == 2:
                weights = weights.sum(axis=1, keepdims=True)
            rows = starts[own.places, None] + np.arange(width := weights.shape[1])
            copies[rows] = own.residuals[:, :width] * np.sqrt(weights, dtype="f4")[:, :, None]
            variance[rows] = weights * spread[:, :width]
            pairing[own.places] = own.pairing
            sensitivity[own.places] = own.sensitivity.mean(axis=1).clip(0)
            sums += own.deficit_sums()
        quality = np.maximum(by_sample / max(by_sample.mean(), 1e-12), 1e-6)
        sureness = sureness.clip(0, 1)[locus]
        return cls(
            copies, locus, variance, sureness, quality, pairing, sensitivity, Deficits.of(sums)
        )

    @functools.cached_property
    def scale(self) -> float:
        """The product of two average samples' copies, for each unit of kinship."""
        return max(2 * float(self.variance @ self.sureness**2), 1e-12)

    @functools.cached_property
    def kinship(self) -> np.ndarray:
        """(samples, samples)."""
        inverse = (1 / (self.quality * self.scale**0.5)).astype(np.float32)
        return self.copies.T @ self.copies * inverse * inverse[:, None]

    @functools.cached_property
    def noise(self) -> np.ndarray:
        """Values whose product for two samples is the standard error of their kinship."""
        usual = np.linalg.norm(self.variance * self.sureness) / self.scale
        return np.sqrt(usual / self.quality).astype(np.float32)
