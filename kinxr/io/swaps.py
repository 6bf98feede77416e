"""Swapping several finished outputs into place together, in a way that outlasts a kill.

Each output has a folder beside it, which holds the new version and a plan that names the others.
The first output's plan is written last and removed first. Until it is there, every old output is
untouched. While it is there, every new one is whole, and any later writer finishes the swap.
"""

import json
import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from kinxr.io.files import Source, is_web
from kinxr.io.places import Place
from kinxr.io.replacing import is_waiting, prepare, replace, replaced_names
from kinxr.messages import KinxrError

_SUFFIX = ".kinxr-new"
_PLAN = "plan.json"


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
