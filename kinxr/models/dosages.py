"""One number for each call, from hard calls or likelihoods, for measuring disequilibrium."""

from dataclasses import dataclass

import numpy as np

from kinxr.execution.reader import BlockReader
from kinxr.execution.tiling import split_along_chunks
from kinxr.kernels.genotypes import genotype_alleles, hardy_weinberg
from kinxr.models.weigher import Weigher

_BLOCK_LOCI, _MOST_SAMPLES = 2048, 1024


@dataclass(frozen=True)
class Dosages:
    """Reads some samples of a cohort. A locus of -1 has no calls."""

    source: BlockReader | Weigher
    samples: np.ndarray
    population: np.ndarray

    @property
    def is_of_calls(self) -> bool:
        return isinstance(self.source, BlockReader)

    def blocks(self, loci: np.ndarray) -> list[np.ndarray]:
        if isinstance(self.source, BlockReader):
            return split_along_chunks(loci, self.source.chunks[0], _BLOCK_LOCI)
        present = self.source.likelihoods.only(np.maximum(loci, 0))
        return [loci[block] for block in present.blocks(_BLOCK_LOCI // 4)]

    def _called(self, reader: BlockReader, loci: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        calls = reader.read(loci, self.samples)
        first, second = np.moveaxis(calls, 2, 0)
        counts = [(calls == allele).sum(axis=(1, 2)) for allele in range(max(calls.max(), 0) + 1)]
        commonest = np.argmax(counts, axis=0)[:, None]
        return np.add(first == commonest, second == commonest, dtype=np.float32), (
            first | second
        ) >= 0

    def _expected(self, weigher: Weigher) -> tuple[np.ndarray, np.ndarray]:
        n_loci, n_alleles = weigher.frequencies.shape[1:]
        commonest = weigher.frequencies.sum(axis=0).argmax(axis=1)[:, None]
        copies = np.add(*(side == commonest for side in genotype_alleles(n_alleles)), dtype=float)
        dosages = np.zeros((n_loci, len(self.samples)), np.float32)
        called = np.zeros(dosages.shape, bool)
        for number in np.unique(self.population):
            own, worth = (
                self.population == number,
                hardy_weinberg(weigher.frequencies[number]) * copies,
            )
            for loci, weights, informative, _ in weigher.strips(
                number, slice(0, n_loci), self.samples[own]
            ):
                dosages[loci, own] = (weights * worth[loci, : weights.shape[1], None]).sum(axis=1)
                called[loci, own] = informative
        return dosages, called

    def read(self, loci: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(loci, samples) copies of the commonest allele, and where there is a call."""
        if isinstance(self.source, BlockReader):
            dosages, called = self._called(self.source, np.maximum(loci, 0))
        else:
            dosages, called = self._expected(self.source.only(np.maximum(loci, 0)))
        return dosages, called & (loci >= 0)[:, None]

    def centred(self, dosages: np.ndarray, called: np.ndarray) -> np.ndarray:
        """Dosages less their population's mean, and 0 where there is no call."""
        dosages = dosages * called
        for number in np.unique(self.population):
            own = called & (self.population == number)
            means = (dosages * own).sum(axis=1) / np.maximum(own.sum(axis=1), 1)
            dosages -= own * means.astype(np.float32)[:, None]
        return dosages


def even_samples(population: np.ndarray) -> np.ndarray:
    """Enough of the samples that have a population, spread evenly over them."""
    members = np.flatnonzero(population >= 0)
    return members[np.linspace(0, len(members) - 1, min(len(members), _MOST_SAMPLES), dtype=int)]
