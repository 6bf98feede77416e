"""Likelihoods weighed by a model's frequencies and error matrices."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinxr.kernels.features import features_of, ratio_basis
from kinxr.kernels.genotypes import count_genotypes, hardy_weinberg, table_starts
from kinxr.kernels.jit import read_only
from kinxr.kernels.likelihoods import weigh
from kinxr.models.likelihoods import Likelihoods, Strip
from kinxr.models.tables import gather_cells

_SURE = 0.95


class Features(NamedTuple):
    """What ``kernels.features`` makes of a strip for one relationship."""

    values: np.ndarray
    starts: np.ndarray
    constants: np.ndarray


@dataclass(frozen=True)
class Weigher:
    """Likelihoods with the model's frequencies and error matrices, by population, to weigh them."""

    likelihoods: Likelihoods
    frequencies: np.ndarray
    errors: np.ndarray
    prior: np.ndarray | None

    @functools.cached_property
    def _first_cells(self) -> np.ndarray:
        return table_starts(count_genotypes(self.likelihoods.n_alleles))

    @functools.cached_property
    def heterozygosity(self) -> np.ndarray:
        """(populations, loci), and 0 where there are no frequencies."""
        return np.nansum(self.frequencies * (1 - self.frequencies), axis=2)

    def only(self, places: np.ndarray) -> "Weigher":
        sizes = count_genotypes(self.likelihoods.n_alleles[places]) ** 2
        errors = gather_cells(self.errors[..., None], (self._first_cells[places], sizes))[..., 0]
        prior = None if self.prior is None else self.prior[places]
        return Weigher(self.likelihoods.only(places), self.frequencies[:, places], errors, prior)

    def strips(self, population: int, block: slice, samples: np.ndarray) -> Iterator[Strip]:
        """A block's weights."""
        for strip in self.likelihoods.strips(block, samples, self.prior):
            sizes = count_genotypes(self.likelihoods.n_alleles[strip.loci])
            errors = read_only(self.errors[population, self._first_cells[strip.loci.start] :])
            priors = np.ascontiguousarray(hardy_weinberg(self.frequencies[population, strip.loci]))
            weigh(strip.values, strip.called, priors, sizes, errors, strip.set_aside)
            yield strip

    def features(self, population: int, strip: Strip, kappa: ArrayLike) -> Features:
        """For three kappas, or three at each locus of the strip."""
        kappas = np.array(np.broadcast_to(kappa, (len(strip.values), 3)), dtype=float, order="C")
        frequencies = np.array(self.frequencies[population, strip.loci], order="C")
        n_alleles = np.array(self.likelihoods.n_alleles[strip.loci])
        basis, starts, constants = ratio_basis(frequencies, n_alleles, kappas)
        return Features(features_of(strip.values, basis, starts), starts, constants)

    def information(self, population: int, strip: Strip) -> np.ndarray:
        """Each sample's share in the variance of its Λ with a stranger, which grows with depth.

        Loci count by their ``heterozygosity``, or this would measure who carries rare alleles.
        """
        values, starts, constants = self.features(population, strip, (0, 1, 0))
        weights = self.heterozygosity[population, strip.loci]
        return weights.repeat(np.diff(starts)) @ np.square(values) + weights @ (constants - 1)

    def sure_states(self, population: int, strip: Strip) -> np.ndarray:
        """The states of the calls that leave little doubt, and 0 for the rest."""
        priors = hardy_weinberg(self.frequencies[population, strip.loci])
        states = np.zeros_like(strip.called)
        for genotype in range(strip.values.shape[1]):
            is_sure = strip.values[:, genotype] * priors[:, [genotype]] > _SURE
            states += is_sure * np.uint16(genotype + 1)
        return states * strip.called
