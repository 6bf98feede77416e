"""Which samples to set aside."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from kinxr.execution.lazy import Lazy
from kinxr.execution.small import read_text
from kinxr.kinship.join import Join
from kinxr.kinship.panel import Panel
from kinxr.kinship.sample_tallies import tally_samples

UNSCANNED = ("no population", "no calls", "low call rate")
MANY_PAIRS, UNLIKELY = "implausibly many pairs", "unlikely genotypes"

_LEAST_DEVIATE, _SUSPECT_DEVIATE = 4.0, 2.5
# With many loci a trifle is significant, so an outlier must also differ by these shares.
_HET_EXCESS, _HET_DEFICIT, _LOGLIK_DEFICIT = 0.15, 0.3, 0.04
_MANY = 5

FAINT, CLOSE = 0.375, 0.75
"""The mean copies shared between the third degree and the second, and the second and the first."""


def check_samples(
    join: Join, panel: Lazy[Panel], min_call_rate: float | None = None, keep: bool = False
) -> pd.DataFrame:
    """A row for each sample. ``reason`` says why it is set aside, or is blank.

    With ``keep``, only those that cannot be compared at all are set aside.
    """
    n_called, hets, logliks = tally_samples(join, panel)
    call_rate = n_called / len(join.loci)
    if min_call_rate is None:
        min_call_rate = np.median(call_rate[join.population >= 0]) / 2
    usable = (n_called > 0) & ((call_rate >= min_call_rate) | keep)
    het_z, het_gap = _departures(hets, join.population, usable)
    loglik_z, loglik_gap = _departures(logliks, join.population, usable)
    limit = max(_LEAST_DEVIATE, -ndtri(0.05 / len(hets))) + (np.inf if keep else 0)
    reasons = {
        **dict(zip(UNSCANNED, (join.population < 0, n_called == 0, ~usable), strict=True)),
        "excess heterozygosity": (het_z > limit) & (het_gap > _HET_EXCESS),
        "deficient heterozygosity": (het_z < -limit) & (het_gap < -_HET_DEFICIT),
        UNLIKELY: (loglik_z < -limit) & (loglik_gap < -_LOGLIK_DEFICIT),
    }
    per_call = 1 / np.where(n_called > 0, n_called, np.nan)
    return pd.DataFrame(
        {
            "sample": read_text(join.cohort, "sample_id"),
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


def is_hub(n_pairs: np.ndarray, n_distant: np.ndarray) -> np.ndarray:
    """Which samples seem distant kin of many others. A large family's members seem closer."""
    return (n_distant >= _MANY) & (n_distant > n_pairs * 2 / 3)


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
