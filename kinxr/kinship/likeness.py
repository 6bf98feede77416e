"""How alike some pairs are, by Λ and by a measure that population structure does not inflate.

Both are put on one scale, *sharing*: the mean number of copies shared by descent that would explain
the score. It is 0 for unrelated pairs, 0.5 for half sibs and 1 for parent and offspring.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinxr.kernels.jit import read_only
from kinxr.kernels.likeness import centred_tables
from kinxr.kernels.listed_pairs import add_pair_scores
from kinxr.kernels.lookup import PairTotals
from kinxr.kinship.listed import Batch
from kinxr.kinship.panel import STATE_ALLELES, Panel
from kinxr.kinship.regions import Region
from kinxr.kinship.tile_scores import PRECISE
from kinxr.kinship.uncertain_likeness import is_in_doubt, linear_likeness

Terms = Sequence[tuple[str, str]]
_UNITS = 2.0**18


@dataclass(frozen=True)
class Likeness:
    """Rows are the terms that were asked for, then the robust measure."""

    pairs: np.ndarray
    excess: np.ndarray
    """(rows, pairs): each score less its mean in unrelated pairs, on the loci the pair shares."""
    share: np.ndarray
    """The share of the panel's information that each pair has."""
    moments: np.ndarray
    """(rows, ``MOMENTS``) of an unrelated pair with every call."""

    @classmethod
    def of(cls, pairs: np.ndarray, sums: np.ndarray, by_locus: list[np.ndarray]) -> "Likeness":
        moments = np.concatenate(by_locus).sum(axis=0)
        moments[:, [1, 3]] = np.maximum(moments[:, [1, 3]], 1e-12)
        return cls(pairs, sums[:-1], np.maximum(sums[-1] / moments[0, 1], 1e-12), moments)

    def only(self, kept: np.ndarray) -> "Likeness":
        return Likeness(self.pairs[kept], self.excess[:, kept], self.share[kept], self.moments)

    def deviates(self, row: int) -> np.ndarray:
        """Scores that have mean 0 and variance 1 where theory holds."""
        return self.excess[row] / np.sqrt(self.moments[row, 1] * self.share)

    def sharing(self, row: int) -> np.ndarray:
        return self.excess[row] / (self.moments[row, 3] * self.share)

    @property
    def robust_noise(self) -> np.ndarray:
        """The standard error of the robust sharing."""
        return np.sqrt(self.moments[-1, 1] / self.share) / self.moments[-1, 3]


def _tables(panel: Panel, population: int, block: slice, terms: Terms) -> tuple[np.ndarray, ...]:
    scores, cells = panel.tables(population, block, terms), panel.cells(population, block)
    return centred_tables(
        scores, read_only(cells), read_only(panel.n_genotypes[block]), STATE_ALLELES
    )


def sample_likeness(
    panel: Panel, regions: list[Region], terms: Terms, most_samples: int, seed: int
) -> Likeness:
    """The pairs that some regions of one population hold among a seeded choice of samples."""
    rng, population = np.random.default_rng(seed), regions[0].population
    largest = max(regions, key=lambda region: region.n_pairs)
    sides = [largest.queries] if largest.triangle else [largest.queries, largest.targets]
    chosen = [rng.permutation(side)[: most_samples // len(sides)] for side in sides]
    samples = np.unique(np.concatenate(chosen))
    compared = np.outer(np.isin(samples, chosen[0]), np.isin(samples, chosen[-1]))
    first, second = np.nonzero(np.triu(compared | compared.T, 1))
    pairs, n = samples[np.column_stack([first, second])], len(samples)
    if is_in_doubt(panel, population):
        sums, moments = linear_likeness(panel, population, samples, terms[0])
        return Likeness.of(pairs, sums[:, first, second], [moments[None]]).only(
            sums[-1, first, second] > 0
        )
    totals = [PairTotals(n, n, PRECISE, triangle=True) for _ in range(len(terms) + 2)]
    by_locus = []
    for block in panel.blocks:
        states = panel.states(population, block, samples)
        tables, moments = _tables(panel, population, block, terms)
        by_locus.append(moments)
        for total, table in zip(totals, tables, strict=True):
            total.add(
                np.rint(table * _UNITS).astype(PRECISE), panel.n_states(block), states, states
            )
    lanes = totals[0].lanes
    sums = np.array([total.totals[first // lanes, second, first % lanes] for total in totals])
    likeness = Likeness.of(pairs, sums / _UNITS, by_locus)
    return likeness.only(sums[-1] > 0)


def listed_likeness(panel: Panel, batch: Batch, terms: Terms) -> Likeness:
    sums, by_locus = np.zeros((len(terms) + 2, len(batch.pairs))), []
    for block, states, columns in batch.states(panel, panel.blocks):
        tables, moments = _tables(panel, batch.population, block, terms)
        by_locus.append(moments)
        add_pair_scores(sums, tables, panel.n_states(block), states, columns)
    return Likeness.of(batch.pairs, sums, by_locus)
