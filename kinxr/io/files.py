"""Paths and URLs: reading bytes from them, and replacing what is there only when told to."""

import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from kinxr.messages import KinxrError

Source = str | os.PathLike[str]

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ": "xz"}


def locate(source: Source) -> tuple[Any, str]:
    """The file system that a path or URL is on, and its path there."""
    try:
        filesystem, path = fsspec.url_to_fs(os.fspath(source))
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


def check_output(target: Source, overwrite: bool) -> None:
    """Refuse, before any work is done, an output that could not be written or must not be."""
    filesystem, path = locate(target)
    if filesystem.exists(path):
        if not overwrite:
            raise KinxrError(f"{target} exists. Choose another name, or use --overwrite.")
        marks = (".zgroup", "zarr.json")
        if filesystem.isdir(path) and not any(filesystem.exists(f"{path}/{m}") for m in marks):
            raise KinxrError(f"{target} is a folder but not a Zarr store, so it is not replaced.")
    elif is_local(target) and not filesystem.isdir(folder := path.rpartition("/")[0] or "/"):
        raise KinxrError(f"Cannot write {target}: there is no folder {folder}.")


@contextmanager
def writing(target: Source, overwrite: bool) -> Iterator[str]:
    """A temporary name beside the target, which takes the target's place once it is complete."""
    check_output(target, overwrite)
    filesystem, path = locate(target)
    partial = f"{path}.{os.getpid()}.partial"
    try:
        yield partial if is_local(target) else filesystem.unstrip_protocol(partial)
        check_output(target, overwrite)
        if filesystem.exists(path):
            filesystem.rm(path, recursive=True)
        filesystem.mv(partial, path, recursive=True)
    finally:
        if filesystem.exists(partial):
            filesystem.rm(partial, recursive=True)
