"""A cohort's hard calls, as the states of a model's diploid genotypes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import xarray as xr

from kinxr.cohorts.alleles import allele_labels
from kinxr.cohorts.counts import NO_ALLELES, Copies, Countable, QuickCounts
from kinxr.cohorts.evidence import diploid_calls
from kinxr.cohorts.packed import PackedCalls
from kinxr.execution.reader import BlockReader
from kinxr.kernels.evidence.calls import (
    count_call_kinds,
    encode_states,
    renumber_states,
    snp_copies,
)
from kinxr.kernels.genotypes import count_genotypes
from kinxr.kernels.jit import read_only
from kinxr.labels import count_alleles, match_alleles

_CACHED_CALLS = 2**19
# To unpack and count one call takes as long as to count so many under a mask.
_MASKED_SAMPLES = 60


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
        return self._renumbered(population, block, self._own_states(block, samples))

    def countable(
        self, block: slice, samples: np.ndarray, population: np.ndarray
    ) -> Iterator[Countable]:
        step, is_packed = max(_CACHED_CALLS // max(len(samples), 1), 1), self._packed(block)
        numbers = np.unique(population).tolist()
        groups = [np.flatnonzero(population == number) for number in numbers]
        values = self._own_states(block, samples) if is_packed else self._read(block, samples)
        for number, columns in zip(numbers, groups, strict=True):
            for first in range(0, len(values), step):
                own = values[first : first + step]
                own = own if len(columns) == len(samples) else own.take(columns, axis=1)
                loci = slice(block.start + first, block.start + first + len(own))
                if is_packed:
                    kinds = np.array([n := np.count_nonzero(own), own.size - n, 0, 0])
                else:
                    kinds, own = count_call_kinds(read_only(own)), self._encode(own)
                states, unlisted = self._renumbered(number, loci, own), NO_ALLELES
                if kinds[0] > np.count_nonzero(states):
                    calls, is_listed = self._read(loci, samples[columns]), self._map(number) >= 0
                    unlisted = unlisted_alleles(calls, is_listed[loci], self.loci[loci])
                yield Countable(number, loci, columns, states, None, kinds, unlisted)

    def count_quickly(
        self, block: slice, samples: np.ndarray, population: np.ndarray, stratum: np.ndarray
    ) -> QuickCounts | None:
        """From the packed bits, unless the groups are many or some call has no frequency."""
        if not (packed := self._packed(block)) or not len(samples):
            return None
        keys, group = np.unique(
            population * (width := stratum.max() + 1) + stratum, return_inverse=True
        )
        if len(keys) * len(packed.packed.span(samples)) > _MASKED_SAMPLES * len(samples):
            return None
        counts, n_called = packed.count(self.loci[block], samples, group)
        populations, strata = np.divmod(keys, width)
        every = np.tile(np.arange(counts.shape[2], dtype=np.uint16), (counts.shape[1], 1))
        states = np.array([self._renumbered(own, block, every.copy()) for own in populations])
        if counts[..., 1:][states[..., 1:] == 0].any():
            return None
        return QuickCounts(populations, strata, states, counts, n_called)

    def copies(self, samples: np.ndarray, population: np.ndarray) -> Copies:
        if packed := self._packed(slice(None)):
            return Copies(*snp_copies(packed.states(self.loci, samples)))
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

    def _packed(self, block: slice) -> PackedCalls | None:
        source = self.reader.source
        is_packed = isinstance(source, PackedCalls) and not source.is_odd(self.loci[block]).any()
        return cast(PackedCalls, source) if is_packed else None

    def _own_states(self, block: slice, samples: np.ndarray) -> np.ndarray:
        """With alleles numbered as the cohort has them."""
        if packed := self._packed(block):
            return packed.states(self.loci[block], samples)
        return self._encode(self._read(block, samples))

    def _encode(self, calls: np.ndarray) -> np.ndarray:
        return encode_states(read_only(calls), self.allele_maps.shape[2])

    def _renumbered(self, population: int, block: slice, states: np.ndarray) -> np.ndarray:
        renumber_states(states, read_only(self._map(population)[block]))
        return states


def unlisted_alleles(calls: np.ndarray, is_listed: np.ndarray, loci: np.ndarray) -> np.ndarray:
    """The (locus, allele) of each allele of a complete call that a (loci, alleles) mask lacks."""
    listed = np.pad(is_listed, [(0, 0), (0, 1)])
    lacking = ~listed[np.arange(len(calls))[:, None, None], calls.clip(0, is_listed.shape[1])]
    lacking &= (calls >= 0).all(axis=2, keepdims=True)
    return np.unique(np.column_stack([loci[np.nonzero(lacking)[0]], calls[lacking]]), axis=0)
