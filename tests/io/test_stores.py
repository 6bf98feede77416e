"""Zarr stores from any writer, and ``convert``."""

import copy
import json
import shutil

import bio2zarr.vcf
import numpy as np
import pytest
import xarray as xr

import kinxr
from kinxr.cohorts.cohort import as_cohort
from kinxr.io.store import read_store
from tests.builders import cohort_of, random_calls
from tests.io.panels import ids, labelled, random_panel, refusal, two_column, vcf


@pytest.fixture(scope="module")
def panel():
    return random_panel(kind="bases")


@pytest.fixture
def store(saved, panel, tmp_path):
    kinxr.convert(saved(two_column(panel)), tmp_path / "cohort.vcz")
    return tmp_path / "cohort.vcz"


def part(panel, samples=slice(None), loci=slice(None)):
    cut = copy.copy(panel)
    cut.samples, cut.groups, cut.loci = (
        panel.samples[samples],
        panel.groups[samples],
        panel.loci[loci],
    )
    cut.calls = [row[loci] for row in panel.calls[samples]]
    return cut


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_store_from_bio2zarr(saved, panel, tmp_path, no_computing, zarr_format):
    path = tmp_path / "theirs"
    options = {"zarr_format": zarr_format, "variants_chunk_size": 4, "samples_chunk_size": 10}
    bio2zarr.vcf.convert([saved(vcf(panel), "\t", ".vcf")], path, **options)
    with no_computing():
        cohort = kinxr.open_dataset(path)
    assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())
    assert labelled(kinxr.convert(path, tmp_path / "ours")) == panel.expected()


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("labels_as", ["data_vars", "coords"])
def test_store_from_plain_xarray(tmp_path, zarr_format, labels_as):
    calls = np.random.default_rng(0).integers(-1, 2, (3, 5, 2))
    labels = {
        "sample_id": ("samples", np.array(list("abc"), object)),
        "variant_id": ("variants", range(5)),
    }
    dataset = xr.Dataset(**{labels_as: labels})
    dataset["call_genotype"] = (("samples", "variants", "ploidy"), calls)
    encoding = {"call_genotype": {"_FillValue": 0}}
    dataset.to_zarr(tmp_path / "x", zarr_format=zarr_format, consolidated=False, encoding=encoding)
    for cohort in (
        kinxr.open_dataset(tmp_path / "x"),
        kinxr.convert(tmp_path / "x", tmp_path / "y"),
    ):
        np.testing.assert_array_equal(cohort["call_genotype"], calls.transpose(1, 0, 2))
        assert (ids(cohort), ids(cohort, "variant_id")) == (list("abc"), list("01234"))


@pytest.mark.parametrize("with_folder", [False, True])
def test_zipped_store(store, panel, tmp_path, with_folder):
    inside = (tmp_path, store.name) if with_folder else (store,)
    zipped = shutil.make_archive(tmp_path / "packed", "zip", *inside)
    assert labelled(kinxr.open_dataset(zipped)) == panel.expected()


def test_url(saved, panel):
    kinxr.convert(f"file://{saved(two_column(panel))}", "memory://cohort.vcz", overwrite=True)
    assert labelled(kinxr.open_dataset("memory://cohort.vcz")) == panel.expected()


def test_convert_keeps_everything(saved, panel, store):
    assert kinxr.open_dataset(store).equals(kinxr.open_dataset(saved(two_column(panel))))


def test_newer_store_format_is_refused(store):
    attributes = json.loads((store / ".zattrs").read_text())
    attributes["kinxr_store_version"] += 1
    (store / ".zattrs").write_text(json.dumps(attributes))
    assert "Upgrade kinxr" in refusal(store)


@pytest.mark.parametrize("name", ["call_genotype/0.0.0", "sample_id/0", "variant_allele/0.0"])
@pytest.mark.parametrize("damage", ["lost", "cut", "emptied"])
def test_damaged_chunk_is_an_error(store, run, name, damage):
    chunk = store / name
    data = chunk.read_bytes()
    chunk.unlink()
    if damage != "lost":
        chunk.write_bytes(data[: len(data) // 2 * (damage == "cut")])
    assert "damaged" in run("info", store, status=1).stderr


def test_changed_bit_is_an_error(store, run):
    data = bytearray((store / "call_genotype/0.0.0").read_bytes())
    data[-20] ^= 1
    (store / "call_genotype/0.0.0").write_bytes(data)
    assert "damaged" in run("info", store, status=1).stderr


def test_output_is_replaced_only_when_asked(saved, panel, store, run):
    other = saved(two_column(part(panel, slice(5))))
    assert "--overwrite" in run("convert", other, store, status=1).stderr
    run("convert", saved("not genotypes"), store, "--overwrite", status=1)
    assert labelled(kinxr.open_dataset(store)) == panel.expected()
    run("convert", other, store, "--overwrite")
    assert kinxr.open_dataset(store).sizes["samples"] == 5
    assert [path.name for path in store.parent.iterdir()] == [store.name]


def test_store_can_replace_itself(store, panel):
    assert labelled(kinxr.convert(store, store, overwrite=True)) == panel.expected()


def test_overwrite_spares_what_is_no_store(saved, panel, tmp_path, run):
    first, second = (saved(two_column(panel)) for _ in range(2))
    (tmp_path / "thesis.txt").write_text("years of work")
    run("convert", first, tmp_path, "--overwrite", status=1)
    run("convert", first, second, "--overwrite", status=1)  # the store's name was forgotten
    assert (tmp_path / "thesis.txt").exists()
    assert second.read_bytes() == first.read_bytes()


def test_inputs_with_other_loci_are_joined_by_sample_name(saved, panel, tmp_path):
    halves = part(panel, loci=slice(3)), part(panel, slice(None, None, -1), slice(3, None))
    cohort = kinxr.convert(
        [saved(two_column(halves[0])), saved(vcf(halves[1]), "\t")], tmp_path / "c"
    )
    assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())


def test_inputs_with_other_samples_are_joined_by_label(saved, tmp_path):
    panel = random_panel()
    halves = part(panel, slice(3)), part(panel, slice(3, None), slice(None, None, -1))
    cohort = kinxr.convert([saved(two_column(half)) for half in halves], tmp_path / "c")
    assert (ids(cohort), labelled(cohort)) == (panel.samples, panel.expected())


def test_an_input_given_twice_is_refused(saved, panel, tmp_path, run):
    path = saved(two_column(panel))
    assert "count twice" in run("convert", path, path, tmp_path / "c", status=1).stderr


def test_what_is_no_cohort_gets_a_message(tmp_path, saved):
    xr.Dataset({"x": ("n", [1])}).to_zarr(tmp_path / "other", consolidated=False)
    assert "not a usable cohort" in refusal(tmp_path / "other")
    assert "not a Zarr store" in refusal(tmp_path)
    assert "does not exist" in refusal(tmp_path / "absent.csv")
    assert "text" in refusal(saved(bytes(range(256))))
    assert "does not apply" in refusal(tmp_path / "other", id_column=2)
    assert "Expected a path" in refusal(42)


def test_columns_keep_their_order_names_and_attributes(tmp_path):
    names = ["zone", "g/cm", "age", ".zattrs", "Mass", "..", "b"]
    whole = cohort_of(random_calls(0), **{name: np.arange(24.0) for name in names})
    whole["age"].attrs["categorical"] = 1
    kinxr.save(whole.isel(samples=slice(20)), tmp_path / "c.vcz")
    first = kinxr.open_dataset(tmp_path / "c.vcz")
    assert [name for name in first if name in names] == names
    grown = kinxr.append(tmp_path / "c.vcz", whole.isel(samples=slice(20, None))[list(whole)[::-1]])
    assert [name for name in grown if name in names] == names
    xr.testing.assert_identical(as_cohort(grown)[names].drop_attrs(deep=False), whole[names])


def test_a_scan_without_covariates_is_saved(tmp_path):
    scan = kinxr.simulate_sequencing(50, 10).kin.associate("ancestry")
    kinxr.save(scan, tmp_path / "scan.zarr")
    for back in (xr.open_zarr(tmp_path / "scan.zarr"), read_store(tmp_path / "scan.zarr")):
        xr.testing.assert_equal(back, scan)


def test_two_columns_never_share_a_folder(tmp_path):
    cohort = cohort_of(random_calls(0), **{"g/cm": np.zeros(24), "g%2Fcm": np.ones(24)})
    with pytest.raises(kinxr.KinxrError, match="Rename one"):
        kinxr.save(cohort, tmp_path / "c.vcz")
