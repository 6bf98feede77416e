"""The chance of a pair's data given 1 or 2 shared copies, over its chance given none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kinxr.kernels.forward import look_up_pairs
from kinxr.kernels.jit import read_only
from kinxr.kernels.lookup import table_starts
from kinxr.kernels.ratio_tables import log_ratio_tables
from kinxr.kinship.panel import Panel

STRIP_LOCI = 32
"""As many as ``pack_called`` puts in one word."""


@dataclass(frozen=True)
class CalledStrip:
    """A few loci of hard calls."""

    loci: slice
    states: np.ndarray
    n_states: np.ndarray
    tables: dict[int, np.ndarray]
    period = 8
    """So many of its loci cannot take a product out of range."""

    def fill(self, emissions: np.ndarray, columns: np.ndarray) -> None:
        """Write the corner of (3, loci, pairs) emissions that these loci and pairs take."""
        for copies, table in self.tables.items():
            out = emissions[copies, : len(self.states)]
            look_up_pairs(out, table, self.n_states, self.states, columns)


def strips_of(
    panel: Panel, population: int, block: slice, samples: np.ndarray, copies: Sequence[int]
) -> Iterator[CalledStrip]:
    """A block of loci, in strips that give the emissions for these numbers of shared copies."""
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
