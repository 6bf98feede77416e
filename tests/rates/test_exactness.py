"""Every method against a twin that lists every genotype of a few loci."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import kinxr
from tests.builders import cohort_of, frequency_frame, model_of
from tests.twins import rates as twin
from tests.twins.inheritance import PEDIGREES
from tests.twins.kinship import Locus

FREQUENCIES = [[0.5, 0.5], [0.5, 0.5], [0.2, 0.8], [0.35, 0.65]]
CM = [0, 12, 15, 60]
CASES = [
    # numerator, denominator, truth, linked, assumed error, true error
    ("PO", "U", "U", False, 0.01, 0.01),
    ("PO", "U", "FS", False, 0.005, 0.05),
    ("HS", "U", "HAN", True, 0.01, 0.01),
    ("FS", "HS", "FC", True, 0.01, 0.1),
    ("PO", "U", "FS", True, 0, 0),
    ("FS", "PO", "HS", False, 0, 0.02),
    ("MZ", "PO", "FS", True, 0, 0.02),
]


def loci_with(error, frequencies=FREQUENCIES):
    return [Locus(dict(enumerate(own)), error) for own in frequencies]


def expected_rates(case):
    """Thresholds that include ties, and the exact FPR and FNR at each."""
    numerator, denominator, truth, linked, assumed, actual = case
    gaps = np.diff(CM) if linked else None
    false, true = (
        twin.distribution(
            loci_with(assumed),
            numerator,
            denominator,
            name,
            gaps if name in PEDIGREES else None,
            loci_with(actual),
        )
        for name in (truth, numerator)
    )
    values = np.unique([value for value, _ in false if np.isfinite(value)])
    thresholds = [*values[[0, len(values) // 3, -len(values) // 4, -2]], 0.0, 0.3]
    return (
        thresholds,
        [twin.above(false, c) for c in thresholds],
        [twin.not_above(true, c) for c in thresholds],
    )


@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_method_agrees_with_enumeration(case):
    numerator, denominator, truth, linked, assumed, actual = case
    thresholds, fpr, fnr = expected_rates(case)
    model = model_of(FREQUENCIES, CM, error=assumed)
    options = {
        "thresholds": thresholds,
        "truth": truth,
        "unlinked": not linked,
        "true_error": actual,
    }
    exact = model.kin.error_rates(f"{numerator}/{denominator}", **options).compute()
    assert set(exact["fpr_method"].values) == {"exact"}
    np.testing.assert_allclose([exact["fpr"], exact["fnr"]], [fpr, fnr], rtol=1e-9, atol=1e-14)
    for method in ({"method": "importance"}, {"method": "vanilla"}, {"proposal": "FS"}):
        rates = model.kin.error_rates(f"{numerator}/{denominator}", **options, **method).compute()
        for name, expected in (("fpr", np.array(fpr)), ("fnr", np.array(fnr))):
            status, estimate = rates[f"{name}_status"].values, rates[name].values
            allowed = 4 * rates[f"{name}_se"].values + 1e-12
            assert (np.abs(estimate - expected) <= allowed)[status == "ok"].all()
            assert (expected <= 2 * estimate + 1e-14)[status == "upper bound"].all()
            assert (status == "ok").sum() >= 3


@pytest.mark.parametrize("case", CASES[:5], ids=str)
def test_convolution_agrees_with_enumeration_between_the_values(case):
    numerator, denominator, truth, linked, assumed, actual = case
    model = model_of([*FREQUENCIES, [0.1, 0.3, 0.6]] * 2, np.arange(10) * 9.0, error=assumed)
    options = {
        "thresholds": [-2.05, 0.1, 1.05],
        "truth": truth,
        "unlinked": not linked,
        "true_error": actual,
    }
    exact, convolved = (
        model.kin.error_rates(f"{numerator}/{denominator}", **options, method=method).compute()
        for method in ("exact", "convolution")
    )
    for rate in ("fpr", "fnr"):
        np.testing.assert_allclose(convolved[rate], exact[rate], rtol=0.015)


def test_the_saddlepoint_approaches_enumeration_as_loci_are_added():
    model = model_of([[0.5, 0.5], [0.3, 0.7]] * 9)
    exact, saddle = (
        model.kin.error_rates("FS/U", thresholds=[-3, 0, 3], unlinked=True, method=method).compute()
        for method in ("exact", "saddlepoint")
    )
    np.testing.assert_allclose(
        [saddle["fpr"], saddle["fnr"]], [exact["fpr"], exact["fnr"]], rtol=0.03
    )


def test_ties_are_not_positives_among_many_identical_loci():
    # Without error at frequency 1/2, a parent's Λ is log 2 for each shared homozygote.
    n, matches = 60, np.array([10, 15, 30])
    rates = model_of([[0.5, 0.5]] * n, error=0).kin.error_rates(
        "PO/U", thresholds=matches * np.log(2)
    )
    np.testing.assert_allclose(rates["fnr"], stats.binom.cdf(matches, n, 1 / 4))
    np.testing.assert_allclose(rates["fpr"], (7 / 8) ** n * stats.binom.sf(matches, n, 1 / 7))


def test_mixtures_as_tests_and_as_truths():
    mixture = {"FS": 0.25, "HS": 0.75}
    listed = {
        name: twin.distribution(loci_with(0.005), mixture, "U", name) for name in ("U", "FS", "HS")
    }
    model = model_of(FREQUENCIES)
    rates = model.kin.error_rates("1*FS+3*HS/U", thresholds=1.0, unlinked=True).compute()
    assert abs(rates["fpr"] - twin.above(listed["U"], 1.0)) < 4 * rates["fpr_se"]
    fnr = sum(weight * twin.not_above(listed[name], 1.0) for name, weight in mixture.items())
    assert abs(rates["fnr"] - fnr) < 4 * rates["fnr_se"]
    parts = model.kin.error_rates("PO/U", thresholds=1.0, truth=["FS", "HS", "1*FS+3*HS"])[
        "fpr"
    ].values
    assert parts[2] == pytest.approx(0.25 * parts[0] + 0.75 * parts[1])


@pytest.mark.parametrize("method", ["auto", "importance", "vanilla"])
def test_rates_average_over_the_cohorts_own_missing_calls(method):
    called = np.array(
        [[1, 1, 1, 1], [1, 1, 1, 1], [1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 0]], dtype=bool
    )
    cohort = cohort_of(np.where(called.T[:, :, None], [0, 1], -1))
    model = cohort.kin.model(frequencies=frequency_frame(FREQUENCIES))
    rates = model.kin.error_rates("PO/U", thresholds=-0.5, method=method).compute()
    shared = [
        np.array(loci_with(0.005))[called[i] & called[j]].tolist()
        for i in range(5)
        for j in range(i)
    ]
    above = [
        [twin.above(twin.distribution(own, "PO", "U", name), -0.5) if own else 0 for own in shared]
        for name in ("U", "PO")
    ]
    assert abs(rates["fpr"] - np.mean(above[0])) <= 4 * rates["fpr_se"] + 1e-12
    assert abs(rates["fnr"] - 1 + np.mean(above[1])) <= 4 * rates["fnr_se"] + 1e-12


def test_a_summary_of_many_samples_stands_for_all_their_pairs():
    cohort = kinxr.simulate_cohort(400, 120, kin={}).compute()
    rng = np.random.default_rng(0)
    lost = rng.random((120, 400)) < rng.beta(0.5, 3, 400)
    cohort["call_genotype"].values[lost] = -1
    model = cohort.kin.model(frequencies=cohort).compute()
    ours = model.kin.error_rates("FS/U", thresholds=2, unlinked=True).compute()
    pairs = [rng.choice(400, 2, replace=False) for _ in range(150)]
    each = [
        model.isel(variants=~lost[:, pair].any(axis=1))
        .kin.error_rates("FS/U", thresholds=2, unlinked=True, complete=True, method="saddlepoint")[
            "fnr"
        ]
        .values[0]
        for pair in pairs
    ]
    assert abs(ours["fnr"] - np.mean(each)) < 3 * stats.sem(each)
    assert (
        ours["fnr"]
        > 2 * model.kin.error_rates("FS/U", thresholds=2, unlinked=True, complete=True)["fnr"]
    )


@given(
    st.integers(0, 1000),
    st.integers(15, 200),
    st.sampled_from(["PO/U", "HS/U", "FS/HS"]),
    st.booleans(),
)
def test_rates_are_monotone_and_obey_markov(seed, n_loci, test, unlinked):
    frequencies = np.random.default_rng(seed).dirichlet([1, 1], n_loci)
    thresholds = np.linspace(-12, 12, 9)
    rates = (
        model_of(frequencies)
        .kin.error_rates(test, thresholds=thresholds, unlinked=unlinked)
        .compute()
    )
    assert (np.diff(rates["fpr"]) <= 1e-7).all()
    assert (np.diff(rates["fnr"]) >= -1e-7).all()
    if unlinked:
        assert (rates["log_fpr"] <= -thresholds + 1e-3).all()
        assert (rates["log_fnr"] <= thresholds + 1e-3).all()
