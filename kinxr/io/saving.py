"""Writing Zarr stores, chunk by chunk. The file that makes a folder a store is written last."""

import itertools
import json
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.delayed import Delayed
from numcodecs import CRC32C

from kinxr.blocks.budget import task_memory
from kinxr.blocks.chunks import call_chunks
from kinxr.blocks.compute import compute
from kinxr.blocks.run import opaque
from kinxr.io.files import Source, check_folder_name, locate, takes_storage_options, writing
from kinxr.io.spool import COMPRESSOR, EVIDENCE_COMPRESSOR
from kinxr.io.store import STORE_VERSION, VERSION_KEY, zarr_store
from kinxr.labels import as_text
from kinxr.schema import STATE_DIMS
from kinxr.version import __version__

_CHUNK_ITEMS = 2**17
# Chunks in one graph. What they all depend on, such as a model, is computed again for each batch.
_BATCH = 4096
_MOST_GATHERED = 2**28


@takes_storage_options
def save(
    dataset: xr.Dataset | xr.DataArray,
    store: Source,
    *,
    overwrite: bool = False,
) -> None:
    """Write a cohort, a model or a result of any size to a Zarr store.

    The store takes its name only once it is complete. ``open_dataset`` reopens a cohort,
    ``open_model`` a model, and ``xarray.open_zarr`` anything.

    Parameters
    ----------
    dataset
        What to write.
    store
        A path or URL.
    overwrite
        Whether an existing store may be replaced.
    storage_options
        What fsspec needs to reach a URL, such as ``endpoint_url``, ``key`` and ``secret``.
    """
    check_folder_name(store, "a Zarr store")
    if isinstance(dataset, xr.DataArray):
        dataset = dataset.to_dataset(name=dataset.name or "values").assign_attrs(dataset.attrs)
    with writing(store, overwrite) as partial:
        pending = []
        for name, variable in dataset.drop_encoding().variables.items():
            variable, chunks = _storable(variable)
            array = open_array(partial, name, variable, chunks)
            if variable.chunks is None:
                array[...] = variable.to_numpy()
            else:
                pending.append(_chunk_writes(variable.data, array, _chunks_present(partial, name)))
        # Chunks at one place in several variables often come from one task, so they go together.
        writes = filter(
            None, itertools.chain.from_iterable(itertools.zip_longest(*pending, fillvalue=False))
        )
        while batch := [write() for write in itertools.islice(writes, _BATCH)]:
            compute("Writing", *batch)
        coordinates = " ".join(str(name) for name in dataset.coords if name not in dataset.dims)
        finish_store(partial, dataset.attrs | ({"coordinates": coordinates} if coordinates else {}))


def open_array(
    folder: str, name: Hashable, variable: xr.Variable, chunks: tuple[int, ...]
) -> zarr.Array:
    """An array for a variable in an unfinished store: new, or as an interrupted run left it."""
    place = f"{folder}/{name}"
    filesystem, path = locate(place)
    is_text = variable.dtype.kind == "O"
    if filesystem.exists(f"{path}/.zattrs"):
        array = zarr.open_array(zarr_store(place, read_only=False), mode="r+", zarr_format=2)
        if (array.shape, array.chunks) == (variable.shape, chunks):
            return array.with_config({"write_empty_chunks": True})
    is_evidence = variable.dims == STATE_DIMS
    return zarr.create_array(
        zarr_store(place, read_only=False),
        shape=variable.shape,
        chunks=chunks,
        dtype=str if is_text else variable.dtype,
        fill_value=None,
        filters="auto" if is_text else [CRC32C()],
        compressors=EVIDENCE_COMPRESSOR if is_evidence else COMPRESSOR,
        attributes={**as_json(variable.attrs), "_ARRAY_DIMENSIONS": list(map(str, variable.dims))},
        zarr_format=2,
        config={"write_empty_chunks": True},
        overwrite=True,
    )


def finish_store(folder: str, attrs: Mapping[Any, Any]) -> None:
    """Make a folder of arrays a store."""
    stamped = {**as_json(attrs), VERSION_KEY: STORE_VERSION, "kinxr_version": __version__}
    store = zarr_store(folder, read_only=False)
    zarr.open_group(store, mode="a", zarr_format=2, use_consolidated=False).attrs.put(stamped)
    zarr.consolidate_metadata(store, zarr_format=2)


def as_json(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return json.loads(json.dumps(attrs, default=plain))


def _storable(variable: xr.Variable) -> tuple[xr.Variable, tuple[int, ...]]:
    """A variable as numbers or Python strings, and the even chunks to store it in."""
    if variable.dtype.kind in "mM":
        variable = xr.conventions.encode_cf_variable(variable.compute())
    if variable.dtype.kind in "OSTU":
        data = variable.data
        text = data.map_blocks(as_text, dtype=object) if variable.chunks else as_text(data)
        variable = variable.copy(data=text)
    if variable.dims[:2] == ("variants", "samples"):
        return variable, _cohort_chunks(variable)
    if variable.chunks is not None:
        return variable, tuple(max((1, *sizes)) for sizes in variable.chunks)
    rest = [max(1, size) for size in variable.shape[1:]]
    first = [max(1, min(size, _CHUNK_ITEMS // int(np.prod(rest)))) for size in variable.shape[:1]]
    return variable, (*first, *rest)


def _cohort_chunks(variable: xr.Variable) -> tuple[int, ...]:
    """The usual chunks, made narrower if one would gather more source chunks than memory holds."""
    chunks = np.array(call_chunks(variable.shape, variable.dtype.itemsize))
    if variable.chunks is not None:
        source = np.array([max(sizes) for sizes in variable.chunks])
        room = task_memory(_MOST_GATHERED) // (4 * source.prod() * variable.dtype.itemsize)
        while (gathered := np.ceil(chunks[:2] / source[:2])).prod() > max(room, 1):
            axis = gathered.argmax()
            chunks[axis] = gathered[axis] // 2 * source[axis]
    return tuple(chunks.tolist())


def _chunks_present(folder: str, name: Hashable) -> set[str]:
    filesystem, path = locate(f"{folder}/{name}")
    filesystem.invalidate_cache(path)
    return {entry.rpartition("/")[2] for entry in filesystem.ls(path, detail=False)}


def _chunk_writes(values: da.Array, array: zarr.Array, present: set[str]) -> Iterator[Any]:
    """For each chunk, a function that makes the task to write it, or False if it is written."""
    # The axis along which one source chunk feeds the most stored chunks varies fastest.
    axes = np.argsort(np.divide(values.chunksize, array.chunks), kind="stable")
    values = values.rechunk(array.chunks, method="tasks")
    target, write = opaque(array), dask.delayed(_write_chunk, pure=False)

    def task(index: tuple[int, ...]) -> Any:
        return lambda: write(
            target, index, Delayed((values.name, *index), values.dask, layer=values.name)
        )

    for place in np.ndindex(*np.take(values.numblocks, axes)):
        index = tuple(np.take(place, np.argsort(axes)).tolist()) if place else ()
        yield (".".join(map(str, index)) or "0") not in present and task(index)


def _write_chunk(array: zarr.Array, index: tuple[int, ...], values: np.ndarray) -> None:
    array.with_config({"write_empty_chunks": True}).blocks[index] = values
