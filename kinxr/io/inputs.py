"""Which files an input consists of, and whether they have changed."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import xarray as xr

from kinxr.io.files import Source, holds_group, is_web, resolve
from kinxr.io.places import Place
from kinxr.messages import KinxrError

# The files that a reader takes together. Of each set of choices, it takes the first that exists.
_FILESETS = {
    r"bed|bim|fam": [[".bed"], [".bim", ".bim.zst"], [".fam"]],
    r"pgen|pvar|psam": [[".pgen"], [".pvar", ".pvar.zst", ".bim", ".bim.zst"], [".psam", ".fam"]],
    r"bgen|gen|impute2?|beagle": [[".sample"]],
}
_SIGNS_OF_CHANGE = (
    "mtime", "created", "ETag", "LastModified", "Last-Modified", "generation", "md5Hash"
)  # fmt: skip
_ENCODING_KEY = "kinxr_inputs"


def input_places(sources: Iterable[Source]) -> list[Place]:
    """The files and stores that are read for these paths, prefixes and worksheets."""
    found = []
    for source in filter(None, paths_among(list(sources))):
        with suppress(KinxrError):  # some other word, which only looks like a URL
            found += [source] if holds_group(*resolve(source)) else _files(source)
    return [Place.of(name) for name in found]


def _files(source: str) -> list[str]:
    workbooks = [source[:at] for at, mark in enumerate(source) if at and mark == "#"]
    files = list(filter(_is_file, [source, *workbooks]))
    if not files:  # the prefix of a fileset
        source = next(filter(_is_file, [f"{source}.bed", f"{source}.pgen"]), "")
    for endings, members in _FILESETS.items():
        if match := re.fullmatch(rf"(.*)\.({endings})(\.(gz|bz2|xz|zst))?", source, re.I):
            choices = ([match[1] + ending for ending in member] for member in members)
            files += [name for own in choices for name in islice(filter(_is_file, own), 1)]
    return files


def _is_file(name: str) -> bool:
    filesystem, path = resolve(name)
    return bool(filesystem.isfile(path))


def signatures(place: Place) -> Iterator[str]:
    """The name, size and dates of every file of an input."""
    if place.is_local:
        folders = os.walk(place, followlinks=True)
        inside = sorted(Path(folder, name) for folder, _, names in folders for name in names)
        for path in filter(Path.is_file, [Path(place), *inside]):
            status = path.stat()
            yield repr([str(path.resolve()), status.st_size, status.st_mtime, status.st_ctime])
        return
    place.filesystem.invalidate_cache()
    if not holds_group(place.filesystem, place.path):
        files = {place.path: place.filesystem.info(place.path)}
    elif is_web(place):
        files = {place.path: {}}  # its files cannot be listed
    else:
        files = place.filesystem.find(place.path, detail=True)
    for name, details in sorted(files.items()):
        signs = [details[sign] for sign in _SIGNS_OF_CHANGE if sign in details]
        # What gives no sign of a change has to count as changed.
        yield repr([name, details.get("size"), signs or uuid.uuid4()])


def paths_among(value: object) -> Iterator[str]:
    """Every word in some arguments, since any of them may name a file."""
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, Sequence):
        for item in value:
            yield from paths_among(item)


def with_inputs(dataset: xr.Dataset, *sources: object) -> xr.Dataset:
    """Note on a dataset what it was read from, so that nothing made from it replaces that."""
    paths = paths_among(sources)
    dataset.encoding[_ENCODING_KEY] = [
        own if "://" in own else str(Path(own).expanduser().absolute()) for own in paths
    ]
    return dataset


def inputs_of(dataset: object) -> list[str]:
    return list(getattr(dataset, "encoding", {}).get(_ENCODING_KEY, []))
