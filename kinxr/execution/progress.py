"""Progress bars, which tasks in this process can also advance while they run."""

import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import dask
from dask.callbacks import Callback
from tqdm import tqdm

Item = TypeVar("Item")

_QUIET_SECONDS = 2
_LAYOUT = "{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left"
_open_bars: "weakref.WeakValueDictionary[str, Progress]" = weakref.WeakValueDictionary()
_abandoned: set[str] = set()
_running = threading.local()


def progress_bar(description: str, **options: Any) -> tqdm:
    """A bar on standard error that appears only once the work has lasted a moment."""
    shown = dask.config.get("kinxr.progress", True)
    return tqdm(desc=description, delay=_QUIET_SECONDS, mininterval=1, disable=not shown, **options)


@contextmanager
def lazy_progress(description: str) -> Iterator[None]:
    """Show the share of tasks done, for whatever Dask computes locally inside the block."""
    with progress_bar(description, total=1, bar_format=_LAYOUT, smoothing=0) as bar:

        def advance(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            left = sum(len(state[stage]) for stage in ("ready", "waiting", "running"))
            bar.update(done / (done + left) - bar.n)

        with Callback(posttask=advance):
            yield


class Progress:
    """The share of a job that is done, given the cost of each of its tasks."""

    def __init__(self, description: str, costs: Sequence[float]) -> None:
        self.name = uuid.uuid4().hex
        self._costs = costs
        self._reached: dict[int, float] = {}
        self._lock = threading.Lock()
        self._bar = progress_bar(description, total=sum(costs), bar_format=_LAYOUT, smoothing=0)
        _open_bars[self.name] = self

    def reach(self, task: int, share: float) -> None:
        """Record that a task has done this share of its work."""
        with self._lock:
            gain = max(share - self._reached.get(task, 0.0), 0.0)
            self._reached[task] = self._reached.get(task, 0.0) + gain
            self._bar.update(min(gain * self._costs[task], self._bar.total - self._bar.n))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        del _open_bars[self.name]
        if exception[0] is not None:
            _abandoned.add(self.name)
        self._bar.close()


def run_reporting(bar: str, task: int, function: Callable[..., Item], *arguments: Any) -> Item:
    """Call a function as a task of the named bar, so that its ``steps`` advance that bar."""
    _running.task = (bar, task)
    try:
        return function(*arguments)
    finally:
        _running.task = None


def steps(items: Sequence[Item]) -> Iterator[Item]:
    """Iterate over the parts of a task's work, advancing its bar if that is in this process."""
    bar, task = getattr(_running, "task", None) or ("", 0)
    for done, item in enumerate(items, 1):
        if bar in _abandoned:
            raise CancelledError  # a thread cannot be interrupted, so Ctrl-C would wait for it
        yield item
        if (progress := _open_bars.get(bar)) is not None:
            progress.reach(task, done / len(items))
