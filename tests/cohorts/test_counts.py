"""The counting pass, against counts made one call at a time."""

import itertools

import numpy as np
import pytest

import kinxr
from kinxr.cohorts import counts as counting
from kinxr.cohorts.counts import Tally
from kinxr.scoring.aligned import AlignedCohort
from tests.builders import cohort_of, random_calls, sequenced


@pytest.mark.parametrize("seed", range(4))
def test_calls_are_counted_by_locus_and_by_sample_however_they_are_cut(seed, monkeypatch):
    rng, calls = np.random.default_rng(seed), random_calls(seed, 30, 40, most_alleles=5)
    calls[rng.random((30, 40)) < 0.05, 1] = -1
    population, strata = rng.integers(-1, 2, 40), rng.integers(0, 3, 40)
    weights = rng.random(40) if seed % 2 else None
    for name, small in {"_TASK_BYTES": 200, "_READ_BYTES": 1, "_BLOCK_LOCI": 4}.items():
        monkeypatch.setattr(counting, name, small)
    monkeypatch.setattr(counting, "_FEWEST_SAMPLES", 7)
    cohort = cohort_of(calls).chunk(variants=5, samples=9)
    aligned = AlignedCohort.of(cohort, cohort.kin.model())
    assert len(aligned.genotypes.counting(Tally(population)).spans) > 1
    found = aligned.count("Counting", Tally(population, strata, 3, weights))

    states, starts = np.zeros(found.states.shape), np.cumsum([0, *aligned.n_genotypes + 1])
    alleles, n_called, n_half = np.zeros((2, 30, 5)), np.zeros(40), 0
    for locus, sample in itertools.product(range(30), np.flatnonzero(population >= 0)):
        low, high = sorted(calls[locus, sample])
        worth = 1 if weights is None else weights[sample]
        state = 0 if low < 0 else sum(range(high + 1)) + low + 1
        states[population[sample], strata[sample], starts[locus] + state] += worth
        n_called[sample] += low >= 0
        n_half += low < 0 <= high
        for allele in (low, high) if low >= 0 else ():
            alleles[population[sample], locus, allele] += worth
    assert found.states == pytest.approx(states)
    assert found.alleles(5) == pytest.approx(alleles)
    assert found.n_called.tolist() == n_called.tolist()
    assert found.kinds[[0, 2]].tolist() == [n_called.sum(), n_half]


def test_an_uncertain_call_counts_by_its_posterior():
    cohort = sequenced(kinxr.simulate_cohort(50, 40).compute(), 1.5)
    model = cohort.kin.model(error=0).compute()
    found = AlignedCohort.of(cohort, model).count("Counting", Tally(np.zeros(50, int)))
    q, p = model["allele_frequency"].values.T
    values = cohort["call_genotype_likelihood"].values
    has_reads = np.ptp(values, axis=2) > 0
    joint = values * np.stack([q * q, 2 * p * q, p * p], axis=1)[:, None]
    posteriors = joint / joint.sum(axis=2, keepdims=True) * has_reads[..., None]
    right = np.column_stack([(~has_reads).sum(axis=1), posteriors.sum(axis=1)])
    assert found.states.reshape(40, 4) == pytest.approx(right, abs=1e-5)
    assert found.n_called.tolist() == has_reads.sum(axis=0).tolist()


def test_a_search_and_its_model_share_one_pass(monkeypatch):
    count, tasks = counting._Counter.count, []
    monkeypatch.setattr(counting._Counter, "count", lambda *own: tasks.append(1) or count(*own))
    cohort = kinxr.simulate_cohort(60, 200, missing=0.1).compute()
    assert cohort.kin.pairs("PO/U", cohort.kin.model()).attrs["missing_calls"] > 0
    assert len(tasks) == 1
