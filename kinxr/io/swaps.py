"""Swapping several finished outputs into place together, in a way that outlasts a kill.

Each output has a folder beside it, which holds the new version and a plan that names the others.
The first output's plan is written last and removed first. Until it is there, every old output is
untouched. While it is there, every new one is whole, and any later writer finishes the swap."""

import ctypes
import json
import os
import posixpath
import shutil
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from kinxr.io.files import Source, is_web
from kinxr.io.places import Place
from kinxr.messages import KinxrError

_SUFFIX = ".kinxr-new"
_PLAN = "plan.json"
_GROUP_FILES = (".zgroup", ".zmetadata", "zarr.json")
# Tells the old folder from the new one, once they may have changed places.
_OLD = ".kinxr-replaced"


@dataclass(frozen=True)
class Plan:
    id: str
    """Shared by the outputs of one swap, and the name of each one's new version."""
    outputs: list[str]
    """All of them, relative to this one where they can be, so that their folder may be moved."""
    names: list[str]
    """What is replaced inside a folder."""
    is_first: bool
    """Whether there was no older version."""


def work_folder(target: Place) -> Place:
    return target.beside(_SUFFIX)


def begin(targets: Sequence[Place], id: str) -> None:
    """Decide on the swap. The new versions are whole, and lie in the work folders under ``id``."""
    for target in reversed(targets):
        new = work_folder(target) / id
        outputs = [
            posixpath.relpath(own.path, target.path)
            if own.filesystem == target.filesystem
            else own.filesystem.unstrip_protocol(own.path)
            for own in targets
        ]
        plan = Plan(id, outputs, replaced_names(new, target), not target.exists())
        prepare(new, target)
        # On an object store this also proves that copying is allowed, before anything is deleted.
        unfinished = work_folder(target) / f"{_PLAN}.partial"
        unfinished.write(json.dumps(asdict(plan)).encode())
        unfinished.move(work_folder(target) / _PLAN)


def pending(target: Place) -> dict[Place, Plan]:
    """The outputs of the unfinished swap that this one is part of, if there is one."""
    if (own := _plan(target)) is None:
        return {}
    places = [Place.of(name) if "://" in name else target / name for name in own.outputs]
    plans = {place: plan for place in places if (plan := _plan(place)) and plan.id == own.id}
    return plans if places[0] in plans and target in plans else {}


def _plan(target: Place) -> Plan | None:
    content = (work_folder(target) / _PLAN).read()
    try:
        return None if content is None else Plan(**json.loads(content))
    except (ValueError, TypeError):
        raise KinxrError(f"{work_folder(target) / _PLAN} is damaged.") from None


def swap(plans: dict[Place, Plan]) -> None:
    """Put the new versions in place. This may be repeated."""
    new = {target: work_folder(target) / plan.id for target, plan in plans.items()}
    # Files change one at a time, so the other old ones go before the first new one comes.
    for target in list(plans)[1:]:
        if new[target].is_file():
            target.remove()
    for target, plan in plans.items():
        if new[target].exists():
            replace(new[target], target, plan.names)


def end(plans: dict[Place, Plan]) -> None:
    """Forget a swap that is done."""
    for target in plans:
        (work_folder(target) / _PLAN).remove()
    for target in plans:
        work_folder(target).remove()


def discard(target: Place, is_held: Callable[[], bool]) -> None:
    """Remove what a writer left beside an output, unless a swap needs it."""
    if work_folder(target).exists() and is_held() and not pending(target):
        work_folder(target).remove()


def whole_version(source: Source) -> Source:
    """Where to read an output: in its work folder, if it is waiting to be swapped in."""
    if is_web(source):
        return source
    target = Place.of(source)
    with suppress(OSError):  # a reader need not be allowed to look beside it
        if plan := pending(target).get(target):
            new = work_folder(target) / plan.id
            return str(new) if is_waiting(new) else source
    return source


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
