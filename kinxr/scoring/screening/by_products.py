"""A screen for likelihoods and for samples that differ. Its bound holds if the model does.

Each locus is drawn with a chance π, and then scores f: the ``QuickScores`` product, bent as a log
would bend it. Suppose that exp(a t) (1 - π + π exp(-f)) has a mean of at most 1, for a pair's term
t, whether it shares 0, 1 or 2 copies there. Then so has exp(a Σ t - Σ f), for any relationship and
linkage. By Markov's inequality, Σ t is above c while Σ f is below a c + log(loss) with a chance
under ``loss``. That mean is measured in the cohort's pairs that the quick score suits least.
"""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kinxr.cohorts.calls import CalledGenotypes
from kinxr.cohorts.glimpse import evenly
from kinxr.execution.progress import steps
from kinxr.kernels.scoring.lookup import groups_taken
from kinxr.kernels.scoring.penalties import LANES, PenaltyTotals, bent, product_penalties
from kinxr.models.settings import STANDARD_ERRORS
from kinxr.scoring.individuals import IndividualScorer, Worth, individual_genotypes
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.screening.plans import ROUNDS, Aim, Outlook, rounded_cuts
from kinxr.scoring.screening.products import Factors, QuickScores
from kinxr.scoring.strips import mixed_logs, weighed_strips

_PROBE_SAMPLES, _PROBE_LOCI, _PROBE_TERMS = 96, 2048, 2**17
_FEWEST_LOCI, _LARGEST_LOG, _BIN, _UNMERGED_TERMS = 64, 15, 0.025, 2**15
# Any of these that meets the condition gives a true bound, and the quickest is taken.
_SCALES, _BENDS = (
    own.ravel().astype(np.float32)
    for own in np.meshgrid(
        np.geomspace(0.04, 1.2, 9), [0.02, 0.04, 0.06, 0.085, 0.11, 0.14, 0.18, 0.24, 0.32, 0.45]
    )
)
_TILT_RATIO, _SHARES_IN_ROUND, _PREPARING = 1.1, 3, 0.5


def product_panel(scorer: PairScorer, aim: Aim) -> "list[ProductRound]":
    """For a test against U. It is empty if it would save no time."""
    n_loci, ratio = scorer.n_loci, ROUNDS[1][1] ** (1 / _SHARES_IN_ROUND)
    groups = _Probes(scorer.only(evenly(np.arange(n_loci), _PROBE_LOCI)), aim).groups()
    n_shares = max(int(np.log(n_loci / _FEWEST_LOCI) / np.log(ratio)), 1)
    shares = ratio ** np.arange(1.0 - n_shares, 1)
    tilts = _TILT_RATIO ** np.arange(np.log(shares[0] / 20) / np.log(_TILT_RATIO), 8)
    # Each relationship and kind of pair may have its own a, and the lowest cut applies.
    heights = functools.reduce(np.minimum, (own.heights(tilts, shares, aim) for own in groups))
    outlook, plans = groups[0].outlook(heights, shares, aim, n_loci), []
    # Each round reads the samples again, which for likelihoods costs more than it saves.
    for rounds in ROUNDS if isinstance(scorer.genotypes, CalledGenotypes) else ROUNDS[:1]:
        later = _SHARES_IN_ROUND * np.arange(len(rounds))
        if (rows := later[:, None] + np.arange(n_shares - later[-1])).size:
            losses = aim.log_loss(rounds) * aim.inflation(shares[rows])
            own = Outlook(*(values[rows] for values in outlook))
            own = own._replace(cut=own.cut + losses[..., None])
            own = Outlook(*(values.reshape(len(rounds), -1) for values in own))
            plans.append((own.cheapest(rounds, scorer.costs, _PREPARING), rows, own.cut))
    choice, rows, cuts = min(plans, key=lambda plan: plan[0].cost)
    (row, column), draws = divmod(choice.place, len(_SCALES)), aim.random(0).random(n_loci)
    first_round = (draws >= shares[rows[:, row], None]).sum(axis=0)
    drawn = [np.flatnonzero(first_round == number) for number in range(len(rows))]
    if choice.cost >= scorer.costs.in_tile or not all(map(len, drawn)):
        return []
    scores = [QuickScores(individual_genotypes(scorer.only(own)), aim.population) for own in drawn]
    cuts = rounded_cuts(cuts[:, choice.place], np.cumsum([n.n_rows for n in scores]), choice.step)
    shape = float(_BENDS[column]), float(_SCALES[column] / choice.step)
    dither = aim.random(1).random((n_loci, scorer.model.frequencies.shape[2]), np.float32)
    return [
        ProductRound(own, *shape, dither[loci], cut)
        for own, loci, cut in zip(scores, drawn, cuts.tolist(), strict=True)
    ]


@dataclass(frozen=True)
class ProductRound:
    scores: QuickScores
    """At the loci that were drawn."""
    bend: float
    scale: float
    """In whole steps."""
    dither: np.ndarray
    """(loci, rows) numbers in [0, 1), which round the scores."""
    cut: float

    @property
    def n_loci(self) -> int:
        return len(self.scores.genotypes.n_alleles)

    def add(self, totals: PenaltyTotals, tile: PairBlock) -> None:
        for block in steps(self.scores.blocks):
            for own in self.scores.factors(block, tile.sides):
                rounding = self.dither[own.places, _rows_in_locus(own.places)]
                n_states = np.full(len(rounding), own.coefficients.shape[1])
                fill = functools.partial(self._fill, own, rounding)
                totals.add_scores(fill, n_states, own.states)

    def _fill(
        self, own: Factors, dither: np.ndarray, penalties: np.ndarray, first: int, _: np.ndarray
    ) -> None:
        numbers = np.float32(self.bend), np.float32(self.scale)
        features = own.features(slice(first, first + LANES * len(penalties)))
        product_penalties(penalties, features, own.coefficients, *numbers, dither)


@dataclass(frozen=True)
class _Terms:
    """Some pairs at some loci. Strangers' terms, weighed by their ratios, stand for kin's."""

    ratios: np.ndarray
    """(3, loci, pairs), and 0 where a locus is not shared."""
    terms: list[np.ndarray]
    """(loci, pairs) for each relationship of the test."""
    products: np.ndarray
    best: np.ndarray
    """(a locus's rows, loci, pairs): the quick products, and the highest that a target can give."""
    n_rows: int
    n_groups: float

    def heights(self, tilts: np.ndarray, shares: np.ndarray, aim: Aim) -> np.ndarray:
        """(shares, scores): the highest a c for which the condition clearly holds, or -inf."""
        shared, found, share = self.ratios[0].ravel() > 0, np.inf, shares[:, None, None]
        weights = self.ratios.reshape(3, -1)[:, shared]
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        for every in self.terms:
            terms, products, sums, squared = _merged(
                every.ravel()[shared].clip(-1e3),
                self.products.reshape(len(self.products), -1)[:, shared],
                weights,
            )
            scores = bent(products, _BENDS[:, None, None]).sum(axis=1) * _SCALES[:, None]
            drawn, tilted = (
                np.expm1(own.clip(max=_LARGEST_LOG), dtype="f4")
                for own in (-scores, np.outer(tilts, terms))
            )
            holds, whole = np.ones((len(shares), len(tilts), len(_SCALES)), bool), tilted + 1
            for own, square in zip(sums.astype("f4"), squared.astype("f4"), strict=True):
                mean = (tilted @ own)[:, None] + share * (whole @ (drawn * own).T)
                variance = 2 * share * ((tilted * whole) @ (drawn * square).T)
                variance += share**2 * (whole**2 @ (drawn**2 * square).T)
                variance += (tilted**2 @ square)[:, None]
                holds &= mean + STANDARD_ERRORS * np.sqrt(variance.clip(0)) <= 0
            found = np.minimum(found, np.where(holds, aim.total * tilts[:, None], -np.inf).max(1))
        return np.asarray(found)

    def outlook(self, heights: np.ndarray, shares: np.ndarray, aim: Aim, n_loci: int) -> Outlook:
        """Along (shares, scores), for so many loci like these, if these pairs are typical."""
        bends, which = np.unique(_BENDS, return_inverse=True)
        products, best = (own[..., ::8].ravel() for own in (self.products, self.best))
        scores, best = (bent(own, bends[:, None]) for own in (products, best))
        n_scores = shares[:, None] * n_loci / self.products.shape[1] * self.n_rows

        def total(values: np.ndarray, power: int = 1) -> np.ndarray:
            return shares[:, None] * n_loci * len(self.products) * values[which] * _SCALES**power

        # The products have a mean of 0, and to take them off takes most of the noise with it.
        parts = (
            heights, total((scores - products).mean(axis=1)),
            total(scores.var(axis=1), 2) * aim.inflation(shares)[:, None],
            total((best - scores).mean(axis=1)), total((best - scores).var(axis=1), 2),
            n_scores, n_scores * self.n_groups / self.n_rows, _SCALES / _BENDS,
        )  # fmt: skip
        return Outlook(*(np.broadcast_to(own, heights.shape) for own in parts))


def _rows_in_locus(places: np.ndarray) -> np.ndarray:
    """Where each row stands among those of its locus, which adjoin."""
    _, firsts, locus = np.unique(places, return_index=True, return_inverse=True)
    return np.arange(len(places)) - firsts[locus]


def _merged(terms: np.ndarray, products: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The means of like terms and their (rows, terms) products; and their weights and squares."""
    steps = (np.rint(np.arcsinh(own.astype("f4")) / _BIN) for own in (terms, products.sum(axis=0)))
    bins, _ = pd.factorize(next(steps) * 2**12 + next(steps))
    if len(products) > 1:  # a locus's several products are not merged, and a few will do
        bins = np.arange(min(len(bins), _UNMERGED_TERMS))
        chosen = np.random.default_rng(0).permutation(len(terms))[bins]
        terms, products, weights = terms[chosen], products[:, chosen], weights[:, chosen]
        weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    sizes, *sums = (
        np.bincount(bins, own) for own in (None, terms, *products, *weights, *weights**2)
    )
    means = np.array(sums[:-6]) / sizes
    return means[0], means[1:], np.array(sums[-6:-3]), np.array(sums[-3:])


class _Probes:
    """Some samples, among which are those of the most unusual ancestry and quality."""

    def __init__(self, scorer: PairScorer, aim: Aim) -> None:
        self._scorer, self._aim, self._source = scorer, aim, individual_genotypes(scorer)
        own = self._source.individuals.only(aim.samples)
        traits = np.column_stack([own.ancestry, own.dropout, own.inbreeding])
        outermost = aim.samples[np.r_[traits.argmin(axis=0), traits.argmax(axis=0)]]
        self._samples = np.union1d(evenly(aim.samples, _PROBE_SAMPLES), outermost)
        blocks = (quick := QuickScores(self._source, aim.population)).blocks
        self._factors = [own for at in blocks for own in quick.factors(at, [self._samples])]
        self._strips = [
            (strip, strip.residuals(float))
            for at in blocks
            for strip in weighed_strips(self._source, aim.population, at, self._samples)
        ]

    def groups(self) -> list[_Terms]:
        """Typical pairs, those of the best samples, those with the worst targets, and those that
        are furthest apart in ancestry."""
        squares = [np.square(own).sum(axis=(0, 1)) for _, own in self._strips]
        n_called = [strip.called.sum(axis=0) for strip, _ in self._strips]
        information = np.sum(squares, axis=0) / (np.sum(n_called, axis=0) + 1e-9)
        individuals = self._source.individuals.only(self._samples)
        rng, n = np.random.default_rng(0), len(self._samples)
        columns = rng.permutation(np.nonzero(~np.eye(n, dtype=bool)), axis=1)
        lacking = individuals.dropout + individuals.inbreeding
        ranks = [np.zeros(n * (n - 1)), -information[columns].prod(axis=0)]
        ranks.append(-lacking[columns[1]] if lacking.any() else information[columns].prod(axis=0))
        if individuals.ancestry.size:
            ranks.append(-np.square(np.subtract(*individuals.ancestry[columns])).sum(axis=1))
        chosen = [
            own.argsort(kind="stable")[: _PROBE_TERMS // self._scorer.n_loci] for own in ranks
        ]
        return [self._terms(np.ascontiguousarray(columns[:, own], np.uint32)) for own in chosen]

    def _terms(self, columns: np.ndarray) -> _Terms:
        ratios = np.empty((3, self._scorer.n_loci, columns.shape[1]))
        for strip, _ in self._strips:
            ratios[:, strip.places] = strip.ratios(columns)
        if self._aim.is_of_sharing:
            terms = [self._sharing(columns)]
        else:
            kappas = (self._scorer.model.kappas[n] for n in self._scorer.test.numerator.names)
            terms = [mixed_logs(ratios, own) for own in kappas]
        for strip, _ in self._strips:
            ratios[:, strip.places] *= strip.called[:, columns].all(axis=1)
        parts, n_groups = [], 0.0
        for own in self._factors:
            every = own.coefficients @ own.features(slice(None))[..., columns[0]]
            found = np.take_along_axis(every, own.states[:, None, columns[1]].astype(int), axis=1)
            parts.append((own.places, found[:, 0], every.max(axis=1)))
            n_groups += len(every) * float(groups_taken(np.array(every.shape[1])))
        places, products, best = map(np.concatenate, zip(*parts, strict=True))
        rows = _rows_in_locus(places)
        both = np.zeros((2, rows.max() + 1, *ratios.shape[1:]), np.float32)
        both[:, rows, places] = products, best
        return _Terms(ratios, terms, both[0], both[1], len(places), n_groups)

    def _sharing(self, columns: np.ndarray) -> np.ndarray:
        """Each locus's score, less the threshold times its information."""
        scorer, population = self._scorer, self._aim.population
        assert isinstance(scorer, IndividualScorer)
        scores = np.empty((scorer.n_loci, columns.shape[1]))
        worth = Worth(scorer, population, self._samples, by_ancestry=True)
        for strip, residuals in self._strips:
            worth.add(strip, residuals)
            scores[strip.places] = residuals[..., columns].prod(axis=2).sum(axis=1)
        information = np.outer(scorer.variances[population], worth.total()[columns].prod(axis=0))
        return scores - self._aim.threshold * information
