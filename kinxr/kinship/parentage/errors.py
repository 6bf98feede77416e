"""The error rate that assigned families show. A small panel has no clear pairs to fit it in."""

from dataclasses import replace

import numpy as np

from kinxr.cohorts.evidence import is_uncertain
from kinxr.execution.lazy import call
from kinxr.execution.runner import compute
from kinxr.fitting.terms.close_kin import RATES, likeliest_rate, some_loci
from kinxr.scoring.individuals import individual_genotypes
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.trios import PARENT, SELFED, Errors, TrioScorer

_FAMILIES, _WORTH_ANOTHER_ROUND = 1000, np.log(1.25)


def with_errors_of(scorer: TrioScorer, families: np.ndarray, chances: np.ndarray) -> TrioScorer:
    """The same scorer, unless some probable (families, 3) samples clearly show another rate."""
    # Shallow reads show no mismatches, so there a rate would stand in for any other misfit.
    if not scorer.errors.assumed or is_uncertain(scorer.aligned.cohort):
        return scorer
    # Each is taken as often as it is probable, so that those with mismatches are not left out.
    parents = np.sort(families[:, 1:])[:, ::-1]
    totals = np.cumsum(chances * (parents[:, 0] >= 0) * (parents[:, 0] != parents[:, 1]))
    rows = np.searchsorted(totals, np.arange(0.5, totals[-1], max(totals[-1] / _FAMILIES, 1)))
    chosen = np.column_stack([families[rows, 0], parents[rows]])
    [logs] = compute("Estimating errors", call(_logs_by_rate, scorer.scorer, scorer.errors, chosen))
    rate, _, differs = likeliest_rate(logs, scorer.errors.rate)
    differs &= abs(np.log(rate / scorer.errors.rate)) > _WORTH_ANOTHER_ROUND
    errors = replace(scorer.errors, rate=float(f"{rate:.2g}"))
    return replace(scorer, errors=errors) if differs else scorer


def _logs_by_rate(scorer: PairScorer, errors: Errors, families: np.ndarray) -> np.ndarray:
    source, logs = some_loci(individual_genotypes(scorer)), np.zeros(len(RATES))
    is_whole = families[:, 2] >= 0
    for rows, width in (families[is_whole], 1), (families[~is_whole, :2], SELFED + 1):
        for at, rate in enumerate(RATES if len(rows) else ()):
            own = replace(errors, rate=rate).logs(source, PairBatch(0, rows), width)
            logs[at] += own[:, PARENT].sum()
    return logs
