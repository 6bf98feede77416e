"""A screen for calls whose terms are in tables. Its bound holds whatever the genotypes are.

Let a pair's terms t sum to more than c. Each locus is drawn with a chance π, and then scores f,
where 1 - π + π exp(-f) = exp(-a t). Over the draws, exp(-Σ f) has the mean exp(-a Σ t), which is
under exp(-a c). By Markov's inequality, Σ f is below a c + log(loss) with a chance under ``loss``.

That needs π > 1 - exp(-a t) for every term of a locus. So π = 1 - exp(-a u), where the *reach* u is
above its highest term, and otherwise in proportion to the spread of its terms.

A later round has drawn each locus with q times that chance. By Bernoulli's inequality the same f
then serves for q a. A locus for which q π would pass 1 is drawn at once, and scores the most a t.
"""

import functools
from dataclasses import dataclass

import numpy as np

from kinxr.cohorts.glimpse import evenly
from kinxr.kernels.genotypes import table_starts
from kinxr.kernels.scoring.lookup import groups_taken
from kinxr.kernels.scoring.penalties import LANE_MOST, PenaltyTotals, table_penalties
from kinxr.kernels.scoring.tables import with_missing_state
from kinxr.models.ratios import Term
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.screening.plans import ROUNDS, Aim, Choice, Outlook, even_blocks, rounded_cuts

# Any of these gives a true bound. The quickest is taken, and then the quickest of those near it.
_TILTS, _REACHES = 2.0 ** np.arange(-15, 3), np.array([2.5, 6, 13, 30])
_NEAR_TILTS, _NEAR_REACHES = 2 ** np.linspace(-0.75, 0.75, 13), np.array([0.7, 1, 1.4])
_HEADROOM, _PROBE_CELLS, _LOWEST, _PREPARING = 1.25, 2048, -60.0, 0.25
_CELLS_AT_ONCE = 2**16


def table_panel(scorer: PairScorer, term: Term, aim: Aim) -> "list[TableRound]":
    """It is empty if it would save no time, or if a term can be infinite."""
    n_probed = max(int(_PROBE_CELLS / np.mean((scorer.n_genotypes + 1) ** 2)), 32)
    probed = _Terms.of(scorer.only(evenly(np.arange(scorer.n_loci), n_probed)), term, aim)
    if not probed.are_finite:
        return []
    plans = [probed.best_plan(rounds, aim, scorer) for rounds in ROUNDS]
    choice, tilt, reach = min(plans, key=lambda plan: plan[0].cost)
    if choice.cost >= scorer.costs.in_tile:
        return []
    (draws, dither), rounds = aim.random(0).random((2, scorer.n_loci)), choice.rounds
    first_round = np.empty(scorer.n_loci, int)
    n_parts = min(scorer.first_cells[-1] // _CELLS_AT_ONCE + 1, scorer.n_loci)
    for loci in np.array_split(np.arange(scorer.n_loci), n_parts):
        if not (terms := _Terms.of(scorer.only(loci), term, aim)).are_finite:
            return []
        first_round[loci] = (draws[loci] >= terms.chances_drawn(tilt, reach, rounds)).sum(axis=0)
    drawn = [np.flatnonzero(first_round == number) for number in range(len(rounds))]
    if not all(map(len, drawn)):
        return []
    scorers = [scorer.only(loci) for loci in drawn]
    scores = [_Terms.of(own, term, aim).scores(tilt, reach, rounds) for own in scorers]
    step = max(choice.step, *(own.max() / (LANE_MOST - 1) for own in scores))
    cuts = tilt * rounds * aim.total + aim.log_loss(rounds)[:, 0]
    cuts = rounded_cuts(cuts, np.cumsum(list(map(len, drawn))), step)
    return [
        TableRound(own, table_penalties(values / step, own.n_genotypes + 1, dither[loci]), cut)
        for own, values, loci, cut in zip(scorers, scores, drawn, cuts.tolist(), strict=True)
    ]


@dataclass(frozen=True)
class TableRound:
    scorer: PairScorer
    """At the loci that were drawn."""
    penalties: np.ndarray
    cut: float

    @property
    def n_loci(self) -> int:
        return self.scorer.n_loci

    def add(self, totals: PenaltyTotals, tile: PairBlock) -> None:
        starts = np.append(table_starts(self.scorer.n_genotypes + 1), len(self.penalties))
        blocks = even_blocks(self.n_loci, self.scorer.BLOCK_LOCI)
        for block, queries, targets in self.scorer.called_in_tile(tile, blocks):
            own = self.penalties[starts[block.start] : starts[block.stop]]
            totals.add(own, self.scorer.n_states(block), queries, targets)


@dataclass(frozen=True)
class _Terms:
    """Some loci's square tables of states, end to end."""

    n_states: np.ndarray
    values: np.ndarray
    chances: np.ndarray
    """Those of two unrelated samples that are both called."""

    @classmethod
    def of(cls, scorer: PairScorer, term: Term, aim: Aim) -> "_Terms":
        every = slice(0, scorer.n_loci)
        n_states, none = scorer.n_states(every), scorer.cells(aim.population, every)[:, 0]
        [values] = scorer.tables(aim.population, every, [term])
        chances = with_missing_state(np.ascontiguousarray(none), n_states)
        if not aim.is_of_sharing:
            return cls(n_states, np.maximum(values, _LOWEST, out=values), chances)
        scores = cls(n_states, np.expm1(values), chances)
        information = scores.spread(scores.mean(scores.values**2)) * (chances > 0)
        return cls(n_states, scores.values - aim.threshold * information, chances)

    @property
    def are_finite(self) -> bool:
        return bool(np.isfinite(self.values).all())

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(..., loci), from (..., cells)."""
        return np.add.reduceat(values * self.chances, table_starts(self.n_states), axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """(..., cells), from (..., loci)."""
        return np.repeat(values, self.n_states**2, axis=-1)

    @functools.cached_property
    def _extents(self) -> tuple[np.ndarray, np.ndarray]:
        highest = np.maximum.reduceat(self.values, table_starts(self.n_states))
        return _HEADROOM * highest, np.sqrt(self.mean(self.values**2))

    def _exposure(self, tilt: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Each locus's a u."""
        return np.maximum(tilt * np.maximum(self._extents[0], reach * self._extents[1]), 1e-200)

    def chances_drawn(self, tilt: np.ndarray, reach: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        """(rounds, ..., loci)."""
        chances = np.multiply.outer(rounds, -np.expm1(-self._exposure(tilt, reach)))
        return np.where(chances[-1] > 1, 1.0, chances)

    def scores(self, tilt: np.ndarray, reach: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        """f for every cell."""
        exposure, terms = self._exposure(tilt, reach), tilt * self.values
        chance = self.spread(-np.expm1(-exposure))
        scores = terms - np.log(-np.expm1(terms - self.spread(exposure)) / chance)
        return np.where(rounds[-1] * chance > 1, np.maximum(terms, rounds[-1] * terms), scores)

    def best_plan(
        self, rounds: np.ndarray, aim: Aim, scorer: PairScorer
    ) -> tuple[Choice, np.ndarray, np.ndarray]:
        """With its a and its reach, for a scorer whose loci are like these."""
        tilt = reach = np.ones(1)
        for near in ((_TILTS, _REACHES), (_NEAR_TILTS, _NEAR_REACHES)):
            tilts, reaches = np.reshape(np.meshgrid(tilt * near[0], reach * near[1]), (2, -1, 1))
            outlook = self._outlook(tilts, reaches, rounds, aim, scorer.n_loci)
            choice = outlook.cheapest(rounds, scorer.costs, _PREPARING)
            tilt, reach = tilts[choice.place], reaches[choice.place]
        return choice, tilt, reach

    def _outlook(
        self, tilts: np.ndarray, reaches: np.ndarray, rounds: np.ndarray, aim: Aim, n_loci: int
    ) -> Outlook:
        drawn, scores = (own(tilts, reaches, rounds) for own in (self.chances_drawn, self.scores))
        # A table is symmetric, so a query's best is that of one of its rows.
        rows = np.repeat(self.n_states, self.n_states)
        best = np.maximum.reduceat(scores, np.cumsum(rows) - rows, axis=1)
        penalties = np.repeat(best, rows, axis=1) - scores

        def total(values: np.ndarray | float) -> np.ndarray:
            return (drawn * values).mean(axis=2) * n_loci

        def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            mean = self.mean(values)
            return total(mean), total(np.maximum(self.mean(values**2) - mean**2, 0))

        mean, variance = moments(scores)
        return Outlook(
            np.outer(rounds, tilts) * aim.total + aim.log_loss(rounds), mean,
            variance * aim.inflation(drawn.mean(axis=2)), *moments(penalties), total(1.0),
            total(groups_taken(self.n_states)), scores.max(axis=1)[None],
        )  # fmt: skip
