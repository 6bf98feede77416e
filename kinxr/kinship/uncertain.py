"""Λ from likelihoods and posteriors, summed over both members' true genotypes."""

from collections.abc import Iterator, Sequence

import numpy as np

from kinxr.execution.progress import steps
from kinxr.kernels.features import multiply_pairs
from kinxr.kernels.products import PairProducts
from kinxr.kernels.sharing import Strangers
from kinxr.kinship.panel import Panel
from kinxr.kinship.tile_scores import blank_non_pairs
from kinxr.kinship.tiles import Tile
from kinxr.models.likelihoods import Strip
from kinxr.models.weigher import Weigher

# What single precision can add to Λ at a locus, at the very most.
_ROUNDING = 1e-5


def related_names(terms: Sequence[tuple[str, str]]) -> list[str]:
    """The relationships whose likelihoods against U make up some terms."""
    return sorted({name for term in terms for name in term} - {"U"})


def differences(
    logs: dict[str, np.ndarray], terms: Sequence[tuple[str, str]], shape: tuple[int, ...]
) -> np.ndarray:
    """Each term's Λ, from those of ``related_names`` against U."""
    logs = logs | {"U": np.zeros(shape)}
    with np.errstate(invalid="ignore"):  # impossible under both is NaN
        return np.array([logs[above] - logs[below] for above, below in terms])


def locus_ratios(
    panel: Panel, population: int, strip: Strip, name: str, columns: np.ndarray
) -> np.ndarray:
    """(loci, pairs) likelihood ratios of a relationship against U, in double precision."""
    assert panel.weigher
    ratios = np.empty((len(strip.values), columns.shape[1]))
    kappa = panel.kappas[name][strip.loci]
    multiply_pairs(ratios, *panel.weigher.features(population, strip, kappa), columns)
    return ratios


def log_ratios_by_locus(
    panel: Panel,
    population: int,
    block: slice,
    samples: np.ndarray,
    columns: np.ndarray,
    terms: Sequence[tuple[str, str]],
) -> np.ndarray:
    """The (terms, pairs, loci) parts of Λ, for (2, pairs) columns of some samples."""
    assert panel.weigher
    columns, parts = np.ascontiguousarray(columns, np.uint32), []
    for strip in panel.weigher.strips(population, block, samples):
        with np.errstate(divide="ignore"):
            logs = {
                name: np.log(locus_ratios(panel, population, strip, name, columns)).T
                for name in related_names(terms)
            }
        parts.append(differences(logs, terms, (columns.shape[1], len(strip.values))))
    return np.concatenate(parts, axis=2)


class UncertainScores:
    """The first test's Λ over a tile, as ``TileScores`` gives it for hard calls."""

    def __init__(self, panel: Panel, weigher: Weigher, tile: Tile) -> None:
        self._panel, self._weigher, self._tile = panel, weigher, tile
        self._ratio = panel.ratios[0]
        self.margin = _ROUNDING * len(panel.loci)
        names = related_names(self._ratio.terms) or ["U"]
        # Without errors, a ratio has no lower bound unless the pair may share nothing.
        unbounded = panel.ranges[tile.population].impossible.any()
        dtype = np.float64 if unbounded else np.float32
        self._products = {
            name: PairProducts(len(tile.queries), len(tile.targets), dtype, tile.triangle)
            for name in names
        }
        self._strangers = Strangers()
        for block in steps(panel.blocks):
            queries, starts, constants, called = self._read(block, tile.queries)
            targets, *_, also_called = (
                (queries, called) if tile.triangle else self._read(block, tile.targets)
            )
            for name, products in self._products.items():
                floors = np.array(panel.kappas[name][block, 0])
                products.multiply(
                    queries[name], targets[name], starts[name], constants[name], floors
                )
            self._strangers.add(called, also_called)

    def _read(self, block: slice, samples: np.ndarray) -> tuple[dict, dict, dict, np.ndarray]:
        """Each relationship's features, starts and constants over a block, and who is called."""
        population, called = self._tile.population, []
        parts: dict[str, list] = {name: [] for name in self._products}
        for strip in self._weigher.strips(population, block, samples):
            called.append(strip.called)
            for name, own in parts.items():
                kappa = self._panel.kappas[name][strip.loci]
                values, starts, constants = self._weigher.features(population, strip, kappa)
                own.append((values.astype(self._products[name].dtype), np.diff(starts), constants))
        features, widths, constants_of = (
            {name: np.concatenate([part[field] for part in own]) for name, own in parts.items()}
            for field in range(3)
        )
        starts_of = {name: np.append(0, np.cumsum(own)) for name, own in widths.items()}
        return features, starts_of, constants_of, np.concatenate(called)

    def strips(self, above: float = -np.inf) -> Iterator[tuple[int, np.ndarray]]:
        tile, ratio = self._tile, self._ratio
        main = next(iter(self._products.values()))
        is_one_product = ratio.is_against_unrelated and not ratio.is_mixture
        for strip, first in enumerate(range(0, len(tile.queries), main.lanes)):
            width = min(main.lanes, len(tile.queries) - first)
            if is_one_product:
                if main.ceiling(strip) < above:
                    continue
                values = main.logs(strip)[:, :width]
            else:
                logs = {name: own.logs(strip)[:, :width] for name, own in self._products.items()}
                values = ratio.combine(differences(logs, ratio.terms, (len(tile.targets), width)))
            yield first, blank_non_pairs(values, tile, first, self._strangers)
