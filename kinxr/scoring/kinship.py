"""The sharing of every pair of a tile, from one matrix product of the samples' residuals.

A pair's *score* is the product of its members' residuals, and its *information* is the variance of
that in strangers. Their ratio estimates its *sharing*, κ1 + 2 κ2.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kinxr.execution.progress import steps
from kinxr.kernels.jit import read_only
from kinxr.kernels.scoring.lookup import PairTotals
from kinxr.kernels.scoring.sharing import Strangers
from kinxr.kernels.scoring.tables import log_ratio_tables
from kinxr.scoring.calls import COARSE, integer_scale
from kinxr.scoring.individuals import IndividualScorer, Worth
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from kinxr.scoring.scorer import PairScorer, TileScores, blank_non_pairs
from kinxr.scoring.stages import one_by_one, survivors
from kinxr.scoring.strips import weighed_strips

_PRODUCT_FEATURES = 1024
_LOCI_PER_PASS = 128
_WORTH_LOOKING_UP, _LEAST_SCALE = 2e10, 20


class Products:
    """For every target and query, the product of their features, in single precision."""

    def __init__(self, tile: PairBlock) -> None:
        self._tile, self._filled = tile, 0
        self._waiting = np.empty((_PRODUCT_FEATURES, len(tile.samples)), np.float32)
        self._total: np.ndarray | None = None

    def add(self, features: np.ndarray) -> None:
        """Take (..., samples) features of the tile's ``samples``."""
        rows = features.reshape(-1, features.shape[-1])
        if self._filled + len(rows) > _PRODUCT_FEATURES:
            self._multiply()
        self._waiting[self._filled : self._filled + len(rows)] = rows
        self._filled += len(rows)

    def _multiply(self) -> None:
        rows, self._filled = self._waiting[: self._filled], 0
        product = rows[:, -len(self._tile.targets) :].T @ rows[:, : len(self._tile.queries)]
        self._total = product if self._total is None else np.add(self._total, product, out=product)

    def total(self) -> np.ndarray:
        """(targets, queries)."""
        self._multiply()
        assert self._total is not None
        return self._total


class LookedUpScores:
    """The same products where all samples are alike, and so a pair of calls has one in a table."""

    def __init__(self, scorer: IndividualScorer, tile: PairBlock, scale: float) -> None:
        self._scorer, self._tile, self._scale = scorer, tile, scale
        self._sums = PairTotals(len(tile.queries), len(tile.targets), COARSE, tile.triangle)

    @classmethod
    def of(cls, scorer: IndividualScorer, tile: PairBlock) -> "LookedUpScores | None":
        """None unless it is worth its rounding, and the rarest alleles leave that slight."""
        n_samples = scorer.genotypes.reader.shape[1]
        if not scorer.are_alike or n_samples**2 * scorer.n_loci < _WORTH_LOOKING_UP:
            return None
        none, one, _ = scorer.model.pair_probability[tile.population].T
        largest = np.maximum.reduceat(one / np.maximum(none, 1e-300), scorer.first_cells[:-1])
        scale = integer_scale(largest, COARSE)
        return cls(scorer, tile, scale) if scale > _LEAST_SCALE else None

    def add(self, block: slice) -> np.ndarray:
        """Take a block of loci, and return which (loci, samples) are called."""
        scorer, tile = self._scorer, self._tile
        states = scorer.states(tile.population, block, tile.samples)
        one_copy = np.eye(3)[None, [1, 0], None].repeat(len(states), axis=2)
        cells = read_only(scorer.cells(tile.population, block))
        [logs] = log_ratio_tables(cells, read_only(scorer.n_genotypes[block]), one_copy)
        sides = (states[:, : len(tile.queries)], states[:, -len(tile.targets) :])
        tables = np.rint(np.expm1(logs) * self._scale).astype(COARSE)
        self._sums.add(tables, scorer.n_states(block), *map(np.ascontiguousarray, sides))
        return np.minimum(states, 1)

    def total(self) -> np.ndarray:
        """(targets, queries)."""
        totals = self._sums.totals.swapaxes(0, 1).astype(np.float32, order="C")
        return totals.reshape(len(totals), -1) / np.float32(self._scale)


class TileSums:
    """The score and the information of a tile's pairs, whichever loci each pair shares."""

    def __init__(self, scorer: IndividualScorer, tile: PairBlock) -> None:
        self._tile, samples, n_queries = tile, tile.samples, len(tile.queries)
        variances = scorer.variances[tile.population]
        most = max(_LOCI_PER_PASS * variances.mean(), variances.max(), variances.sum() / 2**15)
        self._unit = max(most, 1e-300) / 30_000
        units = np.maximum(np.rint(variances / self._unit), variances > 0).astype(np.int16)
        self._shared = PairTotals(n_queries, len(tile.targets), np.int16, tile.triangle)
        products, worth = Products(tile), Worth(scorer, tile.population, samples, True)
        looked_up = LookedUpScores.of(scorer, tile)
        for block in steps(scorer.blocks):
            if looked_up:
                self._add_shared(units[block], looked_up.add(block))
                continue
            called = np.empty((block.stop - block.start, len(samples)), np.uint16)
            for strip in weighed_strips(scorer.individual, tile.population, block, samples):
                products.add(residuals := strip.residuals(np.float32))
                worth.add(strip, residuals)
                called[strip.places - block.start] = strip.called
            self._add_shared(units[block], called)
        self._scores = (looked_up or products).total()
        self._worth = worth.total()

    def _add_shared(self, units: np.ndarray, called: np.ndarray) -> None:
        """Loci count where both are called. The look-up kernel sums eight in one addition."""
        is_complete = called.all(axis=1)
        self._shared.totals += int(units[is_complete].sum())
        if len(loci := np.flatnonzero(~is_complete)):
            tables = np.outer(units[loci], np.array([0, 0, 0, 1], np.int16)).ravel()
            sides = (
                called[loci, : len(self._tile.queries)],
                called[loci, -len(self._tile.targets) :],
            )
            self._shared.add(tables, np.full(len(loci), 2), *map(np.ascontiguousarray, sides))

    def strips(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """The first query of each strip, and its (targets, queries) score and information.

        The information is NaN for what is no pair, or shares no locus that tells anything.
        """
        tile, lanes = self._tile, self._shared.lanes
        of_targets = self._unit * self._worth[-len(tile.targets) :, None]
        for strip, first in enumerate(range(0, len(tile.queries), lanes)):
            own = slice(first, min(first + lanes, len(tile.queries)))
            shared = self._shared.totals[strip, :, : own.stop - first]
            information = shared * of_targets * self._worth[own]
            information[information == 0] = np.nan
            yield (
                first,
                self._scores[:, own],
                blank_non_pairs(information, tile, first, Strangers()),
            )


@dataclass(frozen=True)
class Sharing:
    """A stage whose values are each pair's sharing, less what estimated frequencies give it."""

    above: float | None = None
    """If given, only the pairs above this are left."""

    def score(self, scorer: PairScorer, tile: PairBlock, earlier: TileScores | None) -> TileScores:
        assert isinstance(scorer, IndividualScorer)
        if earlier is not None:
            return one_by_one(_sharing, scorer, tile, earlier)
        scores = _TileOfSharing(scorer, tile, TileSums(scorer, tile))
        return scores if self.above is None else survivors(scores, tile, self.above)


def _sharing(scorer: PairScorer, batch: PairBatch) -> np.ndarray:
    assert isinstance(scorer, IndividualScorer)
    score, information = scorer.scores(batch)
    sharing = score / np.where(information > 0, information, np.nan)
    return sharing - scorer.individual.individuals.bias(*batch.pairs.T)


@dataclass(frozen=True)
class _TileOfSharing:
    scorer: IndividualScorer
    tile: PairBlock
    sums: TileSums
    margin: float = 0.0

    def strips(self, above: float = -np.inf) -> Iterator[tuple[int, np.ndarray]]:
        individuals = self.scorer.individual.individuals
        for first, score, information in self.sums.strips():
            queries = self.tile.queries[first : first + score.shape[1]]
            yield first, score / information - individuals.bias(self.tile.targets[:, None], queries)


def kinship_of_tile(scorer: PairScorer, tile: PairBlock) -> np.ndarray:
    """The (targets, queries) kinship coefficients, on the loci that each pair shares.

    Loci count by each member's own heterozygosity, as in PC-Relate (Conomos and others, 2016), so
    that neither rare alleles nor loci that are fixed in one ancestry sway them.
    """
    assert isinstance(scorer, IndividualScorer)
    samples, variances = tile.samples, scorer.variances[tile.population]
    worth = Worth(scorer, tile.population, samples)
    above, below, (squares, expected) = Products(tile), Products(tile), np.zeros((2, len(samples)))
    for block in steps(scorer.blocks):
        for strip in weighed_strips(scorer.individual, tile.population, block, samples):
            weights = (strip.frequencies * (1 - strip.frequencies)).sum(axis=1) * strip.called
            worth.add(strip, residuals := strip.residuals(float))
            residuals *= np.sqrt(weights)[:, None]
            above.add(residuals)
            below.add(np.sqrt(weights * variances[strip.places, None]))
            squares += np.square(residuals).sum(axis=(0, 1))
            expected += scorer.squares[tile.population, strip.places] @ weights
    individuals, n_queries = scorer.individual.individuals, len(tile.queries)
    # A copy shared with an inbred sample is more often both of its own.
    factors = (1 + individuals.inbreeding[samples]) / worth.total()
    with np.errstate(invalid="ignore", divide="ignore"):
        kinship = np.outer(factors[-len(tile.targets) :], factors[:n_queries] / 4)
        kinship *= above.total() / below.total()
        # A sample shares its errors with itself, so its square has an expectation of its own.
        own = np.nonzero(tile.targets[:, None] == tile.queries)
        kinship[own] = (factors * squares / expected / 2)[own[1]]
    return kinship - individuals.bias(tile.targets[:, None], tile.queries) / 4
