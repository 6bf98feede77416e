"""The one way in which outputs are written: claimed, drafted elsewhere, and published together.

with publishing(inputs) as outputs:
    outputs.claim(target, overwrite)        # refuses, before any work is done
    draft = outputs.draft(target, overwrite)
    ...                                     # write to the draft
"""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal, TypeAlias

from fsspec.core import OpenFile

from kinxr.io import swaps
from kinxr.io.files import Source, is_web
from kinxr.io.inputs import input_places
from kinxr.io.locks import locked
from kinxr.io.places import Place
from kinxr.io.swaps import copy_access
from kinxr.messages import KinxrError, notice

Kind: TypeAlias = Literal["file", "store", "folder"]
"""A folder is one of results, whose files are claimed one by one as well."""

_FILE_SUFFIXES = (
    ".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".html", ".vcf", ".bcf", ".bed", ".pgen", ".gz",
    ".zip",
)  # fmt: skip
_WRITTEN = {
    "store": "a Zarr store. `kinxr export` writes genotypes in other formats",
    "folder": "a folder of tables and a report",
}
_active: ContextVar["Outputs | None"] = ContextVar("outputs", default=None)


@dataclass
class Outputs:
    """The outputs of one command or call. They stay locked until it ends."""

    inputs: list[Source] = field(default_factory=list)
    recovered: dict[Place, swaps.Plan] = field(default_factory=dict)
    """The outputs of an interrupted run, which this one has put in place."""
    _locks: dict[Place, Callable[[], bool]] = field(default_factory=dict)
    _releases: ExitStack = field(default_factory=ExitStack)
    _folders: set[Place] = field(default_factory=set)
    _drafted: list[Place] = field(default_factory=list)
    _id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    def lock(self, target: Source) -> Place:
        """Keep other writers from an output, and settle whatever an earlier one left."""
        if is_web(target):
            raise KinxrError(f"Cannot write {target}: a web server is only for reading.")
        place = Place.of(target)
        if place not in self._locks and not self._folder_of(target):
            self._acquire(place)
            if plans := swaps.pending(place):
                for other in plans.keys() - self._locks.keys():
                    self._acquire(other)
                notice(f"A run was interrupted as it put {target} in place. That is finished now.")
                swaps.swap(plans)
                swaps.end(plans)
                self.recovered |= plans
            swaps.discard(place, self._locks[place])
        return place

    def _acquire(self, place: Place) -> None:
        self._locks[place] = is_held = self._releases.enter_context(locked(place))

        @self._releases.callback
        def tidy() -> None:
            with suppress(OSError):  # the next writer will
                swaps.discard(place, is_held)

    def claim(self, target: Source, overwrite: bool, kind: Kind = "file") -> Place:
        """Lock an output, or refuse one that could not be written or must not be."""
        place = Place.of(target)
        if kind != "file" and (suffix := PurePath(target).suffix.casefold()) in _FILE_SUFFIXES:
            what = _WRITTEN[kind]
            raise KinxrError(f"{target} is named as a {suffix} file, and this writes {what}.")
        owner = self._folder_of(target)
        if owner is None:
            if kind != "folder" and place.is_local and not (place / "..").is_folder():
                raise KinxrError(f"Cannot write {target}: there is no folder {place / '..'}.")
            if place.exists() and not (place.is_file() or place.is_folder()):
                raise KinxrError(f"{target} is not an ordinary file, so it is not replaced.")
            self.lock(target)
        if kind == "folder":
            self._folders.add(place)
        if place.exists():
            # What an interrupted run made is this run's to make again.
            plan = self.recovered.get(owner or place)
            self._check_replacing(target, place, kind, overwrite or bool(plan and plan.is_first))
        return place

    def _check_replacing(self, target: Source, place: Place, kind: Kind, overwrite: bool) -> None:
        if kind != "folder":
            for own in filter(place.holds, input_places(self.inputs)):
                role = "is an input" if own.holds(place) else f"holds the input {own}"
                raise KinxrError(f"{target} {role}, so it is not replaced. Choose another name.")
            if not overwrite:
                raise KinxrError(f"{target} exists. Choose another name, or use --overwrite.")
        if not place.is_folder():
            if kind != "file":
                raise KinxrError(f"{target} is a file, and the results need a folder.")
        elif kind != "folder" and not place.is_store():
            raise KinxrError(f"{target} is a folder but not a Zarr store, so it is not replaced.")
        elif kind == "file":
            raise KinxrError(f"{target} is a Zarr store, so it is not replaced by a file.")
        elif place.is_local and not os.access(place, os.W_OK):
            raise KinxrError(f"{target} is read-only, so it is not replaced.")

    def spare(self, store: Source) -> None:
        """Let a store be rewritten from itself."""
        place = Place.of(store)
        self.inputs = [own for own in self.inputs if Place.of(own) != place]

    def _folder_of(self, target: Source) -> Place | None:
        """The claimed folder of results that an output is part of."""
        parent = Place.of(os.fspath(target).rstrip("/").rpartition("/")[0] or os.curdir)
        return parent if parent in self._folders else None

    def draft(self, target: Source, overwrite: bool, kind: Kind = "file") -> Place:
        """Claim an output, and say where to write it. Nothing is there yet."""
        place = self.claim(target, overwrite, kind)
        if folder := self._folder_of(target):
            return self.draft(folder, overwrite, "folder") / PurePath(target).name
        work = swaps.work_folder(place)
        if place not in self._drafted:
            make_private(work, place)
            if kind == "folder":
                (work / self._id).make_folder()
            self._drafted.append(place)
        elif kind != "folder":
            raise KinxrError(f"Two outputs have the same name, {target}.")
        return work / self._id

    def publish(self) -> None:
        """Put every draft in place. Whatever happens, it comes to all of them or to none."""
        targets, self._drafted = self._drafted, []
        if not targets:
            return
        if lost := [target for target in targets if not self._locks[target]()]:
            raise KinxrError(f"Another kinxr run has taken over {lost[0]}, so nothing is written.")
        try:
            swaps.begin(targets, self._id)
            swaps.swap(plans := swaps.pending(targets[0]))
        except BaseException as error:
            if not (plans := swaps.pending(targets[0])):
                raise
            try:
                swaps.swap(plans)  # it is too late to stop
            except OSError as again:
                raise KinxrError(
                    f"{targets[0]} could not be put in place: {again}. The new version is whole "
                    f"in {swaps.work_folder(targets[0])}. Keep that, and run this again."
                ) from again
            if not isinstance(error, OSError):
                raise
        with suppress(OSError):  # the outputs are in place, and the next writer tidies up
            swaps.end(plans)


@contextmanager
def publishing(inputs: Iterable[Source] = ()) -> Iterator[Outputs]:
    """A context whose outputs appear together if it succeeds. An inner one joins the outer.

    No output may be, or hold, one of the ``inputs``.
    """
    if (outputs := _active.get()) is not None:
        outputs.inputs += inputs
        yield outputs
        return
    outputs = Outputs(list(inputs))
    token = _active.set(outputs)
    try:
        with outputs._releases:
            yield outputs
            outputs.publish()
    finally:
        _active.reset(token)


def make_private(folder: Place, target: Place) -> None:
    """Make a folder for unfinished work, which shows nobody what the old output hides."""
    folder.make_folder()
    if folder.is_local and target.is_folder():
        copy_access(Path(target), Path(folder))
    elif folder.is_local and target.exists():
        readers = Path(target).stat().st_mode & 0o066
        Path(folder).chmod(0o700 | readers | (readers & 0o044) >> 2)


def open_draft(
    draft: Place, mode: str = "wb", compression: str | None = None, **text: str
) -> OpenFile:
    """A context that gives a stream to write to."""
    return OpenFile(draft.filesystem, draft.path, mode, compression, **text)
