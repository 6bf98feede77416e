"""Cutting an axis into blocks."""

import itertools
from collections.abc import Sequence

import numpy as np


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
