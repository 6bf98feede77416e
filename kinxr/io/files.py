"""Paths and URLs: reading bytes from them, and replacing what is there only when told to."""

import functools
import hashlib
import lzma
import os
import uuid
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import PurePath
from typing import IO, Any, TypeAlias, TypeVar

import fsspec
import pandas as pd
from fsspec.core import OpenFile
from fsspec.implementations.local import LocalFileSystem

from kinxr.blocks.journal import active_journal
from kinxr.messages import KinxrError

Source = str | os.PathLike[str]
Result = TypeVar("Result")

_storage_options: ContextVar[Mapping[str, Any] | None] = ContextVar("storage", default=None)
_protected: ContextVar[Collection[str]] = ContextVar("protected", default=())
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "xz"}
_FILE_SUFFIXES = (
    ".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".html", ".vcf", ".bcf", ".bed", ".pgen", ".gz",
    ".zip",
)  # fmt: skip
TableSource: TypeAlias = Source | pd.DataFrame


def takes_storage_options(function: Callable[..., Result]) -> Callable[..., Result]:
    """Add the keyword ``storage_options``, which fsspec gets for every URL in the call."""

    @functools.wraps(function)
    def call(
        *arguments: Any, storage_options: Mapping[str, Any] | None = None, **options: Any
    ) -> Result:
        token = _storage_options.set(storage_options or _storage_options.get())
        try:
            return function(*arguments, **options)
        finally:
            _storage_options.reset(token)

    return call


def _options_for(source: Source) -> Mapping[str, Any]:
    return (_storage_options.get() or {}) if "://" in os.fspath(source) else {}


def locate(source: Source) -> tuple[Any, str]:
    """The file system that a path or URL is on, and its path there."""
    try:
        filesystem, path = fsspec.url_to_fs(os.fspath(source), **_options_for(source))
    except (ImportError, ValueError) as error:
        raise KinxrError(f"Cannot reach {source}: {error}") from error
    return filesystem, path.rstrip("/")


def exists(source: Source) -> bool:
    filesystem, path = locate(source)
    return bool(filesystem.exists(path))


def is_folder(source: Source) -> bool:
    filesystem, path = locate(source)
    return bool(filesystem.isdir(path))


def is_local(source: Source) -> bool:
    return isinstance(locate(source)[0], LocalFileSystem)


@contextmanager
def open_bytes(source: Source) -> Iterator[IO[bytes]]:
    """A file's content, decompressed if need be."""
    filesystem, path = locate(source)
    if not filesystem.isfile(path):
        raise KinxrError(f"There is no file {source}.")
    head = filesystem.head(path, 8)
    compression = next(
        (name for mark, name in _COMPRESSIONS.items() if head.startswith(mark)), None
    )
    try:
        with filesystem.open(path, "rb", compression=compression) as stream:
            yield stream
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise KinxrError(f"{source} is cut short or damaged: {error}.") from error


def read_head(source: Source, size: int) -> bytes:
    """The first bytes of a file's content."""
    with open_bytes(source) as stream:
        return stream.read(size)


def holds_group(filesystem: Any, path: str) -> bool:
    """Whether a path has the metadata of a Zarr group, in either format."""
    return any(filesystem.exists(f"{path}/{name}") for name in (".zgroup", "zarr.json"))


@contextmanager
def protecting(inputs: Iterable[str]) -> Iterator[None]:
    """A context in which no output may replace these, even if told to overwrite."""
    token = _protected.set(set(map(os.path.realpath, inputs)))
    try:
        yield
    finally:
        _protected.reset(token)


def check_folder_name(target: Source, what: str) -> None:
    """Refuse to make a folder under a name that promises a file."""
    if (suffix := PurePath(target).suffix.casefold()) in _FILE_SUFFIXES:
        raise KinxrError(f"{target} is named as a {suffix} file, and this writes {what}.")


def check_output(target: Source, overwrite: bool) -> None:
    """Refuse, before any work is done, an output that could not be written or must not be."""
    filesystem, path = locate(target)
    if filesystem.exists(path):
        if os.path.realpath(target) in _protected.get():
            raise KinxrError(f"{target} is an input, so it is not replaced. Choose another name.")
        if not overwrite:
            raise KinxrError(f"{target} exists. Choose another name, or use --overwrite.")
        if filesystem.isdir(path) and not holds_group(filesystem, path):
            raise KinxrError(f"{target} is a folder but not a Zarr store, so it is not replaced.")
    elif is_local(target) and not filesystem.isdir(folder := path.rpartition("/")[0] or "/"):
        raise KinxrError(f"Cannot write {target}: there is no folder {folder}.")


def open_output(
    target: Source, mode: str = "wb", compression: str | None = None, **text: str
) -> Any:
    """A context that gives a stream to write to."""
    filesystem, path = locate(target)
    return OpenFile(filesystem, path, mode, compression, **text)


@contextmanager
def writing(target: Source, overwrite: bool) -> Iterator[str]:
    """A temporary name, which takes the target's place once what is written there is complete.

    Under a checkpoint it lies in the journal, and outlasts an interruption.
    """
    check_output(target, overwrite)
    filesystem, path = locate(target)
    journal = active_journal()
    if journal is not None and journal.filesystem == filesystem:
        partial = journal.place(f"{hashlib.sha256(path.encode()).hexdigest()[:16]}.partial")
    else:
        journal, partial = None, f"{path}.{uuid.uuid4().hex[:8]}.partial"
    try:
        yield partial if is_local(target) else filesystem.unstrip_protocol(partial)
        filesystem.invalidate_cache()
        check_output(target, overwrite)
        (_rename if is_local(target) else _move_objects)(filesystem, partial, path)
    finally:
        if journal is None and filesystem.exists(partial):
            filesystem.rm(partial, recursive=True)


def _rename(filesystem: Any, partial: str, path: str) -> None:
    """A folder cannot replace another in one step, so the old one is only deleted afterwards."""
    replaced = f"{path}.{uuid.uuid4().hex[:8]}.replaced"
    if filesystem.exists(path) and (filesystem.isdir(path) or filesystem.isdir(partial)):
        filesystem.mv(path, replaced)
    filesystem.mv(partial, path)
    if filesystem.exists(replaced):
        filesystem.rm(replaced, recursive=True)


def _move_objects(filesystem: Any, partial: str, path: str) -> None:
    """Objects move one by one, so those that make a store of them go last."""
    sources = filesystem.find(partial)
    if filesystem.isdir(path):
        filesystem.rm(path, recursive=True)
    marks = [source for source in sources if source.endswith((".zgroup", ".zmetadata"))]
    for group in (sorted(set(sources) - set(marks)), marks):
        if group:
            filesystem.copy(group, [path + source.removeprefix(partial) for source in group])
    filesystem.rm(partial, recursive=True)
