"""Sums of scores in lanes of eight bits, for a screen.

A lane that overflows must never lower a sum. So it holds *penalties*: how far each score is below
the best that any target could give that query at that locus. Their sums can only be cut short.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kinxr.kernels.jit import jit
from kinxr.kernels.scoring.lookup import PairTotals

LANE_MOST, TOTAL_MOST, LANES = 255, 65_535, 64
# Only samples of unlike ancestry go far below -1, where one locus could lose a pair.
_LOWEST_PRODUCT = -1.25


class PenaltyTotals(PairTotals):
    """State 0 of a target scores 0, and so its penalty is the query's best score."""

    def __init__(self, n_queries: int, n_targets: int, triangle: bool) -> None:
        super().__init__(n_queries, n_targets, np.uint8, triangle)
        self._best = np.zeros((len(self.totals), LANES), np.int32)
        self.left = np.where(self.wanted, ~np.uint64(0), np.uint64(0))
        """(strips, targets) words, with a bit for each query that has reached every cut."""

    def add_scores(
        self,
        fill: Callable[[np.ndarray, int, np.ndarray], None],
        n_states: np.ndarray,
        targets: np.ndarray,
        bounds: np.ndarray | None = None,
    ) -> None:
        blanks = np.cumsum(n_states) - n_states

        def filling(penalties: np.ndarray, first: int, seen: np.ndarray) -> None:
            seen[blanks] = True
            fill(penalties, first, seen)
            _add_rows(self._best[first // LANES :], penalties, blanks)

        super().add_scores(filling, n_states, targets, np.zeros(len(n_states)))

    def keep_reaching(self, cut: float) -> None:
        """Leave only the pairs whose sums so far may reach a cut."""
        limits = np.floor(self._best - cut).clip(-1, TOTAL_MOST).astype(np.int32)
        limits.reshape(-1)[self.n_queries :] = -1
        _keep_within(self.left, self.totals, limits, self.triangle)
        np.not_equal(self.left, 0, out=self.wanted)


@jit
def _add_rows(sums: np.ndarray, penalties: np.ndarray, rows: np.ndarray) -> None:
    for strip in range(len(penalties)):
        out = sums[strip]
        for row in rows:
            own = penalties[strip, row]
            for lane in range(len(out)):
                out[lane] += own[lane]


@jit
def _keep_within(words: np.ndarray, totals: np.ndarray, limits: np.ndarray, triangle: bool) -> None:
    one = np.uint64(1)
    for strip in range(len(totals)):
        own = limits[strip]
        for target in range(totals.shape[1]):
            if not words[strip, target]:
                continue
            row, word = totals[strip, target], np.uint64(0)
            for lane in range(LANES):
                word |= np.uint64(np.int32(row[lane]) <= own[lane]) << np.uint64(lane)
            if triangle and target - strip * LANES < LANES:
                word &= (one << np.uint64(target - strip * LANES)) - one
            words[strip, target] &= word


@jit
def table_penalties(scores: np.ndarray, n_states: np.ndarray, dither: np.ndarray) -> np.ndarray:
    """Those of square tables of scores, which each locus's number in [0, 1) rounds without bias."""
    penalties, start = np.empty(len(scores), np.uint8), 0
    for locus in range(len(n_states)):
        size = n_states[locus]
        for query in range(start, start + size):
            best = 0.0
            for cell in range(query, start + size * size, size):
                best = max(best, np.floor(scores[cell] + dither[locus]))
            for cell in range(query, start + size * size, size):
                penalties[cell] = min(best - np.floor(scores[cell] + dither[locus]), LANE_MOST)
        start += size * size
    return penalties


def _bent(product: Any, bend: Any) -> Any:
    """Like the log of one plus a product, whose second term is ``bend`` times its square."""
    product = np.maximum(product, np.float32(_LOWEST_PRODUCT))
    zero, one, rise = np.float32(0), np.float32(1), bend * product
    return product * (one - np.minimum(rise, zero)) / (one + np.maximum(rise, zero))


bent, _bent_number = _bent, jit(_bent, inline="always")


@jit
def product_penalties(
    penalties: np.ndarray,
    features: np.ndarray,
    coefficients: np.ndarray,
    bend: np.float32,
    scale: np.float32,
    dither: np.ndarray,
) -> None:
    """Fill (strips, all loci's states, lanes).

    A score is ``scale`` times the bent product of the query's (loci, features, queries) features
    and the state's (loci, states, features) coefficients.
    """
    n_loci, n_states, n_features = coefficients.shape
    width = features.shape[2]
    scores = np.zeros((n_states, len(penalties) * LANES), np.float32)
    best, most = np.empty(scores.shape[1], np.float32), np.float32(LANE_MOST)
    for locus in range(n_loci):
        best.fill(0)
        for state in range(1, n_states):
            row, shift = scores[state], dither[locus]
            row.fill(0)
            for feature in range(n_features):
                factor, own = coefficients[locus, state, feature], features[locus, feature]
                for query in range(width):
                    row[query] += factor * own[query]
            for query in range(width):
                row[query] = score = np.floor(scale * _bent_number(row[query], bend) + shift)
                best[query] = max(best[query], score)
        for state in range(n_states):
            for strip in range(len(penalties)):
                out, at = penalties[strip, locus * n_states + state], strip * LANES
                tops, own = best[at:], scores[state, at:]
                for lane in range(LANES):
                    out[lane] = np.uint8(np.int32(min(tops[lane] - own[lane], most)))


@jit
def call_features(
    shifts: np.ndarray, states: np.ndarray, means: np.ndarray, scales: np.ndarray
) -> None:
    """Replace (loci, alleles, samples) shifts of frequency by each call's residual copies, over its
    own frequency or the mean if that is higher. Two alleles have one row, for their difference."""
    zero, one, two, half = np.float32(0), np.float32(1), np.float32(2), np.float32(0.5)
    for locus in range(len(states)):
        own = states[locus]
        if means.shape[1] == 2:
            row, mean, rest = shifts[locus, 0], means[locus, 1], means[locus, 0]
            for i in range(len(own)):
                p = min(max(mean + row[i], zero), one)
                weight = one / max(p, mean) + one / max(one - p, rest)
                value = (np.float32(own[i]) - one - two * p) * weight * scales[i]
                row[i] = value if own[i] else zero
            continue
        for allele in range(means.shape[1]):
            row, mean, number = shifts[locus, allele], means[locus, allele], np.float32(allele)
            for i in range(len(own)):
                genotype, p = max(np.float32(own[i]) - one, zero), max(mean + row[i], zero)
                high = np.floor(np.sqrt(two * genotype + half) - half)
                low = genotype - high * (high + one) * half
                residual = np.float32(high == number) + np.float32(low == number) - two * p
                row[i] = residual / max(p, mean) * scales[i] if own[i] else zero
