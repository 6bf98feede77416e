"""The deviations of some samples' calls from a model, from which its terms are estimated."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kinxr.execution.chunks import slices_along_chunks
from kinxr.kernels.evidence.deviations import call_deviations
from kinxr.models.individuals import IndividualGenotypes

_BLOCK_LOCI = 1024
# Rarer alleles weigh no more than this one, or two carriers of one would outweigh all else.
_RARE = 0.02


class Deviations(NamedTuple):
    """Of loci that have one number of alleles. See ``kernels.evidence.deviations``."""

    places: np.ndarray
    residuals: np.ndarray
    diversity: np.ndarray
    reliability: np.ndarray
    pairing: np.ndarray
    sensitivity: np.ndarray
    variance: np.ndarray

    def deficit_sums(self, weights: np.ndarray | None = None) -> np.ndarray:
        """For ``Deficits.of``: by sample, or with the samples' weights by locus."""
        parts = (self.pairing, self.sensitivity, self.variance, self.pairing**2, self.diversity)
        if weights is None:
            return np.array([own.sum(axis=0, dtype=float) for own in parts])
        return np.array([own @ weights.astype(np.float32) for own in parts], dtype=float)


def blocks_of(source: IndividualGenotypes) -> list[slice]:
    genotypes = source.genotypes
    return slices_along_chunks(genotypes.loci, genotypes.reader.chunks[0], _BLOCK_LOCI)


def deviations(
    source: IndividualGenotypes,
    samples: np.ndarray,
    block: slice | None = None,
    population: int = 0,
) -> Iterator[Deviations]:
    for own in [block] if block else blocks_of(source):
        for strip in source.strips(population, own, samples, 2**17):
            weights = allele_weights(source.frequencies[population, strip.places])
            residuals, others = call_deviations(*strip[1:], weights)
            yield Deviations(strip.places, residuals, *others)


def allele_weights(frequencies: np.ndarray) -> np.ndarray:
    """What each allele's squared residual counts for: about one over its variance."""
    return 1 / (frequencies + _RARE)


def copy_variance(frequencies: np.ndarray) -> np.ndarray:
    """Of each allele's copies in a sample."""
    return 2 * frequencies * (1 - frequencies)
