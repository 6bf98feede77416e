"""The chance that an unrelated pair would score as high as a listed pair, on the loci it shares."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from kinxr.kernels.jit import read_only
from kinxr.kernels.outcomes import add_where_missing, list_outcomes, locus_cumulants
from kinxr.kinship.panel import Panel
from kinxr.rates.saddlepoint import TILTS, saddlepoint_tails
from kinxr.rates.sums import TIE, LocusSum, Walk
from kinxr.rates.tails import Tails

_TILTS = TILTS[(TILTS >= -0.25) | np.isin(TILTS, [-0.5, -1, -2, -8])]
# Below this log of the number of ways to fill the shared loci, Λ is too lumpy for a saddlepoint.
_SMOOTH = 70
_MOST_VALUES = 2**14

BlockStates = tuple[slice, np.ndarray, np.ndarray]


class Chances:
    """Gathers, block by block, the distribution of each pair's Λ were its members unrelated."""

    def __init__(self, panel: Panel, population: int, n_pairs: int) -> None:
        self._panel, self._population = panel, population
        self._terms = [(name, "U") for name in panel.ratios[0].numerator.names]
        width = len(self._terms) * 3 * len(_TILTS) + 1
        self._quality = np.ones(n_pairs)
        self._totals, self._lost = np.zeros(width), np.zeros((n_pairs, width))

    def add(self, block: slice, states: np.ndarray, columns: np.ndarray) -> None:
        sums = self._sums(np.arange(block.start, block.stop))
        coarse = [total.finite().coarse() for total in sums]
        curves = [locus_cumulants(own.starts, own.scores, own.chances, _TILTS) for own in coarse]
        values = [own.reshape(len(states), -1) for own in curves]
        variety = np.log(np.diff(sums[0].starts))
        add_where_missing(
            self._totals, self._lost, np.column_stack([*values, variety]), states, columns
        )

    def scale(self, quality: np.ndarray) -> None:
        """Count each pair's loci so many times, as its evidence is better or worse than usual."""
        self._quality = np.maximum(quality, 1e-6)

    def log_tails(self, scores: np.ndarray, again: Iterator[BlockStates]) -> np.ndarray:
        """The log of P(Λ ≥ score) for each pair. ``again`` is read only if some share few loci.

        For a mixture it is an upper bound: one of its parts must score as high as the whole.
        """
        kept = np.subtract(self._totals, self._lost, out=self._lost)
        kept[:, :-1] *= self._quality[:, None]
        finite = np.isfinite(scores)
        edges = np.where(finite, scores, 0) - TIE
        curves = kept[:, :-1].reshape(len(kept), len(self._terms), 3, len(_TILTS))
        if spread := (self._panel.spreads or {}).get(self._population):
            means = curves[:, :, 1, np.argmax(_TILTS == 0)].max(axis=1)
            edges = spread.in_theory(edges, means)
        tails = np.array(
            [saddlepoint_tails(_TILTS, own, edges)[1] for own in curves.swapaxes(0, 1)]
        )
        lumpy = np.flatnonzero(finite & (kept[:, -1] < _SMOOTH) & (self._panel.weigher is None))
        for loci, rows in _by_shared_loci(lumpy, again):
            for term, total in enumerate(self._sums(loci)):
                exact = Tails(total, most_values=_MOST_VALUES)
                tails[term, rows] = exact.log_tails(np.zeros(len(rows), dtype=int), edges[rows])[1]
        if not self._panel.knows_outcomes(self._population):
            tails[:] = 0
        # Markov's inequality holds for any ratio against its own denominator.
        bounded = np.minimum(logsumexp(tails, axis=0), np.minimum(-edges, 0))
        return np.where(finite, bounded, np.where(np.isnan(scores), np.nan, 0.0))

    def _sums(self, loci: np.ndarray) -> list[LocusSum]:
        panel, outcomes = self._panel, self._panel.outcomes
        cells = read_only(outcomes.pair_probability[self._population])
        kappas = np.array([[panel.kappas[name][loci] for name in term] for term in self._terms])
        starts, scores, chances = list_outcomes(
            cells, cells, outcomes.first_cells[loci], outcomes.sizes[loci], kappas
        )
        unrelated, called = chances[:, :1].copy(), np.ones((1, len(loci)), dtype=bool)
        return [
            LocusSum(starts, own, unrelated, Walk.independent(len(loci)), called) for own in scores
        ]


def _by_shared_loci(
    pairs: np.ndarray, blocks: Iterator[BlockStates]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each set of loci that some of these pairs share, and those pairs."""
    if not len(pairs):
        return
    shared: list[list[int]] = [[] for _ in pairs]
    for block, states, columns in blocks:
        called = states.T > 0
        for own, (first, second) in zip(shared, columns.T[pairs], strict=True):
            own += (block.start + np.flatnonzero(called[first] & called[second])).tolist()
    groups: dict[tuple[int, ...], list[int]] = {}
    for pair, own in zip(pairs, shared, strict=True):
        groups.setdefault(tuple(own), []).append(pair)
    for loci, rows in groups.items():
        yield np.array(loci), np.array(rows)
