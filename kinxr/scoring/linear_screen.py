"""A screen by the linear score S, for searches in which every sample has its own tables.

A pair whose Λ exceeds t while its S is under c has Λ - βS > t - βc, for any β > 0. Given the copies
shared at each locus, that difference is a sum of independent terms. So Chernoff's inequality bounds
the chance by exp(K - a (t - βc)), where K sums each term's log generating function at a. It holds
for any relationship and linkage if K is taken at the worst number of copies. K is measured, per
unit of information, in the cohort's pairs that the linear score suits least.
"""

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
# Any a and β give a true bound, and the best of these is taken. β is in units of the sharing.
_TILTS, _SLOPES = (0.5, 1.0, 2.0, 4.0), (0.5, 0.7, 0.85, 1.0)


@dataclass(frozen=True)
class LinearScreen:
    """A stage that keeps the pairs whose score reaches a line in their information."""

    lines: tuple[tuple[float, float], ...]
    """The intercept and slope for each relationship of the numerator. The lowest applies."""

    @classmethod
    def of(
        cls, scorer: PairScorer, samples: np.ndarray, threshold: float, spread: float
    ) -> "LinearScreen | None":
        """For a test against U among some samples, or None if it would save little.

        ``spread`` is the standard deviation of unrelated pairs' Λ over theory's.
        """
        assert isinstance(scorer, IndividualScorer)
        probed = scorer.only(evenly(np.arange(scorer.n_loci), _PROBE_LOCI))
        groups = [_Terms.of(probed, batch) for batch in _probes(probed, samples)]
        if not all(group.information > 0 for group in groups):
            return None
        typical, allowance = scorer.variances.sum(), -np.log(SCREEN_LOSS) * spread**2
        lines = []
        for name in scorer.test.numerator.names:
            kappas = probed.model.kappas[name]
            if not (sharing := float((kappas @ [0, 1, 2]).mean())):
                return None
            tilt, slope = np.array(list(itertools.product(_TILTS, _SLOPES))).T
            slope = slope * sharing
            growth = np.max([group.growth(kappas, tilt, slope) for group in groups], axis=0)
            intercepts, slopes = (threshold - allowance / tilt) / slope, -growth / (tilt * slope)
            best = np.argmax(intercepts + slopes * typical)
            lines.append((float(intercepts[best]), float(slopes[best])))
        screen = cls(tuple(lines))
        # Within one standard deviation of strangers, too many pairs would be scored twice.
        return screen if screen.cut(np.array(typical)) > spread * np.sqrt(typical) else None

    def cut(self, information: np.ndarray) -> np.ndarray:
        return np.min([intercept + slope * information for intercept, slope in self.lines], axis=0)

    def score(self, scorer: PairScorer, tile: PairBlock, earlier: TileScores | None) -> TileScores:
        assert isinstance(scorer, IndividualScorer)
        return survivors(_AboveCut(self, TileSums(scorer, tile)), tile, 0.0)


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
    """Some pairs' ratios and scores at each locus."""

    ratios: np.ndarray
    scores: np.ndarray
    shared: np.ndarray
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
        return cls(ratios, scores, shared, float(scorer.variances[0] @ shared @ shares))

    def growth(self, kappas: np.ndarray, tilts: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """K for a unit of information, at its upper confidence limit.

        Strangers' terms, weighed by their ratios, stand for those of kin.
        """
        logs, scores = mixed_logs(self.ratios, kappas)[self.shared], self.scores[self.shared]
        weights = self.ratios[:, self.shared]
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        limits = []
        for tilt, slope in zip(tilts, slopes, strict=True):
            values = np.exp(np.minimum(tilt * (logs - slope * scores), 100))
            means = weights @ values
            errors = np.linalg.norm(weights * (values - means[:, None]), axis=1)
            limits.append((means + STANDARD_ERRORS * errors).max())
        return np.log(np.maximum(limits, 1e-300)) * len(logs) / self.information
