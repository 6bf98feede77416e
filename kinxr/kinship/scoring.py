"""The kernel that scores a tile: for calls or likelihoods, with or without linkage."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from kinxr.cohorts.evidence import is_uncertain
from kinxr.kinship.join import Join
from kinxr.kinship.linked import linked_sums
from kinxr.kinship.panel import Panel
from kinxr.kinship.tile_scores import PRECISE, TileScores
from kinxr.kinship.tiles import Tile
from kinxr.kinship.uncertain import UncertainScores

_PAIRS_AT_ONCE = 2**18
_LANES = 64


class Scores(Protocol):
    """The first test's Λ over a tile, as ``TileScores`` describes it."""

    margin: float

    def strips(self, above: float = ...) -> Iterator[tuple[int, np.ndarray]]: ...


def pair_bytes(join: Join, n_terms: int) -> int:
    """The most memory that one pair of a tile takes."""
    return n_terms * (32 if is_uncertain(join.cohort) else 8) + 25 * join.linked


def tile_scores(panel: Panel, tile: Tile, dtype: type, screen: float = -np.inf) -> Scores:
    """Under linkage, a pair whose ordinary Λ is below ``screen`` is left as NaN."""
    if panel.is_linked(panel.ratios[0]):
        return _LinkedScores(panel, tile, screen)
    return _ordinary_scores(panel, tile, dtype)


def _ordinary_scores(panel: Panel, tile: Tile, dtype: type) -> Scores:
    if panel.weigher:
        return UncertainScores(panel, panel.weigher, tile)
    return TileScores(panel, tile, dtype)


class _LinkedScores:
    margin = 0.0

    def __init__(self, panel: Panel, tile: Tile, screen: float) -> None:
        self._shape, ratio = (len(tile.queries), len(tile.targets)), panel.ratios[0]
        self._queries, self._targets = np.nonzero(self._survivors(panel, tile, screen))
        self._values = np.empty(len(self._queries))
        for first in range(0, len(self._values), _PAIRS_AT_ONCE):
            own = slice(first, first + _PAIRS_AT_ONCE)
            pairs = tile.pairs_at(self._queries[own], self._targets[own])
            sums, _ = linked_sums(panel, tile.population, pairs, ratio.terms)
            self._values[own] = ratio.combine(sums)

    def _survivors(self, panel: Panel, tile: Tile, screen: float) -> np.ndarray:
        if screen == -np.inf:
            everyone = np.ones(self._shape, dtype=bool)
            return np.triu(everyone, 1) if tile.triangle else everyone
        # The pairs within a coarser sum's margin would cost more to score than it saves.
        passed, scores = np.zeros(self._shape, dtype=bool), _ordinary_scores(panel, tile, PRECISE)
        for first, values in scores.strips(screen - scores.margin):
            passed[first : first + values.shape[1]] = screen - scores.margin <= values.T
        return passed

    def strips(self, above: float = -np.inf) -> Iterator[tuple[int, np.ndarray]]:
        n_queries, n_targets = self._shape
        for first in range(0, n_queries, _LANES):
            own = slice(*np.searchsorted(self._queries, [first, first + _LANES]))
            if (self._values[own] >= above).any():
                values = np.full((n_targets, min(_LANES, n_queries - first)), np.nan)
                values[self._targets[own], self._queries[own] - first] = self._values[own]
                yield first, values
