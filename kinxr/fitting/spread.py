"""How the pairs of some samples are really spread, which is the empirical null."""

from typing import NamedTuple

import numpy as np

from kinxr.execution.lazy import Lazy, call
from kinxr.fitting.ancestry import find_ancestry
from kinxr.fitting.reference import hidden_kinship, reference_loci
from kinxr.fitting.relatives import clear_kinship, family_weights
from kinxr.fitting.residuals import Residuals
from kinxr.models.ratios import parse_ratios
from kinxr.models.settings import NEGLIGIBLE, STANDARD_ERRORS
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.individuals import IndividualScorer
from kinxr.scoring.kinship import TileSums
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.scorer import PairScorer

_SAMPLES, _CALLS, _FEWEST_PAIRS, _MOST_POPULATIONS = (192, 512), 4e6, 100, 8


class Misfit(NamedTuple):
    """How a cohort departs from a model. Kinships are the greatest in any population."""

    location: float = 0.0
    scale: float = 1.0
    ancestry: float = 0.0
    """The kinship that ancestry which the model lacks gives to the strangers who share it."""
    mean_kinship: float = 0.0
    """That of all the samples, which frequencies counted in them hide."""
    family_kinship: float = 0.0
    """What is left of that where a family counts as its parents would. Outsiders cancel it."""


def _chosen(population: np.ndarray, n_loci: int, seed: int) -> list[PairBlock]:
    """A seeded choice of samples in each of the largest populations."""
    rng, sizes = np.random.default_rng(seed), np.bincount(population[population >= 0])
    most = int(np.clip(_CALLS / n_loci, *_SAMPLES))
    blocks = []
    for number in np.argsort(-sizes, kind="stable")[: min((sizes > 1).sum(), _MOST_POPULATIONS)]:
        own = np.sort(rng.permutation(np.flatnonzero(population == number))[:most])
        blocks.append(PairBlock(int(number), own, own, triangle=True))
    return blocks


def _scorer(aligned: AlignedCohort) -> Lazy[PairScorer]:
    own = AlignedCohort.of(aligned.cohort, aligned.model, aligned.linked, individual=True)
    return own.lazy_scorer(parse_ratios("HS/U", aligned.model))


def lazy_spread(aligned: AlignedCohort, population: np.ndarray, seed: int) -> Lazy[Misfit]:
    """The location and the scale alone, among the samples whose ``population`` is not -1."""
    return call(_spread, _scorer(aligned), _chosen(population, len(aligned.loci), seed))


def lazy_misfit(aligned: AlignedCohort, seed: int) -> Lazy[Misfit]:
    """Of a model that was not fitted."""
    blocks = _chosen(aligned.population, len(aligned.loci), seed)
    return call(_misfit, _scorer(aligned), blocks, seed)


def _spread(scorer: PairScorer, blocks: list[PairBlock]) -> Misfit:
    """Kin only raise a score, so the lower half of the pairs shows the spread of strangers."""
    assert isinstance(scorer, IndividualScorer)
    found = [np.empty((2, 0))]
    for block in blocks:
        for first, score, information in TileSums(scorer, block).strips():
            queries = block.queries[first : first + score.shape[1]]
            bias = scorer.individual.individuals.bias(block.targets[:, None], queries)
            found.append(np.array([score / information - bias, information])[:, information > 0])
    sharing, information = np.hstack(found)
    if len(sharing) < _FEWEST_PAIRS:
        return Misfit()
    deviates = (sharing - np.median(sharing)) * np.sqrt(information)
    scale = float(np.sqrt(np.mean(deviates[deviates <= 0] ** 2)))
    bulk = deviates < STANDARD_ERRORS * max(scale, 1)
    location = float(np.average(sharing[bulk], weights=information[bulk]))
    doubt = STANDARD_ERRORS / np.sqrt([information.sum(), len(sharing)])
    return Misfit(
        round(location, 4) if abs(location) > max(doubt[0], NEGLIGIBLE) else 0.0,
        round(scale, 3) if scale - 1 > doubt[1] + NEGLIGIBLE else 1.0,
    )


def _misfit(scorer: PairScorer, blocks: list[PairBlock], seed: int) -> Misfit:
    assert isinstance(scorer, IndividualScorer)
    ancestry = hidden = left = 0.0
    for block in blocks:
        frequencies = scorer.individual.frequencies[block.population]
        source = scorer.individual.only(reference_loci(frequencies, len(block.queries), 2_000_000))
        residuals = Residuals.of(source, block.queries, block.population)
        hidden = max(hidden, hidden_kinship(residuals))
        weights = family_weights(clear_kinship(residuals, robust=True))
        left = max(left, hidden_kinship(residuals, weights))
        own = np.square(find_ancestry(residuals, weights, None, seed)).sum(axis=1)
        ancestry = max(ancestry, float(own @ own / max(own.sum(), 1e-12)))
    return _spread(scorer, blocks)._replace(
        ancestry=ancestry, mean_kinship=hidden, family_kinship=left
    )
