"""Whose DNA is in a contaminated sample.

A donor and a relative both share alleles with it. A donor's alleles come on top of the sample's
own two, so they explain its extra heterozygotes, where a relative's take the place of one.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kinxr.cohorts.glimpse import evenly
from kinxr.execution.chunks import slices_along_chunks
from kinxr.execution.runner import run_tasks
from kinxr.fitting.leaks import Leaks, highest_support, weights_of
from kinxr.models.individuals import IndividualGenotypes, lazy_individual_genotypes
from kinxr.models.likelihoods import GenotypeWeights
from kinxr.models.placing import lazy_individuals
from kinxr.models.settings import NEGLIGIBLE
from kinxr.scoring.aligned import AlignedCohort

_MOST_LOCI, _MOST_CELLS, _BLOCK_LOCI = 8192, 2**17, 1024
_PARTNERS_AT_ONCE, _FINALISTS = 256, 4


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
    if len(partners) > 2 * _FINALISTS:
        partners = _finalists(genotypes, population, sample, partners)
    n_samples = len(genotypes.individuals.dropout)
    odds = [log_odds(own, n_samples) for own in pair_terms(genotypes, population, sample, partners)]
    return int(partners[np.argmax(odds)]) if max(odds) > 0 else -1


def _finalists(
    source: IndividualGenotypes, population: int, sample: int, partners: np.ndarray
) -> np.ndarray:
    """Those that a middling leak fits best: beside a stranger, and beside kin too.

    A contaminated sample resembles everybody, so it can have hundreds of partners.
    """
    weights = weights_of(np.array([(m, 0, 0, 0.3, 0.75, 0) for m in (0, 0.5, 1)]))
    parts = []
    for batch in np.split(partners, range(_PARTNERS_AT_ONCE, len(partners), _PARTNERS_AT_ONCE)):
        logs = np.zeros((4, len(batch)))
        for terms, posteriors, _ in _strips(source, population, sample, batch):
            rows = np.concatenate(
                [np.tensordot(weights[:1], terms[0], 1), np.tensordot(weights, terms[1], 1)]
            )
            chances = rows.transpose(2, 0, 1) @ posteriors
            logs += np.log(np.where(chances > 0, chances, 1)).sum(axis=0)
        parts.append(logs)
    donor, *others = np.hstack(parts)
    gains = (donor - others[0], donor - np.max(others, axis=0))
    return np.unique([partners[np.argsort(-own, kind="stable")[:_FINALISTS]] for own in gains])


def _affordable(n_genotypes: np.ndarray) -> np.ndarray:
    """Some loci spread evenly, without those of the most alleles if they would take too long."""
    loci = evenly(np.arange(len(n_genotypes)), _MOST_LOCI)
    loci = loci[np.argsort(n_genotypes[loci], kind="stable")]
    cells = n_genotypes[loci].astype(np.int64) ** 2
    return np.sort(loci[np.cumsum(cells) <= max(_MOST_CELLS, cells[0])])


def log_odds(terms: PairTerms, n_samples: int) -> float:
    """The log of the odds that a partner is the donor, or a bound on it that is below 0.

    Before the genotypes are seen, one sample of the cohort is expected in each part: as the donor,
    as kin through one parent or both, and as such kin of a donor that was not sampled. In an
    even mixture a replicate fits exactly as the donor does. It is rarer, and counts for half.
    """
    support = functools.partial(highest_support, usual_dropout=terms.dropout)
    donor, other = support(terms.as_donor, (0, 0)), support(terms.as_kin, (0, 0))
    other += math.log(n_samples)
    for own, most, expected in (
        (terms.as_kin, (1, 0), 1),
        (terms.as_kin, (1, 1), 1 / 2),
        (terms.as_kin_of_donor, (1, 0), 1),
        (terms.as_kin_of_donor, (0.5, 0.5), 1),
    ):
        if other > donor:
            break
        other = np.logaddexp(other, support(own, most) + math.log(expected))
    return float(donor - other)


def pair_terms(
    source: IndividualGenotypes, population: int, sample: int, partners: np.ndarray
) -> list[PairTerms]:
    """For each partner, at the loci that both have."""
    strips, everyone = list(_strips(source, population, sample, partners)), source.individuals
    doubts = np.concatenate([own for *_, own in strips])
    usual = np.mean(everyone.dropout + everyone.inbreeding) + doubts.sum() / max(len(doubts), 1)
    found = []
    for column in range(len(partners)):
        parts = [np.einsum("htyl,ly->htl", terms, own[..., column]) for terms, own, _ in strips]
        is_told = np.concatenate([own[..., column].any(axis=1) for _, own, _ in strips])
        donor, kin, kin_of_donor = np.concatenate(parts, axis=2).compress(is_told, axis=2)
        found.append(PairTerms(donor, kin, kin_of_donor, float(usual) + NEGLIGIBLE))
    return found


def _strips(
    source: IndividualGenotypes, population: int, sample: int, partners: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A sample's ``Leaks.terms``, the partners' posteriors, and its ``hidden_heterozygotes``.

    The posteriors are (loci, genotypes, partners), and 0 unless both samples have a call.
    """
    reader, loci = source.genotypes.reader, source.genotypes.loci
    chosen, dropout = np.union1d(partners, [sample]), source.individuals.dropout[partners]
    own, others = np.searchsorted(chosen, sample), np.searchsorted(chosen, partners)
    for block in slices_along_chunks(loci, reader.chunks[0], _BLOCK_LOCI):
        for _, likelihoods, called, frequencies in source.strips(population, block, chosen):
            leaks, evidence = Leaks.of(frequencies.shape[1]), likelihoods[:, :, own]
            doubts = leaks.hidden_heterozygotes(evidence[called[:, own]])
            if isinstance(source.genotypes, GenotypeWeights):
                evidence = _as_calls(evidence)
            read = likelihoods[:, :, others]
            read += dropout * (leaks.dropping @ read)
            read *= leaks.prior(frequencies[:, :, others])
            is_told = called[:, [own]] & called[:, others]
            read *= (is_told / np.maximum(read.sum(axis=1), 1e-300))[:, None]
            yield leaks.terms(evidence, frequencies[:, :, own]), read, doubts


def _as_calls(likelihoods: np.ndarray) -> np.ndarray:
    """A likelihood expects two alleles in equal parts. A mixture's are not, so only calls count."""
    is_best = likelihoods == likelihoods.max(axis=1, keepdims=True)
    return np.where(is_best, 1, NEGLIGIBLE / 10)
