"""The threads, memory and scheduler that a computation may use."""

import ctypes
import functools
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes
from threadpoolctl import ThreadpoolController

from kinxr.checks import check_whole
from kinxr.messages import KinxrError

# What Python, the libraries and the compiler occupy before any work starts.
_RESIDENT = 400 * 10**6
_LEAST_PER_TASK = 50 * 10**6
# Any machine has this much, and asking it for more is slow enough to notice in a small job.
_SURELY_FREE = 10**9
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@contextmanager
def resources(
    *,
    threads: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> Iterator[None]:
    """Set what the computations inside a ``with`` block may use.

    Parameters
    ----------
    threads
        Threads on this machine. By default, one per core.
    memory
        The budget of each process, such as ``"2GB"``. By default, half of what the machine or
        the smallest worker has.
    scheduler
        The address of a Dask scheduler. An active ``distributed.Client`` is used without this.
    progress
        Whether work that lasts more than a moment shows a bar on standard error, as it does by
        default.
    """
    if threads is not None:
        check_whole("number of threads", threads, 1)
    settings = {
        "num_workers": threads,
        "kinxr.memory": None if memory is None else _parse_budget(memory),
        "kinxr.progress": progress,
        "array.rechunk.method": "tasks",  # the only kind that a task can run by itself
    }
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({k: v for k, v in settings.items() if v is not None}))
        if scheduler is not None:
            stack.enter_context(_connect(scheduler))
        yield


def _parse_budget(memory: int | str) -> int:
    try:
        budget = parse_bytes(memory)
    except ValueError:
        raise KinxrError(f"{memory!r} is not an amount of memory. Write it like 2GB.") from None
    if budget < _RESIDENT + _LEAST_PER_TASK:
        raise KinxrError(
            f"A memory budget of {format_bytes(budget)} is too small: kinxr needs at least "
            f"{(_RESIDENT + _LEAST_PER_TASK) // 10**6}MB."
        )
    return budget


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise KinxrError(f"No Dask scheduler answered at {address}: {error}") from error


def active_client() -> Any:
    """The ``distributed.Client`` that ``compute`` would use, or None."""
    if "distributed" not in sys.modules:
        return None
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if isinstance(owner, sys.modules["distributed"].Client) else None


def _workers() -> list[dict[str, Any]]:
    client = active_client()
    return list(client.scheduler_info(n_workers=-1)["workers"].values()) if client else []


def total_threads() -> int:
    """How many tasks can run at once."""
    on_cluster = sum(worker["nthreads"] for worker in _workers())
    return on_cluster or dask.config.get("num_workers", None) or CPU_COUNT


@functools.cache
def reuse_freed_memory() -> None:
    """Undo Dask's setting by which a worker gives every freed block back to the system at once.

    Tasks here free and take the same few blocks thousands of times, each then faulted in anew.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for option, size in ((_M_MMAP_THRESHOLD, 2**25), (_M_TRIM_THRESHOLD, 2**26)):
            ctypes.CDLL(None).mallopt(option, size)  # the most that glibc would choose by itself


def single_threaded_blas() -> Any:
    """A context in which BLAS starts no threads of its own beside the tasks'."""
    return _thread_pools().limit(limits=1)


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries is slow


def process_memory(wanted: int) -> int:
    """As many of the bytes wanted as this process may fill with data."""
    budget = dask.config.get("kinxr.memory", None)
    if budget is None:
        if wanted <= _SURELY_FREE:
            return wanted
        from distributed.system import MEMORY_LIMIT

        budget = MEMORY_LIMIT // 2
    return min(wanted, parse_bytes(budget) - _RESIDENT)


def task_memory(wanted: int, shared: int = 0) -> int:
    """As many of the bytes wanted as one task may use, beside ``shared`` bytes per process."""
    stated = dask.config.get("kinxr.memory", None)
    shares = [
        (parse_bytes(stated or worker["memory_limit"] // 2) - _RESIDENT - shared)
        // worker["nthreads"]
        for worker in _workers()
        if stated or worker["memory_limit"]
    ]
    if not shares:
        threads = total_threads()
        shares = [(process_memory(wanted * threads + shared) - shared) // threads]
    return min(wanted, max(min(shares), _LEAST_PER_TASK))
