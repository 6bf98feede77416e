"""The conditions under which pairs arise, and the ``PairModel`` that a model then gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from kinxr.checks import check_whole
from kinxr.execution.lazy import Given, Lazy, call, gather, gather_named, node
from kinxr.execution.reader import read_text
from kinxr.kernels.genotypes import count_genotypes
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError
from kinxr.models.depth import FEWEST_SAMPLES, Outcomes
from kinxr.models.disequilibrium import report_pruning
from kinxr.models.errors import Error
from kinxr.models.missingness import Patterns, pair_patterns
from kinxr.models.null_alleles import refuse_null_alleles
from kinxr.models.ratios import Ratio, names_in
from kinxr.models.relationships import kappa_by_locus
from kinxr.models.schema import EVIDENCE_CLASSES, INDEPENDENT, settings_of
from kinxr.models.tables import lazy_pair_probability, with_tables
from kinxr.rates.monte_carlo import DRAWS, MAX_DRAWS
from kinxr.rates.pair_model import Linkage, PairModel


@dataclass(frozen=True)
class Conditions:
    """The options that ``error_rates`` and ``simulate_log_lr`` share."""

    draws: int = DRAWS
    seed: int = 0
    linked: bool = False
    unlinked: bool = False
    complete: bool = False
    true_error: Error | None = None

    def __post_init__(self) -> None:
        check_whole("number of draws", self.draws, 2, MAX_DRAWS)
        check_whole("seed", self.seed)
        if self.linked and self.unlinked:
            raise KinxrError(
                "The linked Λ needs linked loci. Give --linked or --unlinked, not both."
            )

    def linkage(self, model: xr.Dataset, drawn: Iterable[str], ratios: Sequence[Ratio]) -> Linkage:
        """That of some tests, on pairs of the ``drawn`` relationships."""
        if self.linked:
            return Linkage.for_scoring(model, sorted({*drawn, *names_in(ratios)}))
        return Linkage.of(model, sorted(drawn), not self.unlinked)

    def attrs(self, model: xr.Dataset, linkage: Linkage) -> dict[str, Any]:
        calls = (
            "as in the cohort, at its depth" if EVIDENCE_CLASSES in model else "as in the cohort"
        )
        return {
            "linkage": linkage.description,
            "linked": int(self.linked),
            "missing_calls": "none" if self.complete or "pattern_called" not in model else calls,
            "true_error": None if self.true_error is None else repr(self.true_error)[:200],
        }

    def pair_models(
        self, model: xr.Dataset, names: Iterable[str], linkage: Linkage
    ) -> list[Lazy[PairModel]]:
        """A lazy ``PairModel`` for each population, with the kappas of the named relationships."""
        loci = np.arange(model.sizes["variants"])
        if is_of_classes := not self.complete and EVIDENCE_CLASSES in model:
            outcomes = _lazy_classes(model, self.true_error)
            tables = call(_Tables, outcomes.sizes, *[outcomes.pair_probability] * 2)
        else:
            sizes = count_genotypes(count_alleles(read_text(model, "variant_allele")))
            actual = assumed = lazy_pair_probability(model, loci)
            if self.true_error is not None:
                actual = lazy_pair_probability(with_tables(model, self.true_error), loci)
            tables = call(_Tables, sizes, assumed, actual)
        kappas = gather_named({name: kappa_by_locus(model, name) for name in sorted(names)})
        patterns: Given[list[np.ndarray] | None] = None
        if not self.complete and "pattern_called" in model:
            called = model["pattern_called"].transpose(..., "patterns", "variants")
            patterns = gather([called.data, model["pattern_samples"].data])
        along = node(linkage)
        if linkage.every_chain and INDEPENDENT in model:
            along = call(_pruned, along, model[INDEPENDENT].data)
        return [
            call(_pair_model, tables, kappas, along, patterns, number, is_of_classes)
            for number in range(model.sizes.get("populations", 1))
        ]


class _Tables(NamedTuple):
    n_genotypes: np.ndarray
    assumed: np.ndarray
    actual: np.ndarray


def _lazy_classes(model: xr.Dataset, true_error: Error | None) -> Lazy[Outcomes]:
    if true_error is not None:
        raise KinxrError("A true error rate is for hard calls; likelihoods state their own errors.")
    refuse_null_alleles(model)
    if (settings_of(model).smallest_population or 0) < FEWEST_SAMPLES:
        raise KinxrError(
            f"Fewer than {FEWEST_SAMPLES} samples do not show how good the evidence at each locus "
            "is. Use a larger cohort, or --complete for the rates of complete hard calls."
        )
    both = model[["allele_frequency", EVIDENCE_CLASSES]]
    both = both if "populations" in both.dims else both.expand_dims("populations")
    tables = (own.transpose("populations", "variants", ...).data for own in both.data_vars.values())
    return call(Outcomes.of_classes, *tables)


def _pruned(linkage: Linkage, kept: np.ndarray) -> Linkage:
    report_pruning(len(kept), int(kept.sum()))
    return linkage.only(kept)


def _pair_model(
    tables: _Tables,
    kappas: dict[str, np.ndarray],
    linkage: Linkage,
    sample_patterns: list[np.ndarray] | None,
    population: int,
    is_of_classes: bool,
) -> PairModel:
    n_genotypes, assumed, actual = tables
    patterns = Patterns.complete(len(n_genotypes))
    if sample_patterns is not None:
        called, weights = sample_patterns
        if weights.ndim == 2:
            called, weights = called[population], weights[population]
        patterns = pair_patterns([(Patterns(called[weights > 0], weights[weights > 0]), None)])
    return PairModel(
        n_genotypes,
        assumed[population],
        actual[population],
        kappas,
        linkage,
        patterns,
        is_of_classes,
    )
