"""Reading Zarr stores: VCF Zarr from any writer, and kinxr's own."""

import functools
import math
import operator
import os
import re
import weakref
import zipfile
import zlib
from collections.abc import Hashable
from typing import Any
from urllib.parse import quote

import numpy as np
import xarray as xr
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, ZipStore

from kinxr.cohorts.vcf_zarr import without_placeholders
from kinxr.execution.chunks import SAMPLE_CHUNK
from kinxr.execution.tokens import token
from kinxr.io.checked_store import VERSION_KEY, CheckedStore
from kinxr.io.files import Source, holds_group, is_local, is_web, locate
from kinxr.io.inputs import signatures
from kinxr.io.places import Place
from kinxr.io.swaps import whole_version
from kinxr.io.temporary import TemporaryFolder
from kinxr.messages import KinxrError, notice
from kinxr.version import __version__

STORE_VERSION = 2
VARIABLES_KEY = "kinxr_variables"
"""The attribute that keeps the variables' names and order, which folders cannot."""
_SMALL_CHUNK = 2**20


def array_name(name: Hashable) -> str:
    """A variable's name as one that a folder can have. A column may be headed ``g/cm``."""
    return re.sub(r"[/\\]|^\.|^z(?=arr\.json$)|:(?=:)", lambda m: f"%{ord(m[0]):X}", str(name))


def _read_chunk(source: str, array: Any, key: Any, *unused: object) -> np.ndarray:
    try:
        return np.asarray(array[key])
    except KinxrError:
        raise
    except (RuntimeError, ValueError, EOFError, zlib.error) as error:  # what codecs raise
        raise KinxrError(f"The store {source} is damaged: {error}") from error


def is_store(source: Source) -> bool:
    """Whether a folder or URL holds a Zarr group."""
    return holds_group(*locate(source)) or _readable(source) != source


def _readable(source: Source) -> Source:
    """A store is no group while its content is being swapped, and its successor is read."""
    if holds_group(*locate(source)):
        return source
    successor = whole_version(source)
    return successor if holds_group(*locate(successor)) else source


def read_store(source: Source, allow_absent_chunks: bool = False, version: str = "") -> xr.Dataset:
    """Open a store lazily, with its own chunks and its integers left as integers.

    Dask knows its arrays by a ``version`` of their content: by default, the dates of their files.
    """
    store = _checked(source, allow_absent_chunks)
    try:
        dataset = xr.open_zarr(
            store, consolidated=False, mask_and_scale=False, concat_characters=False, chunks=None
        )
    except KinxrError:
        raise
    except FileNotFoundError as error:
        raise KinxrError(f"{source} is not a Zarr store that holds a dataset.") from error
    except Exception as error:  # Zarr and xarray raise whatever the faulty entry leads to
        if "dimension" in str(error) and isinstance(error, KeyError):
            raise KinxrError(f"The arrays of {source} do not name their dimensions.") from error
        raise KinxrError(f"The store {source} is damaged: {error}") from error
    number = dataset.attrs.get(VERSION_KEY)
    if number is not None and number not in range(1, STORE_VERSION + 1):
        raise KinxrError(
            f"{source} has store format {number}, and kinxr {__version__} reads formats up "
            f"to {STORE_VERSION}. Upgrade kinxr."
        )
    dataset = without_placeholders(dataset)
    if store.is_guessed:
        notice(f"{source} has no list of its arrays, so only the standard ones are read.")
    version = version or token(list(signatures(Place.of(_readable(source)))), allow_absent_chunks)
    options = {"getitem": functools.partial(_read_chunk, str(source))}
    for name, variable in list(dataset.variables.items()):
        if name not in dataset.indexes and variable.ndim and variable.size:
            own = f"read-{name}-{token(version, name)}"
            dataset[name] = variable = variable.chunk(
                _grouped(variable, source), own, from_array_kwargs=dict(options)
            )
        variable.attrs.pop("_FillValue", None)
    return _as_written(dataset).drop_encoding()


def _as_written(dataset: xr.Dataset) -> xr.Dataset:
    """The variables under their own names and in their own order, and then any others."""
    names = {array_name(name): name for name in dataset.attrs.pop(VARIABLES_KEY, [])}
    names = {stored: name for stored, name in names.items() if stored in dataset.variables}
    ordered = dataset[[*names, *sorted(set(dataset.variables) - set(names), key=str)]]
    return ordered.rename_vars({stored: name for stored, name in names.items() if stored != name})


def _checked(source: Source, allow_absent_chunks: bool) -> CheckedStore:
    checked = functools.partial(
        CheckedStore, name=str(source), allow_absent_chunks=allow_absent_chunks
    )
    if (readable := _readable(source)) != source:
        notice(f"{source} is not yet wholly in place, so it is read from {readable}.")
    filesystem, path = locate(readable)
    if not holds_group(filesystem, path) and filesystem.isfile(path):
        store, folder = _zip_store(source)
        return checked(store, full_key=functools.partial(operator.add, folder))
    if is_web(source):
        address, mark, query = os.fspath(source).partition("?")
        full_key = functools.partial(_web_key, mark + query)
        return checked(zarr_store(address), full_key=full_key, lists=False)
    return checked(zarr_store(readable))


def _web_key(query: str, key: str) -> str:
    return quote(key) + query


def _zip_store(source: Source) -> tuple[ZipStore, str]:
    """A zip file, and where it holds its store: at the top, or in the folder that was zipped."""
    filesystem, path = locate(source)
    download = None if is_local(source) else TemporaryFolder()
    if download:
        filesystem.get_file(path, path := f"{download.name}/store.zip")
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise KinxrError(f"{source} is not a Zarr store, or is a damaged zip of one.") from error
    roots = [name for name in names if name.rpartition("/")[2] in (".zgroup", "zarr.json")]
    store = ZipStore(path, mode="r")
    if download:
        weakref.finalize(store, download.cleanup)
    return store, "".join(min(roots, key=len, default="").rpartition("/")[:2])


def _grouped(variable: xr.Variable, source: Source) -> dict[Hashable, int]:
    """Dask chunks of whole stored chunks, not so small that they swamp the graph."""
    chunks = list(variable.encoding.get("chunks", variable.shape))  # text may have none
    if min(chunks) < 1:
        raise KinxrError(f"The store {source} is damaged: an array has chunks of size 0.")
    for axis in reversed(range(min(variable.ndim, 2))):
        limit = min(variable.shape[axis], SAMPLE_CHUNK) if axis else variable.shape[axis]
        while chunks[axis] < limit and math.prod(chunks) * variable.dtype.itemsize < _SMALL_CHUNK:
            chunks[axis] *= 2
    return dict(zip(variable.dims, chunks, strict=True))


def zarr_store(source: Source, read_only: bool = True) -> Store:
    filesystem, path = locate(source)
    if is_local(source):
        return LocalStore(path, read_only=read_only)
    options = filesystem.storage_options
    store = FsspecStore.from_url(os.fspath(source), storage_options=options, read_only=read_only)
    store.fs.invalidate_cache()  # or it would list the arrays of an earlier version
    return store
