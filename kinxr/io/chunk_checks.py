"""Checking the chunks of a store that is being written, before they are relied on."""

from typing import Any

import dask
import numpy as np
import zarr

from kinxr.execution.compute import compute
from kinxr.io.checked_store import is_cut_short
from kinxr.io.places import Place
from kinxr.messages import KinxrError


def chunk_key(index: tuple[int, ...]) -> str:
    return ".".join(map(str, index)) or "0"


def _keys(array: zarr.Array) -> set[str]:
    return set(map(chunk_key, np.ndindex(*array.cdata_shape))) if array.size else set()


def keep_sound_chunks(place: Place, array: zarr.Array, any_usable: bool) -> set[str]:
    """Delete all that an interrupted run left in an array but its sound chunks, and name those."""
    found = set(place.names()) - {".zarray", ".zattrs"}
    sound = _sound(place, array, found & _keys(array) if any_usable else set())
    place.remove_files(found - sound)
    return sound


def check_array(place: Place, array: zarr.Array, read_back: bool) -> None:
    """Refuse an array that lacks a chunk, or has one that does not read back."""
    keys = _keys(array)
    if lost := keys - set(place.names()):
        raise KinxrError(
            f"The chunk {place / min(lost)} was written but is not there, so nothing is replaced. "
            "On a cluster, every worker must reach the output at the same path."
        )
    if read_back and (unsound := keys - _sound(place, array, keys)):
        raise KinxrError(f"{place / min(unsound)} does not read back, so nothing is replaced.")


def _sound(place: Place, array: zarr.Array, keys: set[str]) -> set[str]:
    metadata: Any = array.metadata
    codecs = [metadata.compressor, *reversed(metadata.filters)]
    if len(keys) < 2:
        return {key for key in keys if _decodes(place / key, codecs)}
    ordered, task = sorted(keys), dask.delayed(_decodes, pure=False)
    verdicts = compute("Checking", *(task(place / key, codecs) for key in ordered))
    return {key for key, is_sound in zip(ordered, verdicts, strict=True) if is_sound}


def _decodes(chunk: Place, codecs: list[Any]) -> bool:
    """For numbers, the last codec compares their checksum."""
    content: Any = chunk.read() or b""
    if is_cut_short(content[:16], len(content)):
        return False
    try:
        for codec in codecs:
            content = codec.decode(content)
    except (RuntimeError, ValueError, SystemError):
        return False
    return True
