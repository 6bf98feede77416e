"""A fitted model's pairs in the form that error rates need: one table for each locus.

The tables are those of a typical pair. Any other pair has as many of their loci as carry the
information that it really has, which its dropout, inbreeding, depth and ancestry decide.
"""

import functools
from dataclasses import dataclass

import numpy as np

from kinxr.cohorts.calls import CalledGenotypes
from kinxr.kernels.genotypes import (
    count_genotypes,
    genotype_alleles,
    pair_probabilities_with_null,
    table_starts,
)
from kinxr.models.ancestry_overlap import AncestryOverlap
from kinxr.models.depth import Outcomes, depth_shares, equivalent_calls
from kinxr.models.individuals import IndividualGenotypes
from kinxr.models.likelihoods import GenotypeWeights

_BLOCK_LOCI, _BLOCK_CELLS = 2048, 2**18


def typical_outcomes(
    frequencies: np.ndarray,
    n_alleles: np.ndarray,
    errors: np.ndarray,
    null: np.ndarray,
    dropout: float,
    inbreeding: float,
) -> Outcomes:
    """The outcomes of two samples that have this dropout and inbreeding.

    ``frequencies`` are (populations, loci, alleles). ``errors`` are the (populations, cells) error
    matrices of hard calls, or (populations, loci, genotypes, classes) classes of evidence.
    """
    if are_classes := errors.ndim == 4:
        n_alleles = np.full(len(n_alleles), int(np.sqrt(2 * errors.shape[2])))
    n_true = count_genotypes(n_alleles)
    sizes = np.full(len(n_true), errors.shape[3]) if are_classes else n_true
    errors = errors.reshape(len(errors), -1)
    first_errors, first_cells = np.cumsum(n_true * sizes) - n_true * sizes, table_starts(sizes)
    cells = np.empty((len(errors), (sizes**2).sum(), 3))
    for width in np.unique(n_alleles):
        alike, losses = np.flatnonzero(n_alleles == width), _dropout_matrix(width, dropout)
        size = sizes[alike[0]]
        for loci in np.array_split(alike, len(alike) * size**2 // _BLOCK_CELLS + 1):
            sources = first_errors[loci, None] + np.arange(len(losses) * size)
            places = first_cells[loci, None] + np.arange(size**2)
            for out, own, visible in zip(cells, errors, frequencies, strict=True):
                reads = losses @ own[sources].reshape(len(loci), len(losses), size)
                out[places] = pair_probabilities_with_null(
                    np.nan_to_num(visible[loci, :width]), null[loci], reads, inbreeding
                ).reshape(len(loci), size**2, 3)
    return Outcomes(sizes, cells, are_classes)


def _dropout_matrix(n_alleles: int, dropout: float) -> np.ndarray:
    """P(genotype that is left | true genotype)."""
    low, high = genotype_alleles(n_alleles)
    same, homozygote = np.eye(len(low)), np.flatnonzero(low == high)
    return (1 - dropout) * same + dropout * (same[homozygote[low]] + same[homozygote[high]]) / 2


def _information(dropout: np.ndarray, inbreeding: np.ndarray) -> np.ndarray:
    """The squared covariance of a dosage with one of its copies, over its variance."""
    return (1 + inbreeding) ** 2 / (1 + inbreeding + dropout * (1 - inbreeding))


@dataclass(frozen=True)
class TypicalPairs:
    """What a scorer of individuals gives to error rates."""

    genotypes: IndividualGenotypes
    classes: np.ndarray | None
    """The classes of evidence of likelihoods, or None for hard calls."""

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        own, errors = (
            self.genotypes,
            self.genotypes.errors if self.classes is None else self.classes,
        )
        dropout, inbreeding = own.individuals.dropout.mean(), own.individuals.inbreeding.mean()
        return typical_outcomes(
            own.frequencies, own.n_alleles, errors, own.null, dropout, inbreeding
        )

    @functools.cached_property
    def worth(self) -> np.ndarray:
        """How many typical calls one of each sample's is worth, depth apart."""
        dropout, inbreeding = (own := self.genotypes.individuals).dropout, own.inbreeding
        return _information(dropout, inbreeding) / _information(dropout.mean(), inbreeding.mean())

    @functools.cached_property
    def overlap(self) -> AncestryOverlap:
        own = self.genotypes
        return AncestryOverlap.of(own.frequencies[0], own.slopes)

    def patterns(self, population: int, samples: np.ndarray) -> np.ndarray:
        """(samples, loci): the calls, or those of average depth that would tell as much."""
        source = self.genotypes.genotypes
        if isinstance(source, GenotypeWeights):
            return equivalent_calls(source, self._of_depth, population, samples)
        assert isinstance(source, CalledGenotypes)
        blocks = (slice(at, at + _BLOCK_LOCI) for at in range(0, len(source.loci), _BLOCK_LOCI))
        return np.vstack([source.states(population, own, samples) > 0 for own in blocks]).T

    def shares(self, population: int, samples: np.ndarray) -> np.ndarray:
        """How many typical calls one of each sample's is worth, at its depth."""
        source, worth = self.genotypes.genotypes, self.worth[samples]
        if isinstance(source, GenotypeWeights) and self.classes is not None:
            return worth * depth_shares(source, self._of_depth, population, samples)
        return worth

    def quality(
        self, population: int, samples: np.ndarray, columns: np.ndarray, kappa: np.ndarray
    ) -> np.ndarray:
        """How many typical loci each of a pair's own is worth, to a test of these three kappas."""
        overlap, outcomes = self.overlap, self.outcomes
        if overlap.slopes.size:
            overlap = overlap.for_test(outcomes.sizes, outcomes.pair_probability[population], kappa)
        left = overlap.of_pairs(self.genotypes.individuals.ancestry[samples], columns)
        return np.maximum(self.shares(population, samples)[columns].prod(axis=0) * left, 1e-6)

    @functools.cached_property
    def _of_depth(self) -> Outcomes:
        assert self.classes is not None
        return Outcomes.of_classes(self.genotypes.frequencies, self.classes)
