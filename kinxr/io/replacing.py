"""Putting one finished file or folder in the place of an older one.

Every step can be repeated, so a replacement that was cut short is finished by doing it again.
"""

import ctypes
import os
import posixpath
import shutil
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from kinxr.io.places import Place
from kinxr.messages import KinxrError

_GROUP_FILES = (".zgroup", ".zmetadata", "zarr.json")
# Tells the old folder from the new one, once they may have changed places.
_OLD = ".kinxr-replaced"


def replaced_names(new: Place, target: Place) -> list[str]:
    """What a new folder replaces in the old one. Other files and groups there are the user's."""
    names = set(new.names())
    if ".zgroup" in names:
        own = {*_GROUP_FILES, ".zattrs", _OLD}
        own |= {name for name in target.names() if _is_array(target / name)}
        if clashes := (names - own) & set(target.names()):
            raise KinxrError(f"{target / min(clashes)} is not an array, so it is not replaced.")
        names |= own
    return sorted(names)


def _is_array(place: Place) -> bool:
    return (place / ".zarray").exists() or b'"data_type"' in ((place / "zarr.json").read() or b"")


def is_waiting(new: Place) -> bool:
    """Whether the new file or folder is still where it was written."""
    return new.exists() and not (new / _OLD).exists()


def replace(new: Place, target: Place, names: Collection[str]) -> None:
    """Put a file in place, or a folder whose content takes the place of these ``names``."""
    if not target.is_local:
        _copy_over(new, target, names or ["."])
        return
    if is_waiting(new):
        if not target.is_folder():
            Path(new).replace(target)
        elif not (_can_be_moved(target, names) and _exchange(new, target)):
            _link_over(new, target, names)
    if (new / _OLD).exists():
        for name in set(new.names()) - {*names, _OLD}:  # put there at the last moment
            (new / name).move(target / name)


def _can_be_moved(target: Place, names: Collection[str]) -> bool:
    """A folder stays put if it holds other things, or the user's shell is in it."""
    if set(target.names()) - {*names, _OLD}:
        return False
    return not target.holds(Place(target.filesystem, os.curdir))


def _exchange(new: Place, target: Place) -> bool:
    """Let two folders change places in one step, if the system can. Python has no call for it."""
    if sys.platform not in ("linux", "darwin"):
        return False
    (target / _OLD).write(b"")
    system, first, second = ctypes.CDLL(None), os.fsencode(new), os.fsencode(target)
    exchange, here = 2, -100  # RENAME_EXCHANGE or RENAME_SWAP, and AT_FDCWD
    if hasattr(system, "renameat2"):
        return bool(system.renameat2(here, first, here, second, exchange) == 0)
    return hasattr(system, "renamex_np") and system.renamex_np(first, second, exchange) == 0


def _link_over(new: Place, target: Place, names: Collection[str]) -> None:
    """Refill a local folder. Meanwhile it is not a store, and never holds a mixture."""
    files = new.sizes()
    marks = _group_files(files)[::-1]
    for name in (*_group_files({*names, *files}), *names, _OLD):
        (target / name).remove()
    for name in (*sorted(set(files) - set(marks)), *marks):
        for folder in reversed(Path(name).parents[:-1]):
            if not Path(target, folder).exists():
                Path(target, folder).mkdir()
                copy_access(Path(new, folder), Path(target, folder))
        try:
            os.link(new / name, target / name)
        except OSError:  # not every disk has hard links
            shutil.copy2(new / name, target / _OLD)
            Path(target / _OLD).replace(target / name)


def _copy_over(new: Place, target: Place, names: Collection[str]) -> None:
    """Refill a folder in an object store likewise, or replace one object."""
    files = new.sizes()
    marks = _group_files(files)[::-1]
    old = {name for name in target.sizes() if name.partition("/")[0] in names}
    for name in _group_files(old):
        target.remove_files([name])
    # A store's chunks are hidden by now. Other files are read singly, so none may be left.
    stale = old - set(files) if ".zgroup" in files or "." in files else old
    target.remove_files(stale - set(_group_files(old)))
    rest = {name: size for name, size in files.items() if name not in marks}
    new.copy_files(rest, target)
    if not rest.items() <= target.sizes().items():
        raise OSError(f"The copy of {new} to {target} is incomplete.")
    for name in marks:
        new.copy_files([name], target)


def _group_files(files: Collection[str]) -> list[str]:
    """Those files that make a folder a store. They go in this order, and come in reverse."""
    return sorted(name for name in files if posixpath.basename(name) in _GROUP_FILES)


def copy_access(old: Path, new: Path) -> None:
    """Give a file or folder the owner, group and permissions of another."""
    status = old.stat()
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    shutil.copystat(old, new)  # which includes access control lists
    os.utime(new)


def prepare(new: Place, target: Place) -> None:
    """Before it replaces something local, make the new as private as the old, and as durable."""
    if not (target.is_local and target.exists()):
        return
    like = next((own for own in _GROUP_FILES if (target / own).exists()), None)
    for path in (*Path(new).rglob("*"), Path(new)):
        if path.is_file():
            with path.open("rb+") as stream:
                os.fsync(stream.fileno())
        old = Path(target, path.relative_to(new))
        if not old.exists() and like:
            old = Path(target) if path.is_dir() else Path(target, like)
        if old.exists():
            copy_access(old, path)
