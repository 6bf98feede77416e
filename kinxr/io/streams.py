"""Inputs that can only be read from start to end: pipes, and files on the plainest web servers.

Readers look several times and in several places, so these are copied to a temporary file.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from kinxr.io.temporary import TemporaryFolder

Stream = AbstractContextManager[IO[bytes]]
STANDARD_INPUT = "-"
_copies: ContextVar[dict[str, str] | None] = ContextVar("copies", default=None)
_folders: list[TemporaryFolder] = []  # a lazy cohort may read its copy at any time


def is_pipe(name: str) -> bool:
    try:
        return name in (STANDARD_INPUT, "/dev/stdin") or Path(name).is_fifo()
    except (OSError, ValueError):  # no path at all
        return False


@contextmanager
def copying_streams() -> Iterator[None]:
    """A context in which each stream is read once. Afterwards its name may bring other content."""
    outer = _copies.get()
    token = _copies.set({} if outer is None else outer)
    try:
        yield
    finally:
        _copies.reset(token)


def open_pipe(name: str) -> Stream | None:
    """A pipe's content, or None if it is no pipe."""
    if name == STANDARD_INPUT:
        return nullcontext(sys.stdin.buffer)
    return Path(name).open("rb") if is_pipe(name) else None


def rereadable(name: str, open_stream: Callable[[str], Stream | None]) -> str:
    """The name of a temporary copy, or the name itself if it gives no stream."""
    if (copies := _copies.get()) is None:
        return name
    if name not in copies:
        copy = name
        if (opened := open_stream(name)) is not None:
            _folders.append(TemporaryFolder())
            copy = f"{_folders[-1].name}/copy"
            with opened as stream, Path(copy).open("wb") as file:
                shutil.copyfileobj(stream, file)
        copies[name] = copy
    return copies[name]
