"""The genotyping error rate, from the calls that duplicates and parents should have matched."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from kinxr.execution.compute import persist
from kinxr.kinship.join import Join
from kinxr.kinship.mismatches import expected_mismatches
from kinxr.models.tables import with_tables
from kinxr.workflow.scored import Scored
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


def estimate_error(cohort: xr.Dataset, model: xr.Dataset, found: Scored) -> ErrorEstimate:
    """From mismatches in duplicates and exclusions in parents, at loci with no null allele."""
    close = found.pairs[finite(found.scores).argmax(axis=0) <= FS]
    close = close[:: len(close) // _MOST_PAIRS + 1]
    if len(close) < _FEWEST_PAIRS or not model.sizes["variants"]:
        return ErrorEstimate(np.nan, np.nan, 0, 0)
    join = Join.of(cohort, persist("Making tables", with_tables(model, _GENEROUS)))
    scored, stages = Scored.of(join, close), Stages(np.zeros(FS + 3))
    classes = stages.classes(scored.scores)
    clear = (classes <= PO) & (stages.runners_up(scored.scores, classes)[1] > _CLEAR)
    repeats = scored.pairs[classes == MZ, 1]
    clear &= (classes == MZ) | ~np.isin(scored.pairs, repeats).any(axis=1)
    if (clear & (classes == PO)).sum() < _STRAY_SIBS * (classes == FS).sum():
        clear &= classes == MZ
    scored, classes = scored.only(clear), classes[clear]
    is_duplicate = classes == MZ
    n_mismatch, n_incompatible = scored.counts[1], scored.counts[2]
    faults = np.where(is_duplicate, n_mismatch, n_incompatible)
    expected = expected_mismatches(join, scored.pairs) / _GENEROUS
    exposure = np.where(is_duplicate, expected[0], expected[1])
    sizes = int(is_duplicate.sum()), int((~is_duplicate).sum())
    if len(faults) < _FEWEST_PAIRS or exposure.sum() < _LEAST_EXPOSURE:
        return ErrorEstimate(np.nan, np.nan, *sizes)
    rate = faults.sum() / exposure.sum()
    # Samples differ in quality, so the pairs' own scatter counts where it exceeds Poisson's.
    scatter = ((faults - rate * exposure) ** 2).sum() * len(faults) / (len(faults) - 1)
    se = np.sqrt(max(scatter, faults.sum(), 1)) / exposure.sum()
    return ErrorEstimate(float(rate), float(se), *sizes)
