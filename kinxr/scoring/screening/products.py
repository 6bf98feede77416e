"""A quick score for samples that differ: a query's residuals, times what a target's state gives.

The query's residuals are its own, so the product is 0 on average with any unrelated target.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinxr.cohorts.calls import CalledGenotypes
from kinxr.execution.chunks import SAMPLE_CHUNK, split_along_chunks
from kinxr.kernels.genotypes import genotype_alleles
from kinxr.kernels.scoring.penalties import call_features
from kinxr.models.individuals import IndividualGenotypes
from kinxr.scoring.screening.plans import even_blocks
from kinxr.scoring.strips import weighed_strips

# An uncertain call's residual is rounded to one of these, which are closest where most lie.
_UNIT, _STEP, _HALF = 0.5, 0.38, 7
_LEVELS = _UNIT * np.sinh(_STEP * np.r_[0 : _HALF + 1, -_HALF:0])


class Factors(NamedTuple):
    """Rows that have one number of states. A locus may have several."""

    places: np.ndarray
    features: Callable[[slice], np.ndarray]
    """Some queries' (rows, features, queries). A few at a time stay in a cache."""
    coefficients: np.ndarray
    """(rows, states, features), and 0 for state 0."""
    states: np.ndarray
    """(rows, targets)."""


@dataclass(frozen=True)
class QuickScores:
    genotypes: IndividualGenotypes
    population: int

    @property
    def blocks(self) -> list[slice]:
        source = self.genotypes.genotypes
        return even_blocks(len(source.loci), 1024 if isinstance(source, CalledGenotypes) else 256)

    @property
    def n_rows(self) -> int:
        sizes = self.genotypes.n_alleles
        are_calls = isinstance(self.genotypes.genotypes, CalledGenotypes)
        return int(np.where(are_calls | (sizes == 2), 1, sizes).sum())

    def factors(self, block: slice, sides: list[np.ndarray]) -> Iterator[Factors]:
        """For the first side as queries, and the last as targets."""
        if isinstance(calls := self.genotypes.genotypes, CalledGenotypes):
            states = [calls.states(self.population, block, own) for own in sides]
            return self._of_calls(block, sides[0], states[0], states[-1])
        places, residuals = zip(*(self._residuals(block, own) for own in sides), strict=True)
        levels = np.rint(np.arcsinh(residuals[-1] / np.float32(_UNIT)) / np.float32(_STEP))
        codes = levels.clip(-_HALF, _HALF, out=levels).astype(np.int16)
        codes += (codes < 0) * np.int16(len(_LEVELS))
        coefficients = np.tile(_LEVELS.astype(np.float32)[:, None], (len(codes), 1, 1))

        def features(queries: slice) -> np.ndarray:
            return residuals[0][:, None, queries].copy()

        return iter([Factors(places[0], features, coefficients, codes.view(np.uint16))])

    def _residuals(self, block: slice, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        for run in split_along_chunks(
            samples, self.genotypes.genotypes.reader.chunks[1], SAMPLE_CHUNK
        ):
            places, rows = [], []
            for strip in weighed_strips(self.genotypes, self.population, block, run):
                residuals = strip.residuals(np.float32)
                places.append(strip.places.repeat(residuals.shape[1]))
                rows.append(residuals.reshape(-1, len(run)))
            parts.append(np.vstack(rows))
        return np.concatenate(places), np.hstack(parts)

    def _of_calls(
        self, block: slice, samples: np.ndarray, queries: np.ndarray, targets: np.ndarray
    ) -> Iterator[Factors]:
        source, own = self.genotypes, self.genotypes.individuals.only(samples)
        # This is the regression of one of a sample's copies on its call.
        scales = (1 + own.inbreeding) / (1 + own.inbreeding + own.dropout * (1 - own.inbreeding))
        scales, ancestry = scales.astype(np.float32), own.ancestry.T.astype(np.float32)
        for width in np.unique(sizes := source.n_alleles[block]):
            rows = np.flatnonzero(sizes == width)
            chosen = rows if len(rows) < len(sizes) else slice(None)
            places, used = block.start + rows, slice(int(width == 2), width)
            means = source.frequencies[self.population, places, :width]
            slopes = source.slopes[places, used].astype(np.float32)
            loci = (slopes, means.astype(np.float32).clip(1e-9), queries[chosen])
            features = functools.partial(_features, *loci, ancestry, scales)
            copies = np.add(*(np.eye(width)[side] for side in genotype_alleles(width)))
            coefficients = np.pad((copies - 2 * means[:, None]) / 4, [(0, 0), (1, 0), (0, 0)])
            yield Factors(
                places, features, coefficients[..., used].astype("f4", "C"), targets[chosen]
            )


def _features(
    slopes: np.ndarray,
    means: np.ndarray,
    states: np.ndarray,
    ancestry: np.ndarray,
    scales: np.ndarray,
    queries: slice,
) -> np.ndarray:
    features = np.tensordot(slopes, ancestry[:, queries], 1)
    call_features(features, states[:, queries].copy(), means, scales[queries])
    return features
