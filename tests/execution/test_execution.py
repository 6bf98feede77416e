import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

import kinxr
from kinxr.execution import progress
from kinxr.execution.budget import task_memory
from kinxr.execution.reader import BlockReader
from kinxr.execution.run import Job, opaque
from kinxr.execution.tiling import split_along_chunks, split_by_cost

VALUES = np.arange(11 * 13 * 2).reshape(11, 13, 2)


@given(
    st.lists(st.integers(0, 10), max_size=15),
    st.lists(st.integers(0, 12), max_size=15),
    st.tuples(st.integers(1, 11), st.integers(1, 13), st.integers(1, 2)),
)
def test_reader_returns_any_selection_of_a_derived_array(rows, columns, chunks):
    reader = BlockReader(da.from_array(VALUES, chunks=chunks)[::-1] + 1)
    rows, columns = np.array(rows, dtype=int), np.array(columns, dtype=int)
    np.testing.assert_array_equal(reader.read(rows, columns), (VALUES[::-1] + 1)[rows][:, columns])


@given(st.sets(st.integers(0, 99)), st.integers(1, 100), st.integers(1, 40))
def test_runs_cover_an_index_in_order_within_their_limit(index, chunk, limit):
    index = np.array(sorted(index), dtype=int)
    runs = split_along_chunks(index, [chunk] * 100, limit)
    assert [item for run in runs for item in run] == index.tolist()
    assert all(1 <= len(run) <= limit for run in runs)


def test_a_costly_item_stands_alone():
    assert split_by_cost(np.array([1, 1, 9, 1]), 3) == [slice(0, 2), slice(2, 3), slice(3, 4)]


def add(shared, task):
    return shared + task


@pytest.mark.parametrize("scheduler", ["synchronous", "threads", "cluster"])
def test_a_job_runs_every_task_on_any_scheduler(scheduler, request):
    job = Job("Adding", add, opaque(100), list(range(150)))
    if scheduler == "cluster":
        context = Client(request.getfixturevalue("cluster"))
    else:
        context = dask.config.set(scheduler=scheduler)
    results = {}
    with context:
        job.run(results.__setitem__)
    assert results == dict(enumerate(range(100, 250)))


def test_a_job_stops_when_its_receiver_objects():
    started = []

    def refuse(position, result):
        raise kinxr.KinxrError("enough")

    with pytest.raises(kinxr.KinxrError, match="enough"):
        Job("Adding", lambda shared, task: started.append(task), opaque(0), range(5000)).run(refuse)
    assert len(started) < 1000


@pytest.mark.parametrize("shown", [True, False])
def test_long_work_shows_progress_unless_told_not_to(shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with kinxr.resources(progress=shown):
        Job("Adding", add, opaque(0), [1, 2]).run(lambda *_: None)
    assert ("Adding 100%" in capsys.readouterr().err) == shown


def test_the_memory_budget_is_shared_among_threads():
    with kinxr.resources(memory="1GB", threads=4):
        assert task_memory(10**12) == 150 * 10**6
        assert task_memory(1000) == 1000


@pytest.mark.parametrize(("memory", "message"), [("plenty", "like 2GB"), ("10MB", "too small")])
def test_a_bad_budget_is_refused(memory, message):
    with pytest.raises(kinxr.KinxrError, match=message), kinxr.resources(memory=memory):
        pass
