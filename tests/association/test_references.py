"""Agreement with worked examples and with other programs."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import kinxr
from tests.association.twins import cohort_of, draw_trait, scan


def test_one_uncertain_call_is_a_mixture_and_not_its_dosage():
    cohort = cohort_of([[[0.2, 0.5, 0.3]]], y=[1.0])
    for method, expected in [("mixture", 0.3205), ("dosage", 0.3970)]:
        loglik = cohort.kin.mixture_loglik("y", beta=1.0, sigma=1.0, method=method)
        assert loglik.dims == ("variants", "samples")
        assert np.exp(loglik.values[0, 0]) == pytest.approx(expected, abs=5e-5)


def test_a_covariate_changes_the_weight():
    carrier = np.arange(400) % 2
    likelihoods = np.eye(2)[carrier]
    likelihoods[:2] = 0.5
    cohort = cohort_of([likelihoods], "likelihood", y=np.ones(400), c=carrier)
    for covariates, expected in [(["c"], 0.3989), ([], 0.3205)]:
        loglik = cohort.kin.mixture_loglik("y", beta=1, sigma=1, covariates=covariates)
        assert np.exp(loglik.values[0, 1]) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("method", "beta", "se"), [("mixture", 0.365, 0.823), ("hard-call", 0.500, 0.707)]
)
def test_two_people(method, beta, se):
    cohort = cohort_of([[[0.5, 0.5], [0, 1]]], y=[1.0, 0.0])
    fit = scan(cohort, intercept=0, sigma=1, method=method).isel(variants=0)
    assert (fit.beta, fit.se) == pytest.approx((beta, se), abs=5e-4)
    assert (fit.status, fit.intercept, fit.sigma) == ("ok", 0, 1)


@pytest.mark.parametrize(
    ("cross", "traits", "collinear"),
    [("hyper", ["bp", "bp_high"], "D4Mit164"), ("listeria", ["log_T264", "survived"], "D5M357")],
)
@pytest.mark.parametrize("covariates", [[], ["cov"]])
def test_rqtl(data, cross, traits, collinear, covariates):
    folder = data / "association" / "rqtl"
    cohort = kinxr.open_dataset(
        folder / f"{cross}_probs.csv.gz", samples=folder / f"{cross}_pheno.csv"
    )
    lods = pd.read_csv(folder / "expected" / f"{cross}_lod.csv", index_col="variant")
    lods = lods.drop([collinear] * len(covariates))
    additive = pd.read_csv(folder / "expected" / f"{cross}_additive_scipy.csv")
    free = scan(cohort, traits, covariates=covariates, coding="genotypic")
    fits = scan(cohort, traits, covariates=covariates)
    for trait in traits:
        own = free.sel(traits=trait, variants=list(lods.index))
        expected = lods[f"lod_{trait}" + "_cov" * len(covariates)]
        assert_allclose((own.loglik - own.loglik_null) / np.log(10), expected, rtol=0, atol=1e-5)
        rows = additive[(additive.trait == trait) & (additive.with_cov == len(covariates))]
        own = fits.sel(traits=trait, variants=list(rows.variant))
        for column in ("n", "beta", "se", "loglik", "loglik_null"):
            assert_allclose(own[column], rows[column], rtol=0, atol=1e-5)
    assert (fits.status.sel(variants=collinear) == ("collinear" if covariates else "ok")).all()


def test_cnvassoc(data):
    folder = data / "association" / "cnvassoc"
    cohort = kinxr.open_dataset(folder / "mlpa_probs.csv.gz", samples=folder / "mlpa_pheno.csv")
    groups = pd.read_csv(folder / "expected" / "mlpa_fits.csv").groupby(
        ["variant", "trait", "with_cov", "model"]
    )
    assert len(groups) == 16
    for (variant, trait, with_cov, model), rows in groups:
        coding = "genotypic" if model == "free" else model
        fit = scan(cohort, trait, covariates=["cov"] * with_cov, coding=coding).sel(
            variants=variant
        )
        for row in rows.itertuples():
            if row.term.startswith("state"):
                found = fit.state_mean[int(row.term[5:])], fit.state_mean_se[int(row.term[5:])]
            elif row.term == "cov":
                found = fit.gamma[0], fit.gamma_se[0]
            else:
                found = fit[row.term], fit["se" if row.term == "beta" else f"{row.term}_se"]
            expected = row.estimate, row.se, row.loglik, row.loglik_null
            assert_allclose([*found, fit.loglik, fit.loglik_null], expected, rtol=0, atol=1e-5)


def glm(family, y, design):
    if family == "normal":  # with the maximum-likelihood variance
        scale = sm.OLS(y, design).fit().ssr / len(y)
        return sm.GLM(y, design).fit(scale=scale)
    model = sm.Logit if family == "binary" else sm.Poisson
    return model(y, design).fit(disp=0, tol=1e-12)


@pytest.mark.parametrize("family", ["normal", "binary", "count"])
@pytest.mark.parametrize("coding", ["additive", "dominant", "recessive"])
def test_statsmodels_on_calls_with_some_missing(family, coding):
    random = np.random.default_rng(3)
    calls = (random.random((2, 400, 2)) < 0.4).astype(np.int8)
    age, site = random.normal(50, 10, 400), random.choice(["east", "north", "west"], 400)
    y = draw_trait(random, family, 0.3 * calls[0].sum(axis=1) + (age - 60) / 30)
    calls[1, :30], calls[1, 30, 0] = -1, -1
    cohort = cohort_of(calls, "calls", y=y, age=age, site=site)
    fits = scan(cohort, covariates=["age", "site"], family=family, coding=coding)
    assert list(fits.covariates) == ["age", "site=north", "site=west"]
    for variant, kept in enumerate([slice(None), slice(31, None)]):
        copies = calls[variant].sum(axis=1)
        code = {"additive": copies, "dominant": copies > 0, "recessive": copies > 1}[coding]
        design = np.column_stack([np.ones(400), age, site == "north", site == "west", code])[kept]
        full, null = glm(family, y[kept], design), glm(family, y[kept], design[:, :-1])
        fit = fits.isel(variants=variant)
        assert fit.n == len(design)
        assert_allclose([fit.intercept, *fit.gamma, fit.beta], full.params, rtol=1e-6)
        assert_allclose([fit.intercept_se, *fit.gamma_se, fit.se], full.bse, rtol=1e-5)
        assert_allclose([fit.loglik, fit.loglik_null], [full.llf, null.llf], rtol=1e-10)
        assert_allclose(fit.p_wald, full.pvalues[-1], rtol=1e-4)
        assert_allclose(fit.frequency, copies[kept].mean() / 2)
        if family != "normal":
            link = sm.families.Binomial() if family == "binary" else sm.families.Poisson()
            reduced = sm.GLM(y[kept], design[:, :-1], family=link).fit(tol=1e-12)
            assert_allclose(fit.chi2_score, reduced.score_test(design[:, -1:])[0], rtol=1e-5)


@pytest.mark.parametrize("family", ["normal", "binary", "count"])
def test_dosage_and_hard_call_fits_are_ordinary_regressions(family):
    random = np.random.default_rng(4)
    weights = random.dirichlet([0.5] * 3, 300)
    y = draw_trait(random, family, 0.3 * weights @ [0, 1, 2])
    for method, code in [("dosage", weights @ [0, 1, 2]), ("hard-call", weights.argmax(axis=1))]:
        fit = scan(cohort_of([weights], y=y), family=family, method=method).isel(variants=0)
        expected = glm(family, y, sm.add_constant(code))
        assert_allclose(
            [fit.beta, fit.se, fit.loglik],
            [expected.params[1], expected.bse[1], expected.llf],
            1e-5,
        )
