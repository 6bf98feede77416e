"""Λ from hard calls, by looking each pair of states up in a table."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kinxr.cohorts.calls import CalledGenotypes
from kinxr.cohorts.counts import Genotypes
from kinxr.execution.reader import BlockReader
from kinxr.kernels.genotypes import table_starts
from kinxr.kernels.jit import read_only
from kinxr.kernels.scoring.forward import look_up_pairs
from kinxr.kernels.scoring.listed_pairs import add_pair_counts, add_pair_scores
from kinxr.kernels.scoring.lookup import GROUP_NANOSECONDS, PairTotals, groups_taken
from kinxr.kernels.scoring.sharing import Strangers
from kinxr.kernels.scoring.tables import log_ratio_tables
from kinxr.models.depth import Outcomes
from kinxr.models.likelihoods import STRIP_LOCI
from kinxr.models.ratios import Ratio, Term
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from kinxr.scoring.scorer import (
    STATE_ALLELES,
    Costs,
    OnBlock,
    PairScorer,
    PairSums,
    Tables,
    blank_non_pairs,
    impossible_cells,
)

COARSE = np.int16
"""Twice as fast: good for discarding the pairs that are far below a threshold."""
PRECISE = np.int32
"""Accurate to about 1e-8 per locus."""
_LOCI_PER_PASS = 64


@dataclass(frozen=True)
class CallScorer(PairScorer):
    genotypes: CalledGenotypes

    BLOCK_LOCI, LOCUS_BYTES, TERM_BYTES, TILE_PAIRS = 1024, 300, 8, 1

    @classmethod
    def of(
        cls, genotypes: Genotypes, model: Tables, ratios: list[Ratio], block_loci: int
    ) -> "CallScorer":
        """It cannot score an allele that has no frequency, and so no homozygote."""
        assert isinstance(genotypes, CalledGenotypes)
        allele_map, sizes = genotypes.allele_maps[0], genotypes.n_genotypes
        allele = np.maximum(allele_map, 0).astype(np.int64)
        cell = table_starts(sizes)[:, None] + allele * (allele + 3) // 2 * (sizes[:, None] + 1)
        usable = np.where(model.pair_probability[:, cell, 0] > 0, allele_map, np.int16(-1))
        genotypes = replace(genotypes, allele_maps=np.ascontiguousarray(usable))
        return cls(genotypes, model, ratios, block_loci, np.arange(len(sizes)))

    @staticmethod
    def call_bytes(reader: BlockReader) -> int:
        return 5

    def tile(self, tile: PairBlock, precise: bool) -> "_TileOfCalls":
        return _TileOfCalls(self, tile, PRECISE if precise else COARSE)

    def pairs(self, batch: PairBatch, terms: Sequence[Term], on_block: OnBlock | None) -> PairSums:
        sums, counts = np.zeros((len(terms), len(batch))), np.zeros((3, len(batch)), np.int32)
        for block, states in self.states_in_batch(batch):
            tables = self.tables(batch.population, block, terms)
            add_pair_scores(sums, tables, self.n_states(block), states, batch.columns)
            add_pair_counts(counts, states, batch.columns, STATE_ALLELES)
            if on_block:
                on_block(block, states, batch.columns)
        return PairSums(sums, counts, np.ones(len(batch)))

    def emissions(
        self, population: int, block: slice, samples: np.ndarray, copies: Sequence[int]
    ) -> Iterator["_EmissionsOfCalls"]:
        states, n_states = self.states(population, block, samples), self.n_states(block)
        pure = np.eye(3)[[[1, 0], [2, 0]]][:, :, None].repeat(len(states), axis=2)
        cells, n_genotypes = self.cells(population, block), self.n_genotypes[block]
        tables = np.exp(log_ratio_tables(read_only(cells), read_only(n_genotypes), pure))
        starts = table_starts(n_states)
        for first in range(0, len(states), STRIP_LOCI):
            rows = slice(first, min(first + STRIP_LOCI, len(states)))
            own = {count: tables[count - 1, starts[first] :] for count in copies}
            loci = slice(block.start + rows.start, block.start + rows.stop)
            yield _EmissionsOfCalls(loci, states[rows], n_states[rows], own)

    def parts(self, batch: PairBatch, block: slice, terms: Sequence[Term]) -> np.ndarray:
        first, second = self.states(batch.population, block, batch.samples).T[batch.columns]
        n_states = self.n_states(block)
        cells = table_starts(n_states) + first * n_states + second
        return self.tables(batch.population, block, terms)[:, cells]

    def states(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        return self.genotypes.states(population, block, samples)

    def called(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        return self.states(population, block, samples)

    def patterns(self, population: int, samples: np.ndarray) -> np.ndarray:
        return np.vstack([self.states(population, own, samples) > 0 for own in self.blocks]).T

    @functools.cached_property
    def costs(self) -> Costs:
        groups = groups_taken(self.n_genotypes + 1).sum() * len(self.test.terms)
        return Costs(2 * GROUP_NANOSECONDS * groups, 0.6 * self.n_loci, 3.0 * self.n_loci)

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.n_genotypes, self.model.pair_probability)


@dataclass
class _EmissionsOfCalls:
    loci: slice
    called: np.ndarray
    n_states: np.ndarray
    tables: dict[int, np.ndarray]
    period: int = 8

    def fill(self, emissions: np.ndarray, columns: np.ndarray) -> None:
        for copies, table in self.tables.items():
            out = emissions[copies, : len(self.called)]
            look_up_pairs(out, table, self.n_states, self.called, columns)


def integer_scale(largest: np.ndarray, dtype: type) -> float:
    """The integer units per unit of Λ: as many as a lane can sum over a pass of typical loci."""
    lane, total = (2.0 ** (8 * size * np.dtype(dtype).itemsize - 1) - 1 for size in (1, 2))
    if not largest.any():
        return 1.0
    typical = min(_LOCI_PER_PASS, len(largest)) * largest.mean()
    return min(0.9 * lane / typical, 0.9 * lane / largest.max(), 0.5 * total / largest.sum())


class _TileOfCalls:
    """Integer sums do not depend on their order, so no result depends on tiles or blocks."""

    def __init__(self, scorer: CallScorer, tile: PairBlock, dtype: type) -> None:
        self._tile, self._ratio = tile, scorer.test
        ranges = scorer.ranges[tile.population]
        self._scales = [integer_scale(largest, dtype) for largest in ranges.largest]
        rounding = max(0.5 * scorer.n_loci / scale for scale in self._scales)
        self.margin = rounding * (2 if self._ratio.is_mixture else 1) + 1e-9

        def totals() -> PairTotals:
            return PairTotals(len(tile.queries), len(tile.targets), dtype, tile.triangle)

        self._sums = [totals() for _ in self._scales]
        # Impossible genotypes, which arise at error rate 0, are counted beside the finite sums.
        self._exclusions = {tuple(key): totals() for key in np.argwhere(ranges.impossible)}
        self._strangers = Strangers()
        for block, queries, targets in scorer.called_in_tile(tile):
            tables = scorer.tables(tile.population, block, self._ratio.terms)
            operands = (scorer.n_states(block), queries, targets)
            if self._exclusions:
                impossible = impossible_cells(tables)
                for key, counts in self._exclusions.items():
                    counts.add(impossible[key].astype(dtype), *operands)
                tables = np.nan_to_num(tables, posinf=0, neginf=0)
            for sums, table, scale in zip(self._sums, tables, self._scales, strict=True):
                sums.add(np.rint(table * scale).astype(dtype), *operands)
            self._strangers.add(queries, targets)

    def strips(self, above: float = -np.inf) -> Iterator[tuple[int, np.ndarray]]:
        n_strips, _, lanes = self._sums[0].totals.shape
        is_plain_sum = not self._ratio.is_mixture and not self._exclusions
        may_skip = is_plain_sum and above > -np.inf
        for strip in range(n_strips):
            first = strip * lanes
            if may_skip and self._highest(strip, first) < above * self._scales[0]:
                continue
            yield first, self._strip(strip, first, min(lanes, len(self._tile.queries) - first))

    def _highest(self, strip: int, first: int) -> float:
        totals = self._sums[0].totals[strip, :, : len(self._tile.queries) - first]
        if not self._tile.triangle:
            return totals.max()
        corner, rest = np.split(totals[first:], [totals.shape[1]])
        lowest = np.iinfo(totals.dtype).min
        return max(
            own.max(initial=lowest) for own in (rest, corner[np.tril_indices(len(corner), -1)])
        )

    def _strip(self, strip: int, first: int, width: int) -> np.ndarray:
        sums = np.empty((len(self._sums), len(self._tile.targets), width))
        for out, integers, scale in zip(sums, self._sums, self._scales, strict=True):
            np.divide(integers.totals[strip, :, :width], scale, out=out)
        with np.errstate(invalid="ignore"):  # impossible under both is NaN
            for (term, side), counts in self._exclusions.items():
                sums[term][counts.totals[strip, :, :width] > 0] += np.inf if side else -np.inf
        return blank_non_pairs(self._ratio.combine(sums), self._tile, first, self._strangers)


def count_shared_loci(scorer: PairScorer, tile: PairBlock) -> np.ndarray:
    """(queries, targets) counts of the loci that both members can be scored at."""
    counts = PairTotals(len(tile.queries), len(tile.targets), COARSE, triangle=False)
    for _, queries, targets in scorer.called_in_tile(tile):
        both_called = np.tile(np.array([0, 0, 0, 1], dtype=COARSE), len(queries))
        called = [np.minimum(states, 1) for states in (queries, targets)]
        counts.add(both_called, np.full(len(queries), 2), *called)
    return counts.totals.transpose(0, 2, 1).reshape(-1, len(tile.targets))[: len(tile.queries)]
