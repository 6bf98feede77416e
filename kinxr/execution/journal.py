"""The results of finished tasks, kept so that an interrupted run need not repeat them."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

Arrays: TypeAlias = np.ndarray | tuple[np.ndarray, ...]

_SUFFIX = ".npz"
_active: ContextVar["Journal | None"] = ContextVar("journal", default=None)


class Journal:
    """A folder with one file for each finished task. It is made when the first one finishes."""

    def __init__(self, filesystem: Any, folder: str) -> None:
        self.filesystem, self.folder = filesystem, folder
        self._n_jobs = 0
        self._names = set(filesystem.ls(folder, detail=False) if filesystem.isdir(folder) else ())

    def name_job(self, identity: str) -> str:
        """A name for the next job. Two of one run never share one, however alike they look."""
        self._n_jobs += 1
        return f"{self._n_jobs}-{identity}"

    def place(self, name: str) -> str:
        """A path in the journal's folder."""
        self.filesystem.makedirs(self.folder, exist_ok=True)
        return f"{self.folder}/{name}"

    def load(self, name: str) -> Arrays | None:
        """What was kept under a name, if it is there and whole. Text comes back as fixed-width."""
        path = f"{self.folder}/{name}{_SUFFIX}"
        if path not in self._names:
            return None
        try:
            with np.load(io.BytesIO(self.filesystem.cat_file(path))) as kept:
                return kept["only"] if "only" in kept else tuple(kept[key] for key in kept)
        except (zipfile.BadZipFile, ValueError, EOFError, RuntimeError):
            return None

    def keep(self, name: str, result: Arrays) -> None:
        content = io.BytesIO()
        if isinstance(result, np.ndarray):
            np.savez(content, only=_without_objects(result))
        else:
            np.savez(content, *map(_without_objects, result))
        # A file that is cut short has no zip directory, so `load` passes over it.
        self.filesystem.pipe_file(self.place(name + _SUFFIX), content.getvalue())


def _without_objects(array: np.ndarray) -> np.ndarray:
    """Objects would need pickle, and loading a pickle can run whatever was put in the folder."""
    if not array.dtype.hasobject:
        return array
    fields = {name: array.dtype[name] for name in array.dtype.names or ()}
    texts = {name: array[name].astype(str).dtype for name in fields if fields[name].hasobject}
    return array.astype(list((fields | texts).items()))


def active_journal() -> Journal | None:
    return _active.get()


@contextmanager
def journalling(journal: Journal | None) -> Iterator[None]:
    token = _active.set(journal)
    try:
        yield
    finally:
        _active.reset(token)
