"""The likelihood at chosen parameters: grids, labels, laziness and the far tails."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import kinxr
from kinxr.association import FAMILIES
from kinxr.association.families import BY_NAME
from tests.association import twins
from tests.association.twins import cohort_of, scan, study

BETAS = xr.DataArray([-0.5, 0.0, 0.7], coords={"beta": [-0.5, 0.0, 0.7]})
ADDITIVE = np.array([[0, 1, 2]])


def slow_logliks(cohort, family, variant, point, codes=ADDITIVE):
    weights = cohort.call_genotype_probability.values[variant]
    return twins.sample_logliks(point, family, cohort.y.values, cohort.x.values, weights, codes)


@pytest.mark.parametrize("family", FAMILIES)
def test_parameters_broadcast_by_dimension(family):
    # As many betas as variants, so that a grid could pass for one beta each.
    cohort = study(1, family, n=40, n_variants=3)
    slopes = xr.DataArray([0.0, 0.1], dims="slope")
    intercepts = xr.DataArray([0.3, 0.2, 0.1], coords={"variants": ["v2", "v1", "v0"]})
    sigmas = BETAS + 3 if family == "normal" else None
    found = cohort.kin.mixture_loglik(
        "y", covariates="x", family=family, beta=BETAS, intercept=intercepts, sigma=sigmas,
        gamma={"x": slopes},
    ).compute()  # fmt: skip
    assert found.dims == ("variants", "slope", "beta", "samples")
    for variant, slope, place in np.ndindex(3, 2, 3):
        beta = BETAS.values[place]
        point = [0.1 * (variant + 1), 0.1 * slope, beta, beta + 3]
        expected = slow_logliks(cohort, family, variant, point)
        assert_allclose(found[variant, slope].sel(beta=beta), expected)


def test_every_term_of_a_grid_is_that_of_its_points_however_it_is_cut(monkeypatch):
    cohort = study(2, n=30)
    cohort.call_genotype_probability[1, :5] = np.nan
    monkeypatch.setattr("kinxr.association.surfaces.result_room", lambda: 1600)
    terms = cohort.chunk(variants=2).kin.mixture_terms("y", beta=BETAS, sigma=2)
    assert terms.chunksizes["beta"] == (2, 1)
    assert "beta" not in terms.weight.dims
    for beta in BETAS.values:
        alone = cohort.kin.mixture_terms("y", beta=beta, sigma=2)
        xr.testing.assert_identical(terms.sel(beta=beta, drop=True).compute(), alone.compute())


def test_a_grid_of_effects_for_each_state():
    cohort = study(3, n=30, n_variants=1)
    effects = xr.DataArray([[0.5, 2.0], [0.1, 1.0]], {"states": [2, 1]}, ("states", "trial"))
    found = cohort.kin.mixture_loglik("y", coding="genotypic", beta=effects, sigma=9)
    for trial, pair in enumerate([(0.1, 0.5), (1.0, 2.0)]):
        expected = slow_logliks(cohort, "normal", 0, [0, 0, *pair, 9], np.eye(3)[1:])
        assert_allclose(found[0, trial], expected)


def test_lazy_parameters_stay_lazy():
    cohort, reads = study(4), []

    def counted(block):
        reads.append(block.shape)
        return block

    values = cohort.call_genotype_probability.chunk(variants=2)
    watched = values.copy(data=values.data.map_blocks(counted, meta=values.data._meta))
    cohort = cohort.assign(call_genotype_probability=watched)
    fit = cohort.kin.associate("y", covariates="x").isel(variants=[2, 0, 1])
    steps = xr.DataArray(da.arange(-1, 2).map_blocks(counted, meta=np.empty(0, int)), dims="step")
    given = {"beta": fit.beta + steps * fit.se, "gamma": fit.gamma, "intercept": fit.intercept}
    sigma = fit.sigma.sortby("variants").data
    first, second = (
        cohort.kin.mixture_loglik("y", covariates="x", sigma=sigma, **given) for _ in range(2)
    )
    assert not reads
    assert first.data.name == second.data.name
    totals = first.sum("samples").compute()
    assert (totals.argmax("step") == 1).all()
    assert_allclose(totals.isel(step=1), fit.loglik.sortby("variants"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"beta": np.linspace(0, 1, 5)}, "A grid is a DataArray"),
        ({"beta": xr.DataArray([0, 1], dims="variants")}, "for each of the 3"),
        ({"beta": xr.DataArray([0, 1], dims="samples")}, "cannot vary along samples"),
        ({"beta": BETAS, "intercept": BETAS[:2]}, "must agree"),
        ({"beta": BETAS[:2], "coding": "genotypic"}, "dimension named states"),
        ({"beta": BETAS[:2].rename(beta="states"), "coding": "genotypic"}, "the states 1, 2"),
        ({"gamma": BETAS, "covariates": "x"}, "dimension named covariates"),
        ({"sigma": BETAS}, "must be positive"),
        ({"sigma": BETAS.chunk()}, "must be positive"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(given, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        study(5, n=20).kin.mixture_loglik("y", **({"sigma": 1} | given)).compute()


def test_an_option_of_scans_alone_is_refused():
    with pytest.raises(TypeError, match="score_only"):
        study(5, n=20).kin.mixture_terms("y", sigma=1, score_only=True)


@pytest.mark.parametrize(("intercept", "beta"), [(-400, 398), (299, -301), (-2000, 999), (0, 250)])
def test_extreme_parameters_that_cancel_are_exact(intercept, beta):
    weights, y = np.array([[0.2, 0.5, 0.3], [0.1, 0.8, 0.1]]), np.array([[1], [0]])
    cohort, linear = cohort_of([weights], y=y[:, 0]), intercept + beta * np.arange(3.0)
    densities = {
        "binary": special.log_expit((2 * y - 1) * linear),
        "count": y * linear - np.exp(linear),
    }
    for family, density in densities.items():
        terms = cohort.kin.mixture_terms("y", family=family, intercept=intercept, beta=beta)
        assert_allclose(terms.loglik[0], special.logsumexp(density, 1, weights), atol=1e-12)
        shares = special.softmax(density + np.log(weights), axis=1)
        assert_allclose(terms.responsibility[0], shares, atol=1e-12)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_describes_its_distribution(name):
    family, linear = BY_NAME[name], np.array([-1.0, 0.4])
    distribution = {
        "normal": stats.norm,
        "binary": lambda linear: stats.bernoulli(special.expit(linear)),
        "count": lambda linear: stats.poisson(np.exp(linear)),
    }[name]
    variance, slope = family.variance(linear)
    assert_allclose(family.link(distribution(0.4).mean()), 0.4)
    assert_allclose(variance, distribution(linear).var())
    expected = twins.slopes(lambda moved: distribution(moved).var().sum(), linear)
    assert_allclose(slope, expected, atol=1e-7)


def test_every_variable_has_a_long_name(tmp_path):
    cohort = kinxr.simulate_sequencing(60, 3)
    cohort = cohort.assign(y=cohort.ancestry**2, z=cohort.ancestry**3)
    several = scan(cohort, ["y", "z"], covariates="ancestry", coding="genotypic")
    for result in (
        several,
        kinxr.genomic_inflation(several).to_dataset(),
        cohort.kin.write_scan("y", tmp_path / "scan.csv"),
        cohort.kin.mixture_terms("y", sigma=1),
        cohort.kin.mixture_loglik("y", sigma=1).to_dataset(),
        cohort.kin.likelihood_profile("y", "snp0", beta=[0]).to_dataset(),
    ):
        assert [
            name for name, own in result.variables.items() if "long_name" not in own.attrs
        ] == []
