"""Each locus's genotype counts by population and sex, and the statistics that they give."""

import numpy as np
from scipy.special import ndtr

from kinxr.execution.lazy import Lazy
from kinxr.execution.progress import steps
from kinxr.execution.runner import run_tasks
from kinxr.kernels.genotypes import genotype_alleles
from kinxr.kernels.quality import count_states, hardy_weinberg_exact
from kinxr.kinship.join import Join
from kinxr.kinship.panel import Panel, state_starts
from kinxr.kinship.tiles import sample_runs

# Below this variance, a count of heterozygotes is too lumpy for a normal approximation.
_SMOOTH_VARIANCE = 10


def tally_loci(
    join: Join, panel: Lazy[Panel], sexes: np.ndarray, samples: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Summaries along (populations, sexes, loci), (populations, loci), or loci.

    ``sexes`` are numbered 0, 1 and 2.
    """
    return _summarise(_count(join, panel, sexes, samples), join.n_genotypes)


def _count(
    join: Join, panel: Lazy[Panel], sexes: np.ndarray, samples: np.ndarray | None
) -> np.ndarray:
    """(populations, sexes, states) counts."""
    tasks = [(population, run, sexes[run]) for population, run in sample_runs(join, samples)]
    counts = np.zeros((join.population.max() + 1, 3, state_starts(join.n_genotypes)[-1]), np.int32)
    for position, result in run_tasks("Checking loci", _count_run, panel, tasks):
        counts[tasks[position][0]] += result
    return counts


def _count_run(panel: Panel, task: tuple[int, np.ndarray, np.ndarray]) -> np.ndarray:
    population, samples, sexes = task
    starts = state_starts(panel.n_genotypes)
    counts = np.zeros((3, starts[-1]), np.int32)
    for block in steps(panel.blocks):
        states = panel.states(population, block, samples)
        for sex in np.unique(sexes):
            own = states if (sexes == sex).all() else states.compress(sexes == sex, axis=1)
            count_states(counts[sex], own, starts[block.start : block.stop + 1])
    return counts


def _summarise(counts: np.ndarray, n_genotypes: np.ndarray) -> dict[str, np.ndarray]:
    starts, shape = state_starts(n_genotypes), (*counts.shape[:2], len(n_genotypes))
    out = {name: np.zeros(shape) for name in ("missing", "called", "hets", "major", "major_hets")}
    out |= {name: np.zeros(shape[::2]) for name in ("squares", "cubes")}
    out["alleles"] = np.zeros(len(n_genotypes))
    for size in np.unique(n_genotypes):
        loci, n_alleles = np.flatnonzero(n_genotypes == size), int(np.sqrt(2 * size))
        own = counts[..., starts[loci, None] + np.arange(size + 1)]
        genotypes = own[..., 1:].astype(float)
        low, high = genotype_alleles(n_alleles)
        dosages = np.eye(n_alleles)[low] + np.eye(n_alleles)[high]
        copies = genotypes.sum(axis=1) @ dosages
        major = dosages.T[copies.sum(axis=0).argmax(axis=1)]
        frequencies = copies / np.maximum(copies.sum(axis=2, keepdims=True), 1)
        values = {
            "missing": own[..., 0],
            "called": genotypes.sum(axis=3),
            "hets": genotypes @ (low != high),
            "major": (genotypes * major).sum(axis=3),
            "major_hets": (genotypes * (major == 1)).sum(axis=3),
            "squares": (frequencies**2).sum(axis=2),
            "cubes": (frequencies**3).sum(axis=2),
            "alleles": (copies.sum(axis=0) > 0).sum(axis=1),
        }
        for name, value in values.items():
            out[name][..., loci] = value
    return out


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


def locus_statistics(tallies: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Columns with a value for each locus, over all populations and sexes."""
    n, hets, major, major_hets = (
        tallies[name].sum(axis=1) for name in ("called", "hets", "major", "major_hets")
    )
    squares = tallies["squares"]
    expected = n * (1 - squares) * 2 * n / np.maximum(2 * n - 1, 1)
    variance = n * (squares + squares**2 - 2 * tallies["cubes"])
    exact = hardy_weinberg_exact(*(own.ravel().astype(np.int64) for own in (n, major, major_hets)))
    normal = 2 * ndtr(-np.abs(hets - expected) / np.sqrt(np.maximum(variance, 1)))
    is_smooth = (tallies["alleles"] > 2) & (variance >= _SMOOTH_VARIANCE)
    p = np.where(is_smooth, normal, exact.reshape(n.shape))
    n, hets, expected = (own.sum(axis=0) for own in (n, hets, expected))
    return {
        "call_rate": n / (n + tallies["missing"].sum(axis=(0, 1))),
        "n_alleles": tallies["alleles"].astype(int),
        "minor_frequency": 1 - _share(major.sum(axis=0), 2 * n),
        "heterozygosity": _share(hets, n),
        "expected_heterozygosity": _share(expected, n),
        "inbreeding": 1 - _share(hets, expected),
        "hwe_p": np.minimum(p.min(axis=0) * len(p), 1),
        # Chakraborty's estimator, for a null allele whose homozygotes go uncounted.
        "null_frequency": np.maximum(np.nan_to_num(_share(expected - hets, expected + hets)), 0),
    }
