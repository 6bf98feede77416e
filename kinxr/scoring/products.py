"""A tile in which each locus's ratio is a constant plus a product of the members' features."""

from collections.abc import Iterator

import numpy as np

from kinxr.kernels.scoring.products import PairProducts
from kinxr.kernels.scoring.sharing import Strangers
from kinxr.models.ratios import differences, related_names
from kinxr.scoring.pair_sets import PairBlock
from kinxr.scoring.scorer import PairScorer, blank_non_pairs

# What single precision can add to Λ at a locus, at the very most.
_ROUNDING = 1e-5


class TileOfProducts:
    """Each relationship's ratio against U is a product over loci, which a subclass multiplies."""

    def __init__(self, scorer: PairScorer, tile: PairBlock) -> None:
        self._tile, self._ratio = tile, scorer.test
        self.margin = _ROUNDING * scorer.n_loci
        # Without errors, a ratio has no lower bound unless the pair may share nothing.
        dtype = np.float64 if scorer.ranges[tile.population].impossible.any() else np.float32
        self._products = {
            name: PairProducts(len(tile.queries), len(tile.targets), dtype, tile.triangle)
            for name in related_names(scorer.test.terms) or ["U"]
        }
        self._strangers = Strangers()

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
