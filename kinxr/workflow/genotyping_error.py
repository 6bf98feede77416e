"""The genotyping error rate, from the calls that duplicates and parents should have matched."""

import re
from dataclasses import dataclass

import dask
import numpy as np
import xarray as xr

from kinxr.blocks.run import opaque
from kinxr.kernels.listed_pairs import PAIR_COUNTS
from kinxr.kinship.listed import STATE_ALLELES, Batch, batch_pairs
from kinxr.kinship.panel import Join, Panel
from kinxr.models.ratios import parse_ratios
from kinxr.models.tables import with_tables
from kinxr.workflow.screen import Scored
from kinxr.workflow.stages import FS, MZ, PO, Stages, finite

# Pairs are chosen under a high rate, so that those with many errors are not lost.
_GENEROUS, _CLEAR = 0.02, 5.0
# So few parents beside the full sibs may be full sibs that look like parents.
_STRAY_SIBS = 0.05
_FEWEST_PAIRS, _MOST_PAIRS, _LEAST_EXPOSURE = 2, 400, 1000


@dataclass(frozen=True)
class ErrorEstimate:
    """A TGIE rate, which is NaN if the pairs are too few."""

    rate: float
    se: float
    n_duplicates: int
    n_parent_offspring: int

    def contradicts(self, assumed: float) -> bool:
        return self.rate > max(1.5 * assumed, assumed + 3 * self.se)


def assumed_rate(model: xr.Dataset) -> float | None:
    """The rate of a model whose error is TGIE."""
    found = re.fullmatch(r"TGIE\(rate=(?:np\.\w+\()?([\d.e-]+)\)+", model.attrs.get("error", ""))
    return float(found[1]) if found else None


def estimate_error(cohort: xr.Dataset, model: xr.Dataset, found: Scored) -> ErrorEstimate:
    """From mismatches in duplicates and exclusions in parents, at loci with no null allele."""
    close = found.pairs[finite(found.scores).argmax(axis=0) <= FS]
    close = close[:: len(close) // _MOST_PAIRS + 1]
    if len(close) < _FEWEST_PAIRS or not model.sizes["variants"]:
        return ErrorEstimate(np.nan, np.nan, 0, 0)
    join = Join.of(cohort, with_tables(model, _GENEROUS).persist())
    scored, stages = Scored.of(join, close), Stages(np.zeros(FS + 3))
    classes = stages.classes(scored.scores)
    clear = (classes <= PO) & (stages.runners_up(scored.scores, classes)[1] > _CLEAR)
    repeats = scored.pairs[classes == MZ, 1]
    clear &= (classes == MZ) | ~np.isin(scored.pairs, repeats).any(axis=1)
    if (clear & (classes == PO)).sum() < _STRAY_SIBS * (classes == FS).sum():
        clear &= classes == MZ
    scored, classes = scored.only(clear), classes[clear]
    is_duplicate = classes == MZ
    faults = np.where(is_duplicate, *scored.counts[1 : len(PAIR_COUNTS)])
    panel = join.lazy_panel(parse_ratios("PO/U", model))
    batches = batch_pairs(join, scored.pairs)
    parts = dask.compute(*(dask.delayed(_expected)(panel, opaque(own)) for _, own in batches))
    exposure = np.zeros(len(faults))
    for (rows, _), expected in zip(batches, parts, strict=True):
        exposure[rows] = np.where(is_duplicate[rows], *expected) / _GENEROUS
    sizes = int(is_duplicate.sum()), int((~is_duplicate).sum())
    if len(faults) < _FEWEST_PAIRS or exposure.sum() < _LEAST_EXPOSURE:
        return ErrorEstimate(np.nan, np.nan, *sizes)
    rate = faults.sum() / exposure.sum()
    # Samples differ in quality, so the pairs' own scatter counts where it exceeds Poisson's.
    scatter = ((faults - rate * exposure) ** 2).sum() * len(faults) / (len(faults) - 1)
    se = np.sqrt(max(scatter, faults.sum(), 1)) / exposure.sum()
    return ErrorEstimate(float(rate), float(se), *sizes)


def _expected(panel: Panel, batch: Batch) -> np.ndarray:
    """(2, pairs): the mismatches expected of duplicates, and the exclusions expected of parents."""
    expected = np.zeros((2, len(batch.pairs)))
    for block, states, columns in batch.states(panel, panel.blocks):
        sizes, cells = panel.n_genotypes[block], panel.cells(batch.population, block)
        locus = np.repeat(np.arange(len(sizes)), sizes**2)
        places = (
            np.arange(len(cells))
            - (panel.first_cells[block] - panel.first_cells[block.start])[locus]
        )
        first, second = np.divmod(places, sizes[locus])
        common = STATE_ALLELES[first + 1, :, None] == STATE_ALLELES[second + 1, None, :]
        chances = (cells[:, 2] * (first != second), cells[:, 1] * ~common.any(axis=(1, 2)))
        shared = (states[:, columns[0]] > 0) & (states[:, columns[1]] > 0)
        expected += np.array([np.bincount(locus, own) for own in chances]) @ shared
    return expected
