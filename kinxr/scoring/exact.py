"""The last stage of a search: listed pairs, scored in double precision."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kinxr.execution.lazy import Lazy, together
from kinxr.execution.runner import Shared, run_tasks
from kinxr.models.ratios import Ratio, combine_all, terms_of
from kinxr.rates.empirical_null import EmpiricalNull
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.linked import linked_sums
from kinxr.scoring.p_values import NullPValues
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.table import LOG_P, ORDINARY, PAIR_COUNTS, PairTable
from kinxr.scoring.tiles import Batching


@dataclass(frozen=True)
class Exact:
    """Scores every test."""

    ratios: list[Ratio]
    null: EmpiricalNull | None = None
    """Given, it adds p-values."""

    def score(self, scorer: PairScorer, batch: PairBatch) -> PairTable:
        table, terms = PairTable.unscored(batch.pairs, self.ratios), terms_of(self.ratios)
        p_values = None if self.null is None else NullPValues(scorer, batch)
        sums, counts, quality = scorer.pairs(batch, terms, p_values.add if p_values else None)
        scores = np.where(counts[0] > 0, combine_all(self.ratios, sums), np.nan)
        columns = dict(zip(PAIR_COUNTS, counts, strict=True))
        columns[ORDINARY] = scores[0]
        if p_values and self.null:
            columns[LOG_P] = p_values.logs(scores[0], quality, self.null)
        if scorer.chains:
            scores = combine_all(self.ratios, linked_sums(scorer, batch, terms)[0])
        columns |= {ratio.column: own for ratio, own in zip(self.ratios, scores, strict=True)}
        for name, values in (columns | {"rank": -scores[0]}).items():
            table.rows[name] = values
        return table

    def run(self, aligned: AlignedCohort, scorer: Lazy[PairScorer], pairs: np.ndarray) -> PairTable:
        """In the order listed. A pair whose members share no population is left unscored."""
        table = PairTable.unscored(pairs, self.ratios)
        shared = together(scorer, self)
        over_batches("Scoring", _score_batch, aligned, shared, pairs, table.rows, resumable=True)
        return table


def _score_batch(shared: tuple[PairScorer, Exact], batch: PairBatch) -> np.ndarray:
    scorer, exact = shared
    return exact.score(scorer, batch).rows


def over_batches(
    description: str,
    function: Callable[[Shared, PairBatch], np.ndarray],
    aligned: AlignedCohort,
    shared: Lazy[Shared],
    pairs: np.ndarray,
    out: np.ndarray,
    resumable: bool = False,
) -> np.ndarray:
    """Fill a row for each pair with ``function(shared, batch)``, if it has a population."""
    rows, batches = Batching.of(aligned).cut(pairs)
    costs = list(map(len, batches))
    for position, result in run_tasks(
        description, function, shared, batches, costs=costs, resumable=resumable
    ):
        out[rows[position]] = result
    return out
