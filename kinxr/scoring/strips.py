"""A few loci of some samples, weighed by each sample's own frequencies, dropout and inbreeding."""

from collections.abc import Iterator

import numpy as np

from kinxr.kernels.scoring.coupling import Weights, add_pair_logs, pair_ratios
from kinxr.kernels.scoring.sharing import pack_called
from kinxr.kernels.scoring.weights import (
    Faults,
    Inherited,
    inheritance_weights,
    residuals,
    sharing_weights,
    weighted_states,
)
from kinxr.models.individuals import IndividualGenotypes, Strip

_STRIP_GENOTYPES = 381  # 128 SNPs, whose ratios seldom multiply beyond the range of a float
_PAIRS_AT_ONCE = 4096


class WeighedStrip:
    """Loci with one number of alleles. ``columns`` are (2, pairs) positions among its samples."""

    def __init__(self, strip: Strip, null: np.ndarray, faults: Faults) -> None:
        self.places, self.called, self.frequencies = strip.places, strip.called, strip.frequencies
        self._evidence, self._faults = (strip.likelihoods, *strip[2:], null), faults
        self.has_null = bool(null.any())
        self._kept: dict[bool, Weights] = {}

    def _weights(self, both_copies: bool) -> Weights:
        if both_copies not in self._kept:
            self._kept[both_copies] = sharing_weights(self._evidence, self._faults, both_copies)
        return self._kept[both_copies]

    def ratios(self, columns: np.ndarray, both_copies: bool = True) -> np.ndarray:
        """The (3, loci, pairs) ratios given 0, 1 and 2 shared copies, and 1 at loci not shared."""
        return pair_ratios(self._weights(both_copies), columns, self.called)

    def add_logs(self, logs: np.ndarray, columns: np.ndarray, kappas: np.ndarray) -> None:
        """Add to (pairs, relationships) Λ against U, for (relationships, loci or 1, 3) kappas."""
        if not len(kappas):
            return
        both_copies = bool(kappas[..., 2].any())
        if (kappas == kappas[:, :1]).all():
            constant = np.array(kappas[:, 0], float, order="C")
            add_pair_logs(logs, self._weights(both_copies), columns, constant, len(self.places))
            return
        for first in range(0, len(logs), _PAIRS_AT_ONCE):
            own = slice(first, first + _PAIRS_AT_ONCE)
            ratios = self.ratios(np.ascontiguousarray(columns[:, own]), both_copies)
            logs[own] += np.column_stack([mixed_logs(ratios, by).sum(axis=0) for by in kappas])

    def inherited(self) -> Inherited:
        return inheritance_weights(self._evidence, self._faults)

    def factors(self, kappas: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """(loci, features, samples), whose product for two samples with equal priors is their ratio
        less κ0, given (loci, 3) kappas."""
        n_loci, n_samples = self.called.shape
        values = np.empty((n_loci, sum(sizes := self._n_states(kappas)), n_samples), dtype)
        weighted_states(self._evidence, self._faults, np.ascontiguousarray(kappas), *sizes, values)
        return values

    def _n_states(self, kappas: np.ndarray) -> tuple[int, int]:
        """The alleles and the genotypes that may be shared."""
        n = self.frequencies.shape[1] + self.has_null
        return n * bool(kappas[:, 1].any()), n * (n + 1) // 2 * bool(kappas[:, 2].any())

    def residuals(self, dtype: type) -> np.ndarray:
        """(loci, features, samples), whose product for two samples grows with their sharing."""
        n_loci, n_alleles, n_samples = self.frequencies.shape
        values: np.ndarray = np.empty(
            (n_loci, 1 if n_alleles == 2 else n_alleles, n_samples), dtype
        )
        residuals(self._evidence, self._faults, values)
        return values

    def count_shared(self, columns: np.ndarray) -> np.ndarray:
        bits = pack_called(self.called.astype(np.uint16))
        return np.bitwise_count(bits[:, columns[0]] & bits[:, columns[1]]).sum(0, dtype=np.int32)


def weighed_strips(
    genotypes: IndividualGenotypes,
    population: int,
    block: slice,
    samples: np.ndarray,
    run: int | None = None,
) -> Iterator[WeighedStrip]:
    """They are as wide for any number of samples, so no sum depends on who is scored with whom."""
    faults = (genotypes.individuals.dropout[samples], genotypes.individuals.inbreeding[samples])
    for strip in genotypes.strips(population, block, samples, _STRIP_GENOTYPES * len(samples), run):
        yield WeighedStrip(strip, genotypes.null[strip.places], faults)


def strip_bytes(n_genotypes: np.ndarray) -> int:
    """Roughly the memory that one sample takes while loci of these sizes are weighed."""
    return 64 * min(int(n_genotypes.sum()), _STRIP_GENOTYPES + int(n_genotypes.max()))


def locus_ratios(
    genotypes: IndividualGenotypes,
    population: int,
    block: slice,
    samples: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """A block's (3, loci, pairs) ratios given 0, 1 and 2 shared copies."""
    ratios = np.empty((3, block.stop - block.start, columns.shape[1]))
    for strip in weighed_strips(genotypes, population, block, samples):
        ratios[:, strip.places - block.start] = strip.ratios(columns)
    return ratios


def mixed_logs(ratios: np.ndarray, kappas: np.ndarray) -> np.ndarray:
    """Each locus's (loci, pairs) part in Λ against U, for (loci, 3) kappas."""
    with np.errstate(divide="ignore"):
        return np.log(np.einsum("klp,lk->lp", ratios, kappas))
