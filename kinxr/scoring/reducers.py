"""What a search keeps of each tile's scores, so that the matrix is never held."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kinxr.execution.spill import Spill
from kinxr.kernels.scoring.best import (
    NOBODY,
    add_to_histogram,
    merge_best,
    no_partners,
    offer_strip,
)
from kinxr.messages import KinxrError
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.stages import Survivors

CANDIDATE = np.dtype([("pair", "i4", (2,)), ("score", "f8")])
"""A pair that a search keeps, with its Λ from the last stage that scored it, or else -inf."""

_MOST_BINS = 10**6
# Families cluster in a few tiles, so only a share that no cohort's kin reach is projected.
_FLOOD_SHARE = 0.02


class Reducer(Protocol):
    """In a tile's task it fills a *part*, strip by strip. The parts then go to one *total*."""

    def lowest(self, tile: PairBlock, margin: float) -> float:
        """It has no use for a strip with nothing as high as this."""

    def new_part(self, tile: PairBlock) -> Any: ...

    def add_strip(
        self, part: Any, tile: PairBlock, first: int, values: np.ndarray, margin: float
    ) -> None: ...

    def finish(self, part: Any) -> np.ndarray:
        """The part as one array, which a checkpoint can keep."""

    def new_total(self, tiles: list[PairBlock]) -> "Total": ...


class Total(Protocol):
    def add(self, position: int, part: np.ndarray) -> None:
        """Take the part of the tile at a position. They come in any order."""


@dataclass(frozen=True)
class Above:
    """The pairs that may exceed a threshold. None is lost to rounding; some fail when rescored."""

    thresholds: np.ndarray
    """One for each population."""
    limit: float = np.inf
    """A search that is heading for more pairs stops early."""
    advice: str = ""
    floors: np.ndarray | None = None
    """Pairs that seem to be above these are kept too."""

    def lowest(self, tile: PairBlock, margin: float) -> float:
        floor = np.inf if self.floors is None else self.floors[tile.population]
        return float(min(floor, self.thresholds[tile.population] - margin))

    def new_part(self, tile: PairBlock) -> list[np.ndarray]:
        return [np.empty(0, CANDIDATE)]

    def add_strip(
        self, part: list[np.ndarray], tile: PairBlock, first: int, values: np.ndarray, margin: float
    ) -> None:
        places = np.flatnonzero(values >= self.lowest(tile, margin))
        targets, lanes = np.divmod(places, values.shape[1])
        pairs = tile.pairs_at(first + lanes, targets)
        part.append(self.kept(tile, candidates(pairs, values[targets, lanes])))

    def add_survivors(self, part: list[np.ndarray], left: Survivors) -> None:
        """As their strips would, which are nearly all blank."""
        kept = left.values >= self.lowest(left.tile, left.margin)
        pairs = left.tile.pairs_at(left.queries[kept], left.targets[kept])
        part.append(self.kept(left.tile, candidates(pairs, left.values[kept])))

    def kept(self, tile: PairBlock, found: np.ndarray) -> np.ndarray:
        """Those of some ``CANDIDATE`` records that pass any further test."""
        return found

    def finish(self, part: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(part)

    def new_total(self, tiles: list[PairBlock]) -> "Candidates":
        return Candidates(self, tiles)


def candidates(pairs: np.ndarray, scores: np.ndarray | float) -> np.ndarray:
    records = np.empty(len(pairs), CANDIDATE)
    records["pair"], records["score"] = pairs, scores
    return records


class Candidates:
    """The pairs that ``Above`` keeps, on disk if they are many."""

    def __init__(self, reducer: Above, tiles: list[PairBlock]) -> None:
        self._reducer, self._tiles, self._kept = reducer, tiles, Spill(CANDIDATE)
        self._n_pairs = sum(tile.n_pairs for tile in tiles)
        self._n_scanned = self._n_found = 0

    def add(self, position: int, part: np.ndarray) -> None:
        self._n_found += int((part["score"] > -np.inf).sum())
        tile, n_found = self._tiles[position], self._n_found
        self._n_scanned += tile.n_pairs
        share = n_found / max(self._n_scanned, 1)
        expected = share * self._n_pairs if share > _FLOOD_SHARE else n_found
        if expected > (limit := self._reducer.limit):
            raise KinxrError(
                f"The threshold {self._reducer.thresholds[tile.population]:g} passes {share:.1%} "
                f"of the pairs scanned so far, which would list about {expected:,.0f} of "
                f"{self._n_pairs:,}; the limit is {limit:,}. {self._reducer.advice}If the samples "
                "are of several populations, use --population."
            )
        self._kept.add(position, part)

    def pieces(self) -> Iterator[np.ndarray]:
        """``CANDIDATE`` records."""
        return self._kept.pieces()


@dataclass(frozen=True)
class Best:
    """Each sample's best partners."""

    k: int

    def lowest(self, tile: PairBlock, margin: float) -> float:
        return -np.inf

    def new_part(self, tile: PairBlock) -> tuple[np.ndarray, ...]:
        return *no_partners(len(tile.samples), self.k), tile.samples

    def add_strip(
        self,
        part: tuple[np.ndarray, ...],
        tile: PairBlock,
        first: int,
        values: np.ndarray,
        margin: float,
    ) -> None:
        scores, partners, samples = part
        offer_strip(scores, partners, values, samples, first, len(samples) - len(tile.targets))

    def finish(self, part: tuple[np.ndarray, ...]) -> np.ndarray:
        lists = np.empty(part[0].shape, [("score", "f8"), ("partner", "i8")])
        lists["score"], lists["partner"] = part[:2]
        return lists

    def new_total(self, tiles: list[PairBlock]) -> "BestPartners":
        return BestPartners(self.k, tiles)


class BestPartners:
    def __init__(self, k: int, tiles: list[PairBlock]) -> None:
        self._tiles = tiles
        self._lists = no_partners(max(tile.samples.max() for tile in tiles) + 1, k)

    def add(self, position: int, part: np.ndarray) -> None:
        lists = (np.array(part[field]) for field in ("score", "partner"))
        merge_best(*self._lists, self._tiles[position].samples, *lists)

    def pieces(self) -> Iterator[np.ndarray]:
        """``CANDIDATE`` records, each pair once."""
        scores, partners = self._lists
        owners, _ = places = np.nonzero(partners != NOBODY)
        pairs = np.sort(np.column_stack([owners, partners[places]]))
        pairs, rows = np.unique(pairs, axis=0, return_index=True)
        kept = Spill(CANDIDATE)
        kept.add(0, candidates(pairs, scores[places][rows]))
        return kept.pieces()


@dataclass(frozen=True)
class Bins:
    """Even bins of Λ with an edge at 0, each closed on the right. The outer two hold the rest."""

    width: float
    size: int

    @classmethod
    def for_every_score(cls, scorer: PairScorer, width: bool | float) -> "Bins":
        """Enough to hold every finite Λ and the two infinities. True chooses the width."""
        if width is True:
            spread = max(np.sqrt((own.largest**2).sum(axis=1)).max() for own in scorer.ranges)
            rough = max(spread / 50, 1e-3)
            decade = 10 ** np.floor(np.log10(rough))
            width = max(step * decade for step in (1, 2, 5) if step * decade <= rough)
        reach = max(own.largest.sum() for own in scorer.ranges) + 50
        if 2 * reach / width > _MOST_BINS:
            raise KinxrError(f"Bins of width {width:g} are too narrow for Λ of up to ±{reach:.0f}.")
        return cls(float(width), 2 * (int(reach / width) + 3))

    @property
    def edges(self) -> np.ndarray:
        return (np.arange(self.size + 1) - self.size // 2) * self.width


@dataclass(frozen=True)
class Histogram:
    """How many of each population's pairs fall in each of its bins."""

    bins: dict[int, Bins]

    def lowest(self, tile: PairBlock, margin: float) -> float:
        return -np.inf

    def new_part(self, tile: PairBlock) -> np.ndarray:
        return np.zeros(self.bins[tile.population].size, np.int64)

    def add_strip(
        self, part: np.ndarray, tile: PairBlock, first: int, values: np.ndarray, margin: float
    ) -> None:
        add_to_histogram(part, values, self.bins[tile.population].width)

    def finish(self, part: np.ndarray) -> np.ndarray:
        return part

    def new_total(self, tiles: list[PairBlock]) -> "BinCounts":
        return BinCounts({n: np.zeros(own.size, np.int64) for n, own in self.bins.items()}, tiles)


@dataclass(frozen=True)
class BinCounts:
    counts: dict[int, np.ndarray]
    tiles: list[PairBlock]

    def add(self, position: int, part: np.ndarray) -> None:
        self.counts[self.tiles[position].population] += part
