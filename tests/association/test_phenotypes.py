"""Traits and covariates as users write them."""

import numpy as np
import pytest
import xarray as xr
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


class TestArrays:
    @pytest.fixture
    def cohort(self):
        cohort, random = study(8, n=60), np.random.default_rng(8)
        columns = {"PC1": random.normal(size=60), "PC2": random.normal(size=60)}
        columns |= {"site": random.integers(3, size=60), "diet": random.choice(["a", "b"], 60)}
        return cohort.assign({name: ("samples", own) for name, own in columns.items()})

    def labelled(self, cohort, name):
        """Some columns with their samples' ids, in reverse."""
        values = cohort[name] if isinstance(name, str) else cohort[name].to_dataarray("pc")
        return values.assign_coords(samples=cohort.sample_id.values).isel(
            samples=slice(None, None, -1)
        )

    def test_every_function_joins_them_by_label(self, cohort, tmp_path):
        y, pcs, site = (self.labelled(cohort, own) for own in ("y", ["PC1", "PC2"], "site"))
        bare = cohort.drop_vars(["y", "PC1", "PC2", "site"])
        for function in (
            kinxr.associate,
            lambda *given, **options: kinxr.mixture_terms(*given, sigma=2, gamma=0.3, **options),
            lambda *given, **options: kinxr.likelihood_profile(*given, "v0", beta=[1], **options),
            lambda *given, **options: kinxr.write_scan(
                *given, tmp_path / "scan.csv", overwrite=True, **options
            ),
        ):
            expected = function(cohort, "y", covariates=["x", "PC1", "PC2"], categorical="site")
            found = function(bare, y, covariates=["x", pcs.chunk(), site], categorical="site")
            xr.testing.assert_identical(found.compute(), expected.compute())

    @pytest.mark.parametrize("name", ["site", "diet"])
    def test_a_sample_that_an_array_lacks_is_dropped(self, cohort, name):
        found = scan(cohort, covariates=self.labelled(cohort, name)[:50])
        xr.testing.assert_equal(found, scan(cohort.isel(samples=slice(10, None)), covariates=name))
        assert found.attrs["dropped_samples"] == 10

    def test_without_labels_they_are_in_the_order_of_the_cohort(self, cohort):
        pcs = xr.DataArray(np.c_[cohort.PC1, cohort.PC2], dims=("samples", "pc"))
        found = scan(cohort, -cohort.y, covariates=pcs)
        assert found.covariates.values.tolist() == ["pc_0", "pc_1"]
        np.testing.assert_allclose(found.beta, -scan(cohort, covariates=["PC1", "PC2"]).beta)

    def test_a_second_dimension_holds_several_traits(self, cohort):
        found = scan(cohort, self.labelled(cohort, ["y", "x"]))
        xr.testing.assert_identical(found, scan(cohort, ["y", "x"]))

    def test_those_that_cannot_be_joined_or_told_apart_are_refused(self, cohort):
        x = self.labelled(cohort, "x")
        for covariates, message in [
            (["x", cohort.x**2], "Two different arrays are named x"),
            (cohort.x[:59], "has 59 samples"),
            (x[[0, 0, 1]], "repeats samples: s59"),
            (x.assign_coords(samples=range(60)), "none of the cohort's samples"),
            (x.rename(samples="people"), "needs the dimension samples"),
            ([x.values], "not ndarray"),
            (2 * cohort[["x"]], "not Dataset"),
        ]:
            with pytest.raises(kinxr.KinxrError, match=message):
                scan(cohort, covariates=covariates)
