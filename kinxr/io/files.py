"""Paths and URLs, and reading bytes from them."""

import functools
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any, ParamSpec, TypeAlias, TypeVar, cast

import fsspec
import pandas as pd
from fsspec.implementations.local import LocalFileSystem

from kinxr.io.streams import Stream, copying_streams, open_pipe, rereadable
from kinxr.messages import KinxrError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Source = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_storage_options: ContextVar[StorageOptions] = ContextVar("storage", default=None)
_COMPRESSIONS = {
    b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"
}  # fmt: skip
TableSource: TypeAlias = Source | pd.DataFrame


def listed_sources(sources: TableSource | Sequence[TableSource]) -> list[TableSource]:
    """An argument that takes one file or frame, or several, as a list."""
    if isinstance(sources, str | bytes) or not isinstance(sources, Sequence):
        return [sources]
    return list(sources)


def takes_storage_options(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Give a function's keyword ``storage_options`` to fsspec, for every URL in the call."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        given = cast(StorageOptions, options.get("storage_options"))
        token = _storage_options.set(given or _storage_options.get())
        try:
            with copying_streams():
                return function(*arguments, **options)
        finally:
            _storage_options.reset(token)

    return call


def _options_for(source: Source) -> Mapping[str, Any]:
    return (_storage_options.get() or {}) if "://" in os.fspath(source) else {}


def locate(source: Source) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system and path at which to read a source."""
    return resolve(rereadable(os.fspath(source), _open_unranged if is_web(source) else open_pipe))


def _open_unranged(url: str) -> Stream | None:
    """A file's content if its web server cannot give parts of it, and otherwise None."""
    filesystem, path = resolve(url)
    if holds_group(filesystem, path) or not filesystem.isfile(path):
        return None
    try:
        with filesystem.open(path, cache_type="none") as file:
            file.seek(1)
            file.read(1)
    except ValueError:
        return filesystem.open(path, block_size=0)
    return None


def resolve(source: Source) -> tuple[fsspec.AbstractFileSystem, str]:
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


def is_web(source: Source) -> bool:
    return os.fspath(source).startswith(("http://", "https://"))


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
    except (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise KinxrError(f"{source} is cut short or damaged: {error}.") from error


def read_head(source: Source, size: int) -> bytes:
    """The first bytes of a file's content."""
    with open_bytes(source) as stream:
        return stream.read(size)


def holds_group(filesystem: fsspec.AbstractFileSystem, path: str) -> bool:
    """Whether a path has the metadata of a Zarr group, in either format."""
    # What follows the ? of a signed URL stays at the end.
    folder, mark, query = path.partition("?") if is_web(path) else (path, "", "")
    filesystem.invalidate_cache()
    names = (".zgroup", "zarr.json")
    return any(filesystem.exists(f"{folder.rstrip('/')}/{name}{mark}{query}") for name in names)
