"""Counting the calls that cannot be scored, so that none is dropped in silence."""

from dataclasses import dataclass

import numpy as np

from kinxr.cohorts.glimpse import Glimpse
from kinxr.execution.lazy import Lazy
from kinxr.execution.progress import steps
from kinxr.execution.runner import run_tasks
from kinxr.execution.small import read_text
from kinxr.kernels.calls import CALL_KINDS, count_call_kinds
from kinxr.kernels.jit import read_only
from kinxr.kinship.join import Join
from kinxr.kinship.panel import Panel
from kinxr.kinship.tiles import sample_runs
from kinxr.messages import counted, notice, some
from kinxr.models.weigher import Weigher

_REASONS = {
    "half_calls": "half call",
    "haploid_calls": "haploid call",
    "calls_without_frequency": "call with an allele that has no frequency",
}


@dataclass(frozen=True)
class Survey:
    n_scored: np.ndarray
    """For each sample of the cohort, the number of loci at which it can be scored."""
    counts: dict[str, int]


def survey(join: Join, panel: Lazy[Panel], samples: np.ndarray) -> Survey:
    """Tally the calls of some samples, and give notice of those set aside."""
    samples = samples[join.population[samples] >= 0]
    tasks = sample_runs(join, samples)
    n_scored = np.zeros(len(join.population), dtype=np.int64)
    kinds = np.zeros(len(CALL_KINDS), dtype=np.int64)
    n_loci = len(join.loci) - (int(panel.n_pruned.compute()) if join.linked else 0)
    lowest, highest = np.full(n_loci, 2**16), np.zeros(n_loci, dtype=int)
    unlisted: dict[tuple[int, int], None] = {}
    for position, result in run_tasks("Checking calls", _survey_samples, panel, tasks):
        n_scored[tasks[position][1]] = result[0]
        np.add(kinds, result[1], out=kinds)
        np.minimum(lowest, result[2], out=lowest)
        np.maximum(highest, result[3], out=highest)
        unlisted.update(dict.fromkeys(map(tuple, result[4].tolist())))
    first_alleles = np.sqrt(8 * highest + 1) % 1 == 0  # a homozygote's state is a triangular number
    counts = {f"{kind}_calls": int(n) for kind, n in zip(CALL_KINDS[1:], kinds[1:], strict=True)}
    counts |= {
        "calls_without_frequency": int(kinds[0] - n_scored.sum()),
        "loci": int((highest > 0).sum()),
        "loci_left_out": join.cohort.sizes["variants"] - int((highest > 0).sum()),
        "monomorphic_loci": int(((lowest == highest) & first_alleles & (highest > 0)).sum()),
        "samples_without_calls": int((n_scored[samples] == 0).sum()),
    }
    if join.linked:
        counts["loci_pruned"] = len(join.loci) - n_loci
    empty = read_text(join.cohort, "sample_id")[samples[n_scored[samples] == 0]]
    _give_notice(counts, empty, _name_alleles(join, sorted(unlisted)))
    return Survey(n_scored, counts)


def _survey_samples(panel: Panel, task: tuple[int, np.ndarray]) -> tuple[np.ndarray, ...]:
    population, samples = task
    if panel.weigher:
        return _survey_likelihoods(panel, panel.weigher, population, samples)
    n_scored = np.zeros(len(samples), dtype=np.int64)
    kinds = np.zeros(len(CALL_KINDS), dtype=np.int64)
    lowest, highest, unlisted = [], [], [np.empty((0, 2), dtype=int)]
    for block in steps(panel.blocks):
        calls = panel.read(block, samples)
        kinds += count_call_kinds(read_only(calls))
        states = panel.encode(population, block, calls)
        n_scored += np.minimum(states, 1).sum(axis=0, dtype=np.uint16)
        if kinds[0] > n_scored.sum():
            unlisted.append(panel.unlisted_alleles(population, block, calls))
        highest.append(states.max(axis=1))
        lowest.append((states - np.uint16(1)).min(axis=1).astype(int) + 1)  # missing wraps around
    return (
        n_scored,
        kinds,
        np.concatenate(lowest),
        np.concatenate(highest),
        np.concatenate(unlisted),
    )


def _survey_likelihoods(
    panel: Panel, weigher: Weigher, population: int, samples: np.ndarray
) -> tuple[np.ndarray, ...]:
    """As for calls. A locus has one state if it has one allele, and otherwise two."""
    n_scored, set_aside = np.zeros(len(samples), dtype=np.int64), np.zeros(2, dtype=np.int64)
    is_called = np.zeros(len(panel.loci), dtype=bool)
    unlisted = [np.empty((0, 2), dtype=int)]
    for block in steps(panel.blocks):
        for strip in weigher.strips(population, block, samples):
            n_scored += strip.called.sum(axis=0, dtype=np.uint16)
            set_aside += strip.set_aside
            is_called[strip.loci] = strip.called.any(axis=1)
            if strip.set_aside[1]:
                calls = Glimpse(weigher.likelihoods.readers).read(panel.loci[strip.loci], samples)
                unlisted.append(panel.unlisted_alleles(population, strip.loci, calls))
    haploid, complete = set_aside[0], n_scored.sum() + set_aside[1]
    kinds = np.array([complete, len(samples) * len(is_called) - complete - haploid, 0, haploid])
    varies = (weigher.frequencies[population] > 0).sum(axis=1) > 1
    return (
        n_scored,
        kinds,
        np.where(is_called, 1, 2**16),
        is_called * (1 + varies),
        np.concatenate(unlisted),
    )


def _name_alleles(join: Join, places: list[tuple[int, int]]) -> str:
    if not places:
        return ""
    ids = read_text(join.cohort, "variant_id")
    labels = read_text(join.cohort, "variant_allele") if "variant_allele" in join.cohort else None

    def label(locus: int, allele: int) -> object:
        return allele if labels is None or allele >= labels.shape[1] else labels[locus, allele]

    return f" ({some([f'{label(*place)} at {ids[place[0]]}' for place in places])})"


def _give_notice(counts: dict[str, int], empty_samples: np.ndarray, unlisted: str) -> None:
    reasons = [
        counted(counts[key], reason, reason.replace("call", "calls", 1))
        for key, reason in _REASONS.items()
        if counts[key]
    ]
    if reasons:
        notice(f"Treated as missing: {'; '.join(reasons)}{unlisted}.")
    if n := counts["monomorphic_loci"]:
        notice(f"{n:,} of {counted(counts['loci'], 'locus', 'loci')} monomorphic in these samples.")
    if len(empty_samples):
        notice(
            f"{counted(len(empty_samples), 'sample')} with no usable calls: {some(empty_samples)}."
        )
