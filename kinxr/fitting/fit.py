"""How well theory fits each population's unrelated pairs, measured on some of them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from kinxr.execution.lazy import Lazy, call, gather
from kinxr.execution.reader import read_text
from kinxr.execution.runner import compute
from kinxr.fitting.empirical_null import EmpiricalNull, is_plainly_kin, measure_null
from kinxr.fitting.inputs import lazy_checks
from kinxr.fitting.relatedness import sample_relatedness
from kinxr.fitting.structure import describe_structure, populations_in_list, populations_in_sample
from kinxr.messages import KinxrError, notice
from kinxr.models.ratios import parse_ratios
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBatch, PairBlock, PairSet, by_population, count_pairs
from kinxr.scoring.scorer import PairScorer

_FEWEST_SAMPLES, _FEWEST_PAIRS = 256, 190


class Effort(NamedTuple):
    """How many samples to measure: up to the most, within a budget of pair-loci."""

    most_samples: int
    pair_loci: float = 0.0

    def samples(self, n_loci: int) -> int:
        return int(np.clip(math.sqrt(self.pair_loci / n_loci), _FEWEST_SAMPLES, self.most_samples))


QUICK = Effort(_FEWEST_SAMPLES)


@dataclass(frozen=True)
class PopulationFit:
    """One population's pairs, by the Λ of some relationships against U."""

    nulls: dict[str, EmpiricalNull]
    """The fields below are by the first of these."""
    subpopulations: list[np.ndarray]
    """Samples that resemble one another through shared ancestry."""
    n_samples: int
    raw_sd: float
    unrelated_sd: float
    """Without the pairs that are plainly kin."""
    positives: np.ndarray
    """The pairs above 0, if all samples were taken and unrelated ones seldom score so high."""

    @property
    def name(self) -> str:
        return next(iter(self.nulls))

    @property
    def null(self) -> EmpiricalNull:
        return self.nulls[self.name]


def _measure(
    scorer: PairScorer, blocks: list[PairBlock], names: list[str], effort: Effort, seed: int
) -> PopulationFit:
    # Unrelated pairs pass a mixture through its most distant relationship.
    kappas, most = scorer.model.kappas, effort.samples(scorer.n_loci)
    names = names or [max(scorer.test.numerator.names, key=lambda own: kappas[own][:, 0].mean())]
    found = sample_relatedness(scorer, blocks, [(name, "U") for name in names], most, seed)
    nulls = {name: measure_null(found, row) for row, name in enumerate(names)}
    if not len(found.pairs):
        return PopulationFit(nulls, [], 0, np.nan, np.nan, found.pairs)
    null, size, deviates = nulls[names[0]], len(blocks[0].samples), found.deviates(0)
    unrelated = deviates[~is_plainly_kin(found, 0)]
    is_telling = size <= most and -null.mean > 4.5 * null.sd
    return PopulationFit(
        nulls,
        populations_in_sample(found, null.baseline),
        min(size, most),
        null.sd * float(deviates.std()),
        null.sd * float(unrelated.std()) if len(unrelated) else np.nan,
        found.pairs[(found.excess[0] + null.mean * found.share > 0) & is_telling],
    )


@dataclass(frozen=True)
class ModelFit:
    populations: dict[int, PopulationFit]

    @property
    def nulls(self) -> dict[int, EmpiricalNull]:
        return {number: own.null for number, own in self.populations.items()}

    @property
    def subpopulations(self) -> list[np.ndarray]:
        return [group for own in self.populations.values() for group in own.subpopulations]

    @property
    def width(self) -> float | None:
        """The widest spread over theory's, of those that do not fit."""
        return max((own.width for own in self.nulls.values() if not own.fits), default=None)

    def attrs(self) -> dict[str, Any]:
        if self.width is None:
            return {"spread": "theoretical"}
        return {"spread": "observed", "spread_over_theory": self.width}

    def report(self, aligned: AlignedCohort, consequence: str) -> None:
        if message := name_structure(self.subpopulations, aligned, refuse=False):
            notice(message)
        if self.width is not None:
            notice(
                f"Unrelated pairs do not fit theory (their spread is {self.width:.2f} times as "
                f"wide), so {consequence}."
            )

    def subpopulations_among(
        self, scorer: Lazy[PairScorer], batches: list[PairBatch], n_comparisons: int
    ) -> list[np.ndarray]:
        """Those among the pairs of a search, which a sample may be too small to show."""
        checks = [
            call(populations_in_list, scorer, batch, own.name, own.null.baseline, n_comparisons)
            for batch in batches
            if len(batch) and (own := self.populations[batch.population])
        ]
        return [group for groups in compute("Checking pairs", *checks) for group in groups]


def lazy_population_fit(
    scorer: Lazy[PairScorer],
    blocks: list[PairBlock],
    seed: int,
    names: tuple[str, ...] = (),
    effort: Effort = QUICK,
) -> Lazy[PopulationFit]:
    """In the blocks of one population, by some relationships or else by the scorer's first test."""
    return call(_measure, scorer, blocks, list(names), effort, seed)


def lazy_fit(
    scorer: Lazy[PairScorer],
    blocks: list[PairBlock],
    seed: int,
    names: tuple[str, ...] = (),
    effort: Effort = QUICK,
    fewest_pairs: int = _FEWEST_PAIRS,
) -> Lazy[ModelFit]:
    """That of each population with enough pairs."""
    fits = {
        number: lazy_population_fit(scorer, own, seed, names, effort)
        for number, own in by_population(blocks).items()
        if count_pairs(own) >= fewest_pairs
    }
    return call(_model_fit, list(fits), gather(list(fits.values())))


def _model_fit(numbers: list[int], fits: list[PopulationFit]) -> ModelFit:
    return ModelFit(dict(zip(numbers, fits, strict=True)))


def name_structure(groups: list[np.ndarray], aligned: AlignedCohort, refuse: bool) -> str:
    """What shows that populations were pooled, or nothing."""
    message = describe_structure(groups, read_text(aligned.cohort, "sample_id")) if groups else ""
    if message and refuse:
        raise KinxrError(message)
    return message


def report_misfit(cohort: xr.Dataset, model: xr.Dataset, linked: bool, seed: int) -> None:
    """Say so if the error rates of a model would not hold for a cohort's own pairs."""
    pair_set = PairSet.of(cohort)
    aligned = AlignedCohort.of(pair_set.cohort, model, linked)
    lazy_checks(aligned, states_rates=True).compute()
    scorer = aligned.lazy_scorer(parse_ratios("HS/U", model), for_rates=True)
    [fit] = compute(
        "Checking the model", lazy_fit(scorer, pair_set.blocks(aligned.population), seed)
    )
    fit.report(
        aligned,
        "they will pass more often than these rates of the model say. `kinxr qc` looks for the "
        "cause, and `kinxr classify` gives rates that allow for it",
    )
