"""The allele frequencies of unsampled parents, where a few sampled ones have most of the young.

A mother of the whole brood gives it half of its alleles. Counted there, they would make any
stranger her relative, and explain her own likeness to her young away.
"""

from dataclasses import replace

import numpy as np

from kinxr.execution.lazy import call
from kinxr.execution.runner import persist
from kinxr.fitting.terms.frequencies import Design, regress
from kinxr.kinship.parentage.roster import Roster
from kinxr.kinship.parentage.shortlist import ranks
from kinxr.models.schema import FrequencySource
from kinxr.models.settings import NEGLIGIBLE
from kinxr.scoring.individuals import IndividualScorer, individual_genotypes
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.trios import PARENT, TrioScorer

# By least squares, for a sample with no, one and two sampled parents.
_WEIGHTS = np.array([1, 2 / 3, 0])
_PROLIFIC = 2 * NEGLIGIBLE  # a parent's share of the cohort's alleles


def without_broods(
    scorer: TrioScorer, roster: Roster, links: np.ndarray, logs: np.ndarray
) -> TrioScorer:
    """With frequencies in which each such parent counts once, or the same if there is none."""
    settings = scorer.aligned.settings
    if not settings.fitted or settings.frequency_source == FrequencySource.GIVEN:
        return scorer
    # Its Λ may be low, but a candidate is not among the best two of so many by chance.
    rows = np.lexsort((-logs[:, PARENT].round(6), links[:, 0]))
    best = links[rows[ranks(links[rows, 0]) < 2]]
    is_used, size = roster.population >= 0, len(roster.population)
    shares = np.bincount(best[:, 1], minlength=size) / 2 / is_used.sum()
    if np.square(shares[is_prolific := shares > _PROLIFIC]).sum() < NEGLIGIBLE:
        return scorer
    offspring, parents = best[is_prolific[best[:, 1]]].T
    weights = _WEIGHTS[np.bincount(offspring, minlength=size)] * is_used
    weights -= np.bincount(parents, weights[offspring] / 2, size)
    weights += is_used / is_used.sum()  # the cohort as it stands counts as one more
    source = call(individual_genotypes, scorer.scorer).compute()
    means = regress(source, Design(weights, np.empty((size, 0))), is_stated=False).means
    own = persist("Making tables", call(_with_frequencies, scorer.scorer, means))
    return replace(scorer, scorer=own)


def _with_frequencies(scorer: PairScorer, means: np.ndarray) -> PairScorer:
    assert isinstance(scorer, IndividualScorer)
    return replace(scorer, individual=replace(scorer.individual, frequencies=means[None]))
