"""xarray's own verbs give cohorts with the same numbers as selecting by position."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import kinxr
from kinxr.cohorts.cohort import as_cohort
from kinxr.io.checked_store import CheckedStore

OVERRIDE = {"data_vars": "minimal", "coords": "minimal", "compat": "override", "join": "outer"}
COMPARE = {"data_vars": "all", "coords": "different", "compat": "equals", "join": "outer"}
either_concat = pytest.mark.parametrize("how", [COMPARE, OVERRIDE], ids=["compare", "override"])


def simulated():
    rng = np.random.default_rng(0)
    return kinxr.simulate_cohort(60, 40, missing=0.05, seed=1).assign(
        y=("samples", rng.normal(size=60)),
        sick=("samples", rng.random(60) < 0.5),
        site=("samples", np.array(["a", "b"] * 30, object)),
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("indexing") / "cohort.vcz"
    kinxr.save(simulated(), path)
    return path


@pytest.fixture(params=["simulated", "loaded", "store", "xarray"])
def cohort(request, store):
    return {
        "simulated": simulated,
        "loaded": lambda: simulated().compute(),
        "store": lambda: kinxr.open_dataset(store),
        "xarray": lambda: xr.open_dataset(store),
    }[request.param]()


def assert_same(found, expected):
    found, expected = as_cohort(found).compute(), as_cohort(expected).compute()
    xr.testing.assert_equal(found, expected)
    # xarray turns a column of booleans into 0.0 and 1.0.
    assert dict(found.drop_vars("sick").dtypes) == dict(expected.drop_vars("sick").dtypes)


def alleles_called(cohort):
    cohort = as_cohort(cohort).compute()
    labels = np.pad(cohort["variant_allele"].values, [(0, 0), (0, 1)], constant_values="-")
    calls = labels[np.arange(len(labels))[:, None, None], cohort["call_genotype"].values]
    return pd.DataFrame(calls.sum(axis=2), cohort["variant_id"].values, cohort["sample_id"].values)


def test_sel_takes_ids(cohort):
    chosen = cohort.sel(samples=["S07", "S02"], variants=["L05", "L01"])
    assert_same(chosen, cohort.isel(samples=[6, 1], variants=[4, 0]))


def test_where_drops_samples_or_loci(cohort):
    at_a = cohort.where(cohort["site"] == "a", drop=True)
    assert at_a["variant_allele"].dims == ("variants", "alleles")
    assert_same(at_a, cohort.isel(samples=slice(0, None, 2)))
    near = cohort["variant_position"] < 50e6
    assert_same(cohort.where(near, drop=True), cohort.isel(variants=near.values))


def test_where_without_dropping_makes_calls_missing(cohort):
    masked = as_cohort(cohort.where(cohort["site"] == "a"))
    expected = cohort["call_genotype"].values.copy()
    expected[:, 1::2] = -1
    np.testing.assert_array_equal(masked["call_genotype"], expected, strict=True)
    assert list(masked["site"].values[:2]) == ["a", ""]
    assert list(masked["sample_id"].values) == list(cohort["sample_id"].values)


def test_a_lazy_mask_of_calls_leaves_the_sample_columns():
    cohort = simulated()
    deep = np.random.default_rng(1).random((40, 60)) < 0.8
    masked = cohort.where(xr.DataArray(deep, dims=("variants", "samples")).chunk(variants=7))
    calls = cohort["call_genotype"]
    expected = cohort.assign(call_genotype=calls.copy(data=np.where(deep[..., None], calls, -1)))
    names = ["call_genotype", "y", "sick", "site"]
    xr.testing.assert_equal(as_cohort(masked)[names], as_cohort(expected)[names])


def test_groups_are_cohorts(store):
    cohort = kinxr.open_dataset(store)
    scans = cohort.groupby("site").map(lambda group: group.kin.associate("y")[["beta"]])
    alone = cohort.isel(samples=slice(1, None, 2)).kin.associate("y")
    np.testing.assert_array_equal(scans["beta"].sel(site="b"), alone["beta"])


def test_likelihoods_survive_where_and_concat():
    cohort = kinxr.simulate_sequencing(20, 10)
    kept = cohort["ancestry"] > 0
    parts = [cohort.where(kept, drop=True), cohort.where(~kept, drop=True)]
    joined = xr.concat(parts, "samples", **COMPARE).sel(samples=cohort["samples"])
    xr.testing.assert_equal(as_cohort(joined), as_cohort(cohort))


@either_concat
@pytest.mark.parametrize("dim", ["samples", "variants"])
def test_concat_joins_by_label(cohort, dim, how):
    other = "variants" if dim == "samples" else "samples"
    first, second = cohort.isel({dim: slice(25)}), cohort.isel({dim: slice(25, None)})
    joined = xr.concat([first, second.isel({other: slice(None, None, -1)})], dim, **how)
    assert_same(joined, cohort)


def test_loci_that_one_part_lacks_are_missing_there():
    cohort = simulated()
    parts = [
        cohort.isel(samples=slice(25), variants=slice(5, None)),
        cohort.isel(samples=slice(25, None)),
    ]
    expected = alleles_called(cohort)
    expected.iloc[:5, :25] = "--"
    assert alleles_called(xr.concat(parts, "samples", **COMPARE)).equals(expected)
    with pytest.raises(kinxr.KinxrError, match="Some variants have no variant_id"):
        xr.concat(parts, "samples", **OVERRIDE).kin.info()


def opened(names, **loci):
    return kinxr.open_dataset(pd.DataFrame({"id": list(names), **loci}), format="one-column")


@either_concat
def test_different_alleles_are_never_mixed(how):
    first = opened("ab", L1=["A/C", "C/C"], L2=["A/G", "G/G"])
    second = opened("cd", L1=["A/C", "A/A"], L2=["G/T", "G/G"])
    mixed = xr.concat([first, second], "samples", **how)
    for joined in (mixed, xr.concat([first, mixed], "samples", **how)):
        with pytest.raises(kinxr.KinxrError, match=r"different variant_allele \(L2\)"):
            joined.kin.info()
    agreed = xr.concat([own.sel(variants=["L1"]) for own in (first, second)], "samples", **how)
    assert list(alleles_called(agreed).loc["L1"]) == ["AC", "CC", "AC", "AA"]
    # Other ways to combine the two are no business of the alleles.
    assert (first["variant_allele"] == second["variant_allele"]).sum() == 2


def test_an_allele_that_only_one_part_has_is_kept():
    first, second = opened("ab", L1=["A/C", "C/C"]), opened("cd", L1=["A/C", "C/T"])
    joined = xr.concat([first, second], "samples", **COMPARE)
    assert list(alleles_called(joined).loc["L1"]) == ["AC", "CC", "AC", "CT"]
    with pytest.raises(kinxr.KinxrError, match="different variant_allele"):
        xr.concat([first, second], "samples", **OVERRIDE).kin.info()


def test_files_of_one_chromosome_each_keep_their_contigs(tmp_path):
    cohort, parts = as_cohort(simulated()), []
    for name, loci in {"2": slice(10), "X": slice(10, None)}.items():
        part = cohort.isel(variants=loci, contigs=[0])
        part = part.assign(variant_contig=part["variant_contig"] * 0, contig_id=("contigs", [name]))
        kinxr.save(part, tmp_path / name)
        parts.append(kinxr.open_dataset(tmp_path / name))
    joined = as_cohort(xr.concat(parts, "variants", **COMPARE))
    assert list(joined["contig_id"].values[joined["variant_contig"]]) == ["2"] * 10 + ["X"] * 30
    with pytest.raises(kinxr.KinxrError, match="different contig_id"):
        xr.concat(parts, "variants", **OVERRIDE).kin.info()


def test_ids_may_be_replaced_or_repeated(cohort):
    names = [f"fish{n}" for n in range(60)]
    renamed = cohort.assign(sample_id=("samples", names))
    assert list(as_cohort(renamed)["sample_id"].values) == names
    assert as_cohort(cohort.assign(sample_id="x" + cohort["sample_id"]))["sample_id"][0] == "xS01"
    twice = cohort.isel(samples=[0, 0, 1])
    twice["z"] = twice["y"] * 2
    assert list(as_cohort(twice)["sample_id"].values) == ["S01#1", "S01#2", "S02"]


def test_calls_that_are_not_whole_are_refused():
    cohort = simulated()
    with pytest.raises(kinxr.KinxrError, match="whole numbers"):
        cohort.assign(call_genotype=cohort["call_genotype"] / 2).kin.info()


def test_a_store_opened_as_plain_zarr_may_be_filtered(store):
    plain = xr.open_zarr(store, chunks=None, drop_variables=["planted_sample"]).load()
    plain = plain.assign({n: v.astype(object) for n, v in plain.items() if v.dtype.kind == "T"})
    found = alleles_called(plain.where(plain["site"] == "a", drop=True))
    assert found.equals(alleles_called(plain).iloc[:, ::2])


def test_stores_hold_no_index_and_nothing_repeated(store, tmp_path):
    cohort = kinxr.open_dataset(store)
    kinxr.save(cohort.where(cohort["variant_position"] > 0, drop=True), tmp_path / "again")
    first, again = (xr.open_zarr(path) for path in (store, tmp_path / "again"))
    assert not first.coords
    xr.testing.assert_equal(first, again)
    assert again["call_genotype"].dtype == np.int8


def test_indexing_reads_and_copies_nothing(store, monkeypatch):
    read, get = [], CheckedStore.get
    monkeypatch.setattr(
        CheckedStore, "get", lambda self, key, *a, **k: read.append(key) or get(self, key, *a, **k)
    )
    cohort = kinxr.open_dataset(store)
    as_cohort(pickle.loads(pickle.dumps(cohort)).sel(samples=["S01"]))
    assert "sample_id/0" in read
    assert not {"y/0", "site/0", "call_genotype/0.0.0"} & set(read)
    assert np.shares_memory(cohort.indexes["samples"].values, cohort["sample_id"].values)


def test_losing_the_names_of_contigs_is_pointed_out(caplog):
    cohort = simulated()
    as_cohort(cohort[list(cohort)])
    assert "lost contig_id" in caplog.text
