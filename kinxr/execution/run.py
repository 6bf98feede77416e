"""Running a job's independent tasks on whichever scheduler is active."""

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.task_spec import DataNode

from kinxr.execution.budget import (
    active_client,
    local_threads,
    single_threaded_blas,
    total_threads,
    waiting_for_cluster,
)
from kinxr.execution.journal import active_journal
from kinxr.execution.progress import Progress, run_reporting

_TASKS_PER_THREAD = 32


def opaque(value: Any) -> Delayed:
    """A value as one node of a graph, which Dask neither searches, hashes nor copies per task."""
    key = f"{type(value).__name__}-{uuid.uuid4().hex}"
    return Delayed(key, {key: DataNode(key, value)})


def as_node(array: Any) -> Delayed:
    """An array as an argument of a lazy call, whether it is lazy itself or in memory.

    Dask mixes up the items of a list or dict that holds both its arrays and delayed values.
    """
    if not dask.is_dask_collection(array):
        return opaque(array)
    return array.rechunk(-1, method="tasks").to_delayed(optimize_graph=False).item()


def after(earlier: Sequence[Delayed], value: Delayed) -> Delayed:
    """A value that waits for other work, so that what uses it does not share memory with that."""
    return dask.delayed(_wait)(value, *earlier)


def _wait(value: Any, *earlier: Any) -> Any:
    return value


@dataclass(frozen=True)
class Job:
    """``function(shared, task)`` for each of many tasks.

    ``shared`` is lazy. It is computed once, and stays where the tasks run.
    """

    description: str
    function: Callable[[Any, Any], Any]
    shared: Delayed
    tasks: Sequence[Any]
    costs: Sequence[float] | None = None
    identity: str | None = None
    """A token of all that decides the results. With one, they go through any active journal."""

    def run(self, receive: Callable[[int, Any], None]) -> None:
        """Pass each task's position and result to ``receive``, in whatever order they finish.

        Only a few tasks per thread are in the graph at once. An exception from ``receive``
        stops the job.
        """
        costs = [1.0] * len(self.tasks) if self.costs is None else self.costs
        client = active_client()
        with Progress(self.description, costs) as progress, single_threaded_blas():
            journal = active_journal() if self.identity else None
            name, unfinished = journal.name_job(self.identity or "") if journal else "", []
            for position in range(len(self.tasks)):
                kept = journal.load(f"{name}-{position}") if journal else None
                if kept is None:
                    unfinished.append(position)
                else:
                    receive(position, kept)
                    progress.reach(position, 1.0)
            shared = self.shared.persist()
            call = dask.delayed(run_reporting, pure=False)
            waiting = (
                (
                    position,
                    call(
                        progress.name, position, self.function, shared, opaque(self.tasks[position])
                    ),
                )
                for position in unfinished
            )

            def finish(position: int, result: Any) -> None:
                receive(position, result)
                if journal:
                    journal.keep(f"{name}-{position}", result)
                progress.reach(position, 1.0)

            if client is None:
                _run_locally(waiting, finish)
            else:
                with waiting_for_cluster():
                    _run_on_cluster(client, waiting, finish)


_Waiting = Iterator[tuple[int, Delayed]]


def _run_locally(waiting: _Waiting, finish: Callable[[int, Any], None]) -> None:
    pending: dict[Any, int] = {}

    def after_task(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
        if key in pending:
            finish(pending.pop(key), result)
            state["cache"][key] = None  # or the results of a whole batch would be held

    while batch := list(itertools.islice(waiting, _TASKS_PER_THREAD * total_threads())):
        pending.update({task.key: position for position, task in batch})
        with Callback(posttask=after_task):
            results = dask.compute(
                *(task for _, task in batch), optimize_graph=False, num_workers=local_threads()
            )
        # Not every scheduler calls back.
        for (_, task), result in zip(batch, results, strict=True):
            if task.key in pending:
                finish(pending.pop(task.key), result)


def _run_on_cluster(client: Any, waiting: _Waiting, finish: Callable[[int, Any], None]) -> None:
    from distributed import as_completed

    running = as_completed()
    pending: dict[Any, int] = {}

    def submit(count: int) -> None:
        for position, task in itertools.islice(waiting, count):
            future = client.compute(task, optimize_graph=False)
            pending[future] = position
            running.add(future)

    try:
        submit(4 * total_threads())
        for future in running:
            submit(1)
            finish(pending.pop(future), future.result())
    finally:
        client.cancel(list(pending))
