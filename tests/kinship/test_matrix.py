import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import kinxr
from tests.builders import cohort_of, random_calls
from tests.twins import kinship as twin

NAMES = st.sampled_from(list(twin.KAPPAS))


@given(
    st.integers(0, 1000), NAMES, NAMES, st.sampled_from([0, 0.005, 0.2]), st.sampled_from([0, 0.7])
)
def test_matrix_equals_the_twin(seed, numerator, denominator, error, missing):
    calls = random_calls(seed, n_variants=8, n_samples=20, most_alleles=3, missing=missing)
    cohort, expected = cohort_of(calls), twin.Cohort(calls, error)
    matrix = cohort.kin.log_lr(
        f"{numerator}/{denominator}", cohort.kin.model(error=error)
    ).compute()
    np.testing.assert_allclose(matrix, expected.matrix(numerator, denominator), atol=1e-6)
    assert matrix["n_loci"].values.tolist() == [
        [expected.counts(i, j)[0] for j in range(20)] for i in range(20)
    ]


@pytest.mark.parametrize("error", [0, 0.01])
def test_mixtures_are_of_whole_genomes(error):
    calls = random_calls(1)
    cohort = cohort_of(calls)
    matrix = cohort.kin.log_lr("1*mz + 3*po / FS+U", cohort.kin.model(error=error))
    expected = twin.Cohort(calls, error).matrix({"MZ": 0.25, "PO": 0.75}, {"FS": 0.5, "U": 0.5})
    np.testing.assert_allclose(matrix, expected, atol=1e-6)


def test_mixture_components_far_apart_do_not_overflow():
    cohort = kinxr.simulate_cohort(40, 6000, kin={"MZ": 1}).compute()
    model = cohort.kin.model()
    mixed, *parts = (cohort.kin.log_lr(test, model).values for test in ("MZ+HS/U", "MZ/U", "HS/U"))
    assert np.ptp(parts[0] - parts[1]) > 10_000
    np.testing.assert_allclose(mixed, np.logaddexp(*parts) - np.log(2), atol=1e-3)


@pytest.mark.parametrize("form", ["array", "frame", "lazy"])
def test_kappas_by_locus(form):
    calls = random_calls(2)
    cohort, kappas = cohort_of(calls), np.random.default_rng(0).dirichlet([1, 1, 1], len(calls))
    labelled = xr.DataArray(
        kappas, {"variants": cohort["variant_id"].values}, ("variants", "copies")
    )[::-1]
    given = {"array": kappas, "frame": labelled.to_pandas(), "lazy": labelled.chunk(variants=5)}[
        form
    ]
    matrix = cohort.kin.log_lr("own/HS", cohort.kin.model(relationships={"OWN": given}))
    np.testing.assert_allclose(matrix, twin.Cohort(calls).matrix(kappas.tolist(), "HS"), atol=1e-6)


def test_two_cohorts_align_by_locus_and_allele_label():
    calls = random_calls(3, n_samples=40)
    whole = cohort_of(calls)
    model = whole.kin.model()
    labels = whole["variant_allele"].values
    used = (labels != "").sum(axis=1)
    flipped = np.where(calls >= 0, used[:, None, None] - 1 - calls, calls)
    reversed_labels = [[*row[:n][::-1], *row[n:]] for row, n in zip(labels, used, strict=True)]
    other = cohort_of(flipped, reversed_labels).isel(
        samples=slice(25, None), variants=[7, 2, 9, 0, 5, 11]
    )
    matrix = whole.isel(samples=slice(25)).kin.log_lr(
        "FS/U", model, against=other.chunk(variants=4)
    )
    expected = whole.isel(variants=[0, 2, 5, 7, 9, 11]).kin.log_lr("FS/U", model)[:25, 25:]
    xr.testing.assert_equal(matrix, expected)


def test_a_subset_keeps_the_frequencies_of_its_model():
    cohort = cohort_of(random_calls(4))
    model = cohort.kin.model()
    subset = cohort.isel(samples=[5, 2], variants=slice(None, None, -1))
    expected = cohort.kin.log_lr("HS/U", model)[[5, 2], [5, 2]]
    xr.testing.assert_allclose(subset.kin.log_lr("HS/U", model), expected, atol=1e-6)
    shuffled = model.isel(variants=np.random.default_rng(0).permutation(12))
    xr.testing.assert_allclose(subset.kin.log_lr("HS/U", shuffled), expected, atol=1e-6)


def test_populations_have_their_own_frequencies_and_are_not_compared():
    calls = random_calls(5, n_samples=44)
    cohort = cohort_of(calls, site=["n", "s"] * 22)
    matrix = cohort.kin.log_lr("PO/U", cohort.kin.model(population="site")).values
    for first in (0, 1):
        expected = twin.Cohort(calls[:, first::2]).matrix("PO", "U")
        np.testing.assert_allclose(matrix[first::2, first::2], expected, atol=1e-6)
    assert np.isnan(matrix[::2, 1::2]).all()


def test_building_computes_nothing_and_chunks_change_nothing(no_computing, tmp_path):
    cohort = cohort_of(random_calls(6, n_variants=90, n_samples=70))
    expected = cohort.kin.log_lr("HS/U", cohort.kin.model()).compute()
    chunked = cohort.chunk(variants=17, samples=23, ploidy=1)
    with no_computing(), dask.config.set({"kinxr.tile_edge": 33, "kinxr.block_loci": 10}):
        model = chunked.kin.model()
        matrix = chunked.kin.log_lr("HS/U", model)
        chunked.kin.contributions("HS/U", model, [("s0", "s1")])
    assert matrix.data.numblocks == (3, 3)
    kinxr.save(matrix, tmp_path / "m.zarr")
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "m.zarr")["HS_U"], expected)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("HS", "NUMERATOR/DENOMINATOR"),
        ("HS/UU", "no relationship 'UU'.*Did you mean 'U'"),
        ("HS+/U", "Write a hypothesis like"),
        ("0.3*HS+FS/U", "every relationship or to none"),
        ("HS+hs/U", "twice"),
    ],
)
def test_bad_tests_are_named(test, message):
    cohort = cohort_of(random_calls(7))
    with pytest.raises(kinxr.KinxrError, match=message):
        cohort.kin.log_lr(test, cohort.kin.model())


def test_sample_columns_follow_and_the_diagonal_can_be_masked():
    stage = np.array(["adult", "fry", "fry"] * 8, object)
    cohort = cohort_of(random_calls(0), stage=stage)
    model = cohort.kin.model()
    whole = cohort.kin.log_lr("PO/U", model)
    masked = cohort.kin.log_lr("PO/U", model, diagonal=False)
    assert np.array_equal(np.isnan(masked), np.eye(24))
    assert masked.fillna(whole).equals(whole)
    assert whole["stage_0"].values.tolist() == whole["stage_1"].values.tolist() == stage.tolist()
    adults = whole.groupby("stage_0").mean().sel(stage_0="adult")
    assert adults.values == pytest.approx(whole.values[::3].mean(axis=0))
    assert "PO/U" in whole.attrs["long_name"]
    for options in ({"between": ("stage=adult", np.ones(24, bool))}, {"against": cohort}):
        part = cohort.kin.log_lr("PO/U", model, diagonal=False, **options)
        assert np.array_equal(np.isnan(part), part["samples_0"] == part["samples_1"])
