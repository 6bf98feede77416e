"""The checks of samples: their own genotypes, and the distant partners that they seem to have."""

import functools

import numpy as np
import pandas as pd
from scipy.special import ndtri

from kinxr.cohorts.counts import StateValues, Tally, state_starts
from kinxr.execution.lazy import Lazy, call
from kinxr.execution.reader import read_text
from kinxr.execution.runner import compute
from kinxr.fitting.empirical_null import EmpiricalNull
from kinxr.fitting.usable_calls import as_scored
from kinxr.kernels.evidence.counts import SAMPLE_FIELDS
from kinxr.messages import counted, notice, some
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.scorer import STATE_ALLELES, PairScorer
from kinxr.scoring.table import EFFECTIVE_LOCI, ORDINARY, PairTable, RankedPairs

UNSCANNED = ("no population", "no calls", "low call rate")
MANY_PAIRS, UNLIKELY = "implausibly many pairs", "unlikely genotypes"

_LEAST_DEVIATE, _SUSPECT_DEVIATE = 4.0, 2.5
# With many loci a trifle is significant, so an outlier must also differ by these shares.
_HET_EXCESS, _HET_DEFICIT, _LOGLIK_DEFICIT = 0.15, 0.3, 0.04
FAINT, CLOSE = 0.375, 0.75
"""The IBD between the third degree and the second, and between the second and the first."""
_MANY = 5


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


class Partners:
    """Counts each sample's partners, as a search finds them."""

    def __init__(self, population: np.ndarray, nulls: dict[int, EmpiricalNull]) -> None:
        self._population, self._scales = population, np.ones((population.max() + 1, 2))
        for number, null in nulls.items():
            self._scales[number] = null.mean, null.slope
        self.n_pairs, self.n_distant, self.n_faint = np.zeros((3, len(population)), np.int64)

    def ibd(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """What the pairs' Λ suggests that they share, if it is on all the loci."""
        mean, slope = self._scales[self._population[pairs[:, 0]]].T
        return (scores - mean) / slope

    def add(self, pairs: np.ndarray, ibd: np.ndarray) -> None:
        np.add.at(self.n_pairs, pairs, 1)
        np.add.at(self.n_distant, pairs[ibd <= CLOSE], 1)
        np.add.at(self.n_faint, pairs[ibd < FAINT], 1)

    def mostly(self, n_some: np.ndarray) -> np.ndarray:
        """Which samples have many partners of some kind, and few of others as a family would."""
        return (n_some >= _MANY) & (n_some > self.n_pairs * 2 / 3)


class OutlierPairs:
    """Sets aside the pairs that poor samples make, in a search that vouches for its threshold."""

    def __init__(
        self, aligned: AlignedCohort, nulls: dict[int, EmpiricalNull], n_loci: int
    ) -> None:
        self._aligned, self._n_loci = aligned, n_loci
        self._partners = Partners(aligned.population, nulls)

    def add(self, table: PairTable) -> None:
        self._partners.add(table.pairs, self._ibd(table))

    def _ibd(self, table: PairTable) -> np.ndarray:
        return self._partners.ibd(
            table.pairs, table[ORDINARY] * self._n_loci / table[EFFECTIVE_LOCI]
        )

    def set_aside(self, found: RankedPairs, scorer: Lazy[PairScorer]) -> dict[str, int]:
        """If odd samples make many of the pairs, drop theirs that are beyond the first degree."""
        partners = self._partners
        if not (hubs := partners.mostly(partners.n_distant)).any():
            return {}
        samples = check_samples(self._aligned, scorer, min_call_rate=0)
        outliers = (samples["reason"] != "").to_numpy() & (partners.n_distant > 0)
        faint_hubs = partners.mostly(partners.n_faint)
        suspects = faint_hubs & is_odd(samples)
        # Where distant kin are common, so are samples with many of them, and few of those are odd.
        suspects &= 2 * suspects.sum() > faint_hubs.sum()
        if not ((poor := outliers | suspects) & hubs).any():
            return {}
        n_dropped = found.keep_only(
            lambda table: ~poor[table.pairs].any(axis=1) | (self._ibd(table) > CLOSE)
        )
        order = np.argsort(-partners.n_pairs[poor], kind="stable")
        worst = samples["sample"][poor].to_numpy()[order]
        notice(
            f"Set aside {counted(n_dropped, 'pair')} above the threshold, made by "
            f"{counted(len(worst), 'sample')} whose genotypes do not fit their population, as "
            f"contaminated ones do not ({some(worst, 3)}). `kinxr qc` describes them, and a search "
            "with --threshold lists their pairs."
        )
        return {"pairs_set_aside": n_dropped, "misfit_samples": len(worst)}
