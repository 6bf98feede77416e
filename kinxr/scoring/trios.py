"""The exact Λ of an offspring with one or two of its possible parents, against none."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kinxr.execution.lazy import Lazy, call, together
from kinxr.execution.progress import steps
from kinxr.execution.runner import persist
from kinxr.kernels.scoring.trios import N_PARTIAL, add_link_logs, add_trio_logs
from kinxr.models.deviations import blocks_of
from kinxr.models.individuals import IndividualGenotypes
from kinxr.models.settings import POOR_SAMPLES, UNUSUAL
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.exact import over_batches
from kinxr.scoring.individuals import IndividualScorer, individual_genotypes
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.scorer import STATE_ALLELES, PairScorer
from kinxr.scoring.strips import weighed_strips

PARENT, RELATIVES = 0, slice(1, N_PARTIAL + 1)
"""The columns of Λ for what the last member is: a parent, and each kind of parent's relative."""
FULL_SIB, SAME, SELFED = range(N_PARTIAL + 1, N_PARTIAL + 4)
"""And the offspring's full sib, its duplicate, and both its parents."""
OF_PARENT = FULL_SIB + 1
"""For a trio, the column of the third member's own Λ as an offspring of the second."""

_COUNTS, _STRIP_LOCI = 4, 32  # the weights of wider strips would not stay in a cache
_IMPOSSIBLE = -1e9  # so that differences stay finite


@dataclass(frozen=True)
class Errors:
    """A TGIE ``rate`` in place of the model's, if that is only ``assumed``.

    Some families have poor samples, whose calls are wrong much more often.
    """

    assumed: float = 0.0
    rate: float = 0.0

    def logs(self, source: IndividualGenotypes, batch: PairBatch, width: int) -> np.ndarray:
        """The first columns of Λ for links or trios."""
        if not self.assumed:
            return _logs(source, batch, width)
        usual, poor = (
            _logs(source.with_errors(rate / self.assumed), batch, width)
            for rate in (self.rate, min(POOR_SAMPLES * self.rate, (1 + self.rate) / 2))
        )
        return np.logaddexp(usual + np.log1p(-UNUSUAL), poor + np.log(UNUSUAL))


_Shared = tuple[PairScorer, tuple[Errors, int]]


@dataclass(frozen=True)
class TrioScorer:
    """Its rows of samples begin with the offspring."""

    aligned: AlignedCohort
    scorer: Lazy[PairScorer]
    errors: Errors

    @classmethod
    def of(cls, aligned: AlignedCohort, scorer: Lazy[PairScorer]) -> "TrioScorer":
        """An offspring has its ancestry from the very parents that are sought. Frequencies of its
        own would explain their likeness away, so an unsampled parent has the cohort's."""
        settings = aligned.settings
        rate = settings.error_rate if settings.fitted and not settings.error_is_stated else None
        scorer = persist("Making tables", call(_without_ancestry, scorer))
        return cls(aligned, scorer, Errors(rate or 0.0, rate or 0.0))

    @property
    def of_pairs(self) -> Lazy[PairScorer]:
        """The quickest that gives PO/U, with no fewer errors than the model has."""
        return call(_of_pairs, self.scorer, self.errors)

    def links(self, pairs: np.ndarray) -> np.ndarray:
        """(pairs, columns to ``SELFED``)."""
        return self._run("Scoring parents", _score, pairs, SELFED + 1)

    def couples(self, trios: np.ndarray) -> np.ndarray:
        return self._run("Scoring couples", _score, trios, 1)[:, PARENT]

    def mates(self, trios: np.ndarray) -> np.ndarray:
        """(trios, columns to ``OF_PARENT``), where the second member is a parent throughout."""
        return self._run("Scoring relatives", _score, trios, OF_PARENT + 1)

    def mismatches(self, trios: np.ndarray) -> np.ndarray:
        """(trios, 4): the offspring's clear calls, and those that the second member, the third and
        the two together cannot have given it. The offspring itself stands for an absent parent."""
        return self._run("Counting mismatches", _mismatches, trios, _COUNTS).astype(np.int64)

    def _run(
        self,
        description: str,
        function: Callable[[_Shared, PairBatch], np.ndarray],
        rows: np.ndarray,
        width: int,
    ) -> np.ndarray:
        out, shared = np.zeros((len(rows), width)), together(self.scorer, (self.errors, width))
        return over_batches(description, function, self.aligned, shared, rows, out, resumable=True)


def _without_ancestry(scorer: PairScorer) -> PairScorer:
    assert isinstance(scorer, IndividualScorer)
    return scorer.without_ancestry()


def _of_pairs(scorer: PairScorer, errors: Errors) -> PairScorer:
    assert isinstance(scorer, IndividualScorer)
    if errors.rate <= errors.assumed:
        is_as_tabled = np.array_equal(scorer.individual.frequencies, scorer.model.frequencies)
        return scorer.textbook if scorer.are_alike and is_as_tabled else scorer
    own = scorer.individual.with_errors(errors.rate / errors.assumed)
    return replace(scorer, individual=own)


def _score(shared: _Shared, batch: PairBatch) -> np.ndarray:
    scorer, (errors, width) = shared
    return errors.logs(individual_genotypes(scorer), batch, width)


def _logs(source: IndividualGenotypes, batch: PairBatch, width: int) -> np.ndarray:
    logs = np.zeros((len(batch), width))
    add = add_link_logs if len(batch.columns) == 2 else add_trio_logs
    for block in steps(blocks_of(source)):
        for strip in weighed_strips(source, batch.population, block, batch.samples, _STRIP_LOCI):
            add(logs, strip.inherited(), batch.columns)
    return np.maximum(logs, _IMPOSSIBLE)


def _mismatches(shared: _Shared, batch: PairBatch) -> np.ndarray:
    counts = np.zeros((_COUNTS, len(batch)))
    for _, states in shared[0].states_in_batch(batch):
        for first in range(0, len(states), 64):
            own, *parents = (STATE_ALLELES[states[first : first + 64, c]] for c in batch.columns)
            mother, father = (
                (own == one[..., :1]) | (own == one[..., 1:]) | (one[..., :1] < 0)
                for one in parents
            )
            fits = [
                mother.any(axis=2),
                father.any(axis=2),
                (mother & father[..., ::-1]).any(axis=2),
            ]
            is_called = own[..., 0] >= 0
            counts += np.sum([is_called, *(is_called & ~one for one in fits)], axis=1)
    return counts.T
