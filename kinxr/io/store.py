"""Reading Zarr stores: VCF Zarr from any writer, and kinxr's own."""

import functools
import math
import os
import uuid
import zipfile
import zlib
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, WrapperStore, ZipStore

from kinxr.blocks.chunks import SAMPLE_CHUNK
from kinxr.io.files import Source, holds_group, is_local, locate
from kinxr.messages import KinxrError
from kinxr.version import __version__

STORE_VERSION = 1
VERSION_KEY = "kinxr_store_version"
_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata", "zarr.json")
_ARRAY_METADATA = (".zarray", "zarr.json")
_SMALL_CHUNK = 2**20


class _CheckedStore(WrapperStore):
    """Refuses a chunk that is cut short, which Blosc would read beyond its end.

    A ``whole`` store has every chunk. Zarr would read a lost one as its fill value.
    """

    def __init__(self, store: Store, whole: bool = False) -> None:
        super().__init__(store)
        self._whole = whole
        self._blosc_arrays: set[str] = set()

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await self._store.get(key, prototype, byte_range)
        if key.endswith(_METADATA):
            text = b"" if value is None else value.to_bytes()
            if b'"blosc"' in text and b"sharding" not in text and key.endswith(_ARRAY_METADATA):
                self._blosc_arrays.add(key.rpartition("/")[0] + "/")
        elif value is None and self._whole:
            raise KinxrError(f"The store {self._store} is damaged: its chunk {key} is missing.")
        elif value is not None and key.startswith(tuple(self._blosc_arrays)):
            stated = int.from_bytes(value[12:16].to_bytes(), "little")  # in a header of 16 bytes
            if len(value) < max(16, stated):
                raise KinxrError(f"The store {self._store} is damaged: {key} is cut short.")
        return value


def _read_chunk(source: str, array: Any, key: Any, *unused: Any) -> np.ndarray:
    try:
        return np.asarray(array[key])
    except KinxrError:
        raise
    except (RuntimeError, ValueError, EOFError, zlib.error) as error:  # what codecs raise
        raise KinxrError(f"The store {source} is damaged: {error}") from error


def is_store(source: Source) -> bool:
    """Whether a folder or URL holds a Zarr group."""
    return holds_group(*locate(source))


def read_store(source: Source) -> xr.Dataset:
    """Open a store lazily, with its own chunks and its integers left as integers."""
    store = zarr_store(source)
    group = _folder_in_zip(store.path) if isinstance(store, ZipStore) else ""
    try:
        root = zarr.open_group(store, path=group, mode="r", use_consolidated=False)
        version = root.attrs.get(VERSION_KEY)
    except (ValueError, FileNotFoundError) as error:
        raise KinxrError(f"{source} is not a Zarr store that holds a dataset.") from error
    if version is not None and version not in range(1, STORE_VERSION + 1):
        raise KinxrError(
            f"{source} has store format {version}, and kinxr {__version__} reads formats up "
            f"to {STORE_VERSION}. Upgrade kinxr."
        )
    try:
        dataset = xr.open_zarr(
            _CheckedStore(store, whole=version is not None),
            group=group or None,
            consolidated=False,
            mask_and_scale=False,
            chunks=None,
        )
    except KeyError as error:
        raise KinxrError(f"The arrays of {source} do not name their dimensions.") from error
    options = {"getitem": functools.partial(_read_chunk, str(source))}
    for name, variable in list(dataset.variables.items()):
        if name not in dataset.indexes and variable.ndim:
            own = f"read-{name}-{uuid.uuid4().hex}"  # the store may change while a cluster lives
            dataset[name] = variable = variable.chunk(
                _grouped(variable), own, from_array_kwargs=dict(options)
            )
        variable.attrs.pop("_FillValue", None)
    return dataset.drop_encoding()


def _folder_in_zip(path: Source) -> str:
    """Where a zip file holds its store: at the top, or in the folder that was zipped."""
    if not zipfile.is_zipfile(path):
        raise KinxrError(f"{path} is not a Zarr store.")
    with zipfile.ZipFile(path) as archive:
        roots = [name for name in archive.namelist() if name.endswith((".zgroup", "zarr.json"))]
    return min(roots, key=len, default="").rpartition("/")[0]


def _grouped(variable: xr.Variable) -> dict[Hashable, int]:
    """Dask chunks of whole stored chunks, not so small that they swamp the graph."""
    chunks = list(variable.encoding.get("chunks", variable.shape))  # text may have none
    for axis in reversed(range(min(variable.ndim, 2))):
        limit = min(variable.shape[axis], SAMPLE_CHUNK) if axis else variable.shape[axis]
        while chunks[axis] < limit and math.prod(chunks) * variable.dtype.itemsize < _SMALL_CHUNK:
            chunks[axis] *= 2
    return dict(zip(variable.dims, chunks, strict=True))


def zarr_store(source: Source, read_only: bool = True) -> Store:
    filesystem, path = locate(source)
    if not is_local(source):
        options = filesystem.storage_options
        return FsspecStore.from_url(os.fspath(source), storage_options=options, read_only=read_only)
    return (
        ZipStore(path, mode="r")
        if filesystem.isfile(path)
        else LocalStore(path, read_only=read_only)
    )
