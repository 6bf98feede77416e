"""Everything that decides how Λ is distributed in one population."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from kinxr.blocks.run import as_node, opaque
from kinxr.kernels.genotypes import count_genotypes
from kinxr.kernels.jit import read_only
from kinxr.kernels.lookup import table_starts
from kinxr.kernels.outcomes import list_outcomes
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError, notice, some
from kinxr.models.depth import CLASSES, FEWEST_SAMPLES, Outcomes
from kinxr.models.disequilibrium import INDEPENDENT, report_pruning
from kinxr.models.errors import Error
from kinxr.models.maps import map_order, require_real_map
from kinxr.models.missingness import Patterns, pair_patterns
from kinxr.models.pedigree import SharingChain
from kinxr.models.ratios import Ratio, terms_of
from kinxr.models.relationships import kappa_by_locus, required_chain, sharing_chain
from kinxr.models.tables import lazy_pair_probability, with_tables
from kinxr.rates.sums import LocusSum, Walk
from kinxr.schema import read_text


@dataclass(frozen=True)
class Linkage:
    """The order of some loci, and the chains of the relationships for which it matters."""

    order: np.ndarray
    morgans: np.ndarray
    chains: dict[str, SharingChain]
    description: str
    every_chain: dict[str, SharingChain] = field(default_factory=dict)
    """If Λ itself is linked, the chain of every relationship that is scored or drawn."""

    @classmethod
    def for_scoring(cls, model: xr.Dataset, names: Iterable[str]) -> "Linkage":
        """The linkage of the linked Λ, which needs a real map and pedigrees."""
        require_real_map(model)
        every = {name: required_chain(model, name) for name in names}
        return replace(cls.of(model, every, True), every_chain=every)

    def changes(self, ratio: Ratio) -> bool:
        """Whether a test's Λ differs from the ordinary one."""
        return bool(self.every_chain) and any(
            name in self.chains for term in ratio.terms for name in term
        )

    def only(self, kept: np.ndarray) -> "Linkage":
        """The same, for the loci that a mask keeps."""
        places = np.flatnonzero(kept[self.order])
        morgans = np.add.reduceat(self.morgans[: places[-1] + 1], np.append(0, places[:-1] + 1))
        return replace(self, order=self.order[places], morgans=morgans)

    @classmethod
    def of(cls, model: xr.Dataset, truths: Iterable[str], linked: bool) -> "Linkage":
        found = {name: sharing_chain(model, name) for name in truths if linked}
        if bare := [name for name, chain in found.items() if chain is None]:
            notice(
                f"Kappas do not say how {some(bare)} behaves under linkage, so its loci are taken "
                "as independent, which understates its error rates. Give a pedigree for it."
            )
        chains = {name: chain for name, chain in found.items() if chain and len(chain.start) > 1}
        if not linked:
            description = "ignored"
        elif not chains:
            description = "ignored: kappas only" if bare else "no effect"
        else:
            description = str(model.attrs["map"])
        return cls(*map_order(model), chains, description)


class Source(Protocol):
    """What gives Λ as a sum: a ``Scenario`` over loci, or a ``Pool`` over chromosomes."""

    @property
    def log_weights(self) -> np.ndarray: ...

    def sum_under(
        self, truth: str, terms: Sequence[tuple[str, str]], linked: bool = True
    ) -> tuple[LocusSum, np.ndarray]: ...


@dataclass(frozen=True)
class Scenario:
    """The loci as they are assumed to be and as they are, with their map and missing calls."""

    n_genotypes: np.ndarray
    assumed: np.ndarray
    """The (cells, 3) pair probabilities by which pairs are scored."""
    actual: np.ndarray
    """Those by which their genotypes arise."""
    kappas: dict[str, np.ndarray]
    linkage: Linkage
    patterns: Patterns
    is_of_classes: bool = False
    """Whether classes of evidence stand in for the genotypes."""

    @functools.cached_property
    def called(self) -> np.ndarray:
        return np.ascontiguousarray(self.patterns.called[:, self.linkage.order])

    @property
    def log_weights(self) -> np.ndarray:
        """The log of the share of pairs that have each pattern."""
        return np.log(self.patterns.weights / self.patterns.weights.sum())

    def outcomes(self, kappas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``list_outcomes`` for the loci in map order."""
        order, cells = self.linkage.order, (read_only(self.assumed), read_only(self.actual))
        first_cells = table_starts(self.n_genotypes)[order]
        return list_outcomes(*cells, first_cells, self.n_genotypes[order], kappas)

    def sum_under(
        self, truth: str, terms: Sequence[tuple[str, str]], linked: bool = True
    ) -> tuple[LocusSum, np.ndarray]:
        """The first term's sum for true pairs of a relationship, and every term's scores."""
        order = self.linkage.order
        kappas = np.array([[self.kappas[name][order] for name in term] for term in terms])
        starts, scores, chances = self.outcomes(kappas)
        if linked and truth in self.linkage.chains:
            walk = Walk.along(self.linkage.chains[truth], self.linkage.morgans)
        else:
            walk = Walk.independent(len(order))
            chances = mix_chances(starts, chances, self.kappas[truth][order])
        return LocusSum(
            starts, scores[0], chances, walk, self.called, is_of_classes=self.is_of_classes
        ), scores


def mix_chances(starts: np.ndarray, chances: np.ndarray, kappa: np.ndarray) -> np.ndarray:
    """(outcomes, 1) chances at independent loci, from those given 0, 1 and 2 shared copies."""
    sizes = np.diff(starts)
    return sum(chances[:, [n]] * np.repeat(kappa[:, [n]], sizes, axis=0) for n in range(3))  # type: ignore[return-value]


def lazy_scenarios(
    model: xr.Dataset,
    names: Iterable[str],
    linkage: Linkage,
    true_error: Error | None,
    missing: bool,
) -> list[Delayed]:
    """A ``Scenario`` for each population of a model, with the kappas of the named relationships."""
    loci = np.arange(model.sizes["variants"])
    n_genotypes = opaque(count_genotypes(count_alleles(read_text(model, "variant_allele"))))
    actual = assumed = lazy_pair_probability(model, loci)
    if is_of_classes := missing and CLASSES in model:
        outcomes = _lazy_classes(model, true_error)
        n_genotypes, assumed = outcomes.sizes, outcomes.pair_probability
        actual = assumed
    elif true_error is not None:
        actual = lazy_pair_probability(with_tables(model, true_error), loci)
    kappas = {name: as_node(kappa_by_locus(model, name)) for name in names}
    patterns = None
    if missing and "pattern_called" in model:
        called = model["pattern_called"].transpose(..., "patterns", "variants")
        patterns = (as_node(called.data), as_node(model["pattern_samples"].data))
    along = opaque(linkage)
    if linkage.every_chain and INDEPENDENT in model:
        along = dask.delayed(_pruned)(along, as_node(model[INDEPENDENT].data))
    shared = dask.delayed(tuple)([n_genotypes, assumed, actual, kappas, along, patterns])
    n_populations = model.sizes.get("populations", 1)
    return [
        dask.delayed(_scenario)(shared, number, is_of_classes) for number in range(n_populations)
    ]


def _lazy_classes(model: xr.Dataset, true_error: Error | None) -> Delayed:
    if true_error is not None:
        raise KinxrError("A true error rate is for hard calls; likelihoods state their own errors.")
    if model.attrs["smallest_population"] < FEWEST_SAMPLES:
        raise KinxrError(
            f"Fewer than {FEWEST_SAMPLES} samples do not show how good the evidence at each locus "
            "is. Use a larger cohort, or --no-missing for the rates of complete hard calls."
        )
    both = model[["allele_frequency", CLASSES]]
    both = both if "populations" in both.dims else both.expand_dims("populations")
    tables = (own.transpose("populations", "variants", ...).data for own in both.data_vars.values())
    return dask.delayed(Outcomes.of_classes)(*map(as_node, tables))


def _pruned(linkage: Linkage, kept: np.ndarray) -> Linkage:
    report_pruning(len(kept), int(kept.sum()))
    return linkage.only(kept)


def describe_calls(model: xr.Dataset, missing: bool) -> str:
    """What error rates assume of missing calls and depth."""
    if not missing or "pattern_called" not in model:
        return "none"
    return "as in the cohort, at its depth" if CLASSES in model else "as in the cohort"


def linkage_for(
    model: xr.Dataset, drawn: Iterable[str], ratios: Sequence[Ratio], linked: bool | None
) -> Linkage:
    """The linkage that the option ``linked`` of ``error_rates`` asks for."""
    if linked:
        return Linkage.for_scoring(model, sorted({*drawn, *itertools.chain(*terms_of(ratios))}))
    return Linkage.of(model, sorted(drawn), linked is None)


def _scenario(shared: tuple, population: int, is_of_classes: bool) -> Scenario:
    n_genotypes, assumed, actual, kappas, linkage, sample_patterns = shared
    patterns = Patterns.complete(len(n_genotypes))
    if sample_patterns is not None:
        called, weights = sample_patterns
        if weights.ndim == 2:
            called, weights = called[population], weights[population]
        patterns = pair_patterns([(Patterns(called[weights > 0], weights[weights > 0]), None)])
    return Scenario(
        n_genotypes,
        assumed[population],
        actual[population],
        kappas,
        linkage,
        patterns,
        is_of_classes,
    )
