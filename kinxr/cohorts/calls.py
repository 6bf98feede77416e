"""A cohort's hard calls, as the states of a model's diploid genotypes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from kinxr.cohorts.alleles import allele_labels
from kinxr.cohorts.counts import NO_ALLELES, Copies, Countable
from kinxr.cohorts.evidence import diploid_calls
from kinxr.execution.reader import BlockReader
from kinxr.kernels.evidence.calls import count_call_kinds, encode_states
from kinxr.kernels.genotypes import count_genotypes
from kinxr.kernels.jit import read_only
from kinxr.labels import count_alleles, match_alleles

_CACHED_CALLS = 2**19


@dataclass(frozen=True)
class CalledGenotypes:
    """The ``Genotypes`` of hard calls."""

    reader: BlockReader
    loci: np.ndarray
    n_genotypes: np.ndarray
    allele_maps: np.ndarray
    """(populations or 1, loci, alleles): the model's index of each allele of the cohort, or -1."""

    @classmethod
    def of(cls, cohort: xr.Dataset, loci: np.ndarray, target: np.ndarray) -> "CalledGenotypes":
        """``target`` are the model's alleles at these loci."""
        allele_map = match_alleles(allele_labels(cohort, target.shape[1])[loci], target)
        reader = BlockReader(diploid_calls(cohort).data)
        return cls(reader, loci, count_genotypes(count_alleles(target)), allele_map[None])

    def only(self, places: np.ndarray) -> "CalledGenotypes":
        maps = np.ascontiguousarray(self.allele_maps[:, places])
        return replace(
            self, loci=self.loci[places], n_genotypes=self.n_genotypes[places], allele_maps=maps
        )

    def states(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        """(loci, samples) states."""
        return self._encode(population, block, self._read(block, samples))

    def countable(
        self, block: slice, samples: np.ndarray, population: np.ndarray
    ) -> Iterator[Countable]:
        calls, step = self._read(block, samples), max(_CACHED_CALLS // max(len(samples), 1), 1)
        for number in np.unique(population).tolist():
            columns = np.flatnonzero(population == number)
            for first in range(0, len(calls), step):
                own = calls[first : first + step]
                own = own if len(columns) == len(samples) else own.take(columns, axis=1)
                loci = slice(block.start + first, block.start + first + len(own))
                states, kinds = self._encode(number, loci, own), count_call_kinds(read_only(own))
                unlisted = NO_ALLELES
                if kinds[0] > np.count_nonzero(states):
                    unlisted = unlisted_alleles(own, self._map(number)[loci] >= 0, self.loci[loci])
                yield Countable(number, loci, columns, states, None, kinds, unlisted)

    def copies(self, samples: np.ndarray, population: np.ndarray) -> Copies:
        calls = self._read(slice(None), samples)
        first, second = np.moveaxis(calls, 2, 0)
        counts = [(calls == allele).sum(axis=(1, 2)) for allele in range(max(calls.max(), 0) + 1)]
        commonest = np.argmax(counts, axis=0)[:, None]
        dosage = np.add(first == commonest, second == commonest, dtype=np.float32)
        return Copies(dosage, dosage == 1, (first | second) >= 0)

    def _read(self, block: slice, samples: np.ndarray) -> np.ndarray:
        return self.reader.read(self.loci[block], samples).astype(np.int8, copy=False)

    def _map(self, population: int) -> np.ndarray:
        return self.allele_maps[min(population, len(self.allele_maps) - 1)]

    def _encode(self, population: int, block: slice, calls: np.ndarray) -> np.ndarray:
        states = np.empty(calls.shape[:2], dtype=np.uint16)
        encode_states(read_only(calls), read_only(self._map(population)[block]), states)
        return states


def unlisted_alleles(calls: np.ndarray, is_listed: np.ndarray, loci: np.ndarray) -> np.ndarray:
    """The (locus, allele) of each allele of a complete call that a (loci, alleles) mask lacks."""
    listed = np.pad(is_listed, [(0, 0), (0, 1)])
    lacking = ~listed[np.arange(len(calls))[:, None, None], calls.clip(0, is_listed.shape[1])]
    lacking &= (calls >= 0).all(axis=2, keepdims=True)
    return np.unique(np.column_stack([loci[np.nonzero(lacking)[0]], calls[lacking]]), axis=0)
