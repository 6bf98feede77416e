"""The stages that score a tile. Each may leave the next only the pairs that are worth its time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kinxr.scoring.linked import linked_sums
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from kinxr.scoring.scorer import PairScorer, TileScores

# Rescoring one pair costs as much as scanning a few hundred precisely.
_WASTED_SHARE = 1 / 200
_PAIRS_AT_ONCE, _LANES = 2**18, 64


class Stage(Protocol):
    def score(self, scorer: PairScorer, tile: PairBlock, earlier: TileScores | None) -> TileScores:
        """A pair that is NaN in the earlier scores has been screened out."""


@dataclass(frozen=True)
class Survivors:
    """The ``TileScores`` of a few pairs of a tile, given by their places and in order of query."""

    tile: PairBlock
    queries: np.ndarray
    targets: np.ndarray
    values: np.ndarray
    margin: float

    @classmethod
    def of(
        cls, scores: TileScores, tile: PairBlock, threshold: float, most_wasted: float = np.inf
    ) -> "Survivors | None":
        """The pairs that may exceed a threshold, or None if too many do so only by the margin."""
        floor, wasted = threshold - scores.margin, 0
        found = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]
        for first, values in scores.strips(floor):
            targets, lanes = np.divmod(np.flatnonzero(values >= floor), values.shape[1])
            kept = values[targets, lanes]
            if (wasted := wasted + int((kept <= threshold).sum())) > most_wasted:
                return None
            found.append(((first + lanes).astype(np.int32), targets.astype(np.int32), kept))
        queries, targets, kept = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(queries, kind="stable")
        return cls(tile, queries[order], targets[order], kept[order], scores.margin)

    def strips(self, above: float = -np.inf) -> Iterator[tuple[int, np.ndarray]]:
        n_queries, n_targets = len(self.tile.queries), len(self.tile.targets)
        for first in range(0, n_queries, _LANES):
            own = slice(*np.searchsorted(self.queries, [first, first + _LANES]))
            if (self.values[own] >= above).any():
                values = np.full((n_targets, min(_LANES, n_queries - first)), np.nan)
                values[self.targets[own], self.queries[own] - first] = self.values[own]
                yield first, values


def survivors(scores: TileScores, tile: PairBlock, threshold: float) -> Survivors:
    """The pairs that may exceed a threshold."""
    if not isinstance(scores, Survivors):
        found = Survivors.of(scores, tile, threshold)
        assert found
        return found
    kept = scores.values >= threshold - scores.margin
    places = (scores.queries[kept], scores.targets[kept])
    return Survivors(tile, *places, scores.values[kept], scores.margin)


@dataclass(frozen=True)
class Ordinary:
    """The ordinary Λ of the pairs that are left."""

    precise: bool = True

    def score(self, scorer: PairScorer, tile: PairBlock, earlier: TileScores | None) -> TileScores:
        if earlier is not None:
            return one_by_one(_ordinary, scorer, tile, earlier)
        return scorer.tile(tile, self.precise)


@dataclass(frozen=True)
class Screen:
    """The pairs whose ordinary Λ may exceed a threshold. None is lost to rounding."""

    threshold: float
    precise: bool = False

    def score(self, scorer: PairScorer, tile: PairBlock, earlier: TileScores | None) -> TileScores:
        if earlier is None and not self.precise:
            most_wasted = 100 + _WASTED_SHARE * tile.n_pairs
            if found := Survivors.of(scorer.tile(tile, False), tile, self.threshold, most_wasted):
                return found
        return survivors(Ordinary().score(scorer, tile, earlier), tile, self.threshold)


@dataclass(frozen=True)
class Linked:
    """The linked Λ of the pairs that are left."""

    def score(self, scorer: PairScorer, tile: PairBlock, earlier: TileScores | None) -> TileScores:
        return one_by_one(_linked, scorer, tile, earlier)


def _ordinary(scorer: PairScorer, batch: PairBatch) -> np.ndarray:
    return scorer.test.combine(scorer.sums(batch, scorer.test.terms))


def _linked(scorer: PairScorer, batch: PairBatch) -> np.ndarray:
    return scorer.test.combine(linked_sums(scorer, batch, scorer.test.terms)[0])


def one_by_one(
    score: Callable[[PairScorer, PairBatch], np.ndarray],
    scorer: PairScorer,
    tile: PairBlock,
    earlier: TileScores | None,
) -> Survivors:
    """The exact scores of the pairs that are left, by a kernel for listed pairs."""
    if earlier is None:
        everyone = np.ones((len(tile.queries), len(tile.targets)), dtype=bool)
        queries, targets = np.nonzero(np.triu(everyone, 1) if tile.triangle else everyone)
    else:
        left = survivors(earlier, tile, -np.inf)
        queries, targets = left.queries, left.targets
    values = np.empty(len(queries))
    for first in range(0, len(values), _PAIRS_AT_ONCE):
        own = slice(first, first + _PAIRS_AT_ONCE)
        batch = PairBatch(tile.population, tile.pairs_at(queries[own], targets[own]))
        values[own] = score(scorer, batch)
    return Survivors(tile, queries, targets, values, 0.0)


def score_tile(scorer: PairScorer, tile: PairBlock, stages: Sequence[Stage]) -> TileScores:
    scores = None
    for stage in stages:
        scores = stage.score(scorer, tile, scores)
    assert scores is not None
    return scores
