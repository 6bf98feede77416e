"""Which samples to set aside."""

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy.special import ndtri

from kinxr.blocks.small import read_text
from kinxr.kinship.join import Join
from kinxr.kinship.sample_tallies import tally_samples
from kinxr.workflow.options import Filters

UNSCANNED = ("no population", "no calls", "low call rate")
MANY_PAIRS, UNLIKELY = "implausibly many pairs", "unlikely genotypes"

_LEAST_DEVIATE, _SUSPECT_DEVIATE = 4.0, 2.5
# With many loci a trifle is significant, so an outlier must also differ by these shares.
_HET_EXCESS, _HET_DEFICIT, _LOGLIK_DEFICIT = 0.15, 0.3, 0.04
_MANY = 5


def check_samples(join: Join, panel: Delayed, filters: Filters) -> pd.DataFrame:
    """A row for each sample. ``reason`` says why it is set aside, or is blank."""
    n_called, hets, logliks = tally_samples(join, panel)
    call_rate = n_called / len(join.loci)
    lowest = filters.min_sample_call_rate
    lowest = np.median(call_rate[join.population >= 0]) / 2 if lowest is None else lowest
    usable = (n_called > 0) & ((call_rate >= lowest) | filters.keep_samples)
    het_z, het_gap = _departures(hets, join.population, usable)
    loglik_z, loglik_gap = _departures(logliks, join.population, usable)
    limit = max(_LEAST_DEVIATE, -ndtri(0.05 / len(hets))) + (np.inf if filters.keep_samples else 0)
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


def has_too_many_pairs(samples: pd.DataFrame, n_faint: np.ndarray) -> np.ndarray:
    """Which odd samples seem distant kin of many others. A large family's members are neither."""
    is_odd = (samples["heterozygosity_z"].abs() > _SUSPECT_DEVIATE) | (
        samples["loglik_z"] < -_SUSPECT_DEVIATE
    )
    return (is_odd & (n_faint >= _MANY) & (n_faint > samples["n_pairs"] * 2 / 3)).to_numpy()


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
