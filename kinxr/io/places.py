"""A path on some file system, with the few operations that writers need.

fsspec's own ``copy``, ``mv`` and ``rm`` take a name such as ``run[1].vcz`` for a pattern.
"""

import glob
import os
import posixpath
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from kinxr.io.files import Source, resolve

_REQUESTS_AT_ONCE = 32


@dataclass(frozen=True)
class Place:
    filesystem: AbstractFileSystem
    path: str

    @classmethod
    def of(cls, source: Source) -> "Place":
        """Where a path or URL leads, once links are followed."""
        filesystem, path = resolve(source)
        if isinstance(filesystem, LocalFileSystem):
            path = Path(os.path.realpath(path or "/")).as_posix()
        return cls(filesystem, path)

    def __str__(self) -> str:
        return self.path if self.is_local else self.filesystem.unstrip_protocol(self.path)

    def __fspath__(self) -> str:
        return str(self)

    def __truediv__(self, name: str) -> "Place":
        return Place(self.filesystem, posixpath.normpath(posixpath.join(self.path, name)))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def is_fixed(self) -> bool:
        """Whether nothing can be put beside this folder, as for a bucket or a home folder."""
        parent = posixpath.dirname(self.path)
        if not self.is_local:
            return not parent
        return self.is_folder() and (os.path.ismount(self.path) or not os.access(parent, os.W_OK))

    def beside(self, suffix: str) -> "Place":
        """A place for a writer's own files, on the same disk."""
        return self / suffix if self.is_fixed else Place(self.filesystem, self.path + suffix)

    def holds(self, other: "Place") -> bool:
        """Whether another place is this one, or lies somewhere inside it."""
        if self.is_local and other.is_local and self.exists() and other.exists():
            # A disk may ignore case, or be mounted twice.
            return any(map(Path(self).samefile, [Path(other), *Path(other).parents]))
        return f"{other}/".startswith(f"{self}/")

    def exists(self) -> bool:
        return self._kind() is not None

    def is_folder(self) -> bool:
        return self._kind() == "directory"

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_store(self) -> bool:
        return any((self / name).exists() for name in (".zgroup", "zarr.json"))

    def _kind(self) -> str | None:
        """fsspec's ``exists`` would also answer no when the request fails."""
        self.filesystem.invalidate_cache()
        try:
            return str(self.filesystem.info(self.path)["type"])
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names(self) -> list[str]:
        """What lies directly in a folder."""
        paths = self.filesystem.ls(self.path, detail=False) if self.is_folder() else []
        paths = [path.rstrip("/") for path in paths]
        return sorted(posixpath.basename(path) for path in paths if path != self.path)

    def sizes(self) -> dict[str, int]:
        """The size of every file under a folder, by its relative path. A file's own is ``"."``."""
        self.filesystem.invalidate_cache()
        found = self.filesystem.find(self.path, detail=True)
        return {
            posixpath.relpath(path, self.path): details["size"]
            for path, details in found.items()
            if f"{path}/".startswith(f"{self.path}/") and not path.endswith("/")
        }

    def read(self) -> bytes | None:
        try:
            return bytes(self.filesystem.cat_file(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, content: bytes) -> None:
        self.filesystem.pipe_file(self.path, content)

    def make_folder(self) -> None:
        self.filesystem.makedirs(self.path, exist_ok=True)

    def copy_files(self, names: Iterable[str], target: "Place") -> None:
        """Copy some files of this folder to the same relative paths in another."""
        copy = self.filesystem.cp_file
        _for_each(lambda name: copy((self / name).path, (target / name).path), names)

    def remove_files(self, names: Iterable[str]) -> None:
        _for_each(lambda name: self.filesystem.rm_file((self / name).path), names)

    def move(self, target: "Place") -> None:
        """Give a file or folder a name that is not yet taken."""
        if self.is_local:
            shutil.move(self.path, target.path)
        else:
            self.copy_files(self.sizes(), target)
            self.remove()

    def remove(self) -> None:
        """Delete a file, link or folder, if there is one."""
        if not self.is_local:
            self.remove_files(self.sizes())
            if self.exists():  # some remote systems have real folders
                self.filesystem.rm(glob.escape(self.path), recursive=True)
        elif Path(self).is_dir() and not Path(self).is_symlink():
            shutil.rmtree(self.path)
        else:
            Path(self).unlink(missing_ok=True)


def _for_each(request: Callable[[str], object], names: Iterable[str]) -> None:
    """No request is still under way when this returns or raises."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        list(pool.map(request, names))
