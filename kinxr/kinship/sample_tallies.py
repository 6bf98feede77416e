"""Each sample's heterozygosity and log likelihood, beside what the model expects of them."""

import numpy as np

from kinxr.execution.lazy import Lazy
from kinxr.execution.progress import steps
from kinxr.execution.runner import run_tasks
from kinxr.kernels.quality import SAMPLE_FIELDS, add_state_values
from kinxr.kinship.join import Join
from kinxr.kinship.panel import STATE_ALLELES, Panel, state_starts
from kinxr.kinship.tiles import sample_runs


def tally_samples(join: Join, panel: Lazy[Panel]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's number of calls, of heterozygotes, and its log likelihood.

    The last two are (samples, 3): the sum, and its mean and variance under the model.
    """
    tasks = sample_runs(join)
    sums = np.zeros((len(join.population), SAMPLE_FIELDS))
    for position, result in run_tasks("Checking samples", _sum_run, panel, tasks):
        sums[tasks[position][1]] = result
    return sums[:, 0].astype(int), sums[:, 1:4], sums[:, 4:7]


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
