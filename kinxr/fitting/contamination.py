"""Whose DNA is in a contaminated sample.

A donor and a relative both share alleles with it. A donor's alleles come on top of the sample's
own two, so they explain its extra heterozygotes, where a relative's take the place of one.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from kinxr.cohorts.glimpse import evenly
from kinxr.execution.chunks import slices_along_chunks
from kinxr.execution.runner import run_tasks
from kinxr.fitting.leaks import Leaks, highest_support
from kinxr.models.individuals import IndividualGenotypes, Strip, lazy_individual_genotypes
from kinxr.models.likelihoods import GenotypeWeights
from kinxr.models.placing import lazy_individuals
from kinxr.models.settings import NEGLIGIBLE
from kinxr.scoring.aligned import AlignedCohort

_MOST_LOCI, _MOST_CELLS, _BLOCK_LOCI, _PARTNERS_AT_ONCE = 8192, 2**17, 1024, 8


class PairTerms(NamedTuple):
    """The (terms, loci) of ``highest_support``, for a sample's evidence given its partner's."""

    as_donor: np.ndarray
    as_kin: np.ndarray
    """A stranger is the donor."""
    as_kin_of_donor: np.ndarray
    dropout: float
    """What the sample may be expected to have."""


def donors(aligned: AlignedCohort, samples: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each contaminated sample, the partner that is more likely than not its donor, or -1.

    ``samples`` and the (pairs, 2) ``pairs`` are positions in the cohort.
    """
    found, both_ways = np.full(len(samples), -1), np.vstack([pairs, pairs[:, ::-1]])
    both_ways = both_ways[np.isin(both_ways[:, 0], samples)]
    partners = [np.unique(both_ways[both_ways[:, 0] == sample, 1]) for sample in samples]
    asked = [row for row, own in enumerate(partners) if len(own)]
    if not asked:
        return found
    model, loci = aligned.model, aligned.model_loci
    individuals = lazy_individuals(aligned.cohort, aligned.loci, model, loci)
    genotypes = lazy_individual_genotypes(aligned.genotypes, model, loci, individuals)
    tasks = [(samples[row], aligned.population[samples[row]], partners[row]) for row in asked]
    for number, donor in run_tasks("Finding donors", _donor, genotypes, tasks):
        found[asked[number]] = donor
    return found


def _donor(genotypes: IndividualGenotypes, task: tuple[int, int, np.ndarray]) -> int:
    sample, population, partners = task
    genotypes = genotypes.only(_affordable(genotypes.genotypes.n_genotypes))
    odds = [
        log_odds(terms, len(genotypes.individuals.dropout))
        for batch in np.split(partners, range(_PARTNERS_AT_ONCE, len(partners), _PARTNERS_AT_ONCE))
        for terms in pair_terms(genotypes, population, sample, batch)
    ]
    return int(partners[np.argmax(odds)]) if max(odds) > 0 else -1


def _affordable(n_genotypes: np.ndarray) -> np.ndarray:
    """Some loci spread evenly, without those of the most alleles if they would take too long."""
    loci = evenly(np.arange(len(n_genotypes)), _MOST_LOCI)
    loci = loci[np.argsort(n_genotypes[loci], kind="stable")]
    cells = n_genotypes[loci].astype(np.int64) ** 2
    return np.sort(loci[np.cumsum(cells) <= max(_MOST_CELLS, cells[0])])


def log_odds(terms: PairTerms, n_samples: int) -> float:
    """The log of the odds that a partner is the donor, or a bound on it that is below 0.

    Before the genotypes are seen, one sample of the cohort is expected in each part: as the donor,
    as kin through one parent or both, and as such kin of a donor that was not sampled.
    """
    support = functools.partial(highest_support, usual_dropout=terms.dropout)
    donor, other = support(terms.as_donor, (0, 0)), support(terms.as_kin, (0, 0))
    other += math.log(n_samples)
    for own, most in (
        (terms.as_kin, (1, 0)),
        (terms.as_kin, (1, 1)),
        (terms.as_kin_of_donor, (1, 0)),
        (terms.as_kin_of_donor, (0.5, 0.5)),
    ):
        if other > donor:
            break
        other = np.logaddexp(other, support(own, most))
    return float(donor - other)


def pair_terms(
    source: IndividualGenotypes, population: int, sample: int, partners: np.ndarray
) -> list[PairTerms]:
    """For each partner, at the loci that both have."""
    reader, loci = source.genotypes.reader, source.genotypes.loci
    chosen, everyone = np.union1d(partners, [sample]), source.individuals
    own, *columns = np.searchsorted(chosen, [sample, *partners]).tolist()
    parts, doubts = [], []
    for block in slices_along_chunks(loci, reader.chunks[0], _BLOCK_LOCI):
        for strip in source.strips(population, block, chosen):
            leaks, evidence = Leaks.of(strip.frequencies.shape[1]), strip.likelihoods[:, :, own]
            doubts.append(leaks.hidden_heterozygotes(evidence[strip.called[:, own]]))
            if isinstance(source.genotypes, GenotypeWeights):
                evidence = _as_calls(evidence)
            terms = leaks.terms(evidence, strip.frequencies[:, :, own])
            parts.append(
                [
                    _given(terms, strip, own, column, everyone.dropout[chosen[column]])
                    for column in columns
                ]
            )
    doubt = np.concatenate(doubts)
    usual = np.mean(everyone.dropout + everyone.inbreeding) + doubt.sum() / max(len(doubt), 1)
    joined = (np.concatenate(own, axis=2) for own in zip(*parts, strict=True))
    return [PairTerms(a, b, c, float(usual) + NEGLIGIBLE) for a, b, c in joined]


def _as_calls(likelihoods: np.ndarray) -> np.ndarray:
    """A likelihood expects two alleles in equal parts. A mixture's are not, so only calls count."""
    is_best = likelihoods == likelihoods.max(axis=1, keepdims=True)
    return np.where(is_best, 1, NEGLIGIBLE / 10)


def _given(terms: np.ndarray, strip: Strip, own: int, other: int, dropout: float) -> np.ndarray:
    """Terms for each genotype of a partner, summed over its posterior."""
    leaks, evidence = Leaks.of(strip.frequencies.shape[1]), strip.likelihoods[:, :, other]
    evidence = evidence + dropout * evidence @ leaks.dropping.T
    posterior = leaks.prior(strip.frequencies[:, :, other]) * evidence
    total = posterior.sum(axis=1)
    is_told = strip.called[:, own] & strip.called[:, other] & (total > 0)
    return np.asarray(np.einsum("htyl,ly->htl", terms, posterior)[..., is_told] / total[is_told])
