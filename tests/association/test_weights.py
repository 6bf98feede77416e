"""Each call gets exactly one prior."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import kinxr
from tests.association.twins import blurred, cohort_of, scan, study


def weights_of(cohort, **options):
    return cohort.kin.mixture_terms("y", sigma=1, **options).weight.values


@pytest.mark.parametrize("n_states", [2, 3, 5])
def test_the_prior_is_the_one_that_plain_em_finds(n_states):
    random = np.random.default_rng(1)
    x, states = random.normal(size=3000), np.arange(n_states)
    likelihoods = blurred(random, random.binomial(n_states - 1, special.expit(x)), n_states)

    def log_prior(point):
        return special.log_softmax(np.r_[0, point[1:]] + point[0] * np.outer(x, states), axis=1)

    point = np.zeros(n_states)
    for _ in range(25):
        expected = likelihoods * np.exp(log_prior(point))
        expected /= expected.sum(axis=1, keepdims=True)
        point = optimize.minimize(
            lambda p, q=expected: -np.mean(q * log_prior(p)), point, tol=1e-7
        ).x
    cohort = cohort_of([7 * likelihoods], "likelihood", y=x, x=x)
    assert_allclose(weights_of(cohort, covariates="x")[0], expected, atol=2e-3)


@pytest.fixture(scope="module")
def both():
    """The same reads as likelihoods and as posteriors."""
    cohorts = [
        kinxr.simulate_sequencing(500, 4, depth=1, structure=1, posteriors=posteriors).compute()
        for posteriors in (False, True)
    ]
    y = np.random.default_rng(2).normal(cohorts[0].true_copies.values[0])
    return [cohort.assign(y=("samples", y)) for cohort in cohorts]


def test_posteriors_are_used_as_supplied(both):
    posteriors = both[1]
    found = weights_of(posteriors, covariates="ancestry")
    assert_allclose(found, posteriors.call_genotype_probability, atol=1e-6)
    assert set(scan(posteriors).weights.values) == {"posteriors as supplied"}
    with pytest.raises(kinxr.KinxrError, match="hold a prior already"):
        scan(posteriors, prior="covariates")


def test_a_stated_prior_is_replaced(both, tmp_path):
    likelihoods, posteriors = both
    expected = scan(likelihoods, covariates="ancestry")
    assert set(expected.weights.values) == {"likelihoods with prior given covariates"}
    f = posteriors.variant_frequency.values
    table = np.column_stack([(1 - f) ** 2, 2 * f * (1 - f), f**2])
    listed = pd.DataFrame({"variant": posteriors.variant_id.values, "frequency": f})
    listed[::-1].to_csv(tmp_path / "f.csv", index=False)
    recorded = posteriors.assign(variant_genotype_prior=(("variants", "genotypes"), table))
    flat = likelihoods.rename(call_genotype_likelihood="call_genotype_probability")
    flat["call_genotype_probability"] = flat.call_genotype_probability.pipe(
        lambda values: values / values.sum("genotypes")
    )
    for cohort, stated in [
        (posteriors, "variant_frequency"),
        (posteriors, table),
        (posteriors, tmp_path / "f.csv"),
        (recorded, None),
        (flat, "flat"),
        (flat, "1,1,1"),
    ]:
        fit = scan(cohort, covariates="ancestry", stated_prior=stated)
        assert_allclose(fit.beta, expected.beta, atol=1e-4)
        assert "prior replaced" in fit.weights.values[0]


def test_the_cohorts_own_prior_can_be_stated(both):
    likelihoods = both[0]
    posteriors = cohort_of(weights_of(likelihoods), y=likelihoods.y, ancestry=likelihoods.ancestry)
    fit = scan(posteriors, covariates="ancestry", stated_prior="cohort")
    assert_allclose(fit.beta, scan(likelihoods, covariates="ancestry").beta, atol=5e-3)


def test_the_cohorts_prior_is_that_of_all_its_samples(both):
    cohort = both[1].assign(y=both[1].y.where(both[1].ancestry > 0.3))
    mean = cohort.call_genotype_probability.mean("samples").values
    expected = scan(cohort, stated_prior=mean).beta
    assert_allclose(scan(cohort, stated_prior="Cohort").beta, expected, atol=1e-5)


def test_a_labelled_prior_is_joined_by_label(both):
    cohort = both[1]
    prior = cohort.variant_frequency.assign_coords(variants=cohort.variant_id.values)
    expected = scan(cohort, stated_prior=prior).beta
    assert_allclose(scan(cohort, stated_prior=prior[::-1]).beta, expected)
    with pytest.raises(kinxr.KinxrError, match="lacks 1 variant: snp0"):
        scan(cohort, stated_prior=prior[1:])


def test_a_prior_cannot_be_stated_for_likelihoods(both):
    with pytest.raises(kinxr.KinxrError, match="there are none"):
        scan(both[0], stated_prior="flat")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [([0.5, 0.6, -0.1], "negative"), ([1, 1, 1], "sum to 1"), ([0, np.inf, 0], "sum to 1")],
)
def test_bad_weights_name_their_variant_and_sample(bad, cause):
    cohort = study(3)
    cohort.y[0] = np.nan
    cohort.call_genotype_probability[2, 17] = bad
    with pytest.raises(kinxr.KinxrError, match=f"Variant v2, sample s17.*{cause}"):
        scan(cohort)


@pytest.mark.parametrize("kind", ["probability", "likelihood"])
def test_several_alternate_alleles_count_together(kind):
    random = np.random.default_rng(4)
    calls = np.sort(random.integers(3, size=(1, 90, 2)), axis=2)
    y, index = random.normal(size=90), calls[..., 1] * (calls[..., 1] + 1) // 2 + calls[..., 0]
    cohort = cohort_of(np.eye(6)[index], kind, y=y)
    cohort["variant_allele"] = (("variants", "alleles"), [["A", "C", "T"]])
    fit, expected = scan(cohort), scan(cohort_of(calls, "calls", y=y))
    assert_allclose([fit.beta, fit.frequency], [expected.beta, [np.mean(calls > 0)]])


def test_a_likelihood_of_a_rare_allele_does_not_count_for_a_common_one():
    likelihoods = np.eye(6)[np.repeat([0, 1, 2], [250, 200, 50])]
    likelihoods[0] = [1, 0, 0, 1, 0, 0]  # 0/0 or 0/2, and nobody else has allele 2
    cohort = cohort_of([likelihoods], "likelihood", y=np.zeros(500))
    cohort["variant_allele"] = (("variants", "alleles"), [["A", "C", "T"]])
    assert weights_of(cohort)[0, 0, 0] > 0.999


def test_a_sample_without_reads_has_no_hard_call_under_a_flat_prior(both):
    has_reads = np.ptp(both[0].call_genotype_likelihood.values, axis=2) > 0
    fit = scan(both[0], method="hard-call", prior="flat")
    alone = scan(both[0].isel(samples=has_reads[0]), method="hard-call", prior="flat")
    assert_allclose(fit.n, has_reads.sum(axis=1))
    assert_allclose([fit.beta[0], fit.loglik[0]], [alone.beta[0], alone.loglik[0]])
