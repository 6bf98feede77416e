"""Computing lazy results with progress, and keeping their costly parts in the journal."""

import itertools
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import dask
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.optimization import cull
from dask.task_spec import DataNode

from kinxr.execution.budget import (
    active_client,
    local_threads,
    single_threaded_blas,
    waiting_for_cluster,
)
from kinxr.execution.journal import active_journal
from kinxr.execution.progress import Progress, lazy_progress

Lazy = TypeVar("Lazy")

_KEPT = "kept-"
_numbers = itertools.count()


def kept_key(name: str) -> str:
    """The key of a task whose arrays a resumed run takes from the journal, under this name."""
    return f"{_KEPT}{name}-{next(_numbers)}-{uuid.uuid4().hex}"


def compute(description: str, *lazy: Any) -> tuple[Any, ...]:
    """``dask.compute``, with a progress bar on any scheduler."""
    return _compute(description, lazy, lambda *_: None, optimize_graph=True)


def persist(description: str, lazy: Lazy) -> Lazy:
    """``dask.persist``, on no more threads than the memory budget has room for."""
    threads = {} if active_client() else {"num_workers": local_threads()}
    with lazy_progress(description):
        return dask.persist(lazy, **threads)[0]


def compute_resumably(description: str, lazy: Any) -> Any:
    """Compute one result, with the tasks that have a ``kept_key`` going through the journal."""
    graph = dict(lazy.__dask_graph__() or {})
    kept = [key for key in graph if str(key).startswith(_KEPT)]
    if not kept:
        return compute(description, lazy)[0]
    journal = active_journal()
    job = journal.name_job("") if journal else ""
    # Tasks of one name are told apart by the order in which they were made.
    kept.sort(key=lambda key: int(key.split("-")[-2]))
    names = {key: f"{job}{key.rsplit('-', 2)[0]}-{rank}" for rank, key in enumerate(kept)}
    for key, name in list(names.items()):
        if journal and (result := journal.load(name)) is not None:
            graph[key] = DataNode(key, result)
            del names[key]
    keys = lazy.__dask_keys__()
    graph = cull(graph, keys)[0]
    flat = list(dask.core.flatten(keys))

    def keep(key: Any, result: Any, *_: Any) -> None:
        if journal and key in names:
            journal.keep(names[key], result)

    wanted = [Delayed(key, graph) for key in (*flat, *names)]
    found = dict(zip(flat, _compute(description, wanted, keep, optimize_graph=False), strict=False))
    finish, arguments = lazy.__dask_postcompute__()
    return finish(dask.core.get({key: DataNode(key, found[key]) for key in flat}, keys), *arguments)


def _compute(
    description: str, lazy: Sequence[Any], after_task: Callable[..., None], optimize_graph: bool
) -> tuple[Any, ...]:
    if (client := active_client()) is None:
        with lazy_progress(description), Callback(posttask=after_task), single_threaded_blas():
            return dask.compute(*lazy, optimize_graph=optimize_graph, num_workers=local_threads())
    from distributed import Future, as_completed

    results = client.compute(list(lazy), optimize_graph=optimize_graph)
    futures = [own for own in results if isinstance(own, Future)]  # the rest were not lazy
    with Progress(description, [1.0] * len(futures)) as progress, waiting_for_cluster():
        for done, (future, result) in enumerate(as_completed(futures, with_results=True)):
            after_task(future.key, result)
            progress.reach(done, 1.0)
    return tuple(client.gather(results))
