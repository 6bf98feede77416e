"""The chance that an unrelated pair would score as high as a listed pair, on the loci it shares."""

import numpy as np
from scipy.special import logsumexp

from kinxr.kernels.jit import read_only
from kinxr.kernels.rates.outcomes import add_where_missing, list_outcomes, locus_cumulants
from kinxr.rates.distribution import TIE, IBDChain, LogLRDistribution
from kinxr.rates.empirical_null import EmpiricalNull
from kinxr.rates.saddlepoint import TILTS, saddlepoint_tails
from kinxr.rates.tails import Tails
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.scorer import PairScorer

_TILTS = TILTS[(TILTS >= -0.25) | np.isin(TILTS, [-0.5, -1, -2, -8])]
# Below this log of the number of ways to fill the shared loci, Λ is too lumpy for a saddlepoint.
_SMOOTH = 70
_MOST_VALUES = 2**14


class NullPValues:
    """Gathers, block by block, the distribution of each pair's Λ were its members unrelated."""

    def __init__(self, scorer: PairScorer, batch: PairBatch) -> None:
        self._scorer, self._batch = scorer, batch
        self._terms = [(name, "U") for name in scorer.test.numerator.names]
        width = len(self._terms) * 3 * len(_TILTS) + 1
        self._sums = [np.zeros((*n, width)) for n in ((), batch.samples.shape, (len(batch),))]

    def add(self, block: slice, called: np.ndarray, columns: np.ndarray) -> None:
        sums = self._distributions(np.arange(block.start, block.stop))
        coarse = [total.finite().coarse() for total in sums]
        curves = [locus_cumulants(own.starts, own.scores, own.chances, _TILTS) for own in coarse]
        values = [own.reshape(len(called), -1) for own in curves]
        variety = np.log(np.diff(sums[0].starts))
        totals, of_samples, of_both = self._sums
        rows = np.column_stack([*values, variety])
        add_where_missing(totals, of_samples, of_both, rows, called, columns)

    def logs(self, scores: np.ndarray, quality: np.ndarray, null: EmpiricalNull) -> np.ndarray:
        """The log of P(Λ ≥ score) for each pair, whose loci each count ``quality`` times.

        For a mixture it is an upper bound: one of its parts must score as high as the whole.
        """
        totals, of_samples, kept = self._sums
        kept += totals
        for side in self._batch.columns:
            kept -= of_samples[side]
        kept[:, :-1] *= quality[:, None]
        finite = np.isfinite(scores)
        edges = np.where(finite, scores, 0) - TIE
        curves = kept[:, :-1].reshape(len(kept), len(self._terms), 3, len(_TILTS))
        if sharing := null.sharing(unrelated=True):
            edges = edges - sharing * self._slopes(curves)
        tails = np.array(
            [saddlepoint_tails(_TILTS, own, edges)[1] for own in curves.swapaxes(0, 1)]
        )
        lumpy = finite & (kept[:, -1] < _SMOOTH) & (not self._scorer.outcomes.are_classes)
        for loci, rows in self._by_shared_loci(np.flatnonzero(lumpy)).items():
            for term, total in enumerate(self._distributions(np.array(loci))):
                exact = Tails(total, most_values=_MOST_VALUES)
                tails[term, rows] = exact.log_tails(np.zeros(len(rows), dtype=int), edges[rows])[1]
        if not self._scorer.knows_outcomes(self._batch.population):
            tails[:] = 0
        # Markov's inequality holds for any ratio against its own denominator.
        bounded = np.minimum(logsumexp(tails, axis=0), np.minimum(-edges, 0))
        bounded = null.widened(bounded)
        return np.where(finite, bounded, np.where(np.isnan(scores), np.nan, 0.0))

    def _slopes(self, curves: np.ndarray) -> np.ndarray:
        """How much each pair's Λ rises with its sharing. A tilt of 1 gives the numerator's mean."""
        rises = curves[:, :, 1, _TILTS == 1] - curves[:, :, 1, _TILTS == 0]
        kappas = self._scorer.kappas(self._terms, slice(None))[:, 0].mean(axis=1)
        return (rises[:, :, 0] / np.maximum(kappas @ np.arange(3), 1e-9)).min(axis=1)

    def _distributions(self, loci: np.ndarray) -> list[LogLRDistribution]:
        outcomes, kappas = self._scorer.outcomes, self._scorer.kappas(self._terms, loci)
        cells = read_only(outcomes.pair_probability[self._batch.population])
        starts, scores, chances = list_outcomes(
            cells, cells, outcomes.first_cells[loci], outcomes.sizes[loci], kappas
        )
        unrelated, called = chances[:, :1].copy(), np.ones((1, len(loci)), dtype=bool)
        chain = IBDChain.independent(len(loci))
        return [LogLRDistribution(starts, own, unrelated, chain, called) for own in scores]

    def _by_shared_loci(self, pairs: np.ndarray) -> dict[tuple[int, ...], list[int]]:
        """Each set of loci that some of these pairs share, and those pairs."""
        shared: list[list[int]] = [[] for _ in pairs]
        for block, states in self._scorer.states_in_batch(self._batch) if len(pairs) else ():
            called = states.T > 0
            for own, (first, second) in zip(shared, self._batch.columns.T[pairs], strict=True):
                own += (block.start + np.flatnonzero(called[first] & called[second])).tolist()
        groups: dict[tuple[int, ...], list[int]] = {}
        for pair, own in zip(pairs, shared, strict=True):
            groups.setdefault(tuple(own), []).append(pair)
        return groups
