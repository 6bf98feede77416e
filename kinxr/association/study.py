"""What every association function starts from: its options, checked, and the data they name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
import xarray as xr

from kinxr.association import CODINGS, FAMILIES, METHODS
from kinxr.association.codings import Coding, coding_matrix, is_genotypic
from kinxr.association.families import BINARY, BY_NAME, NORMAL, Family
from kinxr.association.null_model import Design
from kinxr.association.phenotypes import (
    Covariates,
    Phenotypes,
    Trait,
    gather_columns,
    read_covariates,
    read_trait,
    usable_samples,
)
from kinxr.association.weights import PRIORS, StateWeights, Strip, harden
from kinxr.checks import check_number, check_positive, choose
from kinxr.cohorts.footprint import label_bytes
from kinxr.execution.budget import Footprint, task_memory
from kinxr.io.files import TableSource
from kinxr.io.samples import kept_samples
from kinxr.messages import KinxrError, counted
from kinxr.models.stated_prior import StatedPrior

_OVERVIEW_BYTES = 40
_MOST_RESULT_BYTES = 2**27


class StudyOptions(TypedDict, total=False):
    """The options of ``associate`` that describe the data and the model."""

    covariates: Phenotypes
    categorical: Phenotypes
    family: str | Mapping[str, str] | None
    case: object
    coding: Coding
    method: str
    prior: str | None
    stated_prior: StatedPrior | None
    keep: TableSource | None


class ScanOptions(StudyOptions, total=False):
    """All the options of ``associate``."""

    intercept: float | None
    sigma: float | None
    score_only: bool


def check_options(options: Mapping[str, Any], allowed: type = ScanOptions) -> ScanOptions:
    """The options with each choice in its usual spelling. It reads no data."""
    if unknown := sorted(options.keys() - allowed.__annotations__.keys()):
        raise TypeError(f"Got an unexpected keyword argument {unknown[0]!r}.")
    checked = {"coding": "additive", "method": "mixture", **options}
    checked["method"] = choose("method", checked["method"], METHODS)
    if isinstance(checked["coding"], str):
        checked["coding"] = choose("coding", checked["coding"], CODINGS)
    if options.get("prior") is not None:
        checked["prior"] = choose("prior", options["prior"], PRIORS)
    if options.get("intercept") is not None:
        check_number("intercept", options["intercept"])
    if options.get("sigma") is not None:
        check_positive("sigma", options["sigma"])
    return cast(ScanOptions, checked)


class TraitGroup(NamedTuple):
    """Traits measured on the same samples, which therefore share their design and weights."""

    samples: np.ndarray
    traits: list[Trait]


@dataclass(frozen=True)
class Study:
    """All that decides a result. Nothing in it is fitted."""

    evidence: StateWeights
    shape: tuple[int, int]
    """The cohort's variants and samples."""
    traits: list[Trait]
    groups: list[TraitGroup]
    dropped: list[int]
    """For each trait, the samples that lack it or a covariate."""
    covariates: Covariates
    n_terms: int
    coding: np.ndarray
    genotypic: bool
    method: str
    intercept: float | None
    sigma: float | None
    score_only: bool

    def only_trait(self) -> Trait:
        if len(self.traits) > 1:
            raise KinxrError(f"This takes one trait, and {len(self.traits)} were given.")
        return self.traits[0]

    def design(self, samples: np.ndarray) -> Design:
        return Design(samples, self.covariates.design(samples), self.intercept)

    def on_dosages(self, strip: Strip) -> bool:
        """Whether to regress on the mean code, instead of summing over states."""
        return self.method == "dosage" or strip.are_dosages

    def strips(
        self, variants: np.ndarray, samples: np.ndarray, prior_design: np.ndarray
    ) -> Iterator[Strip]:
        """Some variants' weights, as the method uses them."""
        block = self.evidence.read(variants, samples)
        for strip in self.evidence.strips(block, prior_design):
            if self.method == "hard-call":
                harden(strip)
            yield strip

    def blocks(self, result_bytes: int = 0) -> list[np.ndarray]:
        """Runs of variants whose evidence, fits and any further bytes each will fit in a task."""
        most = max(result_room() // (self._fit_bytes + result_bytes), 1)
        blocks = self.evidence.blocks()
        return [part for own in blocks for part in np.array_split(own, -(-len(own) // most))]

    def footprint(self, curved: int) -> Footprint:
        """A scan's memory. ``curved`` traits have a second null model, with a design of its own."""
        (variants, samples), (effects, states) = self.shape, self.coding.shape
        traits, design = len(self.traits), 8 * samples * (self.n_terms + 3)
        designs = (2 * len(self.groups) + 2 + curved) * design
        nulls = (traits + curved) * (80 * samples + 16 * self._n_parameters**2)
        overview = _OVERVIEW_BYTES * variants * traits
        sizes = [(traits, "trait"), (self.n_terms, "covariate"), (states, "state")]
        return Footprint(
            f"A scan of {counted(variants, 'variant')} in {counted(samples, 'sample')} "
            f"({', '.join(counted(*size) for size in sizes)})",
            "scan fewer traits or variants at once",
            label_bytes(variants, samples) + designs + nulls + overview,
            4 * design + 8 * samples * (8 * states + 3 * effects) + self._fit_bytes,
        )

    @property
    def _n_parameters(self) -> int:
        return self.n_terms + len(self.coding) + 4  # the intercept, sigma and two of curvature

    @property
    def _fit_bytes(self) -> int:
        """What one variant's fits and columns take, until its block is finished."""
        parameters, states = self._n_parameters, self.evidence.n_states
        square = 8 * parameters**2
        per_trait = 4 * square + 64 * (parameters + 2 * states) + 1000
        return len(self.traits) * per_trait + 5 * square + 48 * states * parameters


def result_room() -> int:
    """The bytes that one task has for its results."""
    # The evidence may take all of a task's share only while it is read, and then a third.
    return task_memory(2 * _MOST_RESULT_BYTES) // 2


def read_study(
    cohort: xr.Dataset, trait: Phenotypes, options: ScanOptions, has_sigma: bool = False
) -> Study:
    """Read the traits and covariates of a checked cohort, and choose each trait's family."""
    columns, case = gather_columns(cohort, trait, "trait"), options.get("case")
    if not columns:
        raise KinxrError("Name a trait to scan.")
    has_sigma |= options.get("sigma") is not None
    families = _stated_families(list(columns), options.get("family"), has_sigma)
    evidence = StateWeights.of(cohort, options.get("prior"), options.get("stated_prior"))
    coding = coding_matrix(options["coding"], evidence.n_states)
    covariates = read_covariates(
        cohort, options.get("covariates", ()), options.get("categorical", ())
    )
    kept = kept_samples(cohort, options.get("keep"))
    traits = [read_trait(cohort, *own, families[own[0]], case) for own in columns.items()]
    if case is not None and not any(own.family is BINARY for own in traits):
        raise KinxrError(
            f"A case is named, and {traits[0].name} is {traits[0].family.name}, not binary."
        )
    groups: dict[bytes, TraitGroup] = {}
    dropped = []
    for own in traits:
        samples = usable_samples(cohort, own, covariates, kept)
        groups.setdefault(samples.tobytes(), TraitGroup(samples, [])).traits.append(own)
        dropped.append(int(kept.sum()) - len(samples))
    return Study(
        evidence=evidence,
        shape=(cohort.sizes["variants"], cohort.sizes["samples"]),
        traits=traits,
        groups=list(groups.values()),
        dropped=dropped,
        covariates=covariates,
        n_terms=covariates.count_terms(),
        coding=coding,
        genotypic=is_genotypic(options["coding"]),
        method=options["method"],
        intercept=options.get("intercept"),
        sigma=options.get("sigma"),
        score_only=options.get("score_only", False),
    )


def _stated_families(
    traits: list[str], stated: str | Mapping[str, str] | None, has_sigma: bool
) -> dict[str, Family | None]:
    """Each trait's family, or None where its values are to decide."""
    names = stated if isinstance(stated, Mapping) else dict.fromkeys(traits, stated)
    if unknown := set(names) - set(traits):
        raise KinxrError(f"A family is given for {unknown.pop()}, which is not among the traits.")
    families: dict[str, Family | None] = dict.fromkeys(traits, NORMAL if has_sigma else None)
    for trait, name in names.items():
        if name:
            families[trait] = family = BY_NAME[choose("family", name, FAMILIES)]
            if has_sigma and not family.has_sigma:
                raise KinxrError(f"Only a normal trait has a sigma, and this one is {family.name}.")
    return families
