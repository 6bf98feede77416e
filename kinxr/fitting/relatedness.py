"""How related some pairs seem, by Λ and by KING's kinship, which structure does not inflate.

Both are put on one scale, *IBD*: the mean number of copies shared by descent that would explain
the score. That is four times the kinship: 0.5 for half sibs, and 1 for parent and offspring.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinxr.kernels.jit import read_only
from kinxr.kernels.scoring.listed_pairs import add_pair_scores
from kinxr.kernels.scoring.lookup import PairTotals
from kinxr.kernels.scoring.tables import centred_tables, log_ratio_tables
from kinxr.models.ratios import Term
from kinxr.scoring.calls import PRECISE
from kinxr.scoring.likelihoods import LikelihoodScorer
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from kinxr.scoring.scorer import STATE_ALLELES, PairScorer

ROBUST = -1
"""The row of KING's measure."""
_UNITS = 2.0**18


@dataclass(frozen=True)
class Relatedness:
    """Rows are the terms that were asked for, then the ``ROBUST`` measure."""

    pairs: np.ndarray
    excess: np.ndarray
    """(rows, pairs): each score less its mean in unrelated pairs, on the loci the pair shares."""
    share: np.ndarray
    """The share of the panel's information that each pair has."""
    moments: np.ndarray
    """(rows, ``MOMENTS``) of an unrelated pair with every call."""

    @classmethod
    def of(cls, pairs: np.ndarray, sums: np.ndarray, moments: np.ndarray) -> "Relatedness":
        """``sums`` are the rows, then the first one's variance on the loci that a pair shares."""
        moments[:, [1, 3]] = np.maximum(moments[:, [1, 3]], 1e-12)
        return cls(pairs, sums[:-1], np.maximum(sums[-1] / moments[0, 1], 1e-12), moments)

    def only(self, kept: np.ndarray) -> "Relatedness":
        return Relatedness(self.pairs[kept], self.excess[:, kept], self.share[kept], self.moments)

    def deviates(self, row: int) -> np.ndarray:
        """Scores that have mean 0 and variance 1 where theory holds."""
        return self.excess[row] / np.sqrt(self.moments[row, 1] * self.share)

    def ibd(self, row: int) -> np.ndarray:
        return self.excess[row] / (self.moments[row, 3] * self.share)

    @property
    def robust_noise(self) -> np.ndarray:
        """The standard error of the robust IBD."""
        return np.sqrt(self.moments[ROBUST, 1] / self.share) / self.moments[ROBUST, 3]


def sample_relatedness(
    scorer: PairScorer, blocks: list[PairBlock], terms: Sequence[Term], most_samples: int, seed: int
) -> Relatedness:
    """The pairs that some blocks of one population hold among a seeded choice of samples."""
    rng, population = np.random.default_rng(seed), blocks[0].population
    sides = max(blocks, key=lambda block: block.n_pairs).sides
    chosen = [rng.permutation(side)[: most_samples // len(sides)] for side in sides]
    samples = np.unique(np.concatenate(chosen))
    compared = np.outer(np.isin(samples, chosen[0]), np.isin(samples, chosen[-1]))
    columns = np.array(np.nonzero(np.triu(compared | compared.T, 1)))
    measure = _by_linear_part if scorer.is_in_doubt(population) else _by_states
    sums, moments = measure(scorer, population, samples, columns, terms)
    return Relatedness.of(samples[columns.T], sums, moments).only(sums[-1] > 0)


def listed_relatedness(scorer: PairScorer, batch: PairBatch, terms: Sequence[Term]) -> Relatedness:
    """It needs genotypes that are not in doubt."""
    sums, by_locus = np.zeros((len(terms) + 2, len(batch))), []
    for block, states in scorer.states_in_batch(batch):
        tables, moments = _tables(scorer, batch.population, block, terms)
        by_locus.append(moments)
        add_pair_scores(sums, tables, scorer.n_states(block), states, batch.columns)
    return Relatedness.of(batch.pairs, sums, np.concatenate(by_locus).sum(axis=0))


def _tables(
    scorer: PairScorer, population: int, block: slice, terms: Sequence[Term]
) -> tuple[np.ndarray, np.ndarray]:
    scores, cells = scorer.tables(population, block, terms), scorer.cells(population, block)
    sizes = read_only(scorer.n_genotypes[block])
    return centred_tables(scores, read_only(cells), sizes, STATE_ALLELES)


def _by_states(
    scorer: PairScorer,
    population: int,
    samples: np.ndarray,
    columns: np.ndarray,
    terms: Sequence[Term],
) -> tuple[np.ndarray, np.ndarray]:
    n, (first, second) = len(samples), columns
    totals = [PairTotals(n, n, PRECISE, triangle=True) for _ in range(len(terms) + 2)]
    by_locus = []
    for block in scorer.blocks:
        states, n_states = scorer.states(population, block, samples), scorer.n_states(block)
        tables, moments = _tables(scorer, population, block, terms)
        by_locus.append(moments)
        for total, table in zip(totals, tables, strict=True):
            total.add(np.rint(table * _UNITS).astype(PRECISE), n_states, states, states)
    lanes = totals[0].lanes
    sums = np.array([total.totals[first // lanes, second, first % lanes] for total in totals])
    return sums / _UNITS, np.concatenate(by_locus).sum(axis=0)


def _by_linear_part(
    scorer: PairScorer,
    population: int,
    samples: np.ndarray,
    columns: np.ndarray,
    terms: Sequence[Term],
) -> tuple[np.ndarray, np.ndarray]:
    """Shallow reads cannot give a measure that is robust to structure, so Λ's own stands in."""
    assert isinstance(scorer, LikelihoodScorer)
    weights, n = scorer.genotypes, len(samples)
    freedom = np.maximum((weights.frequencies[population] > 0).sum(axis=1) - 1, 1)
    score, variance = np.zeros((2, n, n))
    for block in scorer.blocks:
        parts, constant = [], 0.0
        for strip in weights.strips(population, block, samples):
            features, starts, constants = weights.features(population, strip, (0, 1, 0))
            totals = np.vstack([np.zeros(n), np.square(features).cumsum(axis=0)])
            parts.append((features, np.diff(totals[starts], axis=0) + constants[:, None] - 1))
            constant += (constants - 1).sum()
        features, information = map(np.vstack, zip(*parts, strict=True))
        information /= np.sqrt(freedom[block, None])
        score += features.T @ features + constant
        variance += information.T @ information
    moments = np.vstack([_moments(scorer, population, own, terms) for own in scorer.blocks]).sum(0)
    moments = moments[[*range(len(terms)), 0]]
    typical = max((scorer.outcomes.information[population] ** 2 / freedom).sum(), 1e-12)
    units = moments[:, 1] / typical
    moments[:, 2], moments[:, 3] = 0, moments[:, 1] / np.sqrt(np.maximum(units, 1e-12))
    sums = np.vstack([np.sqrt(units)[:, None] * score[*columns], variance[*columns] * units[0]])
    return sums.round(6), moments  # no result is to depend on the blocks


def _moments(
    scorer: PairScorer, population: int, block: slice, terms: Sequence[Term]
) -> np.ndarray:
    """Each locus's moments of Λ in unrelated pairs, over its classes of evidence."""
    outcomes = scorer.outcomes
    cells = read_only(outcomes.pair_probability[population, outcomes.first_cells[block.start] :])
    sizes = read_only(outcomes.sizes[block])
    tables = log_ratio_tables(cells, sizes, scorer.kappas(terms, block))
    return centred_tables(tables, cells, sizes, STATE_ALLELES)[1][:, : len(terms)]
