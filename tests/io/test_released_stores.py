"""The stores of format 1, as the first release wrote them."""

import shutil

import numpy as np
import pytest
import xarray as xr

import kinxr
from kinxr.io.store import read_store


@pytest.fixture(scope="module")
def stores(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("version1")
    shutil.unpack_archive(data / "stores/version1.tar.gz", folder, filter="data")
    return folder


def test_every_array_opens_as_it_was_written(stores):
    paths = sorted(stores.iterdir())
    assert len(paths) == 8
    for path in paths:
        written = xr.open_zarr(path, mask_and_scale=False).load()
        is_model, is_cohort = "model" in path.name, path.suffix == ".vcz"
        read = kinxr.open_model if is_model else kinxr.open_dataset if is_cohort else read_store
        opened = read(path).load()
        for name, variable in written.variables.items():
            np.testing.assert_array_equal(opened[name].values, variable.values, err_msg=name)
        assert (written.attrs | {"format": ""}).items() <= (opened.attrs | {"format": ""}).items()


def test_the_matrix_and_pairs_are_computed_again(stores):
    cohort, model = (
        kinxr.open_dataset(stores / "cohort.vcz"),
        kinxr.open_model(stores / "model.zarr"),
    )
    matrix, pairs = (xr.open_zarr(stores / name) for name in ("matrix.zarr", "pairs.zarr"))
    for own in (model, cohort.kin.model(error=0.01)):
        scores = cohort.kin.log_lr("HS/U", own)
        np.testing.assert_allclose(scores, matrix["HS_U"], rtol=1e-6, atol=1e-6)
        np.testing.assert_array_equal(scores["n_loci"], matrix["n_loci"])
    found = cohort.kin.pairs("PO/U", model, threshold=0)
    for name in ("sample_0", "sample_1", "n_loci", "n_incompatible"):
        assert found[name].values.tolist() == pairs[name].values.tolist()
    for name in ("PO_U", "p_unrelated"):
        np.testing.assert_allclose(found[name], pairs[name], rtol=1e-6)


@pytest.mark.parametrize(
    ("cohort", "model", "options"),
    [
        ("likelihoods.vcz", "likelihood_model.zarr", {}),
        (
            "cohort.vcz",
            "model_by_stage.zarr",
            {"population": "stage", "error": kinxr.HetMiscall(0.02)},
        ),
    ],
)
def test_the_other_models_score_as_new_ones_do(cohort, model, options, stores):
    cohort = kinxr.open_dataset(stores / cohort)
    old, new = (
        cohort.kin.log_lr("FS/U", own)
        for own in (kinxr.open_model(stores / model), cohort.kin.model(**options))
    )
    np.testing.assert_allclose(old, new, rtol=1e-6, atol=1e-6)


def test_the_scan_still_makes_a_table(stores):
    scan = read_store(stores / "scan.zarr")
    table = kinxr.scan_table(scan)
    for name in ("n", "beta", "se", "p"):
        np.testing.assert_array_equal(table[name], scan[name])


def test_one_can_be_appended_to(stores, tmp_path):
    store = shutil.copytree(stores / "cohort.vcz", tmp_path / "cohort.vcz")
    old = kinxr.open_dataset(store).load()
    batch = old.isel(samples=[0, 1]).assign(sample_id=("samples", ["x", "y"]))
    grown = kinxr.append(store, batch).load()
    xr.testing.assert_equal(grown.isel(samples=slice(-2))[list(old.variables)], old)
    np.testing.assert_array_equal(grown["call_genotype"][:, -2:], batch["call_genotype"])


def test_the_store_of_likelihoods_keeps_its_other_arrays_when_appended_to(stores, tmp_path):
    store = shutil.copytree(stores / "likelihoods.vcz", tmp_path / "reads.vcz")
    old = kinxr.open_dataset(store).load()
    new = old.isel(samples=[3, 1]).assign(sample_id=("samples", ["a", "b"]))
    with pytest.raises(kinxr.KinxrError, match="would lose true_copies"):
        kinxr.append(store, new.isel(variants=slice(None, None, -1)))
    joined = kinxr.append(store, new)
    for name in ("true_copies", "call_genotype_likelihood"):
        np.testing.assert_array_equal(joined[name], np.hstack([old[name], new[name]]))
