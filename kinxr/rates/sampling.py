"""Simulating the Λ of pairs, plainly or from a proposal, with the weights that undo it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from kinxr.execution.chunks import split_by_cost
from kinxr.kernels.rates.chains import advance_likelihoods, look_ahead
from kinxr.kernels.rates.draws import add_scores, draw_outcomes
from kinxr.kernels.rates.outcomes import locus_cumulants
from kinxr.models.ratios import Hypothesis, Ratio, combine_all, terms_of
from kinxr.rates.distribution import LogLRDistribution
from kinxr.rates.pair_model import Summable
from kinxr.rates.saddlepoint import Saddles, rounded_tilts

BLOCK_DRAWS = 2500
_BLOCK_LOCI = 64
# A tilt needs finite scores. This stands in for an impossible genotype in the tilt alone.
_EXCLUSION = 50.0
_DEFENSIVE_SHARE = 0.05


@dataclass(frozen=True)
class Proposal:
    """How draws are spread and tilted. Axes are true relationships, patterns, and directions."""

    log_shares: np.ndarray
    tilts: np.ndarray
    log_norms: np.ndarray


class Sampler:
    """Draws pairs of a true relationship and scores them on some tests."""

    def __init__(
        self,
        pair_model: Summable,
        ratios: Sequence[Ratio],
        truth: Hypothesis,
        source: str | None = None,
    ) -> None:
        """With a ``source``, pairs are drawn from that relationship and weighted to the truth."""
        self._ratios, pair_model = list(ratios), pair_model.for_truth(*truth.names, test=ratios[0])
        first = ratios[0]
        # A mixture is a sum over loci in none of its parts, so each two of them are a direction.
        self._directions = list(itertools.product(first.numerator.names, first.denominator.names))
        weights = itertools.product(first.numerator.weights, first.denominator.weights)
        self._offsets = np.array([np.log(above / below) for above, below in weights])
        terms = terms_of(ratios)
        listed = [pair_model.sum_under(name, terms + self._directions) for name in truth.names]
        self._truths = [total for total, _ in listed]
        self._source = None if source is None else pair_model.sum_under(source, terms, False)[0]
        scores = listed[0][1]
        self._n_terms = len(terms)
        scores[len(terms) :] = np.nan_to_num(scores[len(terms) :], nan=-_EXCLUSION).clip(
            -_EXCLUSION, _EXCLUSION
        )
        self._scores = np.pad(scores, [(0, 0), (0, 1)])  # a missing call scores 0
        self._log_weights = np.log(truth.weights)[:, None] + pair_model.log_weights
        self._saddles: dict[tuple[int, int], Saddles] = {}

    def __dask_tokenize__(self) -> dict[str, object]:
        return vars(self) | {"_saddles": None}  # which fills as thresholds are tried

    @property
    def source_covers_truth(self) -> bool:
        """Whether the source can give every outcome that matters and that the truth can give."""
        if self._source is None:
            return True
        matters = (self._scores[: self._n_terms, :-1] > -np.inf).any(axis=0)
        return not any((t.possible & matters & ~self._source.possible).any() for t in self._truths)

    def plain(self) -> Proposal:
        none = np.zeros((*self._log_weights.shape, 1))
        return Proposal(self._log_weights, none, none)

    def tilted(self, threshold: float, above: bool) -> tuple[Proposal, bool]:
        """A proposal centred on a threshold, and whether the side it serves is the one above.

        It serves the rarer side; the other follows by subtraction.
        """
        shape = (*self._log_weights.shape, len(self._directions))
        tilts, log_norms, tails = np.zeros(shape), np.zeros(shape), np.zeros((2, *shape))
        patterns = np.arange(shape[1])
        aims = list(itertools.product(range(shape[0]), range(shape[2])))
        for truth, direction in aims:
            if (truth, direction) not in self._saddles:
                self._saddles[truth, direction] = Saddles(
                    self._along(truth, direction).finite().coarse()
                )
            saddles = self._saddles[truth, direction]
            edges = np.full(shape[1], np.clip(threshold, -1e12, 1e12) - self._offsets[direction])
            tilts[truth, :, direction] = rounded_tilts(
                *saddles.solve(patterns, edges), tolerance=0.2
            )
            tails[:, truth, :, direction] = saddles.log_tails(patterns, edges)
        guesses = self._log_weights + np.array([tails[0].min(axis=2), tails[1].max(axis=2)])
        if logsumexp(guesses[int(above)]) > np.log(0.5):
            above = not above
        tilts = np.maximum(tilts, 0) if above else np.minimum(tilts, 0)
        for truth, direction in aims:
            distinct, which = np.unique(tilts[truth, :, direction], return_inverse=True)
            log_norms[truth, :, direction] = self._along(truth, direction).cumulants(distinct)[
                patterns, 0, which
            ]
        wanted = guesses[int(above)] - logsumexp(guesses[int(above)])
        shares = (1 - _DEFENSIVE_SHARE) * np.exp(wanted) + _DEFENSIVE_SHARE * np.exp(
            self._log_weights
        )
        return Proposal(np.log(shares / shares.sum()), tilts, log_norms), above

    def largest_log_weight(self, proposal: Proposal, threshold: float) -> float:
        """The most that a draw beyond a threshold can weigh."""
        edges = np.clip(threshold, -1e12, 1e12) - self._offsets[: proposal.tilts.shape[2]]
        bounds = logsumexp(proposal.log_norms - proposal.tilts * edges, axis=2)
        return float((bounds + self._log_weights - proposal.log_shares).max())

    def draw(
        self, proposal: Proposal, n_draws: int, key: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (tests, draws) Λ of independent draws, and their log weights."""
        rng = np.random.default_rng(key)
        n_directions = proposal.tilts.shape[2]
        shares = np.repeat(np.exp(proposal.log_shares), n_directions)
        counts = rng.multinomial(n_draws, shares / shares.sum()).reshape(proposal.tilts.shape)
        values, log_weights = [], []
        for truth, direction in itertools.product(range(len(counts)), range(n_directions)):
            own, tilts = counts[truth, :, direction], proposal.tilts[truth, :, direction]
            for tilt in np.unique(tilts[own > 0]):
                used = np.flatnonzero((own > 0) & (tilts == tilt))
                seed = rng.integers(2**64, dtype=np.uint64)
                sums, log_ratio = self._draw_sums(truth, direction, tilt, used, own[used], seed)
                pattern = np.repeat(used, own[used])
                leaning = proposal.tilts[truth, pattern].T * sums[self._n_terms :][:n_directions]
                leaning = logsumexp(
                    leaning - proposal.log_norms[truth, pattern].T, axis=0, b=1 / n_directions
                )
                favour = (proposal.log_shares - self._log_weights)[truth, pattern]
                log_weights.append(log_ratio - leaning - favour)
                shares_loci = self._truths[truth].called[used].any(axis=1).repeat(own[used])
                values.append(np.where(shares_loci, combine_all(self._ratios, sums), np.nan))
        order = rng.permutation(n_draws)
        return np.hstack(values)[:, order], np.hstack(log_weights)[order]

    def _along(self, truth: int, direction: int) -> LogLRDistribution:
        """A truth's sum in one direction. What cannot occur must not set the scale of a tilt."""
        total, scores = self._truths[truth], self._scores[self._n_terms + direction, :-1]
        if not (possible := total.possible).all():
            highest = np.maximum.reduceat(np.where(possible, scores, -np.inf), total.starts[:-1])
            scores = np.where(possible, scores, np.repeat(highest, np.diff(total.starts)))
        return replace(total, scores=scores)

    def _draw_sums(
        self,
        truth: int,
        direction: int,
        tilt: float,
        patterns: np.ndarray,
        counts: np.ndarray,
        seed: np.uint64,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every term's sums for one tilt, and the log of the truth's chance over the source's."""
        target = self._along(truth, direction)
        total = self._source or target
        chain, called, n_draws = total.chain, total.called[patterns], counts.sum()
        log_tilts = tilt * target.scores
        ahead = np.ones((1, 1, 1))
        if chain.is_linked:
            curves = locus_cumulants(total.starts, target.scores, total.chances, np.array([tilt]))
            ahead = look_ahead(
                curves[:, :, 0, 0].copy(), chain.ibd_state, chain.modes, chain.decay, called
            )
        weigher = None if self._source is None else _Importance(target, self._source, n_draws)
        sums = np.zeros((len(self._scores), n_draws))
        n_rows = len(sums) if tilt or len(self._directions) > 1 else self._n_terms
        states, bounds = np.zeros(n_draws, dtype=np.uint16), np.append(0, np.cumsum(counts))
        buffer = np.empty((_BLOCK_LOCI, n_draws), dtype=np.uint32)
        for block in split_by_cost(np.ones(len(chain.decay)), _BLOCK_LOCI):
            outcomes = buffer[: block.stop - block.start]
            draw_outcomes(
                outcomes, states, block.start, seed, total.starts, total.chances, log_tilts,
                chain.ibd_state, chain.modes, chain.decay, ahead, called, bounds,
            )  # fmt: skip
            add_scores(sums[:n_rows], self._scores, outcomes)
            if weigher:
                weigher.add(outcomes, block)
        return sums, weigher.log_ratio if weigher else np.zeros(n_draws)


class _Importance:
    """The likelihood ratio of a truth, which may be linked, to a source of independent loci."""

    def __init__(self, truth: LogLRDistribution, source: LogLRDistribution, n_draws: int) -> None:
        ratios = truth.chances / np.where(source.chances > 0, source.chances, 1)
        self._ratios = np.pad(ratios, [(0, 1), (0, 0)], constant_values=1)
        self._chain = truth.chain
        self._weights = np.repeat(truth.chain.start[:, None], n_draws, axis=1)
        self.log_ratio = np.zeros(n_draws)

    def add(self, outcomes: np.ndarray, block: slice) -> None:
        chain = self._chain
        advance_likelihoods(
            self._weights, self.log_ratio, outcomes, self._ratios,
            chain.ibd_state, chain.modes, chain.decay[block],
        )  # fmt: skip


def block_sizes(n_draws: int) -> list[int]:
    """Blocks are of one size whatever runs them, so a seed always gives the same answer."""
    return [min(BLOCK_DRAWS, n_draws - start) for start in range(0, n_draws, BLOCK_DRAWS)]
