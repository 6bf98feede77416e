"""The pieces of the fit, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinxr.fitting.terms.assembly import pool, source_of
from kinxr.fitting.terms.components import principal_components
from kinxr.fitting.terms.frequencies import Design, regress
from kinxr.fitting.terms.relatives import family_weights
from kinxr.fitting.terms.residuals import Residuals
from kinxr.kernels.evidence.deviations import call_deviations
from kinxr.models.deficits import Deficits
from tests.populations import pooled
from tests.twins import fitting as twin


def source_without_error(cohort):
    return source_of(cohort, *pool(cohort, cohort.kin.model(error=0), None))


@given(st.integers(0, 2**32), st.integers(2, 5))
def test_a_calls_deviations(seed, n_alleles):
    rng = np.random.default_rng(seed)
    genotypes = [(low, high) for high in range(n_alleles) for low in range(high + 1)]
    frequencies, weights = rng.dirichlet(np.ones(n_alleles), 3).T.copy(), rng.random(n_alleles)
    likelihoods, called = rng.random((len(genotypes), 3)) ** 4, np.array([[True, True, False]])
    copies, measures = call_deviations(likelihoods[None], called, frequencies[None], weights[None])
    for sample in range(2):
        own = dict(zip(genotypes, likelihoods[:, sample], strict=True))
        expected = twin.call_measures(own, frequencies[:, sample], weights)
        np.testing.assert_allclose(copies[0, :, sample], expected[0], atol=1e-6)
        assert measures[2, 0, sample] == pytest.approx(expected[1], abs=1e-6)
    assert not copies[0, :, 2].any()
    assert not measures[1:, 0, 2].any()


def test_the_kinship_of_residuals():
    cohort = pooled(0, [10, 12], 150, 0.1)
    found = Residuals.of(source_without_error(cohort), np.arange(22)).kinship
    np.testing.assert_allclose(
        found, twin.kinship(cohort["call_genotype"].values.sum(2)), atol=1e-5
    )


def test_frequencies_are_a_weighted_regression_whose_slopes_are_shrunk():
    cohort, rng = pooled(1, [150, 250], 300, 0.1), np.random.default_rng(1)
    column, weights = (cohort["site"].values == "site0")[:, None], rng.uniform(0.5, 1, 400)
    design = Design.of(weights, np.ones(400), column)
    fit = regress(source_without_error(cohort), design, False)
    plain = twin.least_squares(cohort["call_genotype"].values.sum(2), column, weights)
    shrinkage = fit.leverage[1] / fit.leverage[0]
    assert 0.95 < shrinkage < 1
    found = fit.means[:, 1:] + fit.slopes[:, 1] @ design.ancestry.T / shrinkage
    np.testing.assert_allclose(found, plain, atol=1e-5)


def test_components_are_those_of_a_full_eigendecomposition():
    rng = np.random.default_rng(2)
    planted, noise = rng.normal(size=(300, 3)) * [0.2, 0.15, 0.1], rng.normal(0, 0.007, (300, 300))
    kinship = (planted @ planted.T + noise + noise.T).astype(np.float32)
    found = principal_components(kinship, np.ones(300), np.full(300, 0.1), None, 0)
    values, vectors = np.linalg.eigh(kinship)
    np.testing.assert_allclose(
        found @ found.T, vectors[:, -3:] * values[-3:] @ vectors[:, -3:].T, atol=1e-4
    )
    assert (
        principal_components(
            (noise + noise.T).astype(np.float32), np.ones(300), np.full(300, 0.1), None, 0
        ).size
        == 0
    )


def test_weights_near_those_of_least_variance():
    links = np.zeros((100, 100), np.float32)
    links[:40, :40], links[40:70, 40:70] = 0.25, 0.125
    np.fill_diagonal(links, 0)
    best = np.linalg.solve(2 * links + np.eye(100), np.ones(100))
    np.testing.assert_allclose(family_weights(links), best, rtol=1e-4)


def test_deficits_are_believed_as_far_as_they_go_beyond_their_errors():
    rng = np.random.default_rng(3)
    se, noise, truth = np.full(2000, 0.05), rng.normal(0, 0.05, 2000), rng.choice([0, 0.2], 2000)
    assert not Deficits(noise, se).shrunk().any()
    found = Deficits(truth + noise, se).shrunk()
    assert np.std(found - truth) < 0.6 * noise.std()
    assert found.mean() == pytest.approx(truth.mean(), abs=0.005)
