"""The quality of a cohort's evidence, in the form that error rates need.

At each locus the calls are sorted into a few classes of like evidence. A class is then an observed
genotype with an error matrix of its own, and the locus is again a table of outcomes. Differences
between samples are patterns: a sample has as many loci as give it the information it really has.
"""

import functools
import itertools
from dataclasses import dataclass

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.cohorts.counts import Genotypes
from kinxr.execution.lazy import Lazy, call, node
from kinxr.kernels.evidence.likelihoods import tabulate_classes
from kinxr.kernels.genotypes import count_genotypes, pair_probabilities, table_starts
from kinxr.models.genotypes import LazyGenotypes
from kinxr.models.likelihood_fits import likelihoods_for, over_blocks
from kinxr.models.likelihoods import GenotypeWeights, Likelihoods
from kinxr.models.missingness import (
    SAMPLE_PATTERNS,
    Representatives,
    as_pattern_variables,
    lazy_representatives,
)
from kinxr.models.schema import EVIDENCE_CLASSES

FEWEST_SAMPLES = 20
"""Fewer than this do not show how the evidence at a locus is distributed."""

_MOST_SAMPLES, _MOST_CLASSES, _MOST_CELLS = 256, 12, 2**21
_BLOCK_LOCI = 2048
# Features that weigh one shared copy above two, as most tests do.
_METRIC = (0.0, 0.8, 0.2)


@dataclass(frozen=True)
class Outcomes:
    """What can be observed at each locus: genotypes, or classes of evidence."""

    sizes: np.ndarray
    pair_probability: np.ndarray
    """(populations, cells, 3), as in a model."""
    are_classes: bool = False

    @classmethod
    def of_classes(cls, frequencies: np.ndarray, classes: np.ndarray) -> "Outcomes":
        """From (populations, loci, alleles) and (populations, loci, genotypes, classes)."""
        n_alleles = int(np.sqrt(2 * classes.shape[2]))
        n_groups, n_loci, _, size = classes.shape
        cells = np.empty((n_groups, n_loci, size, size, 3))
        for group, first in itertools.product(range(n_groups), range(0, n_loci, _BLOCK_LOCI)):
            own = (group, slice(first, first + _BLOCK_LOCI))
            cells[own] = pair_probabilities(
                np.nan_to_num(frequencies[own][:, :n_alleles]), classes[own]
            )
        return cls(np.full(n_loci, size), cells.reshape(n_groups, -1, 3), True)

    @functools.cached_property
    def first_cells(self) -> np.ndarray:
        return table_starts(self.sizes)

    @functools.cached_property
    def information(self) -> np.ndarray:
        """(populations, loci): a locus's mean, unweighted part in a sample's ``information``."""
        size = self.sizes[0]
        alike = self.pair_probability.reshape(-1, len(self.sizes), size**2, 3)[:, :, :: size + 1]
        shares = np.sqrt(alike[..., 0])
        return (alike[..., 1] / np.maximum(shares, 1e-300) - shares).sum(axis=2).clip(0)


def lazy_classes(
    source: Likelihoods, weights: Lazy[Genotypes], population: np.ndarray, n_groups: int
) -> da.Array:
    """(populations, loci, genotypes, classes), from samples spread evenly over each population."""
    members = [np.flatnonzero(population == number) for number in range(n_groups)]
    samples = [own[:: -(-len(own) // _MOST_SAMPLES) or 1] for own in members]
    n_genotypes = int(count_genotypes(source.n_alleles).max())
    n_classes = int(np.sqrt(_MOST_CELLS / len(source.loci) / n_groups))
    shape = (n_groups, n_genotypes, int(np.clip(n_classes, 4, max(_MOST_CLASSES, n_genotypes))))
    arguments = (weights, samples, shape)
    return over_blocks(_classes, source, _MOST_SAMPLES, shape, *arguments).transpose(1, 0, 2, 3)


def _classes(
    block: slice, weights: Genotypes, samples: list[np.ndarray], shape: tuple[int, int, int]
) -> np.ndarray:
    assert isinstance(weights, GenotypeWeights)
    classes = np.zeros((len(samples), block.stop - block.start, *shape[1:]))
    for population, own in enumerate(samples):
        for strip in weights.strips(population, block, own) if len(own) else ():
            features, starts, _ = weights.features(population, strip, _METRIC)
            out = classes[population, strip.loci.start - block.start :]
            tabulate_classes(strip.values, strip.called, features, starts, out)
    return classes.transpose(1, 0, 2, 3)


def equivalent_calls(
    weights: GenotypeWeights, outcomes: Outcomes, population: int, samples: np.ndarray
) -> np.ndarray:
    """(samples, loci): calls of average quality that would tell as much as each sample's own."""
    source = weights.likelihoods
    typical = outcomes.information[population] * weights.heterozygosity[population]
    called, wanted = np.empty((len(samples), len(typical)), bool), np.zeros(len(samples))
    for block in source.blocks(_BLOCK_LOCI):
        for strip in weights.strips(population, block, samples):
            called[:, strip.loci] = strip.called.T
            wanted += weights.information(population, strip)
    for sample, own, information in zip(samples, called, wanted.round(6), strict=True):
        order = np.argsort(np.random.default_rng(sample).random(len(own)) - own)
        own[order] = np.cumsum(typical[order]) - typical[order] / 2 < information
    return called


def depth_shares(
    weights: GenotypeWeights, outcomes: Outcomes, population: int, samples: np.ndarray
) -> np.ndarray:
    """How many calls of average quality one of each sample's is worth."""
    typical = outcomes.information[population] * weights.heterozygosity[population]
    sums = np.zeros((2, len(samples)))
    for block in weights.likelihoods.blocks(_BLOCK_LOCI):
        for strip in weights.strips(population, block, samples):
            sums += [weights.information(population, strip), typical[strip.loci] @ strip.called]
    found, expected = sums.round(6)  # so that no result depends on the order of the sums
    return found / np.maximum(expected, 1e-6)


def with_depth(
    model: xr.Dataset, cohort: xr.Dataset, loci: np.ndarray, population: np.ndarray
) -> xr.Dataset:
    """A model with the lazy classes and patterns of a cohort, in which it has these loci."""
    every, n_groups = np.arange(len(loci)), model.sizes.get("populations", 1)
    genotypes = LazyGenotypes.of(cohort, loci, model, every)
    source = likelihoods_for(cohort, loci, model, every)
    classes = lazy_classes(source, genotypes.lazy, population, n_groups)
    chosen = lazy_representatives(genotypes, population, n_groups)
    patterns = call(_patterns, genotypes.lazy, node(classes), chosen)
    called = da.from_delayed(patterns, (n_groups, len(loci), SAMPLE_PATTERNS), bool)
    dims = ("populations", "variants", "genotypes", "evidence_classes")
    depth = xr.Dataset({EVIDENCE_CLASSES: (dims, classes), **as_pattern_variables(called, chosen)})
    depth = depth if "populations" in model.dims else depth.isel(populations=0)
    smallest = int(np.bincount(population[population >= 0], minlength=n_groups).min())
    return model.assign(depth.data_vars).assign_attrs(smallest_population=smallest)


def _patterns(weights: Genotypes, classes: np.ndarray, chosen: Representatives) -> np.ndarray:
    assert isinstance(weights, GenotypeWeights)
    outcomes = Outcomes.of_classes(weights.frequencies, classes)
    return np.array([equivalent_calls(weights, outcomes, *own).T for own in enumerate(chosen[0])])
