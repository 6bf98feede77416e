"""Making a long run resumable, for as long as its inputs and settings stay the same."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kinxr.blocks.journal import Journal, journalling
from kinxr.io.files import Source, holds_group, locate
from kinxr.messages import KinxrError, notice
from kinxr.version import __version__

_PREFIX = "run-"
# The files that a reader takes along with the one that is named.
_COMPANIONS = (".bed", ".bim", ".fam", ".pgen", ".pvar", ".psam", ".sample")
_SIGNS_OF_CHANGE = ("size", "mtime", "created", "ETag", "LastModified", "generation", "md5Hash")


@contextmanager
def checkpoint(
    folder: Source, inputs: Iterable[Source], settings: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """Keep finished blocks of work in a folder, so that running the same code again resumes.

    It covers ``pairs``, ``write_pairs``, ``write_scan``, ``rates_table``,
    ``probabilities_table``, ``qc``, ``classify``, ``convert``, ``append`` and ``save``.
    The folder is removed when the ``with`` block succeeds.

    Parameters
    ----------
    folder
        A path or URL that is used for nothing else.
    inputs
        The files and stores that the work reads. If one has changed, it starts afresh.
    settings
        Whatever else decides the result, as values that JSON can hold. Likewise.
    """
    filesystem, root = locate(folder)
    digest = hashlib.sha256(
        json.dumps([__version__, settings], sort_keys=True, default=str).encode()
    )
    for source in inputs:
        for description in _describe(source):
            digest.update(description.encode())
    own = f"{root}/{_PREFIX}{digest.hexdigest()[:32]}"
    present = filesystem.ls(root, detail=False) if filesystem.exists(root) else []
    if any(not path.startswith(f"{root}/{_PREFIX}") for path in present):
        raise KinxrError(f"{folder} holds other things, so it cannot keep unfinished work.")
    if own in present:
        notice(f"Resuming from {folder}.")
    elif present:
        notice(f"The inputs or settings have changed since {folder} was made; starting afresh.")
        filesystem.rm(root, recursive=True)
    journal = Journal(filesystem, own)
    try:
        with journalling(journal):
            yield
    except BaseException:
        if filesystem.exists(own) and not filesystem.ls(own):
            filesystem.rm(root, recursive=True)
        raise
    if filesystem.exists(root):
        filesystem.rm(root, recursive=True)


def _describe(source: Source) -> Iterator[str]:
    """The name, size and dates of every file that belongs to an input."""
    filesystem, path = locate(source)
    stem = os.path.splitext(path)[0]  # noqa: PTH122
    related = {
        path,
        path.rpartition("#")[0],
        *(base + end for base in (path, stem) for end in _COMPANIONS),
    }
    for own in sorted(filter(None, related)):
        if filesystem.isfile(own):
            yield _signature(own, filesystem.info(own))
        elif holds_group(filesystem, own):
            for name, details in sorted(filesystem.find(own, detail=True).items()):
                yield _signature(name, details)


def _signature(name: str, details: Mapping[str, Any]) -> str:
    return repr([name, *(details.get(sign) for sign in _SIGNS_OF_CHANGE)])
