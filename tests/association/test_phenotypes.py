"""Traits and covariates as users write them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kinxr
from tests.association.twins import scan, study


@pytest.mark.parametrize(
    ("control", "case", "missing", "options"),
    [
        (0, 1, -9, {}),
        (1, 2, -9, {}),
        (1, 2, np.nan, {}),
        (1, 2, 0, {"family": "binary"}),
        (2, 1, -9, {"case": 1}),
        ("control", "case", "", {}),
        ("unaffected", "Affected", "NA", {}),
        ("healthy", "asthma", "-9", {}),
        ("FALSE", "TRUE", ".", {}),
        ("survived", "died", "", {"case": "died"}),
    ],
)
def test_case_codings(control, case, missing, options, caplog):
    cohort = study(1, "binary")
    expected = scan(cohort.isel(samples=slice(5, None)))
    coded = np.where(np.arange(200) < 5, missing, np.where(cohort.y, case, control))
    fit = scan(cohort.assign(y=("samples", coded)), **options)
    assert_allclose(fit.beta, expected.beta)
    assert (fit.attrs["family"], fit.attrs["dropped_samples"]) == ("binary", 5)
    assert "Dropped 5 samples of 200" in caplog.text


def test_minus_nine_is_missing_only_where_it_cannot_be_a_measurement():
    cohort = study(2)
    cohort["x"][:3] = -9
    assert (scan(cohort, covariates="x").n == 197).all()
    cohort["y"] = ("samples", np.arange(200) % 41 - 20)
    assert (scan(cohort).n == 200).all()


def test_numbered_categories_equal_named_ones():
    cohort = study(3)
    cohort["batch"] = ("samples", np.arange(200) % 3)
    cohort["site"] = ("samples", np.array(["a", "B", "c", "A ", "b", "c"])[np.arange(200) % 6])
    assert_allclose(scan(cohort, categorical="batch").beta, scan(cohort, covariates="site").beta)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": lambda c: 0 * c.x + 3}, {}, "trait y is constant"),
        ({"y": lambda c: c.x * np.nan}, {}, "No sample is left"),
        ({"z": lambda c: 2 * c.x + 1}, {"covariates": ["x", "z"]}, "z is collinear with x"),
        ({"z": lambda c: 0 * c.x + 0.1}, {"covariates": ["x", "z"]}, "covariate z is constant"),
        ({}, {"covariates": ["y"]}, "predict y perfectly"),
        ({"y": lambda c: c.x > 5}, {"covariates": "x"}, "predict y perfectly"),
        ({}, {"covariates": "sample_id"}, "200 categories"),
        ({}, {"covariates": "xx"}, "no column 'xx'"),
        ({"y": ("samples", np.arange(200) % 3)}, {}, "values 0, 1 and 2"),
        ({"y": ("samples", ["<5", *map(str, range(199))])}, {}, "s0 has y = <5"),
        ({"y": ("samples", [np.inf, *range(199)])}, {}, "s0 .* not finite"),
        ({"y": ("samples", list("abcd") * 50)}, {}, "4 values"),
        ({}, {"family": "count"}, "not a count"),
        ({}, {"family": "gamma"}, "no family"),
        ({}, {"coding": [0, 1]}, "each of the 3 states"),
        ({}, {"sigma": 0}, "sigma must be positive"),
    ],
)
def test_faults_are_named(columns, options, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        kinxr.associate(study(4).assign(columns), "y", **options)
