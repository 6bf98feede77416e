"""Zarr stores: VCF Zarr from any writer, and kinxr's own cohorts, models and results."""

import functools
import os
import zipfile
import zlib
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numcodecs import CRC32
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, WrapperStore, ZipStore

from kinxr.blocks.progress import lazy_progress
from kinxr.io.files import Source, exists, is_folder, is_local, locate, writing
from kinxr.io.spool import COMPRESSOR, EVIDENCE_COMPRESSOR, call_chunks
from kinxr.labels import as_text
from kinxr.messages import KinxrError
from kinxr.schema import read_small
from kinxr.version import __version__

STORE_VERSION = 1
_VERSION_KEY = "kinxr_store_version"
_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata", "zarr.json")
_ARRAY_METADATA = (".zarray", "zarr.json")
_CHUNK_ITEMS = 2**20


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
    return any(exists(f"{os.fspath(source)}/{name}") for name in (".zgroup", "zarr.json"))


def read_store(source: Source) -> xr.Dataset:
    """Open a store lazily, with its own chunks and its integers left as integers."""
    store = _zarr_store(source)
    group = _folder_in_zip(store.path) if isinstance(store, ZipStore) else ""
    try:
        root = zarr.open_group(store, path=group, mode="r", use_consolidated=False)
        version = root.attrs.get(_VERSION_KEY)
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
            chunks={},
            from_array_kwargs={"getitem": functools.partial(_read_chunk, str(source))},
        )
    except KeyError as error:
        raise KinxrError(f"The arrays of {source} do not name their dimensions.") from error
    for variable in dataset.variables.values():
        variable.attrs.pop("_FillValue", None)
    return dataset.drop_encoding()


def _folder_in_zip(path: Source) -> str:
    """Where a zip file holds its store: at the top, or in the folder that was zipped."""
    if not zipfile.is_zipfile(path):
        raise KinxrError(f"{path} is not a Zarr store.")
    with zipfile.ZipFile(path) as archive:
        roots = [name for name in archive.namelist() if name.endswith((".zgroup", "zarr.json"))]
    return min(roots, key=len, default="").rpartition("/")[0]


def _zarr_store(source: Source) -> Store:
    path = locate(source)[1]
    if not is_local(source):
        return FsspecStore.from_url(os.fspath(source), read_only=True)
    return LocalStore(path, read_only=True) if is_folder(source) else ZipStore(path, mode="r")


def save(dataset: xr.Dataset | xr.DataArray, path: Source, *, overwrite: bool = False) -> None:
    """Write a cohort, a model or a result to a Zarr store, block by block.

    The store takes its name only once it is complete. ``open_dataset`` reopens a cohort,
    ``open_model`` a model, and ``xarray.open_zarr`` anything.

    Parameters
    ----------
    dataset
        What to write.
    path
        A path or URL.
    overwrite
        Whether an existing store may be replaced.
    """
    if isinstance(dataset, xr.DataArray):
        dataset = dataset.to_dataset().assign_attrs(dataset.attrs)
    dataset = dataset.drop_encoding()
    encoding = {}
    for name, variable in list(dataset.variables.items()):
        dataset[name], encoding[name] = _prepare(variable)
    dataset.attrs = {**dataset.attrs, _VERSION_KEY: STORE_VERSION, "kinxr_version": __version__}
    with writing(path, overwrite) as partial, lazy_progress("Writing"):
        dataset.to_zarr(
            partial, encoding=encoding, zarr_format=2, consolidated=True, write_empty_chunks=True
        )


def _prepare(variable: xr.Variable) -> tuple[xr.Variable, dict[str, Any]]:
    """A variable in chunks that Zarr can hold, and how to encode it."""
    if variable.dtype.kind in "OSTU":
        text = as_text(read_small(variable))
        variable = xr.Variable(variable.dims, text, variable.attrs)
        return variable, {"chunks": _plain_chunks(variable.shape, _CHUNK_ITEMS // 8)}
    if variable.dims[:2] == ("variants", "samples"):
        chunks = call_chunks(variable.shape, variable.dtype.itemsize)
    elif variable.chunks is not None and variable.ndim > 1:
        chunks = tuple(max(1, *sizes) for sizes in variable.chunks)
    else:
        chunks = _plain_chunks(variable.shape, _CHUNK_ITEMS)
    if variable.chunks is not None:
        variable = variable.chunk(dict(zip(variable.dims, chunks, strict=True)))
    is_evidence = variable.dims == ("variants", "samples", "genotypes")
    compressor = EVIDENCE_COMPRESSOR if is_evidence else COMPRESSOR
    encoding: dict[str, Any] = {"chunks": chunks, "compressors": [compressor]}
    if variable.dtype.kind in "iuf":
        encoding["filters"] = [CRC32(location="end")]
    return variable, encoding


def _plain_chunks(shape: tuple[int, ...], items: int) -> tuple[int, ...]:
    rest = [max(1, size) for size in shape[1:]]
    return tuple(max(1, min(size, items // int(np.prod(rest)))) for size in shape[:1]) + tuple(rest)
