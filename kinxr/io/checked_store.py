"""Zarr stores that refuse damage, which Zarr would read as values or as a smaller dataset."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Callable
from typing import Any

import dask
import numpy as np
import zarr
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype, default_buffer_prototype
from zarr.storage import WrapperStore

from kinxr.execution.runner import compute
from kinxr.io.places import Place
from kinxr.messages import KinxrError
from kinxr.schema import SPECIFICATION

VERSION_KEY = "kinxr_store_version"
_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata", "zarr.json")
# What to ask a web server for, if it lists nothing and the store has no list of its own.
_CALL_FIELDS = (
    "AD", "CN", "CNL", "CNLP", "CNP", "CNQ", "DP", "DS", "FT", "GL", "GP", "HDS", "LAA", "LAD",
    "LGL", "LGP", "LPL", "MIN_DP", "PL", "PP", "dosage", "genotype_mask",
)  # fmt: skip
_VCF_ZARR = {
    *SPECIFICATION, "filter_id", "variant_filter", "variant_length",
    *(f"call_{field}" for field in _CALL_FIELDS),
}  # fmt: skip


class CheckedStore(WrapperStore):
    """The arrays at the top of a store, whose metadata and chunks are checked as they are read.

    Parameters
    ----------
    name
        What to call the store in a message.
    full_key
        Turns a key into the one that the store beneath needs.
    lists
        Whether that store's listing can be trusted to be complete.
    allow_absent_chunks
        Whether another program's store may leave out chunks of calls.
    """

    def __init__(
        self,
        store: Store,
        name: str = "",
        full_key: Callable[[str], str] = str,
        lists: bool = True,
        allow_absent_chunks: bool = False,
    ) -> None:
        super().__init__(store)
        self._name, self._full_key, self._lists = name, full_key, lists
        self._allow_absent_chunks = allow_absent_chunks
        self._documents: dict[str, dict[str, Any] | None] = {}
        self.is_guessed = False
        """Whether arrays with names of their own may have gone unseen."""

    def _damaged(self, fault: str) -> KinxrError:
        return KinxrError(f"The store {self._name} is damaged: {fault}")

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if key.rpartition("/")[2] in _METADATA:
            # Adding a group with xarray leaves this, and it would hide a store of format 2.
            is_stray = key == "zarr.json" and await self._is_own()
            document = None if is_stray else await self._document(key)
            return document if document is None else _encoded(document, prototype)
        value = await self._fetch(key, prototype, byte_range)
        name = key.partition("/")[0]
        array = await self._array(name) or {}
        if value is None:
            await self._check_absence(key, name, array)
        elif _is_blosc(array) and is_cut_short(value[:16].to_bytes(), len(value)):
            raise self._damaged(f"{key} is cut short.")
        return value

    async def _fetch(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        try:
            return await self._store.get(self._full_key(key), prototype, byte_range)
        except Exception as error:  # aiohttp and zipfile each have their own
            # A bucket that allows no listing answers 403 for what it does not have.
            if getattr(error, "status", None) == 403 and key.endswith(_METADATA):
                return None
            raise KinxrError(
                f"The store {self._name} is damaged or out of reach: {key}: {error}"
            ) from error

    async def _document(self, key: str) -> dict[str, Any] | None:
        if key not in self._documents:
            value = await self._fetch(key, default_buffer_prototype())
            try:
                self._documents[key] = None if value is None else {**json.loads(value.to_bytes())}
            except (ValueError, TypeError):
                raise self._damaged(f"its metadata in {key} cannot be read.") from None
        return self._documents[key]

    async def _array(self, name: str) -> dict[str, Any] | None:
        found = await self._document(f"{name}/.zarray")
        if found is None:
            found = await self._document(f"{name}/zarr.json")
        return None if found is None or found.get("node_type") == "group" else found

    async def _is_own(self) -> bool:
        """Whether kinxr wrote the store, and so wrote every chunk."""
        return VERSION_KEY in (await self._document(".zattrs") or {})

    async def _check_absence(self, key: str, name: str, array: dict[str, Any]) -> None:
        if name == "sample_id" or await self._is_own():
            raise self._damaged(f"its chunk {key} is missing.")
        if name.startswith("call_") and _fills_with_data(array) and not self._allow_absent_chunks:
            meaning = "homozygous reference" if name == "call_genotype" else "values that it lacks"
            raise KinxrError(
                f"The store {self._name} has no chunk {key}, which would be read as {meaning}. "
                "Either it was lost, or the writer left out a chunk of zeros, as bio2zarr does. "
                "If the store is whole, give --allow-absent-chunks."
            )

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        """Only arrays: a folder may also hold the user's other files and groups."""
        recorded = await self._recorded_arrays()
        if self._lists:
            found = {name async for name in self._store.list_dir(self._full_key(prefix))}
        else:
            found, self.is_guessed = recorded or _VCF_ZARR, not recorded
        names = sorted(found - {"", *_METADATA})
        arrays = await asyncio.gather(*map(self._array, names))
        present = [name for name, array in zip(names, arrays, strict=True) if array is not None]
        lost = recorded - set(present) if await self._is_own() else set()
        for name in set(names) - set(present):
            if "_ARRAY_DIMENSIONS" in (await self._document(f"{name}/.zattrs") or {}):
                lost.add(name)
        if lost:
            raise self._damaged(f"its array {min(lost)} is missing, or has lost its metadata.")
        for name in present:
            yield name

    async def _recorded_arrays(self) -> set[str]:
        """Those in the consolidated metadata, of either format."""
        second = (await self._document(".zmetadata") or {}).get("metadata", {})
        third = (await self._document("zarr.json") or {}).get("consolidated_metadata") or {}
        names = {key.removesuffix("/.zarray") for key in second if key.endswith("/.zarray")}
        names |= {name for name, node in third.get("metadata", {}).items() if "shape" in node}
        return {name for name in names if "/" not in name}


def _encoded(document: dict[str, Any], prototype: BufferPrototype) -> Buffer:
    return prototype.buffer.from_bytes(json.dumps(document).encode())


def is_cut_short(header: bytes, size: int) -> bool:
    """Whether Blosc would read beyond the end of a chunk, which starts with these 16 bytes."""
    return size < max(16, int.from_bytes(header[12:16], "little"))


def _is_blosc(array: dict[str, Any]) -> bool:
    outermost = array.get("compressor") or array.get("codecs", [{}])[-1]
    return "blosc" in (outermost.get("id"), outermost.get("name"))


def _fills_with_data(array: dict[str, Any]) -> bool:
    """Whether an absent chunk would pass for evidence, and not for missing calls or unset flags."""
    kind, fill = str(array.get("dtype") or array.get("data_type")), array.get("fill_value")
    if kind in ("|b1", "bool", "|O", "string"):
        return False
    if isinstance(fill, int | float):
        return not (fill in (-1, -2) or math.isnan(fill))
    return fill is None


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
