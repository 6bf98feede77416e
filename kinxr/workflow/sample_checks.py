"""The quality of each sample."""

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy.special import ndtri

from kinxr.blocks.progress import steps
from kinxr.blocks.run import Job
from kinxr.kernels.quality import SAMPLE_FIELDS, add_state_values
from kinxr.kinship.listed import STATE_ALLELES
from kinxr.kinship.panel import Join, Panel
from kinxr.schema import read_text
from kinxr.workflow.locus_checks import sample_runs, state_starts
from kinxr.workflow.options import Filters

UNSCANNED = ("no population", "no calls", "low call rate")
MANY_PAIRS, UNLIKELY = "implausibly many pairs", "unlikely genotypes"

_LEAST_DEVIATE, _SUSPECT_DEVIATE = 4.0, 2.5
# With many loci a trifle is significant, so an outlier must also differ by these shares.
_HET_EXCESS, _HET_DEFICIT, _LOGLIK_DEFICIT = 0.15, 0.3, 0.04
_MANY = 5


def check_samples(join: Join, panel: Delayed, filters: Filters) -> pd.DataFrame:
    """A row for each sample. ``reason`` says why it is set aside, or is blank."""
    tasks = sample_runs(join)
    sums = np.zeros((len(join.population), SAMPLE_FIELDS))

    def keep(position: int, result: np.ndarray) -> None:
        sums[tasks[position][1]] = result

    Job("Checking samples", _sum_run, panel, tasks).run(keep)
    n_called = sums[:, 0].astype(int)
    call_rate = n_called / len(join.loci)
    lowest = filters.min_sample_call_rate
    lowest = np.median(call_rate[join.population >= 0]) / 2 if lowest is None else lowest
    usable = (n_called > 0) & ((call_rate >= lowest) | filters.keep_samples)
    het_z, het_gap = _departures(sums[:, 1:4], join.population, usable)
    loglik_z, loglik_gap = _departures(sums[:, 4:7], join.population, usable)
    limit = max(_LEAST_DEVIATE, -ndtri(0.05 / len(sums))) + (np.inf if filters.keep_samples else 0)
    reasons = {
        **dict(zip(UNSCANNED, (join.population < 0, n_called == 0, ~usable), strict=True)),
        "excess heterozygosity": (het_z > limit) & (het_gap > _HET_EXCESS),
        "deficient heterozygosity": (het_z < -limit) & (het_gap < -_HET_DEFICIT),
        UNLIKELY: (loglik_z < -limit) & (loglik_gap < -_LOGLIK_DEFICIT),
    }
    per_call = sums / np.where(n_called > 0, n_called, np.nan)[:, None]
    return pd.DataFrame(
        {
            "sample": read_text(join.cohort, "sample_id"),
            "n_loci": n_called,
            "call_rate": call_rate,
            "heterozygosity": per_call[:, 1],
            "expected_heterozygosity": per_call[:, 2],
            "heterozygosity_z": het_z,
            "loglik": per_call[:, 4],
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


def _sum_run(panel: Panel, task: tuple[int, np.ndarray]) -> np.ndarray:
    population, samples = task
    sums = np.zeros((len(samples), SAMPLE_FIELDS))
    for block in steps(panel.blocks):
        n_genotypes = panel.n_genotypes[block]
        values = _state_values(panel.cells(population, block), n_genotypes)
        states = panel.states(population, block, samples)
        add_state_values(sums, states, values, state_starts(n_genotypes))
    return sums


def _state_values(cells: np.ndarray, n_genotypes: np.ndarray) -> np.ndarray:
    """For each state: 1, then its value, mean and variance for heterozygosity and for log P."""
    row_sizes = np.repeat(n_genotypes, n_genotypes)
    chances = np.add.reduceat(cells[:, 0], np.cumsum(row_sizes) - row_sizes)
    locus = np.repeat(np.arange(len(n_genotypes)), n_genotypes)
    state = np.arange(len(locus)) - (np.cumsum(n_genotypes) - n_genotypes)[locus] + 1
    columns: list[np.ndarray] = [np.ones(len(locus))]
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
