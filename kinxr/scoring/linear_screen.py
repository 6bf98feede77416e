"""A screen by the linear score S, for searches in which every sample has its own tables.

A pair whose Λ exceeds t while its S is under c has Λ - βS > t - βc, for any β > 0. Given the copies
shared at each locus, that difference is a sum of independent terms. So Chernoff's inequality bounds
the chance by exp(K - a (t - βc)), where K sums each term's log generating function at a. That holds
for any relationship and linkage if K is taken at the worst number of copies. K is measured, for a
unit of information, in the cohort's pairs that the linear score suits least.

In a large panel S needs only a random share of the loci, whose draw is one more part of each term.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kinxr.cohorts.glimpse import evenly
from kinxr.models.settings import SCREEN_LOSS, STANDARD_ERRORS
from kinxr.scoring.individuals import IndividualScorer, Worth
from kinxr.scoring.kinship import TileSums
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from kinxr.scoring.scorer import PairScorer, TileScores
from kinxr.scoring.stages import survivors
from kinxr.scoring.strips import mixed_logs, weighed_strips

_PROBE_SAMPLES, _PROBE_LOCI, _PROBE_TERMS = 256, 4096, 2**16
_FEWEST_LOCI = 512
# Any a and β give a true bound, and the best of these is taken. β is in units of the sharing.
_TILTS, _SLOPES = 2.0 ** np.arange(-3, 3), 2.0 ** np.linspace(-1.2, 1.2, 9)
# These decide only the cost, and are standard deviations of strangers' scores. Beyond the first
# cut, next to no stranger is scored exactly. Below the others, it is quicker to score all: by
# products where priors are equal, or else pair by pair.
_CLEAR, _WORTHWHILE = 4.0, {True: 2.5, False: 0.5}


@dataclass(frozen=True)
class LinearScreen:
    """A stage that keeps the pairs whose score on some loci reaches a line in their information."""

    loci: np.ndarray
    lines: list[tuple[float, float]]
    """The intercept and slope for each relationship and kind of pair. The lowest applies."""

    @classmethod
    def of(
        cls, scorer: PairScorer, samples: np.ndarray, threshold: float, spread: float
    ) -> "LinearScreen | None":
        """The quickest for a test against U among some samples, or None if none would save time.

        ``spread`` is the standard deviation of unrelated pairs' Λ over theory's.
        """
        assert isinstance(scorer, IndividualScorer)
        probed = scorer.only(evenly(np.arange(scorer.n_loci), _PROBE_LOCI))
        groups = [_Terms.of(probed, batch) for batch in _probes(probed, samples)]
        kappas = [probed.model.kappas[name] for name in scorer.test.numerator.names]
        if min(own.information for own in groups) == 0 or any(k[:, 0].min() == 1 for k in kappas):
            return None
        order, variances = np.random.default_rng(0).permutation(scorer.n_loci), scorer.variances[0]
        size, bound = _FEWEST_LOCI, _Bound(threshold, spread, variances.sum())
        while True:
            loci = np.sort(order[:size])
            share, cases = len(loci) / len(order), itertools.product(groups, kappas)
            screen = cls(loci, [bound.line(terms, own, share) for terms, own in cases])
            information = np.array(max(variances[loci].sum(), 1e-300))
            height = screen.cut(information) / (spread * np.sqrt(information))
            if height >= _CLEAR or size >= len(order):
                return screen if height >= _WORTHWHILE[scorer.has_equal_priors] else None
            size = size * 3 // 2

    def cut(self, information: np.ndarray) -> np.ndarray:
        cuts = (intercept + slope * information for intercept, slope in self.lines)
        return functools.reduce(np.minimum, cuts)

    def score(self, scorer: PairScorer, tile: PairBlock, earlier: TileScores | None) -> TileScores:
        assert isinstance(scorer, IndividualScorer)
        scorer = scorer.only(self.loci) if len(self.loci) < scorer.n_loci else scorer
        return survivors(_AboveCut(self, TileSums(scorer, tile, by_ancestry=False)), tile, 0.0)


@dataclass(frozen=True)
class _Bound:
    threshold: float
    spread: float
    information: float
    """That of a typical pair, on all loci."""

    def line(self, terms: "_Terms", kappas: np.ndarray, share: float) -> tuple[float, float]:
        """The highest safe line for a relationship, if S is summed over this share of the loci."""
        tilts, slopes = _TILTS[:, None] * share, _SLOPES * (kappas @ [0, 1, 2]).mean() / share
        growth = terms.growth(kappas, tilts[:, 0], slopes, share)
        # Loci in disequilibrium act as fewer, each of which counts several times.
        intercepts = (self.threshold + np.log(SCREEN_LOSS) * self.spread**2 / tilts) / slopes
        gradients = -growth / (tilts * slopes * share)
        best = np.argmax(intercepts + gradients * self.information * share)
        return float(intercepts.flat[best]), float(gradients.flat[best])


@dataclass(frozen=True)
class _AboveCut:
    screen: LinearScreen
    sums: TileSums
    margin: float = 0.0

    def strips(self, above: float = -np.inf) -> Iterator[tuple[int, np.ndarray]]:
        for first, score, information in self.sums.strips():
            yield first, score - self.screen.cut(information)


def _probes(scorer: IndividualScorer, samples: np.ndarray) -> list[PairBatch]:
    """The pairs with the strongest evidence, and those whose frequencies differ most.

    Λ is closest to linear where evidence is weak, and S takes no account of unequal frequencies.
    """
    individuals = scorer.individual.individuals
    ancestry = individuals.ancestry[samples]
    outermost = samples[np.r_[ancestry.argmin(axis=0), ancestry.argmax(axis=0)]]
    chosen = np.union1d(evenly(samples, _PROBE_SAMPLES), outermost)
    columns = np.random.default_rng(0).permutation(np.triu_indices(len(chosen), 1), axis=1)
    ranks = [-scorer.typical.shares(0, chosen)[columns].prod(axis=0)]
    if ancestry.size:
        ranks.append(scorer.typical.overlap.of_pairs(individuals.ancestry[chosen], columns))
    n_pairs = _PROBE_TERMS // scorer.n_loci
    return [PairBatch(0, chosen[columns.T[own.argsort(kind="stable")[:n_pairs]]]) for own in ranks]


@dataclass(frozen=True)
class _Terms:
    """Some pairs' (3, terms) ratios and their scores, at each of the loci that they share."""

    ratios: np.ndarray
    scores: np.ndarray
    loci: np.ndarray
    information: float

    @classmethod
    def of(cls, scorer: IndividualScorer, batch: PairBatch) -> "_Terms":
        ratios, scores = (
            np.empty((3, scorer.n_loci, len(batch))),
            np.empty((scorer.n_loci, len(batch))),
        )
        shared, (first, second) = np.empty(scores.shape, bool), batch.columns
        worth = Worth(scorer, 0, batch.samples)
        for block in scorer.blocks:
            for strip in weighed_strips(scorer.individual, 0, block, batch.samples):
                worth.add(strip, residuals := strip.residuals(float))
                ratios[:, strip.places] = strip.ratios(batch.columns)
                scores[strip.places] = (residuals[..., first] * residuals[..., second]).sum(axis=1)
                shared[strip.places] = strip.called[:, first] & strip.called[:, second]
        shares = worth.total()[batch.columns].prod(axis=0)
        information = float(scorer.variances[0] @ shared @ shares)
        return cls(ratios[:, shared], scores[shared], np.nonzero(shared)[0], information)

    def growth(
        self, kappas: np.ndarray, tilts: np.ndarray, slopes: np.ndarray, share: float
    ) -> np.ndarray:
        """K for a unit of information, at its upper confidence limit, for each a and each β.

        Strangers' terms, weighed by their ratios, stand for those of kin. Each is in S with the
        chance ``share``.
        """
        logs = mixed_logs(self.ratios[..., None], kappas[self.loci])[:, 0]
        weights = self.ratios / np.maximum(self.ratios.sum(axis=1, keepdims=True), 1e-300)
        limits, squares = np.empty((len(tilts), len(slopes))), weights**2
        for row, tilt in zip(limits, tilts, strict=True):
            left_out = (1 - share) * np.exp(tilt * logs) - 1
            for column, slope in enumerate(slopes):
                excess = share * np.exp(np.minimum(tilt * (logs - slope * self.scores), 100))
                excess += left_out
                means = weights @ excess
                errors = np.sqrt(squares @ (excess - means[0]) ** 2)
                row[column] = (means + STANDARD_ERRORS * errors).max()
        return np.log1p(limits.clip(1e-12 - 1)) * len(logs) / self.information
