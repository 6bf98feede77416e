"""The quality of each locus, from its genotype counts by population and sex."""

import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed
from scipy.special import ndtr

from kinxr.blocks.compute import compute
from kinxr.blocks.progress import steps
from kinxr.blocks.run import Job
from kinxr.blocks.tiling import split_along_chunks
from kinxr.kernels.genotypes import genotype_alleles
from kinxr.kernels.quality import count_states, hardy_weinberg_exact
from kinxr.kinship.panel import Join, Panel
from kinxr.kinship.tiles import tile_edge
from kinxr.models.disequilibrium import prune_ld
from kinxr.schema import contig_names, read_text
from kinxr.workflow.options import Filters
from kinxr.workflow.records import FEMALE, MALE

_LEVEL = 0.05
_LEAST_NULL, _MOST_NULL, _MOST_EXCESS = 0.01, 0.3, 0.2
_LEAST_SEX_GAP = 0.1
# Below this variance, a count of heterozygotes is too lumpy for a normal approximation.
_SMOOTH_VARIANCE = 10


def sample_runs(join: Join) -> list[tuple[int, np.ndarray]]:
    """Each population's samples, in runs that fit the memory budget."""
    edge = tile_edge(join, len(join.population) ** 2 // 2, 0)
    return [
        (int(population), run)
        for population in np.unique(join.population[join.population >= 0])
        for run in split_along_chunks(
            np.flatnonzero(join.population == population), join.calls.chunks[1], edge
        )
    ]


def state_starts(n_genotypes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(n_genotypes + 1))


def check_loci(join: Join, panel: Delayed, sexes: np.ndarray, filters: Filters) -> pd.DataFrame:
    """A row for each locus of the join. ``reason`` says why it is set aside, or is blank."""
    tallies = _tally(_count(join, panel, sexes), join.n_genotypes)
    table = pd.DataFrame({"locus": read_text(join.cohort, "variant_id")[join.loci]})
    if join.model.attrs["map_is_real"] or contig_names(join.cohort) is None:
        contigs = contig_names(join.model) if join.model.attrs["map_is_real"] else None
        table["contig"] = "" if contigs is None else contigs[join.model_loci]
    else:
        table["contig"] = contig_names(join.cohort)[join.loci]  # type: ignore[index]
    table = table.assign(**_proportions(tallies))
    table["sex_p"], sex_linked = _sex_association(tallies, table["contig"].to_numpy())
    table["ld_r2"], table["ld_partner"], in_ld = _disequilibrium(join, filters.max_r2)
    lowest = filters.min_locus_call_rate
    lowest = table["call_rate"].median() / 2 if lowest is None else lowest
    p, null = table["hwe_p"].to_numpy(), table["null_frequency"].to_numpy()
    lacks_hets = _discoveries(p) & (null >= _LEAST_NULL)
    can_model = filters.null_alleles & (null <= _MOST_NULL)
    misfit = (p < _LEVEL / len(p)) & (table["inbreeding"].abs() > _MOST_EXCESS).to_numpy()
    # A deficit at most loci is the mating system's or the population's, not the loci's.
    is_general = (lacks_hets.mean() > 0.5) & (len(p) >= 50)
    reasons = {
        "no calls": table["call_rate"] == 0,
        "associated with sex": sex_linked & (not join.model.attrs.get("keep_sex_chromosomes")),
        "low call rate": table["call_rate"] < lowest,
        "too many heterozygotes": misfit & (table["inbreeding"] < 0),
        "too few heterozygotes": misfit & lacks_hets & ~can_model & ~is_general,
        "linkage disequilibrium": in_ld,
    }
    table["reason"] = (
        "" if filters.keep_loci else np.select(list(reasons.values()), list(reasons), "")
    )
    table["null_modelled"] = lacks_hets & can_model & ~is_general & (table["reason"] == "")
    return table


def _count(join: Join, panel: Delayed, sexes: np.ndarray) -> np.ndarray:
    """(populations, sexes, states) counts."""
    tasks = [(population, run, sexes[run]) for population, run in sample_runs(join)]
    counts = np.zeros((join.population.max() + 1, 3, state_starts(join.n_genotypes)[-1]), np.int32)

    def add(position: int, result: np.ndarray) -> None:
        counts[tasks[position][0]] += result

    Job("Checking loci", _count_run, panel, tasks).run(add)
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


def _tally(counts: np.ndarray, n_genotypes: np.ndarray) -> dict[str, np.ndarray]:
    """Summaries along (populations, sexes, loci), (populations, loci), or loci."""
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


def _proportions(tallies: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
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


def _discoveries(p: np.ndarray) -> np.ndarray:
    """Which tests Benjamini and Hochberg's rule rejects."""
    ordered = np.sort(p)
    return p <= ordered[ordered <= _LEVEL * np.arange(1, len(p) + 1) / len(p)].max(initial=-1)


def _sex_association(
    tallies: dict[str, np.ndarray], contigs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each locus's p over its heterozygosity, call rate and alleles; and which are sex-linked."""
    called, hets, missing, major = (
        tallies[name][:, [MALE, FEMALE]] for name in ("called", "hets", "missing", "major")
    )
    if not (called + missing).min(axis=1).any():
        return np.full(len(contigs), np.nan), np.zeros(len(contigs), dtype=bool)
    tests = [
        _by_sex(*own) for own in ((hets, called), (missing, missing + called), (major, 2 * called))
    ]
    excess, variance, weight = np.swapaxes(tests, 0, 1)
    # A hemizygous sex has one copy to count, not two, which may double the variance.
    variance[2] *= 2
    p = np.minimum(3 * _two_sided(excess, variance), 1)
    is_large = np.abs(excess) > _LEAST_SEX_GAP * weight
    by_locus = ((p < _LEVEL / len(contigs)) & is_large).any(axis=0)
    # Rare alleles show nothing one by one, so a whole contig goes if one sex is hemizygous there.
    contig, names = pd.factorize(contigs)
    total = [np.bincount(contig, own) for own in (excess[0], variance[0])]
    rates = [
        np.bincount(contig, hets[:, sex].sum(axis=0))
        / np.maximum(np.bincount(contig, called[:, sex].sum(axis=0)), 1)
        for sex in range(2)
    ]
    hemizygous = (_two_sided(*total) < 1e-6 / len(names)) & (
        np.min(rates, 0) < np.max(rates, 0) / 2
    )
    return p.min(axis=0), by_locus | (hemizygous & (names != ""))[contig]


def _by_sex(events: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, ...]:
    """Mantel and Haenszel's excess in males, its variance, and its value for a gap of 1."""
    n = np.maximum(trials.sum(axis=1), 2)
    rate, weight = events.sum(axis=1) / n, trials.prod(axis=1) / n
    parts = (events[:, 0] - trials[:, 0] * rate, weight * rate * (1 - rate) * n / (n - 1), weight)
    return tuple(part.sum(axis=0) for part in parts)


def _two_sided(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return 2 * ndtr(-np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(np.maximum(variance, 0.5)))


def _disequilibrium(join: Join, max_r2: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    model: xr.Dataset = join.model.isel(variants=join.model_loci)
    if not model.attrs["map_is_real"]:
        # Without a map, each locus is compared with those before it in the file.
        together = np.zeros(model.sizes["variants"], dtype=np.int32)
        model = model.assign(
            variant_contig=("variants", together), variant_cm=("variants", together * 0.0)
        )
    (found,) = compute("Measuring LD", prune_ld(join.cohort, model, max_r2=max_r2))
    r2, partner = found["r2"].to_numpy(), found["partner"].to_numpy()
    names = np.where(partner >= 0, read_text(model, "variant_id")[partner], "")
    return r2, names, r2 > float(found["r2_limit"])
