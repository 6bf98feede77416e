"""The steps that ``qc`` and ``classify`` share, from the loci's checks to the scored pairs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.cohorts.cohort import as_cohort
from kinxr.cohorts.evidence import describe_evidence, without_polyploid_calls
from kinxr.execution.budget import process_memory
from kinxr.execution.lazy import Lazy
from kinxr.execution.runner import compute, persist
from kinxr.fitting.class_thresholds import ClassThresholds, choose_class_thresholds
from kinxr.fitting.classes import FS, HS, MZ, TESTS, UNRELATED, ClassRule, class_scores, finite
from kinxr.fitting.families import allow_for_families
from kinxr.fitting.filters import Filters
from kinxr.fitting.fit import Effort, ModelFit, lazy_fit, name_structure
from kinxr.fitting.genotyping_error import ErrorEstimate, estimate_error
from kinxr.fitting.inputs import lazy_checks
from kinxr.fitting.loci import check_loci
from kinxr.fitting.samples import CLOSE, MANY_PAIRS, UNSCANNED, Partners, check_samples, is_odd
from kinxr.io.staging import well_chunked
from kinxr.kinship.groups import duplicate_sets
from kinxr.messages import KinxrError, each_notice_once, notice, some
from kinxr.models.footprint import INSPECTION_BYTES, table_footprint
from kinxr.models.null_alleles import null_frequencies, with_null_alleles
from kinxr.models.ratios import parse_ratios
from kinxr.models.schema import EVIDENCE_CLASSES, as_model
from kinxr.models.tables import with_tables
from kinxr.schema import CALLS, EVIDENCE
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.exact import Exact
from kinxr.scoring.pair_sets import PairBatch, PairBlock, PairSet
from kinxr.scoring.reducers import Above, Candidates, Histogram
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.search import search
from kinxr.scoring.stages import Ordinary
from kinxr.scoring.table import PairTable
from kinxr.scoring.tiles import plan_tiles

DUPLICATE, OUTSIDER = "duplicate", "seems to be of another population"
STAGES = [Ordinary(precise=False)]

_TESTS = [TESTS[HS], *TESTS]
_FIRST_LOOK = Effort(2000, 8e9)
# Up to this share of a population may be set aside as outsiders. More is structure.
_MOST_OUTSIDERS = 0.05
_SURE_DUPLICATE = np.log(100)
_MOST_CANDIDATES, _MOST_KIN, _KIN_BYTES = 100_000_000, 20_000_000, 600


@dataclass(frozen=True)
class KinSearch:
    """The samples' checks and the search by HS/U, under the model of the loci that are kept."""

    aligned: AlignedCohort
    scorer: Lazy[PairScorer]
    samples: pd.DataFrame
    thresholds: dict[int, ClassThresholds]
    candidates: Candidates
    histograms: dict[int, np.ndarray]
    kin: PairTable
    """The candidates that may be of some class, scored against each, in sample order."""

    def population_of(self, pairs: np.ndarray) -> np.ndarray:
        return self.aligned.population[pairs[:, 0]]

    def is_sound(self, pairs: np.ndarray) -> np.ndarray:
        return (self.samples["reason"] == "").to_numpy()[pairs].all(axis=1)

    def sound_kin(self, population: int) -> PairTable:
        pairs = self.kin.pairs
        return self.kin.only(self.is_sound(pairs) & (self.population_of(pairs) == population))

    def without(self, samples: np.ndarray, reason: str) -> "KinSearch":
        table = self.samples.copy()
        table.loc[samples, "reason"] = reason
        return replace(self, samples=table)

    def suggestive_pairs(self) -> Iterator[np.ndarray]:
        return (pairs for pairs, _ in _suggestive(self.aligned, self.thresholds, self.candidates))


@dataclass(frozen=True)
class Inspection:
    aligned: AlignedCohort
    """With every locus, and the model as it was given but for any weighing of families."""
    first_look: ModelFit
    """HS/U before anything is set aside."""
    loci: pd.DataFrame
    search: KinSearch
    error: ErrorEstimate
    duplicates: pd.DataFrame
    structure: str
    """What shows that populations were pooled, or nothing."""


def inspectable(cohort: xr.Dataset, model: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """A cohort, and a model without what it knew of the depth and missing calls of another."""
    cohort, model = without_polyploid_calls(as_cohort(cohort)), as_model(model)
    if CALLS in cohort and set(EVIDENCE[1:]) & set(cohort) and null_frequencies(model).any():
        notice("The model has null alleles, so the hard calls are used and not the likelihoods.")
        cohort = cohort.drop_vars(EVIDENCE[1:], errors="ignore")
    model = model.drop_vars(
        ["pattern_called", "pattern_samples", EVIDENCE_CLASSES], errors="ignore"
    )
    return cohort, model.assign_attrs(evidence=describe_evidence(cohort))


@contextmanager
def inspected(
    cohort: xr.Dataset,
    model: xr.Dataset,
    sexes: np.ndarray,
    filters: Filters,
    seed: int,
    refuse_structure: bool,
) -> Iterator[Inspection]:
    """The inspection of what is ``inspectable``. Its genotypes can be read inside the block."""
    with (
        table_footprint(model, INSPECTION_BYTES).reserved(),
        well_chunked(cohort) as readable,
        each_notice_once(),
    ):
        aligned = AlignedCohort.of(readable, persist("Counting alleles", model))
        lazy_checks(aligned, states_rates=True).compute()
        yield _inspect(*allow_for_families(aligned), sexes, filters, seed, refuse_structure)


def _inspect(
    aligned: AlignedCohort,
    independent: np.ndarray | None,
    sexes: np.ndarray,
    filters: Filters,
    seed: int,
    refuse_structure: bool,
) -> Inspection:
    cohort, scorer = aligned.cohort, _scorer(aligned)
    blocks = blocks_among(aligned, np.ones(len(aligned.population), bool))
    lazy = lazy_fit(scorer, blocks, seed, effort=_FIRST_LOOK, fewest_pairs=1)
    [first_look] = compute("Checking the fit", lazy)
    pooled = [
        group
        for own in first_look.populations.values()
        if sum(map(len, own.subpopulations)) > _MOST_OUTSIDERS * own.n_samples
        for group in own.subpopulations
    ]
    structure = name_structure(pooled, aligned, refuse_structure)
    loci = check_loci(aligned, scorer, independent, sexes, filters)
    model, has_no_null = _of_kept_loci(aligned, loci)
    found = _search(cohort, model, filters, seed)
    sound = found.kin.only(found.is_sound(found.kin.pairs))
    error = estimate_error(cohort, model.isel(variants=has_no_null), sound)
    assumed = aligned.settings.error_rate
    if filters.revise_error and assumed is not None and error.contradicts(assumed):
        rate = min(float(f"{error.rate:.2g}"), 0.5)
        notice(f"Close kin show an error rate of {rate:g}, not {assumed:g}, so {rate:g} is used.")
        found = _search(cohort, with_tables(model, rate), filters, seed)
    if not structure:
        found, pooled = _without_outsiders(found, filters)
        structure = name_structure(pooled, aligned, refuse_structure)
    duplicates = duplicate_sets(_duplicate_pairs(found), found.samples)
    repeats = duplicates.index[duplicates["sample"] != duplicates["kept_as"]].to_numpy()
    found = found.without(repeats, DUPLICATE)
    return Inspection(aligned, first_look, loci, found, error, duplicates, structure)


def _scorer(aligned: AlignedCohort) -> Lazy[PairScorer]:
    ratios = parse_ratios(_TESTS, aligned.model)
    return persist("Making tables", aligned.lazy_scorer(ratios, for_rates=True))


def blocks_among(aligned: AlignedCohort, chosen: np.ndarray) -> list[PairBlock]:
    """Each population's pairs among the samples of a mask."""
    samples = np.flatnonzero(chosen)
    if not (blocks := PairSet(aligned.cohort, samples, samples).blocks(aligned.population)):
        raise KinxrError("There are no two usable samples of one population to compare.")
    return blocks


def is_scanned(aligned: AlignedCohort, samples: pd.DataFrame, populations: list[int]) -> np.ndarray:
    return ~samples["reason"].isin(UNSCANNED).to_numpy() & np.isin(aligned.population, populations)


def _of_kept_loci(aligned: AlignedCohort, loci: pd.DataFrame) -> tuple[xr.Dataset, np.ndarray]:
    """Their model, and a mask of those that have no null allele."""
    kept = (loci["reason"] == "").to_numpy()
    if not kept.any():
        causes = some(sorted(set(loci["reason"])))
        raise KinxrError(f"Every locus is set aside, for: {causes}. --keep-loci keeps them.")
    model = aligned.model.isel(variants=aligned.model_loci[kept])
    given = null_frequencies(model)
    estimated = (loci["null_frequency"] * loci["null_modelled"]).to_numpy()[kept]
    null = given.where(given > 0, estimated)
    if (null != given).any():
        model = with_null_alleles(model, null[null > 0])
    return model, (null == 0).to_numpy()


def _search(cohort: xr.Dataset, model: xr.Dataset, filters: Filters, seed: int) -> KinSearch:
    aligned = AlignedCohort.of(cohort, persist("Making tables", model))
    scorer = _scorer(aligned)
    samples = check_samples(aligned, scorer, filters.min_sample_call_rate, filters.keep_samples)
    is_sound, n_called = (samples["reason"] == "").to_numpy(), samples["n_loci"].to_numpy()
    chosen = choose_class_thresholds(
        aligned, scorer, blocks_among(aligned, is_sound), n_called, seed
    )
    limits = np.zeros((aligned.n_populations, 2))
    limits[list(chosen)] = [(own.thresholds[HS], own.floor) for own in chosen.values()]
    reducers = (
        Above(limits[:, 0], _MOST_CANDIDATES, floors=limits[:, 1]),
        Histogram({number: own.bins for number, own in chosen.items()}),
    )
    blocks = blocks_among(aligned, is_scanned(aligned, samples, list(chosen)))
    candidates, histogram = search(scorer, plan_tiles(aligned, blocks, 1), STAGES, reducers)
    partners = Partners(aligned.population, {number: own.null for number, own in chosen.items()})
    for pairs, scores in _suggestive(aligned, chosen, candidates):
        partners.add(pairs, partners.ibd(pairs, scores))
    samples.insert(len(samples.columns) - 1, "n_pairs", partners.n_pairs)
    if not filters.keep_samples:
        is_hub = partners.mostly(partners.n_faint)
        samples.loc[is_sound & is_odd(samples) & is_hub, "reason"] = MANY_PAIRS
    is_sound = (samples["reason"] == "").to_numpy()
    kin = _possible_kin(aligned, scorer, chosen, candidates, is_sound, partners)
    return KinSearch(aligned, scorer, samples, chosen, candidates, histogram.counts, kin)


def _is_suggestive(
    aligned: AlignedCohort, chosen: dict[int, ClassThresholds], piece: np.ndarray
) -> np.ndarray:
    limits = np.zeros(aligned.n_populations)
    limits[list(chosen)] = [own.suggestive for own in chosen.values()]
    return piece["score"] > limits[aligned.population[piece["pair"][:, 0]]]


def _suggestive(
    aligned: AlignedCohort, chosen: dict[int, ClassThresholds], candidates: Candidates
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The pairs whose HS/U a sample seldom has with a stranger, and that HS/U, in pieces."""
    for piece in candidates.pieces():
        own = piece[_is_suggestive(aligned, chosen, piece)]
        yield own["pair"], own["score"]


def _possible_kin(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    chosen: dict[int, ClassThresholds],
    candidates: Candidates,
    is_sound: np.ndarray,
    partners: Partners,
) -> PairTable:
    """Of a sample that is set aside, only the close pairs are scored."""
    exact = Exact(parse_ratios(_TESTS, aligned.model))
    thresholds = np.zeros((aligned.n_populations, len(TESTS)))
    thresholds[list(chosen)] = [own.thresholds for own in chosen.values()]
    kept = [PairTable.unscored(np.empty((0, 2), int), exact.ratios)]
    limit = process_memory(_MOST_KIN * _KIN_BYTES) // _KIN_BYTES
    for piece in candidates.pieces():
        pairs = np.sort(piece["pair"], axis=1).astype(np.int64)
        is_close = (partners.ibd(pairs, piece["score"]) > CLOSE) & _is_suggestive(
            aligned, chosen, piece
        )
        table = exact.run(aligned, scorer, pairs[is_sound[pairs].all(axis=1) | is_close])
        scores = finite(class_scores(table))
        passes = scores[: HS + 1] > thresholds[aligned.population[table["first"]], : HS + 1].T
        kept.append(table.only(passes.any(axis=0) | (scores.argmax(axis=0) <= FS)))
        if sum(map(len, kept)) > limit:
            raise KinxrError(
                f"Over {limit:,} pairs are kin, which is more than fit in memory. If the samples "
                "are of several populations, use --population; otherwise raise --memory."
            )
    return PairTable.joined(kept)


def _without_outsiders(found: KinSearch, filters: Filters) -> tuple[KinSearch, list[np.ndarray]]:
    """Set aside small groups that only seem to be kin, and return those that cannot be."""
    fit = ModelFit({number: own.fit for number, own in found.thresholds.items()})
    pooled = []
    for number, own in found.thresholds.items():
        kin, size = found.sound_kin(number), int((found.aligned.population == number).sum())
        listed = kin.pairs[ClassRule(own.thresholds).classes(class_scores(kin)) != UNRELATED]
        groups = fit.subpopulations_among(
            found.scorer, [PairBatch(number, listed)], size * (size - 1) // 2
        )
        if filters.keep_samples or sum(map(len, groups)) > _MOST_OUTSIDERS * size:
            pooled += groups
        elif groups:
            found = found.without(np.concatenate(groups), OUTSIDER)
    return found, pooled


def _duplicate_pairs(found: KinSearch) -> np.ndarray:
    pairs = []
    for number, own in found.thresholds.items():
        kin, rule = found.sound_kin(number), ClassRule(own.thresholds)
        classes = rule.classes(scores := class_scores(kin))
        is_sure = rule.runners_up(scores, classes)[1] > _SURE_DUPLICATE
        pairs.append(kin.pairs[(classes == MZ) & is_sure])
    return np.concatenate(pairs)
