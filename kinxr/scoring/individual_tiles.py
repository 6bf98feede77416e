"""Λ over a tile, for samples that each have their own frequencies, dropout and inbreeding."""

from collections.abc import Iterator

import numpy as np

from kinxr.execution.progress import steps
from kinxr.kernels.scoring.sharing import Strangers
from kinxr.models.individuals import IndividualGenotypes
from kinxr.models.ratios import differences, related_names
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.products import TileOfProducts
from kinxr.scoring.scorer import PairScorer, blank_non_pairs
from kinxr.scoring.strips import WeighedStrip, weighed_strips

_LANES, _WAITING_FEATURES = 64, 512


def _strips_of(
    scorer: PairScorer, genotypes: IndividualGenotypes, tile: PairBlock, strangers: Strangers
) -> Iterator[WeighedStrip]:
    for block in steps(scorer.blocks):
        for strip in weighed_strips(genotypes, tile.population, block, tile.samples):
            yield strip
            sides = strip.called[:, : len(tile.queries)], strip.called[:, -len(tile.targets) :]
            strangers.add(*(side.astype(np.uint16) for side in sides))


class TileOfCouplings:
    """Every pair by the kernel for listed pairs, a few queries at a time."""

    margin = 1e-9

    def __init__(self, scorer: PairScorer, genotypes: IndividualGenotypes, tile: PairBlock) -> None:
        self._tile, self._ratio, self._strangers = tile, scorer.test, Strangers()
        self._names, n_queries = related_names(scorer.test.terms), len(tile.queries)
        targets = np.arange(len(tile.samples), dtype=np.uint32)[-len(tile.targets) :]
        self._logs = {
            first: np.zeros((len(targets), min(_LANES, n_queries - first), len(self._names)))
            for first in range(0, n_queries, _LANES)
        }
        for strip in _strips_of(scorer, genotypes, tile, self._strangers):
            kappas = scorer.kappas_of(self._names, strip.places)
            for first, logs in self._logs.items():
                own = slice(first if tile.triangle else 0, None)
                columns = np.empty((2, *logs[own].shape[:2]), np.uint32)
                columns[0], columns[1] = first + np.arange(logs.shape[1]), targets[own, None]
                columns = columns.reshape(2, -1)
                strip.add_logs(logs[own].reshape(columns.shape[1], len(kappas)), columns, kappas)

    def strips(self, above: float = -np.inf) -> Iterator[tuple[int, np.ndarray]]:
        for first, logs in self._logs.items():
            by_name = dict(zip(self._names, np.moveaxis(logs, 2, 0), strict=True))
            values = self._ratio.combine(differences(by_name, self._ratio.terms, logs.shape[:2]))
            yield first, blank_non_pairs(values, self._tile, first, self._strangers)


class TileOfEqualPriors(TileOfProducts):
    """Where all samples have the same priors, their coupling is a product of features."""

    def __init__(self, scorer: PairScorer, genotypes: IndividualGenotypes, tile: PairBlock) -> None:
        super().__init__(scorer, tile)
        self._waiting: dict[str, list[tuple[np.ndarray, ...]]] = {n: [] for n in self._products}
        for strip in _strips_of(scorer, genotypes, tile, self._strangers):
            for name, waiting in self._waiting.items():
                kappas = scorer.model.kappas[name][strip.places]
                waiting.append((*self._features(strip, kappas, name), kappas[:, 0]))
                if sum(len(own[0]) for own in waiting) >= _WAITING_FEATURES:
                    self._multiply(name)
        for name, waiting in self._waiting.items():
            if waiting:
                self._multiply(name)

    def _features(self, strip: WeighedStrip, kappas: np.ndarray, name: str) -> list[np.ndarray]:
        """The queries' and targets' (features, samples), and how many features each locus has."""
        values, tile = strip.factors(kappas, self._products[name].dtype), self._tile
        sides = [values[..., : len(tile.queries)], values[..., -len(tile.targets) :]]
        if strip.has_null:
            # Chances are then given that both are called, and two more features serve other pairs.
            called, rest = strip.called.astype(values.dtype), 1 - kappas[:, :1, None]
            first, second = called[:, : len(tile.queries)], called[:, -len(tile.targets) :]
            more = [rest * np.stack([1 - first, first], 1), np.stack([second**0, 1 - second], 1)]
            sides = [
                np.concatenate([own * mask[:, None], extra], axis=1, dtype=values.dtype)
                for own, mask, extra in zip(sides, (first, second), more, strict=True)
            ]
        widths = np.full(len(kappas), sides[0].shape[1])
        return [*(own.reshape(widths.sum(), own.shape[2]) for own in sides), widths]

    def _multiply(self, name: str) -> None:
        waiting = self._waiting[name]
        queries, targets, widths, constants = map(np.concatenate, zip(*waiting, strict=True))
        starts = np.append(0, np.cumsum(widths))
        self._products[name].multiply(queries, targets, starts, constants, constants)
        waiting.clear()
