"""The mismatches that genotyping error is expected to cause in duplicates and parents."""

import numpy as np

from kinxr.kernels.genotypes import table_starts
from kinxr.kinship.join import Join
from kinxr.kinship.listed import Batch, over_batches
from kinxr.kinship.panel import STATE_ALLELES, Panel
from kinxr.models.ratios import parse_ratios


def expected_mismatches(join: Join, pairs: np.ndarray) -> np.ndarray:
    """(2, pairs): the mismatches expected of duplicates, and the exclusions expected of parents."""
    panel = join.lazy_panel(parse_ratios("PO/U", join.model))
    return over_batches("Estimating error", _expected, join, panel, pairs, 2)


def _expected(panel: Panel, batch: Batch) -> np.ndarray:
    expected = np.zeros((2, len(batch.pairs)))
    for block, states, columns in batch.states(panel, panel.blocks):
        sizes, cells = panel.n_genotypes[block], panel.cells(batch.population, block)
        locus = np.repeat(np.arange(len(sizes)), sizes**2)
        places = np.arange(len(cells)) - table_starts(sizes)[locus]
        first, second = np.divmod(places, sizes[locus])
        common = STATE_ALLELES[first + 1, :, None] == STATE_ALLELES[second + 1, None, :]
        chances = (cells[:, 2] * (first != second), cells[:, 1] * ~common.any(axis=(1, 2)))
        shared = (states[:, columns[0]] > 0) & (states[:, columns[1]] > 0)
        expected += np.array([np.bincount(locus, own) for own in chances]) @ shared
    return expected
