"""Λ from likelihoods and posteriors, summed over both members' true genotypes."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kinxr.cohorts.counts import Genotypes
from kinxr.execution.progress import steps
from kinxr.execution.reader import BlockReader
from kinxr.kernels.scoring.features import multiply_pairs
from kinxr.kernels.scoring.listed_pairs import add_pair_counts
from kinxr.kernels.scoring.sharing import pack_called
from kinxr.messages import KinxrError
from kinxr.models.depth import FEWEST_SAMPLES, Outcomes, equivalent_calls
from kinxr.models.likelihoods import STRIP_LOCI, Features, GenotypeWeights, LikelihoodStrip
from kinxr.models.ratios import Ratio, Term, differences, related_names
from kinxr.rates.distribution import IBDChain
from kinxr.scoring.linked import Forward
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from kinxr.scoring.products import TileOfProducts
from kinxr.scoring.scorer import (
    STATE_ALLELES,
    Costs,
    OnBlock,
    PairScorer,
    PairSums,
    Tables,
)

_PERIOD = 2


@dataclass(frozen=True)
class LikelihoodScorer(PairScorer):
    genotypes: GenotypeWeights
    classes: np.ndarray | None
    """The cohort's classes of evidence, which only error rates need."""
    population_sizes: np.ndarray

    # Every tile weighs its samples again, so fewer are better.
    BLOCK_LOCI, LOCUS_BYTES, TERM_BYTES, TILE_PAIRS = 512, 1200, 32, 2

    @classmethod
    def of(
        cls,
        genotypes: Genotypes,
        model: Tables,
        ratios: list[Ratio],
        block_loci: int,
        classes: np.ndarray | None,
        population_sizes: np.ndarray,
    ) -> "LikelihoodScorer":
        assert isinstance(genotypes, GenotypeWeights)
        used = np.arange(len(genotypes.loci))
        return cls(genotypes, model, ratios, block_loci, used, classes, population_sizes)

    @staticmethod
    def call_bytes(reader: BlockReader) -> int:
        return 16 * reader.shape[2]

    def only(self, places: np.ndarray) -> Self:
        classes = None if self.classes is None else self.classes[:, places]
        return replace(super().only(places), classes=classes)

    def tile(self, tile: PairBlock, precise: bool) -> "_TileOfLikelihoods":
        return _TileOfLikelihoods(self, tile)

    def pairs(self, batch: PairBatch, terms: Sequence[Term], on_block: OnBlock | None) -> PairSums:
        """Genotypes are compared only where both members' are sure."""
        weights, population, columns = self.genotypes, batch.population, batch.columns
        chain = IBDChain.independent(STRIP_LOCI)
        products = {name: Forward(chain, len(batch)) for name in related_names(terms)}
        counts, n_loci = np.zeros((3, len(batch)), np.int32), np.zeros(len(batch), np.int32)
        information = np.zeros((2, len(batch.samples)))
        for block in steps(self.blocks):
            called = []
            for strip in weights.strips(population, block, batch.samples):
                for name, product in products.items():
                    ratios = self._locus_ratios(batch, strip, name)
                    product.add(ratios[None], slice(len(ratios)), _PERIOD)
                sure = weights.sure_states(population, strip)
                add_pair_counts(counts, sure, columns, STATE_ALLELES)
                n_loci += np.bitwise_count(np.bitwise_and(*pack_called(strip.called)[0, columns]))
                called.append(strip.called)
                if self.classes is not None:
                    own = (population, strip.loci)
                    typical = self.outcomes.information[own] * weights.heterozygosity[own]
                    information += [weights.information(population, strip), typical @ strip.called]
            if on_block:
                on_block(block, np.vstack(called), columns)
        counts[0] = n_loci
        found, typical = information.round(6)  # so that no result depends on the order of the sums
        shares = np.ones(len(found)) if self.classes is None else found / np.maximum(typical, 1e-6)
        logs = {name: product.log_ratio() for name, product in products.items()}
        quality = np.maximum(shares[columns].prod(axis=0), 1e-6)
        return PairSums(differences(logs, terms, (len(batch),)), counts, quality)

    def _locus_ratios(self, batch: PairBatch, strip: LikelihoodStrip, name: str) -> np.ndarray:
        """(loci, pairs) likelihood ratios of a relationship against U."""
        ratios = np.empty((len(strip.values), len(batch)))
        kappa = self.model.kappas[name][strip.loci]
        features = self.genotypes.features(batch.population, strip, kappa)
        multiply_pairs(ratios, *features, batch.columns)
        return ratios

    def emissions(
        self, population: int, block: slice, samples: np.ndarray, copies: Sequence[int]
    ) -> Iterator["_EmissionsOfLikelihoods"]:
        for strip in self.genotypes.strips(population, block, samples):
            features = {n: self.genotypes.features(population, strip, np.eye(3)[n]) for n in copies}
            yield _EmissionsOfLikelihoods(strip.loci, strip.called, features)

    def parts(self, batch: PairBatch, block: slice, terms: Sequence[Term]) -> np.ndarray:
        parts = []
        for strip in self.genotypes.strips(batch.population, block, batch.samples):
            with np.errstate(divide="ignore"):
                logs = {
                    name: np.log(self._locus_ratios(batch, strip, name)).T
                    for name in related_names(terms)
                }
            shared = strip.called.T[batch.columns].all(axis=0)
            parts.append(differences(logs, terms, shared.shape) * shared)
        return np.concatenate(parts, axis=2)

    def states(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        strips = self.genotypes.strips(population, block, samples)
        return np.vstack([self.genotypes.sure_states(population, strip) for strip in strips])

    def called(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        return np.vstack([own.called for own in self.genotypes.strips(population, block, samples)])

    def patterns(self, population: int, samples: np.ndarray) -> np.ndarray:
        if not self.knows_outcomes(population):
            raise KinxrError(
                f"Fewer than {FEWEST_SAMPLES} samples do not show how good the evidence at each "
                "locus is, so error rates are unknown. Read any hard calls with --field GT, or "
                "search with --threshold and no --screen."
            )
        return equivalent_calls(self.genotypes, self.outcomes, population, samples)

    @functools.cached_property
    def costs(self) -> Costs:
        return Costs(*np.array([0.01, 1.0, 20.0]) * self.n_genotypes.sum())

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        assert self.classes is not None
        return Outcomes.of_classes(self.genotypes.frequencies, self.classes)

    def knows_outcomes(self, population: int) -> bool:
        return bool(self.population_sizes[population] >= FEWEST_SAMPLES)


@dataclass
class _EmissionsOfLikelihoods:
    loci: slice
    called: np.ndarray
    features: dict[int, Features]
    period: int = _PERIOD

    def fill(self, emissions: np.ndarray, columns: np.ndarray) -> None:
        for copies, features in self.features.items():
            multiply_pairs(emissions[copies], *features, columns)


class _TileOfLikelihoods(TileOfProducts):
    def __init__(self, scorer: LikelihoodScorer, tile: PairBlock) -> None:
        super().__init__(scorer, tile)
        self._scorer = scorer
        for block in steps(scorer.blocks):
            queries, called = self._read(block, tile.queries)
            targets, also_called = (
                (queries, called) if tile.triangle else self._read(block, tile.targets)
            )
            for name, products in self._products.items():
                values, starts, constants = queries[name]
                floors = np.array(scorer.model.kappas[name][block, 0])
                products.multiply(values, targets[name].values, starts, constants, floors)
            self._strangers.add(called, also_called)

    def _read(self, block: slice, samples: np.ndarray) -> tuple[dict[str, Features], np.ndarray]:
        """Each relationship's features over a block, and who is called."""
        weights, population, called = self._scorer.genotypes, self._tile.population, []
        parts: dict[str, list[tuple[np.ndarray, ...]]] = {name: [] for name in self._products}
        for strip in weights.strips(population, block, samples):
            called.append(strip.called)
            for name, own in parts.items():
                kappa = self._scorer.model.kappas[name][strip.loci]
                values, starts, constants = weights.features(population, strip, kappa)
                own.append((values.astype(self._products[name].dtype), np.diff(starts), constants))
        features = {}
        for name, own in parts.items():
            values, widths, constants = map(np.concatenate, zip(*own, strict=True))
            features[name] = Features(values, np.append(0, np.cumsum(widths)), constants)
        return features, np.concatenate(called)
