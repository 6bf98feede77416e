"""Cutting pairs and samples into tasks that fit the memory budget."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import dask
import numpy as np

from kinxr.execution.budget import Footprint, task_memory, total_threads
from kinxr.execution.progress import steps
from kinxr.execution.tiling import split_along_chunks
from kinxr.kinship.join import Join
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region
from kinxr.models.footprint import SEARCH_BYTES, table_footprint

_LARGEST_EDGE, _SMALLEST_EDGE = 4096, 128


class Tile(Region):
    """A region that is small enough for one task."""

    def pairs_at(self, queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The (pairs, 2) samples at some positions among the queries and the targets."""
        return np.stack([self.queries[queries], self.targets[targets]], 1, dtype=np.int32)

    def states(self, panel: Panel) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each block of loci, with ``Panel.called`` of the queries and of the targets."""
        for block in steps(panel.blocks):
            queries = panel.called(self.population, block, self.queries)
            if self.triangle:
                yield block, queries, queries
            else:
                yield block, queries, panel.called(self.population, block, self.targets)


def tile_footprint(join: Join) -> Footprint:
    """That of a panel, and of the tables that each task makes for one block of its loci."""
    whole = table_footprint(join.model, SEARCH_BYTES, join.model_loci)
    whole.check()
    cells = np.add.reduceat(join.n_genotypes**2, np.arange(0, len(join.loci), join.block_loci))
    return replace(whole, held=join.shared_bytes, per_task=SEARCH_BYTES[1] * int(cells.max()))


def tile_edge(join: Join, n_pairs: int, bytes_per_pair: int, largest: int = _LARGEST_EDGE) -> int:
    """The widest square tile that fits the memory budget and leaves work for every thread."""
    if stated := dask.config.get("kinxr.tile_edge", None):
        return int(stated)

    def memory(edge: int) -> int:
        block = 2 * edge * join.block_bytes
        return bytes_per_pair * edge**2 + block + 3 * join.calls.chunk_bytes

    threads = total_threads()
    shared_out = np.sqrt(n_pairs / threads) + 1 if threads > 1 else largest
    edge = int(np.clip(shared_out, 4 * _SMALLEST_EDGE, largest))
    allowed = task_memory(memory(edge), join.shared_bytes)
    while memory(edge) > allowed and edge > _SMALLEST_EDGE:
        edge = max(edge * 3 // 4, _SMALLEST_EDGE)
    return edge


def cut_into_tiles(region: Region, chunks: Sequence[int], edge: int) -> Iterator[Tile]:
    rows = split_along_chunks(region.queries, chunks, edge)
    columns = rows if region.triangle else split_along_chunks(region.targets, chunks, edge)
    for row, queries in enumerate(rows):
        for column, targets in enumerate(columns):
            if not region.triangle or column >= row:
                yield Tile(region.population, queries, targets, region.triangle and row == column)


def sample_runs(join: Join, samples: np.ndarray | None = None) -> list[tuple[int, np.ndarray]]:
    """Each population's samples, or those among some, in runs that fit the memory budget."""
    samples = np.arange(len(join.population)) if samples is None else samples
    populations, edge = join.population[samples], tile_edge(join, len(samples) ** 2 // 2, 0)
    return [
        (int(number), run)
        for number in np.unique(populations[populations >= 0])
        for run in split_along_chunks(samples[populations == number], join.calls.chunks[1], edge)
    ]
