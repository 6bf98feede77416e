"""Finding and scoring pairs of kin."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from kinxr.execution.compute import persist
from kinxr.execution.lazy import Lazy
from kinxr.execution.small import read_text
from kinxr.execution.spill import PIECE
from kinxr.io.files import Source, takes_storage_options
from kinxr.io.pair_lists import PairList
from kinxr.io.results import table_output, write_table
from kinxr.io.staging import well_chunked
from kinxr.kinship.calibration import calibrate, require_unrelated
from kinxr.kinship.fit_check import check_fit
from kinxr.kinship.join import Join
from kinxr.kinship.linked_screen import choose_screen
from kinxr.kinship.listed import population_of_pairs, score_pairs
from kinxr.kinship.listing import Listing
from kinxr.kinship.misfits import Misfits
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region, count_pairs
from kinxr.kinship.request import Request
from kinxr.kinship.scan import Criteria, Scan, plan_tiles
from kinxr.kinship.scope import Group, Scope, find_pairs
from kinxr.kinship.survey import survey
from kinxr.kinship.tiles import tile_footprint
from kinxr.messages import KinxrError, counted, notice
from kinxr.models.opening import as_model
from kinxr.models.ratios import Ratio, parse_ratios, report_equal_kappas
from kinxr.results import provenance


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
    new: bool = False,
    pair_list: PairList | None = None,
    histogram: bool | float = False,
    max_pairs: int | None = None,
    seed: int = 0,
    linked: bool = False,
    screen: float | None = None,
) -> xr.Dataset:
    """Search for kin, or score a list of pairs. The matrix is never held.

    The result lies along ``pairs``, best first with ties in sample order. It has ``sample_0``,
    ``sample_1``, ``n_loci``, each test's Λ in double precision (``PO_U``, ...), ``n_mismatch``
    (loci at which the genotypes differ) and ``n_incompatible`` (loci with no allele in common).
    If the first test is against U, ``p_unrelated`` and ``log_p_unrelated`` give the chance that an
    unrelated pair would score as high on the same loci, by the observed spread of such pairs where
    that is wider than theory. The attributes count the comparisons and whatever was set aside.

    Parameters
    ----------
    cohort
        The calls, likelihoods or posteriors. The attribute ``evidence`` says which were used.
    tests
        One test, such as ``"PO/U"``, or several. The first decides which pairs are kept.
    model
        From ``model`` or ``open_model``.
    threshold
        Keep the pairs whose Λ is greater. For a test against U, the default allows 0.01 expected
        false pairs and is never below 0; the attributes then hold its ``fpr`` and ``fnr``. It
        follows the observed spread where that is wider than theory, refuses pooled populations,
        and sets aside the distant pairs that contaminated samples make.
    best
        Keep a pair if it is among this many best of either member, and passes any threshold given.
    between
        Compare two groups. Each is a condition such as ``"stage=adult"``, a mask, a list of sample
        ids, or a cohort. They may overlap: no pair is listed twice, and no sample with itself.
    within
        Compare the samples of one such group.
    against
        Compare with the samples of another cohort, aligned by locus and allele label.
    new
        Compare only the batch that ``append`` added last: with itself and with all before it.
    pair_list
        Score these pairs instead of searching, and keep them all: a table with columns
        ``sample_0`` and ``sample_1``, or pairs of ids.
    histogram
        True, or a bin width, adds the first test's counts over all pairs compared, as
        ``histogram`` along ``bins``. A bin holds ``bin_lower`` < Λ ≤ ``bin_upper``.
    max_pairs
        A search that is heading for more pairs than this stops early. By default 1% of the
        comparisons, within 5 and 100 million and within the memory budget.
    seed
        Fixes the pairs whose spread is checked, and any simulation that the threshold needs.
    linked
        Use the exact likelihood along the model's map, on the loci that pruning for linkage
        disequilibrium leaves. The first test's ordinary Λ is added, as ``HS_U_unlinked`` or the
        like, and the tail probability is that statistic's.
    screen
        The ordinary Λ that a pair needs for its linked Λ to be computed, or ``-inf`` to score all.
        By default a large search against U chooses one that loses at most 1 in 10,000 pairs of
        the numerator's relationship; the attributes then hold ``screen`` and ``screen_fnr``.
    """
    request = Request(
        threshold, best, between, within, against, new, pair_list, histogram, max_pairs, seed,
        linked, screen, in_memory=True,
    )  # fmt: skip
    return list_pairs(cohort, tests, model, request).to_dataset()


@takes_storage_options
def write_pairs(
    cohort: xr.Dataset,
    tests: str | Sequence[str],
    model: xr.Dataset,
    path: Source,
    *,
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Write the result of ``pairs`` to a .csv, .tsv, .parquet or .zarr, without holding it.

    It takes the options of ``pairs``, and returns that result's attributes and histogram.
    """
    with table_output(path, overwrite, cohort):
        listing = list_pairs(cohort, tests, model, Request(**options))
        write_table(listing.frames(), path, overwrite=overwrite)
    return listing.histogram.assign_attrs(listing.attrs)


def list_pairs(
    cohort: xr.Dataset, tests: str | Sequence[str], model: xr.Dataset, request: Request
) -> Listing:
    model = as_model(model)
    ratios = parse_ratios(tests, model)
    if request.chooses_threshold:
        require_unrelated(ratios[0])
    for ratio in [] if request.linked else ratios:
        report_equal_kappas(ratio, model)
    scope = request.scope(cohort)
    attrs = provenance(model, tests=[str(ratio) for ratio in ratios], linked=int(request.linked))
    listing = Listing(read_text(scope.cohort, "sample_id"), ratios, attrs)
    with well_chunked(scope.cohort) as readable:
        scope = replace(scope, cohort=readable)
        join = Join.of(scope.cohort, model, request.linked)
        listing.attrs |= join.attrs
        join.lazy_checks(states_rates=request.chooses_threshold).compute()
        with tile_footprint(join).reserved():
            if request.pair_list is None:
                _search(listing, join, ratios, scope.without_twins(), request)
            else:
                listed = find_pairs(scope, request.pair_list)
                _score_list(listing, join, ratios, scope, listed, request.seed)
    listing.attrs["pairs"] = len(listing)
    return listing


def _prepare(
    listing: Listing, join: Join, ratios: list[Ratio], samples: np.ndarray
) -> tuple[Lazy[Panel], np.ndarray]:
    """The panel, and each sample's number of usable calls."""
    for_rates = ratios[0].is_against_unrelated or join.linked
    panel = persist("Counting alleles", join.lazy_panel(ratios, for_rates=for_rates))
    surveyed = survey(join, panel, samples)
    listing.attrs |= surveyed.counts
    return panel, surveyed.n_scored


def _search(
    listing: Listing, join: Join, ratios: list[Ratio], scope: Scope, request: Request
) -> None:
    regions = _regions(scope, join)
    n_comparisons = count_pairs(regions)
    best, limit = request.limits(len(scope.samples), n_comparisons, len(ratios))
    panel, n_scored = _prepare(listing, join, ratios, scope.samples)
    threshold, calibration = request.threshold, None
    if request.chooses_threshold:
        calibration = calibrate(join, panel, ratios[0], regions, n_scored, request.seed)
        threshold = calibration.threshold
        listing.attrs |= calibration.attrs() | calibration.fit.attrs() | {"seed": request.seed}
        calibration.fit.report(join, "the threshold, the FPR and p_unrelated use the observed one")
        panel = calibration.fit.attach(panel)
    else:
        panel = _following_spread(listing, join, panel, ratios[0], regions, request.seed)
    listing.attrs |= provenance(threshold=threshold, best=request.best, comparisons=n_comparisons)
    listing.attrs |= choose_screen(join, panel, ratios[0], regions, n_scored, request, threshold)
    criteria = Criteria(
        threshold, best, request.histogram, limit, listing.attrs.get("screen", -np.inf)
    )
    scan = Scan(plan_tiles(join, regions, len(ratios[0].terms)), criteria, len(join.population))
    scan.run(panel)
    listing.histogram = scan.histogram()
    misfits = calibration and Misfits(join, calibration.fit.spreads, listing.attrs["loci"])
    for piece in scan.candidates():
        candidates = _oriented(piece, scope)
        scores, counts = score_pairs(join, panel, candidates, len(ratios))
        keep = ~np.isnan(scores[0]) if threshold is None else scores[0] > threshold
        if criteria.screen > -np.inf:  # the scan let some through within its rounding
            keep &= scores[-2] >= criteria.screen
        kept = candidates[keep], scores[:, keep], counts[:, keep]
        listing.add(*kept)
        if calibration and misfits:
            calibration.refuse_populations(join, panel, candidates[keep])
            misfits.add(*kept)
    if misfits:
        misfits.set_aside(listing, panel)


def _following_spread(
    listing: Listing, join: Join, panel: Lazy[Panel], ratio: Ratio, regions: list[Region], seed: int
) -> Lazy[Panel]:
    """The panel, with the tail probabilities that a search choosing its threshold would give."""
    if not ratio.is_against_unrelated:
        return panel
    fit = check_fit(panel, regions, seed)
    listing.attrs |= fit.attrs() | {"seed": seed}
    fit.report(join, "p_unrelated uses the observed one")
    return fit.attach(panel)


def _regions(scope: Scope, join: Join) -> list[Region]:
    regions = scope.regions(join.population)
    if not regions:
        raise KinxrError("There are no two samples of one population to compare.")
    if across := count_pairs(scope.regions()) - count_pairs(regions):
        notice(f"Not compared: {counted(across, 'pair')} whose members share no population.")
    return regions


def _oriented(found: np.ndarray, scope: Scope) -> np.ndarray:
    """Pairs with a member of the first group first, in cohort order where either would do."""
    low, high = np.sort(found, axis=1).T
    forward = np.isin(low, scope.first) & np.isin(high, scope.second)
    return np.column_stack([np.where(forward, low, high), np.where(forward, high, low)])


def _score_list(
    listing: Listing, join: Join, ratios: list[Ratio], scope: Scope, listed: np.ndarray, seed: int
) -> None:
    if across := int((population_of_pairs(join, listed) < 0).sum()):
        notice(f"Not scored: {counted(across, 'listed pair')} whose members share no population.")
    panel, _ = _prepare(listing, join, ratios, np.unique(listed))
    panel = _following_spread(listing, join, panel, ratios[0], scope.regions(join.population), seed)
    listing.attrs["comparisons"] = len(listed)
    for piece in np.array_split(listed, len(listed) // PIECE + 1):
        listing.add(piece, *score_pairs(join, panel, piece, len(ratios)))
