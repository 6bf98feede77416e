"""Cutting arrays into chunks, and an axis into blocks that read few chunks twice."""

import itertools
from collections.abc import Callable, Sequence

import dask.array as da
import numpy as np

VARIANT_CHUNK = 1024
SAMPLE_CHUNK = 4096


def call_chunks(
    shape: tuple[int, ...], itemsize: int = 1, width: int = SAMPLE_CHUNK
) -> tuple[int, ...]:
    """The chunks of a (variants, samples, ...) array: at most 8 MB each, or thereabouts."""
    samples = min(shape[1], width)
    if itemsize >= 4:  # Zarr pads the last chunk, which for evidence is slow enough to matter
        samples = -(-shape[1] // max(round(shape[1] / SAMPLE_CHUNK), 1))
    variants = VARIANT_CHUNK
    while variants > 16 and variants * samples * np.prod(shape[2:]) * itemsize > 2**23:
        variants //= 2
    return (max(1, min(shape[0], variants)), samples, *shape[2:])


def generate_calls(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    n_variants: int,
    n_samples: int,
    width: int = SAMPLE_CHUNK,
) -> da.Array:
    """Lazy diploid calls, each chunk made by ``function(variant positions, sample positions)``."""
    chunks = call_chunks((n_variants, n_samples, 2), width=width)
    variants, samples = (
        da.arange(n_variants, chunks=chunks[0]),
        da.arange(n_samples, chunks=chunks[1]),
    )
    meta = np.empty((0, 0, 0), np.int8)
    return da.blockwise(
        function,
        "vsp",
        variants,
        "v",
        samples,
        "s",
        new_axes={"p": 2},
        align_arrays=False,
        meta=meta,
    )


def split_along_chunks(index: np.ndarray, chunks: Sequence[int], limit: int) -> list[np.ndarray]:
    """Cut an index into runs of at most ``limit``, reading as few chunks twice as it can."""
    if len(index) == 0:
        return []
    owners = np.searchsorted(np.cumsum(chunks), index, side="right")
    ends = [*(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(index)]
    cuts = [0]
    for previous, end in itertools.pairwise([0, *ends]):
        if end - cuts[-1] <= limit:
            continue
        if previous > cuts[-1]:
            cuts.append(previous)
        if end - previous > limit:
            parts = -(-(end - previous) // limit)
            cuts += np.linspace(previous, end, parts + 1)[1:].round().astype(int).tolist()
    return [
        index[start:end] for start, end in itertools.pairwise([*cuts, len(index)]) if end > start
    ]


def slices_along_chunks(index: np.ndarray, chunks: Sequence[int], limit: int) -> list[slice]:
    """Where the runs of ``split_along_chunks`` stand in the index."""
    edges = np.cumsum([0, *map(len, split_along_chunks(index, chunks, limit))])
    return [slice(*ends) for ends in itertools.pairwise(edges.tolist())]


def split_by_cost(costs: np.ndarray, limit: int) -> list[slice]:
    """Runs whose costs sum to at most ``limit``; an item that costs more stands alone."""
    totals = np.concatenate([[0], np.cumsum(costs)])
    runs, start = [], 0
    while start < len(costs):
        end = max(int(np.searchsorted(totals, totals[start] + limit, side="right")) - 1, start + 1)
        runs.append(slice(start, end))
        start = end
    return runs
