"""The chance of a pair's data given the copies it shares, over its chance given none."""

from collections.abc import Iterator, Sequence

import numpy as np

from kinxr.kernels.features import multiply_pairs
from kinxr.kernels.forward import look_up_pairs
from kinxr.kernels.genotypes import table_starts
from kinxr.kernels.jit import read_only
from kinxr.kernels.ratio_tables import log_ratio_tables
from kinxr.kinship.panel import Panel
from kinxr.models.likelihoods import STRIP_LOCI, Strip
from kinxr.models.weigher import Weigher


class CalledStrip:
    """A few loci of hard calls."""

    period = 8
    """So many of its loci cannot take a product out of range."""

    def __init__(
        self, loci: slice, states: np.ndarray, n_states: np.ndarray, tables: dict[int, np.ndarray]
    ) -> None:
        self.loci, self.called = loci, states
        self._n_states, self._tables = n_states, tables

    def fill(self, emissions: np.ndarray, columns: np.ndarray) -> None:
        """Write the corner of (3, loci, pairs) emissions that these loci and pairs take."""
        for copies, table in self._tables.items():
            out = emissions[copies, : len(self.called)]
            look_up_pairs(out, table, self._n_states, self.called, columns)


class WeighedStrip:
    """A few loci of likelihoods, which serve as a ``CalledStrip`` does."""

    period = 2

    def __init__(
        self, weigher: Weigher, population: int, strip: Strip, copies: Sequence[int]
    ) -> None:
        self.loci, self.called = strip.loci, strip.called
        self._features = {n: weigher.features(population, strip, np.eye(3)[n]) for n in copies}

    def fill(self, emissions: np.ndarray, columns: np.ndarray) -> None:
        for copies, features in self._features.items():
            multiply_pairs(emissions[copies], *features, columns)


def strips_of(
    panel: Panel, population: int, block: slice, samples: np.ndarray, copies: Sequence[int]
) -> Iterator[CalledStrip | WeighedStrip]:
    """A block of loci, in strips that give the emissions for these numbers of shared copies."""
    if panel.weigher:
        for strip in panel.weigher.strips(population, block, samples):
            yield WeighedStrip(panel.weigher, population, strip, copies)
        return
    states, n_states = panel.states(population, block, samples), panel.n_states(block)
    pure = np.eye(3)[[[1, 0], [2, 0]]][:, :, None].repeat(len(states), axis=2)
    cells, n_genotypes = panel.cells(population, block), panel.n_genotypes[block]
    tables = np.exp(log_ratio_tables(read_only(cells), read_only(n_genotypes), pure))
    starts = table_starts(n_states)
    for first in range(0, len(states), STRIP_LOCI):
        rows = slice(first, min(first + STRIP_LOCI, len(states)))
        own = {count: tables[count - 1, starts[first] :] for count in copies}
        loci = slice(block.start + rows.start, block.start + rows.stop)
        yield CalledStrip(loci, states[rows], n_states[rows], own)
