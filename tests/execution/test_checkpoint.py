"""What a checkpoint keeps is found again by its content, wherever the task ran."""

from contextlib import contextmanager, nullcontext, suppress

import dask
import dask.array as da
import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client

import kinxr
from kinxr.execution.checkpoint import Checkpoint
from kinxr.execution.runner import lazy_tasks, run_tasks
from kinxr.io import spool, staging
from tests.kinship.test_parents import GROUPS, brood
from tests.scale.test_object_store import options  # noqa: F401


@contextmanager
def interrupted(folder):
    with suppress(KeyboardInterrupt), kinxr.checkpoint(folder, []):
        yield
        raise KeyboardInterrupt


def draw(shared, task):
    """Differs each time, so a result that repeats was kept."""
    return np.random.default_rng().random(2)


def eagerly(shared):
    found = dict(run_tasks("Drawing", draw, shared, range(3), resumable=True))
    return [found[task].tolist() for task in range(3)]


def lazily(shared):
    return [own.tolist() for own in dask.compute(*lazy_tasks(draw, shared, range(3)))]


@pytest.mark.parametrize("run", [eagerly, lazily])
@pytest.mark.parametrize("first_on_cluster", [False, True])
def test_work_resumes_between_threads_and_workers(run, first_on_cluster, cluster, tmp_path):
    with Client(cluster) if first_on_cluster else nullcontext(), interrupted(tmp_path / "work"):
        first = run(1)
    with nullcontext() if first_on_cluster else Client(cluster), interrupted(tmp_path / "work"):
        assert run(2) != first
        assert run(1) == first


@pytest.mark.parametrize("run", [eagerly, lazily])
def test_workers_keep_results_in_an_object_store(run, options, cluster, monkeypatch):  # noqa: F811
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    with Client(cluster), interrupted("s3://study/work"):
        first = run(1)
    with kinxr.checkpoint("s3://study/work", []):
        assert run(1) == first
    assert not fsspec.filesystem("s3").find("study")


def test_the_client_keeps_results_where_workers_cannot_reach(cluster):
    with Client(cluster), interrupted("memory://work"):
        first = eagerly(1)
    with kinxr.checkpoint("memory://work", []):
        assert eagerly(1) == first


def test_a_result_built_earlier_is_kept_and_one_computed_later_is_not(tmp_path):
    earlier = lazy_tasks(draw, 1, range(3))
    with interrupted(tmp_path / "work"):
        first = dask.compute(*earlier)
    with kinxr.checkpoint(tmp_path / "work", []):
        np.testing.assert_array_equal(dask.compute(*earlier), first)
        later = lazy_tasks(draw, 2, range(3))
    dask.compute(*later)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lazy", [False, True])
def test_one_changed_call_anywhere_is_noticed(lazy, tmp_path):
    cohort = kinxr.simulate_cohort(300, 300).compute()
    cohort["y"] = ("samples", np.random.default_rng(0).normal(size=300))
    changed = cohort.copy(deep=True)
    changed["call_genotype"][-1, -1] = 1 - changed["call_genotype"][-1, -1].max()

    def scan(own):
        own = own.chunk(variants=100) if lazy else own
        own.kin.save(tmp_path / "c.vcz", overwrite=True)
        return own.kin.write_scan("y", tmp_path / "scan.csv", overwrite=True)["p"]

    with interrupted(tmp_path / "work"):
        before = scan(cohort)
    with kinxr.checkpoint(tmp_path / "work", []):
        resumed = scan(changed)
    assert resumed[-1] != before[-1]
    xr.testing.assert_identical(resumed, scan(changed))


@pytest.mark.parametrize("copy", ["parsed", "parsed to disk", "rechunked"])
def test_work_on_a_temporary_copy_resumes(copy, tmp_path, monkeypatch, caplog):
    cohort = kinxr.simulate_cohort(20, 9000 if copy == "rechunked" else 50).compute()
    cohort.kin.export(tmp_path / "c.vcf")
    monkeypatch.setattr(staging, "_SMALL_BYTES", 0)
    if copy == "parsed to disk":
        monkeypatch.setattr(spool, "_HELD_BYTES", 100)

    def scan():
        if copy == "rechunked":
            calls = cohort["call_genotype"]
            own = cohort.assign(call_genotype=calls.copy(data=da.from_array(calls.values, -1)))
        else:
            own = kinxr.open_dataset(tmp_path / "c.vcf")
        own["y"] = ("samples", np.arange(20.0))
        return own.kin.write_scan("y", tmp_path / "s.zarr", overwrite=True, score_only=True)

    with interrupted(tmp_path / "work"):
        first = scan()
    monkeypatch.setattr(Checkpoint, "keep", lambda *_: pytest.fail("a task was repeated"))
    with kinxr.checkpoint(tmp_path / "work", []):
        xr.testing.assert_identical(scan(), first)
    assert ("temporary copy" in caplog.text) == (copy == "rechunked")


def test_parentage_and_a_scan_of_sets_among_relatives_resume(tmp_path, monkeypatch):
    cohort = brood(1, 200, sampled=0.7, n_young=60)
    cohort["y"] = ("samples", np.random.default_rng(0).normal(size=cohort.sizes["samples"]))
    pedigree = cohort[["sample_id", "dam", "sire"]].to_pandas()
    sets = pd.DataFrame({"set": list("aab"), "variant": ["v0", "v1", "v2"]})

    def work():
        path = tmp_path / "scan.csv"
        scan = cohort.kin.write_scan("y", path, kinship=pedigree, sets=sets, overwrite=True)
        return cohort.kin.parents(**GROUPS), scan

    with interrupted(tmp_path / "work"):
        parents, scan = work()
    monkeypatch.setattr(Checkpoint, "keep", lambda *_: pytest.fail("a task was repeated"))
    with kinxr.checkpoint(tmp_path / "work", []):
        again = work()
    pd.testing.assert_frame_equal(again[0], parents)
    xr.testing.assert_identical(again[1], scan)
