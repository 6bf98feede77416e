"""The results of finished tasks, kept so that an interrupted run need not repeat them."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from fsspec import AbstractFileSystem

from kinxr.execution.tokens import token

_active: ContextVar["Checkpoint | None"] = ContextVar("checkpoint", default=None)


@dataclass(frozen=True)
class Checkpoint:
    """A folder with a file for each finished task, named by all that decides its result."""

    filesystem: AbstractFileSystem
    folder: str
    work: str = ""
    """The token of what some tasks have in common."""

    def __dask_tokenize__(self) -> tuple[str, str]:
        return self.filesystem.unstrip_protocol(self.folder), self.work

    def place(self, name: str) -> str:
        """A path in the folder, which is made if need be."""
        self.filesystem.makedirs(self.folder, exist_ok=True)
        return f"{self.folder}/{name}"

    def open(self) -> None:
        self.filesystem.pipe_file(self.place("open"), b"")

    def is_open(self) -> bool:
        """False once the run has ended, and on a worker that cannot reach the folder."""
        return bool(self.filesystem.exists(f"{self.folder}/open"))

    def of(self, *common: object) -> "Checkpoint":
        return replace(self, work=token(*common))

    def load(self, task: object) -> Any:
        """What was kept for a task, if it is there and whole. Text comes back as fixed-width."""
        try:
            with np.load(io.BytesIO(self.filesystem.cat_file(self._path(task)))) as kept:
                return kept["only"] if "only" in kept else tuple(kept[key] for key in kept)
        except (FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError, RuntimeError):
            return None

    def keep(self, task: object, result: Any) -> None:
        """Keep an array, or a tuple of them."""
        content = io.BytesIO()
        if isinstance(result, np.ndarray):
            np.savez(content, only=_without_objects(result))
        else:
            np.savez(content, *map(_without_objects, result))
        # A file that is cut short has no zip directory, so `load` passes over it.
        self.filesystem.pipe_file(self._path(task), content.getvalue())

    def _path(self, task: object) -> str:
        return f"{self.folder}/{token(self.work, task)}.npz"


def _without_objects(array: np.ndarray) -> np.ndarray:
    """Objects would need pickle, and loading a pickle can run whatever was put in the folder."""
    if not array.dtype.hasobject:
        return array
    fields = {name: array.dtype[name] for name in array.dtype.names or ()}
    texts = {name: array[name].astype(str).dtype for name in fields if fields[name].hasobject}
    return array.astype(list((fields | texts).items()))


def active_checkpoint() -> Checkpoint | None:
    return _active.get()


@contextmanager
def checkpointing(checkpoint: Checkpoint | None) -> Iterator[None]:
    previous = _active.set(checkpoint)
    try:
        yield
    finally:
        _active.reset(previous)
