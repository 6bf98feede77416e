"""Which samples to set aside."""

import functools

import numpy as np
import pandas as pd
from scipy.special import ndtri

from kinxr.cohorts.counts import StateValues, Tally, state_starts
from kinxr.execution.compute import compute
from kinxr.execution.lazy import Lazy, call
from kinxr.execution.small import read_text
from kinxr.fitting.usable_calls import as_scored
from kinxr.kernels.evidence.counts import SAMPLE_FIELDS
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.scorer import STATE_ALLELES, PairScorer

UNSCANNED = ("no population", "no calls", "low call rate")
MANY_PAIRS, UNLIKELY = "implausibly many pairs", "unlikely genotypes"

_LEAST_DEVIATE, _SUSPECT_DEVIATE = 4.0, 2.5
# With many loci a trifle is significant, so an outlier must also differ by these shares.
_HET_EXCESS, _HET_DEFICIT, _LOGLIK_DEFICIT = 0.15, 0.3, 0.04


def check_samples(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    min_call_rate: float | None = None,
    keep: bool = False,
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
    het_z, het_gap = _departures(hets, aligned.population, usable)
    loglik_z, loglik_gap = _departures(logliks, aligned.population, usable)
    limit = max(_LEAST_DEVIATE, -ndtri(0.05 / len(hets))) + (np.inf if keep else 0)
    reasons = {
        **dict(zip(UNSCANNED, (aligned.population < 0, n_called == 0, ~usable), strict=True)),
        "excess heterozygosity": (het_z > limit) & (het_gap > _HET_EXCESS),
        "deficient heterozygosity": (het_z < -limit) & (het_gap < -_HET_DEFICIT),
        UNLIKELY: (loglik_z < -limit) & (loglik_gap < -_LOGLIK_DEFICIT),
    }
    per_call = 1 / np.where(n_called > 0, n_called, np.nan)
    return pd.DataFrame(
        {
            "sample": read_text(aligned.cohort, "sample_id"),
            "n_loci": n_called,
            "call_rate": call_rate,
            "heterozygosity": hets[:, 0] * per_call,
            "expected_heterozygosity": hets[:, 1] * per_call,
            "heterozygosity_z": het_z,
            "loglik": logliks[:, 0] * per_call,
            "loglik_z": loglik_z,
            "reason": np.select(list(reasons.values()), list(reasons), "").astype(object),
        }
    )


def is_odd(samples: pd.DataFrame) -> np.ndarray:
    """Which samples are unusual, though perhaps not enough to be set aside for that alone."""
    by_heterozygosity = samples["heterozygosity_z"].abs() > _SUSPECT_DEVIATE
    return (by_heterozygosity | (samples["loglik_z"] < -_SUSPECT_DEVIATE)).to_numpy()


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


def _departures(
    sums: np.ndarray, population: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far a sum is from its population's typical one: in standard deviations, and as a share.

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
    return deviates, gaps
