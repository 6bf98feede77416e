"""The genotyping error rate, from the calls that duplicates and parents should have matched."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import softmax

from kinxr.execution.lazy import Lazy
from kinxr.execution.runner import persist
from kinxr.fitting.classes import FS, MZ, PO, TESTS, ClassRule, class_scores, finite
from kinxr.kernels.genotypes import table_starts
from kinxr.models.ratios import parse_ratios
from kinxr.models.tables import with_tables
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.calls import CallScorer
from kinxr.scoring.exact import Exact, over_batches
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.scorer import PairScorer, have_no_common_allele
from kinxr.scoring.table import PairTable

# Pairs are chosen under a high rate, so that those with many errors are not lost.
_GENEROUS, _CLEAR = 0.02, 5.0
# So few parents beside the full sibs may be full sibs that look like parents.
_STRAY_SIBS = 0.05
_FEWEST_PAIRS, _MOST_PAIRS, _LEAST_EXPOSURE = 2, 400, 1000
_TRIED_RATES, _MOST_TRIED_LOCI = np.geomspace(1e-4, 0.2, 9), 10_000


@dataclass(frozen=True)
class ErrorEstimate:
    """A TGIE rate, which is NaN if the pairs are too few."""

    rate: float
    se: float
    n_duplicates: int
    n_parent_offspring: int

    def contradicts(self, assumed: float) -> bool:
        return self.rate > max(1.5 * assumed, assumed + 3 * self.se)


def estimate_error(cohort: xr.Dataset, model: xr.Dataset, found: PairTable) -> ErrorEstimate:
    """From the duplicates and parents among some pairs, at loci with no null allele."""
    close = found.pairs[finite(class_scores(found)).argmax(axis=0) <= FS]
    close = close[:: len(close) // _MOST_PAIRS + 1]
    if len(close) < _FEWEST_PAIRS or not model.sizes["variants"]:
        return ErrorEstimate(np.nan, np.nan, 0, 0)
    aligned, scorer, table = _score(cohort, model, _GENEROUS, TESTS, close)
    rule, scores = ClassRule(np.zeros(FS + 3)), class_scores(table)
    classes = rule.classes(scores)
    clear = (classes <= PO) & (rule.runners_up(scores, classes)[1] > _CLEAR)
    repeats = close[classes == MZ, 1]
    clear &= (classes == MZ) | ~np.isin(close, repeats).any(axis=1)
    if (clear & (classes == PO)).sum() < _STRAY_SIBS * (classes == FS).sum():
        clear &= classes == MZ
    table, is_duplicate = table.only(clear), classes[clear] == MZ
    rate = se = np.nan
    if len(table) >= _FEWEST_PAIRS:
        estimate = _by_mismatches if aligned.scorer_type is CallScorer else _by_likelihood
        rate, se = estimate(aligned, scorer, table, is_duplicate)
    return ErrorEstimate(rate, se, int(is_duplicate.sum()), int((~is_duplicate).sum()))


def _score(
    cohort: xr.Dataset, model: xr.Dataset, rate: float, tests: list[str], pairs: np.ndarray
) -> tuple[AlignedCohort, Lazy[PairScorer], PairTable]:
    aligned = AlignedCohort.of(cohort, with_tables(model, rate))
    ratios = parse_ratios(tests, model)
    scorer = persist("Estimating error", aligned.lazy_scorer(ratios))
    return aligned, scorer, Exact(ratios).run(aligned, scorer, pairs)


def _by_mismatches(
    aligned: AlignedCohort, scorer: Lazy[PairScorer], table: PairTable, is_duplicate: np.ndarray
) -> tuple[float, float]:
    """Mismatches in duplicates and exclusions in parents, over the number that a rate causes."""
    faults = np.where(is_duplicate, table["n_mismatch"], table["n_incompatible"])
    expected = np.empty((len(table), 2))
    over_batches("Estimating error", _expected_faults, aligned, scorer, table.pairs, expected)
    exposure = np.where(is_duplicate, expected[:, 0], expected[:, 1]) / _GENEROUS
    if exposure.sum() < _LEAST_EXPOSURE:
        return np.nan, np.nan
    rate = faults.sum() / exposure.sum()
    # Samples differ in quality, so the pairs' own scatter counts where it exceeds Poisson's.
    scatter = ((faults - rate * exposure) ** 2).sum() * len(faults) / (len(faults) - 1)
    return float(rate), float(np.sqrt(max(scatter, faults.sum(), 1)) / exposure.sum())


def _expected_faults(scorer: PairScorer, batch: PairBatch) -> np.ndarray:
    """(pairs, 2): the mismatches expected of duplicates, and the exclusions expected of parents."""
    expected = np.zeros((2, len(batch)))
    for block, states in scorer.states_in_batch(batch):
        sizes, cells = scorer.n_genotypes[block], scorer.cells(batch.population, block)
        locus = np.repeat(np.arange(len(sizes)), sizes**2)
        first, second = np.divmod(np.arange(len(cells)) - table_starts(sizes)[locus], sizes[locus])
        excludes = have_no_common_allele(first + 1, second + 1)
        chances = (cells[:, 2] * (first != second), cells[:, 1] * excludes)
        shared = (states[:, batch.columns[0]] > 0) & (states[:, batch.columns[1]] > 0)
        expected += np.array([np.bincount(locus, own) for own in chances]) @ shared
    return expected.T


def _by_likelihood(
    aligned: AlignedCohort, scorer: Lazy[PairScorer], table: PairTable, is_duplicate: np.ndarray
) -> tuple[float, float]:
    """The error beyond what likelihoods admit, by the pairs' likelihood over a grid of rates.

    Likelihoods have no mismatches to count. This is the posterior mean under a flat prior.
    """
    from scipy.interpolate import CubicSpline  # slow to load

    loci = aligned.model_loci[:: len(aligned.loci) // _MOST_TRIED_LOCI + 1]
    model, logs = aligned.model.isel(variants=loci), []
    for rate in _TRIED_RATES.tolist():
        scored = _score(aligned.cohort, model, rate, TESTS[:FS], table.pairs)[2]
        logs.append(np.where(is_duplicate, scored["MZ_U"], scored["PO_U"]))
    curve = CubicSpline(np.log(_TRIED_RATES), np.nansum(logs, axis=1))
    rates = np.geomspace(_TRIED_RATES[0], _TRIED_RATES[-1], 2000)
    chances = softmax(curve(np.log(rates)) + np.log(rates))
    mean = float(chances @ rates)
    return mean, float(np.sqrt(chances @ (rates - mean) ** 2))
