"""The checks of samples. One is set aside only if it is unusable or contaminated."""

import functools

import numpy as np
import pandas as pd

from kinxr.cohorts.counts import StateValues, Tally, state_starts
from kinxr.execution.lazy import Lazy, call
from kinxr.execution.reader import read_text
from kinxr.execution.runner import compute
from kinxr.fitting.usable_calls import as_scored
from kinxr.kernels.evidence.counts import SAMPLE_FIELDS
from kinxr.models.individuals import Individuals
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.scorer import STATE_ALLELES, PairScorer

CONTAMINATED = "contaminated"
UNUSABLE = ("no population", "no calls", "low call rate")


def check_samples(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    individuals: Individuals,
    min_call_rate: float | None,
    keep: bool,
) -> pd.DataFrame:
    """A row for each sample. ``reason`` says why it is set aside, or is blank.

    With ``keep``, only those that cannot be compared at all are set aside.
    """
    counting = as_scored(aligned, scorer).counting(Tally(aligned.population), call(_values, scorer))
    [counts] = compute("Checking samples", counting.counts)
    n_called, hets, logliks = counts.n_called, counts.sums[:, :3], counts.sums[:, 3:6]
    call_rate = n_called / len(aligned.loci)
    if min_call_rate is None:
        min_call_rate = np.median(call_rate[aligned.population >= 0]) / 2
    usable = (n_called > 0) & ((call_rate >= min_call_rate) | keep)
    reasons = {
        **dict(zip(UNUSABLE, (aligned.population < 0, n_called == 0, ~usable), strict=True)),
        CONTAMINATED: individuals.contaminated & (not keep),
    }
    per_call = 1 / np.where(n_called > 0, n_called, np.nan)
    lacking = individuals.homozygosity
    if not aligned.settings.fitted:
        lacking = 1 - hets[:, 0] / np.maximum(hets[:, 1], 1e-9)
    return pd.DataFrame(
        {
            "sample": read_text(aligned.cohort, "sample_id"),
            "n_loci": n_called,
            "call_rate": call_rate,
            "heterozygosity": hets[:, 0] * per_call,
            "expected_heterozygosity": hets[:, 1] * per_call,
            "heterozygosity_z": _deviates(hets, aligned.population, usable),
            "loglik": logliks[:, 0] * per_call,
            "loglik_z": _deviates(logliks, aligned.population, usable),
            **{f"pc{at}": own for at, own in enumerate(individuals.ancestry.T, 1)},
            "missing_heterozygotes": np.where(n_called > 0, lacking, np.nan),
            "dropout": individuals.dropout,
            "inbreeding": individuals.inbreeding,
            "n_pairs": 0,
            "donor": "",
            "reason": np.select(list(reasons.values()), list(reasons), "").astype(object),
        }
    )


def _values(scorer: PairScorer) -> StateValues:
    return functools.partial(_state_values, scorer)


def _state_values(scorer: PairScorer, population: int, loci: slice) -> np.ndarray:
    """Each state's heterozygosity and log P, each beside its mean and variance under the model."""
    cells, n_genotypes = scorer.cells(population, loci), scorer.n_genotypes[loci]
    row_sizes = np.repeat(n_genotypes, n_genotypes)
    chances = np.add.reduceat(cells[:, 0], np.cumsum(row_sizes) - row_sizes)
    locus = np.repeat(np.arange(len(n_genotypes)), n_genotypes)
    state = np.arange(len(locus)) - (np.cumsum(n_genotypes) - n_genotypes)[locus] + 1
    columns = []
    for value in (np.not_equal(*STATE_ALLELES[state].T), np.log(np.maximum(chances, 1e-300))):
        mean = np.bincount(locus, chances * value)[locus]
        columns += [value, mean, np.bincount(locus, chances * (value - mean) ** 2)[locus]]
    starts = state_starts(n_genotypes)
    values = np.zeros((starts[-1], SAMPLE_FIELDS))
    values[starts[locus] + state, : len(columns)] = np.column_stack(columns)
    return values


def _deviates(sums: np.ndarray, population: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """How far a sum is from its population's typical one, in standard deviations.

    The deviation is the robust one of the samples, or that of theory if it is larger.
    """
    observed, expected, variance = sums.T
    scale = np.maximum(np.abs(expected), 1e-9)
    gaps = (observed - expected) / scale
    deviates = np.full(len(sums), np.nan)
    for number in np.unique(population[usable]):
        own = usable & (population == number)
        gaps[own] -= np.median(gaps[own])
        z = gaps[own] * scale[own] / np.sqrt(np.maximum(variance[own], 1e-9))
        deviates[own] = z / max(1.4826 * np.median(np.abs(z)), 1.0)
    return deviates
