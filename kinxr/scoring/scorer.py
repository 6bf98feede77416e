"""What every task that scores pairs is given: a cohort's genotypes and a model's tables."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from kinxr.cohorts.counts import Genotypes
from kinxr.execution.chunks import slices_along_chunks
from kinxr.execution.progress import steps
from kinxr.execution.reader import BlockReader
from kinxr.kernels.genotypes import genotype_alleles, table_starts
from kinxr.kernels.jit import read_only
from kinxr.kernels.scoring.sharing import Strangers
from kinxr.kernels.scoring.tables import log_ratio_tables
from kinxr.models.depth import Outcomes
from kinxr.models.maps import gaps_between
from kinxr.models.pedigree import SharingChain
from kinxr.models.ratios import Ratio, Term
from kinxr.models.tables import gather_cells
from kinxr.models.typical import TypicalPairs
from kinxr.rates.distribution import IBDChain
from kinxr.schema import MAX_ALLELES
from kinxr.scoring.pair_sets import PairBatch, PairBlock

STATE_ALLELES = np.vstack([[-1, -1], np.column_stack(genotype_alleles(MAX_ALLELES))]).astype(
    np.int8
)
"""The two alleles of each state."""

OnBlock = Callable[[slice, np.ndarray, np.ndarray], None]
"""It is shown each block of loci: which (loci, samples) are called, and the (2, pairs) columns."""


class TileScores(Protocol):
    """The first test's Λ over a tile, each within ``margin`` of its exact value."""

    @property
    def margin(self) -> float: ...

    def strips(self, above: float = ...) -> Iterator[tuple[int, np.ndarray]]:
        """The first query of each strip, and its (targets, queries) Λ, NaN for what is no pair.

        Strips that have nothing ``above`` a value may be skipped.
        """


class Emissions(Protocol):
    """At a few loci, the chance of a pair's data given the copies it shares, over that given 0."""

    loci: slice
    called: np.ndarray
    period: int
    """So many of its loci cannot take a product out of range."""

    def fill(self, emissions: np.ndarray, columns: np.ndarray) -> None:
        """Write the corner of (3, loci, pairs) emissions that these loci and pairs take."""


class PairSums(NamedTuple):
    """Listed pairs' sums over loci, in double precision."""

    terms: np.ndarray
    """(terms, pairs) Λ."""
    counts: np.ndarray
    """(3, pairs): the loci that are shared, mismatched and incompatible."""
    quality: np.ndarray
    """How many loci of average evidence each of a pair's own is worth."""


class Costs(NamedTuple):
    """The nanoseconds that all the loci of one pair take. They decide only what is quickest."""

    in_tile: float
    listed: float
    """Among many pairs of the same samples."""
    alone: float
    """With the reading of its two samples."""


@dataclass(frozen=True)
class Ranges:
    """What a tile must know of the first test's tables."""

    largest: np.ndarray
    """(terms, loci): the size of the largest finite log ratio."""
    impossible: np.ndarray
    """(terms, 2): whether any two genotypes rule out the numerator, and the denominator."""


@dataclass(frozen=True)
class LinkageMap:
    chains: dict[str, SharingChain]
    contig: np.ndarray
    cm: np.ndarray


@dataclass(frozen=True)
class Tables:
    """A model at the loci that are scored."""

    pair_probability: np.ndarray
    """(populations, cells, 3)."""
    frequencies: np.ndarray
    """(populations, loci, alleles)."""
    kappas: dict[str, np.ndarray]
    map: LinkageMap | None
    """Given only for the linked likelihood."""


@dataclass(frozen=True)
class PairScorer(ABC):
    """Scores pairs in blocks of loci. There is one kind for calls, one for likelihoods, and one for
    either when the model tells samples apart."""

    genotypes: Genotypes
    model: Tables
    ratios: list[Ratio]
    block_loci: int
    used: np.ndarray
    """The positions, among the loci that were aligned, of those that pruning left."""

    BLOCK_LOCI: ClassVar[int]
    LOCUS_BYTES: ClassVar[int]
    TERM_BYTES: ClassVar[int]
    """The most that a tile takes for one term of one pair."""
    TILE_PAIRS: ClassVar[int]
    """How many times its share of the pairs a thread's tile should be planned for."""

    @staticmethod
    @abstractmethod
    def call_bytes(reader: BlockReader) -> int:
        """Roughly the memory that one call takes in a block of loci."""

    @abstractmethod
    def tile(self, tile: PairBlock, precise: bool) -> TileScores:
        """The first test's ordinary Λ for every pair: fast, with a bound on its error."""

    @abstractmethod
    def pairs(self, batch: PairBatch, terms: Sequence[Term], on_block: OnBlock | None) -> PairSums:
        """The ordinary Λ of listed pairs, exactly."""

    @abstractmethod
    def emissions(
        self, population: int, block: slice, samples: np.ndarray, copies: Sequence[int]
    ) -> Iterator[Emissions]:
        """A block of loci in strips, for the linked likelihood with these numbers of copies."""

    @abstractmethod
    def parts(self, batch: PairBatch, block: slice, terms: Sequence[Term]) -> np.ndarray:
        """Each locus's part in Λ, as (terms, pairs, loci)."""

    @abstractmethod
    def states(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        """The (loci, samples) states of the calls that leave little doubt, and 0 for the rest."""

    @abstractmethod
    def called(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        """(loci, samples) values that are positive where there is evidence to score."""

    @abstractmethod
    def patterns(self, population: int, samples: np.ndarray) -> np.ndarray:
        """(samples, loci): the loci at which error rates take each sample to have an outcome."""

    @property
    @abstractmethod
    def outcomes(self) -> Outcomes:
        """What can be observed at each locus, from which error rates follow."""

    @property
    @abstractmethod
    def costs(self) -> Costs: ...

    @property
    def typical(self) -> TypicalPairs | None:
        """How samples differ from the typical ones that have those outcomes, if they do."""
        return None

    def sums(self, batch: PairBatch, terms: Sequence[Term]) -> np.ndarray:
        """Only the (terms, pairs) Λ of ``pairs``, with NaN for a pair that shares no locus."""
        sums, (n_loci, *_), _ = self.pairs(batch, terms, None)
        return np.where(n_loci > 0, sums, np.nan)

    def knows_outcomes(self, population: int) -> bool:
        return True

    def only(self, places: np.ndarray) -> Self:
        model, cells = self.model, (self.first_cells[places], self.n_genotypes[places] ** 2)
        tables = Tables(
            gather_cells(model.pair_probability, cells),
            model.frequencies[:, places],
            {name: kappa[places] for name, kappa in model.kappas.items()},
            model.map
            and replace(model.map, contig=model.map.contig[places], cm=model.map.cm[places]),
        )
        return replace(
            self, genotypes=self.genotypes.only(places), model=tables, used=self.used[places]
        )

    def thinned(self, step: int) -> "PairScorer":
        return self.only(np.arange(0, self.n_loci, step))

    @property
    def test(self) -> Ratio:
        """The one that tiles score, and that decides which pairs are kept."""
        return self.ratios[0]

    @property
    def n_loci(self) -> int:
        return len(self.used)

    @property
    def n_genotypes(self) -> np.ndarray:
        return self.genotypes.n_genotypes

    def n_states(self, block: slice) -> np.ndarray:
        return self.n_genotypes[block] + 1

    @functools.cached_property
    def blocks(self) -> list[slice]:
        genotypes = self.genotypes
        return slices_along_chunks(genotypes.loci, genotypes.reader.chunks[0], self.block_loci)

    @functools.cached_property
    def first_cells(self) -> np.ndarray:
        return np.append(table_starts(self.n_genotypes), (self.n_genotypes**2).sum())

    @functools.cached_property
    def morgans(self) -> np.ndarray | None:
        return gaps_between(own.contig, own.cm) if (own := self.model.map) else None

    @functools.cached_property
    def chains(self) -> dict[str, IBDChain]:
        """Each relationship's sharing along the loci, if Λ is linked."""
        if self.model.map is None or self.morgans is None:
            return {}
        return {n: IBDChain.along(own, self.morgans) for n, own in self.model.map.chains.items()}

    def cells(self, population: int, block: slice) -> np.ndarray:
        """The (cells, 3) pair probabilities of a block."""
        first, end = self.first_cells[[block.start, block.stop]]
        return self.model.pair_probability[population, first:end]

    def kappas(self, terms: Sequence[Term], loci: slice | np.ndarray) -> np.ndarray:
        """(terms, 2, loci, 3), for the numerator and the denominator."""
        return np.array([[self.model.kappas[name][loci] for name in term] for term in terms])

    def kappas_of(self, names: Sequence[str], loci: np.ndarray) -> np.ndarray:
        """(relationships, loci, 3)."""
        return np.array([self.model.kappas[name][loci] for name in names])

    def tables(self, population: int, block: slice, terms: Sequence[Term]) -> np.ndarray:
        """For each term, the block's log ratios for every two states."""
        cells, sizes = read_only(self.cells(population, block)), read_only(self.n_genotypes[block])
        return log_ratio_tables(cells, sizes, self.kappas(terms, block))

    @functools.cached_property
    def ranges(self) -> list[Ranges]:
        """One for each population."""
        return list(map(self._ranges, range(len(self.model.pair_probability))))

    def _ranges(self, population: int) -> Ranges:
        largest, impossible = [], np.zeros((len(self.test.terms), 2), dtype=bool)
        for block in self.blocks:
            tables = self.tables(population, block, self.test.terms)
            impossible |= impossible_cells(tables).any(axis=2)
            sizes = np.abs(np.nan_to_num(tables, posinf=0, neginf=0))
            largest.append(np.maximum.reduceat(sizes, table_starts(self.n_states(block)), axis=1))
        return Ranges(np.concatenate(largest, axis=1), impossible)

    def called_in_tile(
        self, tile: PairBlock, blocks: list[slice] | None = None
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Each block of loci, with ``called`` of the queries and of the targets."""
        for block in steps(blocks or self.blocks):
            queries = self.called(tile.population, block, tile.queries)
            if tile.triangle:
                yield block, queries, queries
            else:
                yield block, queries, self.called(tile.population, block, tile.targets)

    def states_in_batch(self, batch: PairBatch) -> Iterator[tuple[slice, np.ndarray]]:
        """Each block of loci, with the ``states`` of the batch's samples."""
        for block in steps(self.blocks):
            yield block, self.states(batch.population, block, batch.samples)


def impossible_cells(tables: np.ndarray) -> np.ndarray:
    """(terms, 2, cells): where the numerator is ruled out, and where the denominator is."""
    return np.stack([~(tables > -np.inf), ~(tables < np.inf)], axis=1)


def have_no_common_allele(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For two arrays of states."""
    alike = STATE_ALLELES[first][..., None] == STATE_ALLELES[second][..., None, :]
    return ~alike.any(axis=(-2, -1))


def blank_non_pairs(
    values: np.ndarray, tile: PairBlock, first: int, strangers: Strangers
) -> np.ndarray:
    """A strip of (targets, queries) values, with NaN for what is no pair or shares no locus."""
    width = values.shape[1]
    if strangers.pairs is not None:
        values[strangers.pairs[:, first : first + width]] = np.nan
    if tile.triangle:
        values[:first] = np.nan
        values[first : first + width][np.triu_indices(width)] = np.nan
    return values
