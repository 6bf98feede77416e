"""Cutting an axis into blocks."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from kinxr.execution.lazy import node, task_name
from kinxr.execution.reader import BlockReader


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


def map_stored_chunks(
    function: Callable[..., np.ndarray],
    axes: str,
    array: Any,
    shared: Any,
    dtype: type,
    **options: Any,
) -> da.Array:
    """``function(chunk, variants, samples, shared)`` for each chunk of axes v and s.

    Each task reads its own chunk. Left to order the reads, Dask may do them all first.
    """
    reader = BlockReader(da.asarray(array))
    variants, samples = (da.arange(sum(own), chunks=(own,)) for own in reader.chunks[:2])
    return da.blockwise(
        _read_and_apply, axes, variants, "v", samples, "s",
        function, None, node(reader), None, node(shared), None,
        token=task_name(function), align_arrays=False,
        meta=np.empty((0,) * len(axes), dtype), **options,
    )  # fmt: skip


def _read_and_apply(
    variants: np.ndarray,
    samples: np.ndarray,
    function: Callable[..., np.ndarray],
    reader: BlockReader,
    shared: Any,
) -> np.ndarray:
    return function(reader.read(variants, samples), variants, samples, shared)
