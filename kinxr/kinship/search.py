"""Finding and scoring pairs of kin."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import xarray as xr

from kinxr.blocks.budget import process_memory
from kinxr.kernels.listed_pairs import PAIR_COUNTS
from kinxr.kinship.calibration import calibrate, require_unrelated
from kinxr.kinship.listed import population_of_pairs, score_pairs
from kinxr.kinship.pair_lists import PairList, find_pairs
from kinxr.kinship.panel import Join
from kinxr.kinship.scan import Findings, Search, scan
from kinxr.kinship.scope import Group, Scope
from kinxr.kinship.survey import survey
from kinxr.kinship.tiles import Tile
from kinxr.messages import KinxrError, counted, notice
from kinxr.models.build import as_model
from kinxr.models.ratios import Ratio, parse_ratios
from kinxr.provenance import provenance
from kinxr.schema import read_text

_MAX_PAIRS = 20_000_000


def pairs(
    cohort: xr.Dataset,
    tests: str | Sequence[str],
    model: xr.Dataset,
    *,
    threshold: float | None = None,
    best: int | None = None,
    between: Sequence[Group] | None = None,
    within: Group | None = None,
    against: xr.Dataset | None = None,
    pair_list: PairList | None = None,
    histogram: bool | float = False,
    max_pairs: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Search for kin, or score a list of pairs. The matrix is never held.

    The result lies along ``pairs``, best first with ties in sample order. It has ``sample_0``,
    ``sample_1``, ``n_loci``, each test's Λ in double precision (``PO_U``, ...), ``n_mismatch``
    (loci at which the genotypes differ) and ``n_incompatible`` (loci with no allele in common).
    If the first test is against U, ``p_unrelated`` and ``log_p_unrelated`` give the chance that an
    unrelated pair would score as high on the same loci. The attributes count the comparisons and
    whatever was set aside.

    Parameters
    ----------
    cohort
        The genotypes.
    tests
        One test, such as ``"PO/U"``, or several. The first decides which pairs are kept.
    model
        From ``model`` or ``open_model``.
    threshold
        Keep the pairs whose Λ is greater. For a test against U, the default allows 0.01 expected
        false pairs and is never below 0; the attributes then hold its ``fpr`` and ``fnr``.
    best
        Keep a pair if it is among this many best of either member, and passes any threshold given.
    between
        Compare two groups. Each is a condition such as ``"stage=adult"``, a mask, a list of sample
        ids, or a cohort. They may overlap: no pair is listed twice, and no sample with itself.
    within
        Compare the samples of one such group.
    against
        Compare with the samples of another cohort, aligned by locus and allele label.
    pair_list
        Score these pairs instead of searching, and keep them all: a table with columns
        ``sample_0`` and ``sample_1``, or pairs of ids.
    histogram
        True, or a bin width, adds the first test's counts over all pairs compared, as
        ``histogram`` along ``bins``. A bin holds ``bin_lower`` < Λ ≤ ``bin_upper``.
    max_pairs
        A search that is heading for more pairs than this stops early. By default 20 million, or
        as many as the memory budget holds.
    seed
        Fixes the simulation that chooses the threshold for a mixture.
    """
    model = as_model(model)
    ratios = parse_ratios(tests, model)
    _check_options(threshold, best, histogram)
    searching = (best, between, within, histogram or None)
    if pair_list is not None and any(option is not None for option in searching):
        raise KinxrError(
            "Every listed pair is scored and kept, so a list of pairs cannot be combined with "
            "best, between, within or a histogram."
        )
    scope = Scope.of(cohort, between, within, against)
    join = Join.of(scope.cohort, model)
    if pair_list is not None:
        if threshold is not None:
            notice("Every listed pair is kept, whatever the threshold.")
        return _score_list(join, ratios, find_pairs(scope, pair_list))
    if chooses_threshold := threshold is None and best is None:
        require_unrelated(ratios[0])
    scope = scope.without_twins()
    regions = _regions(scope, join)
    n_comparisons = sum(region.n_pairs for region in regions)
    panel = join.lazy_panel(ratios).persist()
    surveyed = survey(join, panel, scope.samples)
    rates = {}
    if chooses_threshold:
        calibration = calibrate(join, panel, ratios[0], regions, surveyed.n_scored, seed)
        threshold, rates = calibration.threshold, calibration.attrs(n_comparisons)
    if max_pairs is None:
        pair_bytes = 150 + 24 * len(ratios)
        max_pairs = process_memory(min(n_comparisons, _MAX_PAIRS) * pair_bytes) // pair_bytes
    k = None if best is None else min(best, len(scope.samples) - 1)
    if k is not None and min(k * len(scope.samples), n_comparisons) > max_pairs:
        raise KinxrError(
            f"The best {best:,} of each sample are over the limit of {max_pairs:,} pairs."
        )
    found = scan(
        join, panel, regions, Search(threshold, k, histogram, max_pairs), len(ratios[0].terms)
    )
    candidates = _oriented(found.pairs, scope)
    scores, counts = score_pairs(join, panel, candidates, len(ratios))
    keep = np.flatnonzero(~np.isnan(scores[0]) if threshold is None else scores[0] > threshold)
    result = _table(join, ratios, candidates[keep], scores[:, keep], counts[:, keep])
    result.attrs |= provenance(threshold=threshold, best=best, comparisons=n_comparisons)
    return result.assign(_histogram(found)).assign_attrs(rates | surveyed.counts)


def _check_options(threshold: Any, best: Any, histogram: Any) -> None:
    if threshold is not None and (not isinstance(threshold, Real) or np.isnan(float(threshold))):
        raise KinxrError(f"The threshold must be a number, not {threshold!r}.")
    if best is not None and (not isinstance(best, Integral) or best < 1):
        raise KinxrError(f"best must be a whole number of at least 1, not {best!r}.")
    if histogram is not False and not (
        isinstance(histogram, Real) and 0 < float(histogram) < np.inf
    ):
        raise KinxrError(f"histogram takes True or a positive bin width, not {histogram!r}.")


def _regions(scope: Scope, join: Join) -> list[Tile]:
    regions = scope.regions(join.population)
    if not regions:
        raise KinxrError("There are no two samples of one population to compare.")
    if across := sum(r.n_pairs for r in scope.regions()) - sum(r.n_pairs for r in regions):
        notice(f"Not compared: {counted(across, 'pair')} whose members share no population.")
    return regions


def _oriented(found: np.ndarray, scope: Scope) -> np.ndarray:
    """Pairs with a member of the first group first, in cohort order where either would do."""
    low, high = np.sort(found, axis=1).T
    forward = np.isin(low, scope.first) & np.isin(high, scope.second)
    return np.column_stack([np.where(forward, low, high), np.where(forward, high, low)])


def _score_list(join: Join, ratios: list[Ratio], listed: np.ndarray) -> xr.Dataset:
    if across := int((population_of_pairs(join, listed) < 0).sum()):
        notice(f"Not scored: {counted(across, 'listed pair')} whose members share no population.")
    panel = join.lazy_panel(ratios).persist()
    surveyed = survey(join, panel, np.unique(listed))
    result = _table(join, ratios, listed, *score_pairs(join, panel, listed, len(ratios)))
    return result.assign_attrs(comparisons=len(listed), **surveyed.counts)


def _table(
    join: Join, ratios: list[Ratio], listed: np.ndarray, scores: np.ndarray, counts: np.ndarray
) -> xr.Dataset:
    order = np.lexsort((listed[:, 1], listed[:, 0], -scores[0]))
    ids = read_text(join.cohort, "sample_id")
    columns = {
        "sample_0": ids[listed[:, 0]],
        "sample_1": ids[listed[:, 1]],
        PAIR_COUNTS[0]: counts[0],
        **{ratio.column: values for ratio, values in zip(ratios, scores[:-1], strict=True)},
        **dict(zip(PAIR_COUNTS[1:], counts[1:], strict=True)),
    }
    if ratios[0].is_against_unrelated:
        columns |= {"p_unrelated": np.exp(scores[-1]), "log_p_unrelated": scores[-1]}
    attrs = provenance(join.model, tests=[str(ratio) for ratio in ratios])
    return xr.Dataset(
        {name: ("pairs", values[order]) for name, values in columns.items()}, attrs=attrs
    )


def _histogram(found: Findings) -> dict[str, Any]:
    if found.histogram is None:
        return {}
    counts = found.histogram
    edges = (np.arange(len(counts) + 1) - len(counts) // 2) * found.bin_width
    edges[[0, -1]] = -np.inf, np.inf
    # Empty bins are kept between the finite values, and dropped beyond them.
    filled = np.flatnonzero(counts[1:-1]) + 1
    keep = counts > 0
    if len(filled):
        keep[filled[0] : filled[-1]] = True
    columns = {"bin_lower": edges[:-1], "bin_upper": edges[1:], "histogram": counts}
    return {name: ("bins", values[keep]) for name, values in columns.items()}
