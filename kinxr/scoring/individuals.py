"""Λ for samples that each have their own frequencies, dropout and inbreeding."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from kinxr.execution.progress import steps
from kinxr.execution.reader import BlockReader
from kinxr.kernels.genotypes import diagonal_cells
from kinxr.kernels.scoring.coupling import add_pair_products
from kinxr.kernels.scoring.listed_pairs import add_pair_counts
from kinxr.models.depth import Outcomes
from kinxr.models.individuals import IndividualGenotypes, Individuals
from kinxr.models.likelihoods import STRIP_LOCI
from kinxr.models.ratios import Term, differences, related_names
from kinxr.models.typical import TypicalPairs
from kinxr.scoring.calls import CallScorer
from kinxr.scoring.individual_tiles import TileOfCouplings, TileOfEqualPriors
from kinxr.scoring.likelihoods import LikelihoodScorer
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from kinxr.scoring.scorer import (
    STATE_ALLELES,
    Costs,
    OnBlock,
    PairScorer,
    PairSums,
    TileScores,
)
from kinxr.scoring.strips import WeighedStrip, locus_ratios, mixed_logs, weighed_strips


class Surface(NamedTuple):
    """Listed pairs' likelihoods over many relationships."""

    logs: np.ndarray
    """(relationships, pairs) Λ against U."""
    score: np.ndarray
    """The product of the members' residuals."""
    information: np.ndarray
    """The variance of that in strangers. The score over this estimates sharing."""
    counts: np.ndarray
    """(3, pairs): the loci that are shared, mismatched and incompatible."""


@dataclass(frozen=True)
class IndividualScorer(PairScorer):
    textbook: PairScorer
    """The scorer that takes all samples to be alike, which says what was observed."""
    individual: IndividualGenotypes

    LOCUS_BYTES, TERM_BYTES, TILE_PAIRS = 1200, 32, 2

    @classmethod
    def of(cls, textbook: PairScorer, individual: IndividualGenotypes) -> Self:
        return cls(
            textbook.genotypes, textbook.model, textbook.ratios, textbook.block_loci, textbook.used,
            textbook, replace(individual, genotypes=textbook.genotypes),
        )  # fmt: skip

    @staticmethod
    def call_bytes(reader: BlockReader) -> int:
        return 12 + LikelihoodScorer.call_bytes(reader) * (reader.dtype.kind == "f")

    def only(self, places: np.ndarray) -> Self:
        return self.of(self.textbook.only(places), self.individual.only(places))

    def without_ancestry(self) -> Self:
        """Every sample has the cohort's frequencies, and keeps its dropout and inbreeding."""
        own, samples = self.individual, self.individual.individuals
        samples = replace(samples, ancestry=samples.ancestry[:, :0], leverage=samples.leverage[:1])
        return self.of(self.textbook, replace(own, slopes=own.slopes[..., :0], individuals=samples))

    def tile(self, tile: PairBlock, precise: bool) -> TileScores:
        kind = TileOfEqualPriors if self.has_equal_priors else TileOfCouplings
        return kind(self, self.individual, tile)

    @functools.cached_property
    def costs(self) -> Costs:
        each = np.array([0.01 if self.has_equal_priors else 0.3, 0.5, 15.0])
        return Costs(*each * self.n_genotypes.sum())

    @functools.cached_property
    def are_alike(self) -> bool:
        """Whether a pair's score at a locus follows from its two calls alone."""
        own = self.individual
        terms = (own.slopes, own.null, own.individuals.dropout, own.individuals.inbreeding)
        return isinstance(self.textbook, CallScorer) and not any(map(np.any, terms))

    @functools.cached_property
    def has_equal_priors(self) -> bool:
        """Whether what the first test shares is as likely in one sample as in another.

        Dropout changes only the evidence. Inbreeding changes the chances of genotypes, and of a
        call where there is a null allele, but not those of one copy.
        """
        own, names = self.individual, related_names(self.test.terms)
        uses_genotypes = own.null.any() or any(self.model.kappas[n][:, 2].any() for n in names)
        return not (own.slopes.size or (uses_genotypes and np.ptp(own.individuals.inbreeding)))

    def sums(self, batch: PairBatch, terms: Sequence[Term]) -> np.ndarray:
        sums, n_loci = self._sums(batch, terms, None)
        return np.where(n_loci > 0, sums, np.nan)

    def pairs(self, batch: PairBatch, terms: Sequence[Term], on_block: OnBlock | None) -> PairSums:
        sums, n_loci = self._sums(batch, terms, on_block)
        kappa = self.test.numerator.most_distant(self.model.kappas)
        quality = self.typical.quality(batch.population, batch.samples, batch.columns, kappa)
        return PairSums(sums, self._counts(batch, n_loci), quality)

    def surface(self, batch: PairBatch, kappas: np.ndarray) -> Surface:
        """For (relationships, 3) kappas."""
        logs, n_loci = np.zeros((len(batch), len(kappas))), np.zeros(len(batch), np.int32)

        def add(strip: WeighedStrip) -> None:
            strip.add_logs(logs, batch.columns, kappas[:, None])
            np.add(n_loci, strip.count_shared(batch.columns), out=n_loci)

        score, information = self.scores(batch, add)
        return Surface(logs.T, score, information, self._counts(batch, n_loci))

    def scores(
        self, batch: PairBatch, on_strip: Callable[[WeighedStrip], None] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ``score`` and the ``information`` of a ``Surface``."""
        (score, information), variances = (
            np.zeros((2, len(batch))),
            self.variances[batch.population],
        )
        worth = Worth(self, batch.population, batch.samples, by_ancestry=True)
        for block in steps(self.blocks):
            for strip in weighed_strips(self.individual, batch.population, block, batch.samples):
                if on_strip:
                    on_strip(strip)
                roots = strip.called * np.sqrt(variances[strip.places, None])
                worth.add(strip, residuals := strip.residuals(float))
                for total, features in ((score, residuals), (information, roots)):
                    rows = np.ascontiguousarray(features.reshape(-1, len(batch.samples)).T)
                    add_pair_products(total, rows, batch.columns)
        return score, information * worth.total()[batch.columns].prod(axis=0)

    def worth(self, population: int, samples: np.ndarray) -> np.ndarray:
        """How many typical calls one of each sample's is worth."""
        worth = Worth(self, population, samples, by_ancestry=True)
        for block in steps(self.blocks) if worth.is_measured else ():
            for strip in weighed_strips(self.individual, population, block, samples):
                worth.add(strip, strip.residuals(float))
        return worth.total()

    def _sums(
        self, batch: PairBatch, terms: Sequence[Term], on_block: OnBlock | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (terms, pairs) Λ, and how many loci each pair shares."""
        names = related_names(terms)
        logs, n_loci = np.zeros((len(batch), len(names))), np.zeros(len(batch), np.int32)
        for block in steps(self.blocks):
            called = np.empty((block.stop - block.start, len(batch.samples)), np.uint16)
            for strip in weighed_strips(self.individual, batch.population, block, batch.samples):
                strip.add_logs(logs, batch.columns, self.kappas_of(names, strip.places))
                n_loci += strip.count_shared(batch.columns)
                called[strip.places - block.start] = strip.called
            if on_block:
                on_block(block, called, batch.columns)
        return differences(dict(zip(names, logs.T, strict=True)), terms, n_loci.shape), n_loci

    def _counts(self, batch: PairBatch, n_loci: np.ndarray) -> np.ndarray:
        counts = np.zeros((3, len(batch)), np.int32)
        for _, states in self.states_in_batch(batch):
            add_pair_counts(counts, states, batch.columns, STATE_ALLELES)
        counts[0] = n_loci
        return counts

    def emissions(
        self, population: int, block: slice, samples: np.ndarray, copies: Sequence[int]
    ) -> Iterator["_EmissionsOfIndividuals"]:
        strips = weighed_strips(self.individual, population, block, samples, STRIP_LOCI)
        for _, run in itertools.groupby(
            strips, lambda strip: (strip.places[0] - block.start) // STRIP_LOCI
        ):
            yield _EmissionsOfIndividuals(list(run), 2 in copies)

    def parts(self, batch: PairBatch, block: slice, terms: Sequence[Term]) -> np.ndarray:
        ratios = locus_ratios(
            self.individual, batch.population, block, batch.samples, batch.columns
        )
        logs = {
            name: mixed_logs(ratios, self.model.kappas[name][block]).T
            for name in related_names(terms)
        }
        return differences(logs, terms, ratios[0].T.shape)

    def states(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        return self.textbook.states(population, block, samples)

    def called(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        return self.textbook.called(population, block, samples)

    @functools.cached_property
    def typical(self) -> TypicalPairs:
        own = self.textbook
        return TypicalPairs(
            self.individual, own.classes if isinstance(own, LikelihoodScorer) else None
        )

    def patterns(self, population: int, samples: np.ndarray) -> np.ndarray:
        if not self.knows_outcomes(population):
            return self.textbook.patterns(population, samples)  # which says why there are none
        return self.typical.patterns(population, samples)

    @property
    def outcomes(self) -> Outcomes:
        return self.typical.outcomes

    @functools.cached_property
    def variances(self) -> np.ndarray:
        """(populations, loci): the variance of a typical unrelated pair's ratio for one copy."""
        none, one, _ = np.moveaxis(self.outcomes.pair_probability, 2, 0)
        cells = (one - none) ** 2 / np.maximum(none, 1e-300)
        return np.add.reduceat(cells, self.outcomes.first_cells, axis=1)

    @functools.cached_property
    def squares(self) -> np.ndarray:
        """(populations, loci): the expected square of a typical sample's residuals.

        Its ratio with itself gives that, but also counts any null allele, which residuals leave
        out. At two alleles the root of the variance gives it, and at more that is too high.
        """
        sizes, cells = self.outcomes.sizes, self.outcomes.pair_probability
        starts = np.cumsum(sizes) - sizes
        outcome = np.arange(sizes.sum()) - starts.repeat(sizes)
        alike = cells[
            :, self.outcomes.first_cells.repeat(sizes) + outcome * (sizes + 1).repeat(sizes)
        ]
        excess = (alike[..., 1] - alike[..., 0]) / np.sqrt(np.maximum(alike[..., 0], 1e-300))
        freedom = np.maximum((self.individual.frequencies > 0).sum(axis=2) - 1, 0)
        return np.add.reduceat(excess, starts, axis=1).clip(0, np.sqrt(self.variances * freedom))

    def knows_outcomes(self, population: int) -> bool:
        return self.textbook.knows_outcomes(population)


def individual_genotypes(scorer: PairScorer) -> IndividualGenotypes:
    """A textbook scorer's calls are taken as they stand."""
    if isinstance(scorer, IndividualScorer):
        return scorer.individual
    frequencies, sizes = scorer.model.frequencies, scorer.n_genotypes
    errors = np.zeros((len(frequencies), scorer.first_cells[-1]))
    errors[:, diagonal_cells(sizes)] = 1
    slopes, alike = (
        np.zeros((*frequencies.shape[1:], 0)),
        Individuals.alike(scorer.genotypes.reader.shape[1]),
    )
    return IndividualGenotypes(
        scorer.genotypes, errors, frequencies, slopes, np.zeros(len(sizes)), 0, alike
    )


def individuals_of(scorer: PairScorer) -> Individuals:
    return individual_genotypes(scorer).individuals


class Worth:
    """How many typical calls one of each sample's is worth, strip by strip.

    A model says so for hard calls. The depth behind likelihoods shows only in their residuals, at
    loci that count by their heterozygosity so that rare alleles do not decide it. So do the loci
    that are fixed in a sample's own ancestry, which ``by_ancestry`` counts as telling nothing.
    """

    def __init__(
        self,
        scorer: IndividualScorer,
        population: int,
        samples: np.ndarray,
        by_ancestry: bool = False,
    ) -> None:
        by_ancestry &= scorer.individual.slopes.size > 0
        self.is_measured = by_ancestry or scorer.typical.classes is not None
        self._stated = None if self.is_measured else scorer.typical.worth[samples]
        self._frequencies = scorer.individual.frequencies[population]
        self._squares, self._sums = scorer.squares[population], np.zeros((2, len(samples)))

    def add(self, strip: WeighedStrip, residuals: np.ndarray) -> None:
        if self._stated is None:
            frequencies = self._frequencies[strip.places]
            weights = (frequencies * (1 - frequencies)).sum(axis=1)
            self._sums[0] += weights @ np.square(residuals).sum(axis=1)
            self._sums[1] += (weights * self._squares[strip.places]) @ strip.called

    def total(self) -> np.ndarray:
        found, typical = self._sums.round(6)  # so that no result depends on the order of the sums
        return (
            np.maximum(found / np.maximum(typical, 1e-6), 1e-3)
            if self._stated is None
            else self._stated
        )


class _EmissionsOfIndividuals:
    """Neighbouring loci, in a strip for each number of alleles."""

    period = 2

    def __init__(self, strips: list[WeighedStrip], both_copies: bool) -> None:
        self._strips, self._both_copies = strips, both_copies
        places = np.concatenate([strip.places for strip in strips])
        self.loci = slice(int(places.min()), int(places.max()) + 1)
        called = np.vstack([strip.called for strip in strips])
        self.called = called[np.argsort(places)].astype(np.uint16)

    def fill(self, emissions: np.ndarray, columns: np.ndarray) -> None:
        for strip in self._strips:
            rows = strip.places - self.loci.start
            emissions[1:, rows, : columns.shape[1]] = strip.ratios(columns, self._both_copies)[1:]
