"""Telling the donor of a contaminated sample from its kin, and from the donor's."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize

from kinxr.fitting.contamination import donors, pair_terms
from kinxr.fitting.leaks import highest_support, weights_of
from kinxr.models.individuals import Individuals, lazy_individual_genotypes
from kinxr.scoring.aligned import AlignedCohort
from tests.builders import cohort_of, frequency_frame, with_likelihoods
from tests.populations import offspring
from tests.twins import contamination as twin

SAMPLE, MOTHER, SIB, HALF_SIB, COPY, DONOR, DONORS_PARENT, STRANGER = range(8)
PAIRS = np.array([(other, SAMPLE) for other in range(1, 50)])


def terms_of(cohort, model, partner):
    aligned, alike = AlignedCohort.of(cohort, model), Individuals.alike(cohort.sizes["samples"])
    source = lazy_individual_genotypes(aligned.genotypes, model, aligned.loci, alike).compute()
    return pair_terms(source, 0, SAMPLE, np.array([partner]))[0]


@pytest.mark.parametrize("p", [[0.3, 0.7], [0.2, 0.3, 0.5]])
def test_the_terms_equal_enumeration(p):
    genotypes = [(a, b) for b in range(len(p)) for a in range(b + 1)]
    calls = list(itertools.product(genotypes, genotypes[1::2]))
    cohort = cohort_of(calls, [[f"a{n}" for n in range(len(p))]] * len(calls))
    errors = 0.9 * np.eye(len(genotypes)) + 0.1 / len(genotypes)
    model = cohort.kin.model(frequencies=frequency_frame([p] * len(calls)), error=errors)
    terms = terms_of(cohort, model, 1)

    def likelihood(call):
        return lambda alleles: 0.9 * (tuple(sorted(alleles)) == call) + 0.1 / len(genotypes)

    weights = weights_of(np.array([[0.7, 0.2, 0.3, 0.6, 0.5, 0.1]]))[0]
    kin, stranger, itself = (0.24, 0.62, 0.14), (1, 0, 0), (0, 0, 1)
    for own, kappas in zip(
        terms[:3], [(kin, itself), (kin, stranger), (stranger, kin)], strict=True
    ):
        expected = [
            twin.chance(p, *map(likelihood, both), *kappas, (0.3, 0.6, 0.06), 0.3) for both in calls
        ]
        assert weights @ own == pytest.approx(expected)


@pytest.mark.parametrize("partner", [MOTHER, SIB, DONOR])
def test_the_highest_support_is_that_of_a_general_optimiser(partner):
    rng = np.random.default_rng(0)
    cohort = called_with_leak(rng, household(rng, 1000), 0.5)
    terms = terms_of(cohort, cohort.kin.model(), partner).as_kin

    def loss(point):
        return point[2] / 0.1 - np.log(weights_of(point[None])[0] @ terms).sum()

    bounds = [(0, 1)] * 4 + [(1 / 3, 1), (0, 1 / 8)]
    best = minimize(loss, [0.5, 0.1, 0.1, 0.5, 0.5, 0.1], bounds=bounds)
    assert highest_support(terms, (1, 1), 0.1) == pytest.approx(-best.fun, abs=0.1)


def household(rng, n_loci, n_alleles=2):
    """The samples that are named above, then 92 strangers."""
    edges = rng.dirichlet(np.full(n_alleles, 2), n_loci).cumsum(axis=1)
    calls = (rng.random((n_loci, 101, 2, 1)) > edges[:, None, None, :-1]).sum(axis=3)
    calls[:, [SAMPLE, SIB]] = offspring(rng, calls[:, [MOTHER] * 2], calls[:, [100] * 2])
    calls[:, [HALF_SIB, DONOR]] = offspring(
        rng, calls[:, [MOTHER, DONORS_PARENT]], calls[:, [HALF_SIB, DONOR]]
    )
    calls[:, COPY] = calls[:, SAMPLE]
    return calls[:, :100]


def called_with_leak(rng, calls, share):
    """At a share of its homozygous loci, the sample shows an allele that only the donor has."""
    own, other = calls[:, SAMPLE], calls[:, DONOR]
    foreign = np.where(other[:, 0] != own[:, 0], other[:, 0], other[:, 1])
    hit = (own[:, 0] == own[:, 1]) & (rng.random(len(own)) < share)
    calls[hit, SAMPLE, 1] = foreign[hit]
    return cohort_of(calls)


def read_with_leak(rng, calls, share, depth):
    """A share of the sample's reads are the donor's, and a caller takes them for one diploid's."""
    alternate = calls.mean(axis=2)
    alternate[:, SAMPLE] += share * (alternate[:, DONOR] - alternate[:, SAMPLE])
    reads = rng.poisson(depth, alternate.shape)
    seen, p = (
        rng.binomial(reads, 0.005 + 0.99 * alternate)[..., None],
        np.array([0.005, 0.5, 0.995]),
    )
    values = p**seen * (1 - p) ** (reads[..., None] - seen)
    return with_likelihoods(cohort_of(calls), values / values.max(axis=2, keepdims=True))


def assert_named_only_if_sampled(cohort):
    aligned = AlignedCohort.of(cohort, cohort.kin.model().compute())
    assert donors(aligned, np.array([50, SAMPLE]), PAIRS).tolist() == [-1, DONOR]
    assert donors(aligned, np.array([SAMPLE]), PAIRS[PAIRS[:, 0] != DONOR]).tolist() == [-1]


@pytest.mark.parametrize(
    ("n_loci", "n_alleles", "share"), [(3000, 2, 0.4), (3000, 2, 0.9), (1500, 4, 0.7)]
)
def test_a_donor_is_told_from_kin_in_calls(n_loci, n_alleles, share):
    rng = np.random.default_rng(0)
    assert_named_only_if_sampled(called_with_leak(rng, household(rng, n_loci, n_alleles), share))


def test_in_reads_a_donor_is_mostly_named_and_no_kin_ever():
    """Calls keep only part of what reads say of a mixture, so some donors stay in doubt."""
    named = []
    for share, depth in [(0.15, 20), (0.3, 20), (0.2, 8), (0.15, 6)]:
        rng = np.random.default_rng(0)
        cohort = read_with_leak(rng, household(rng, 4000), share, depth)
        aligned = AlignedCohort.of(cohort, cohort.kin.model().compute())
        named += donors(aligned, np.array([SAMPLE]), PAIRS).tolist()
    assert set(named) <= {DONOR, -1}
    assert named.count(DONOR) >= 3
