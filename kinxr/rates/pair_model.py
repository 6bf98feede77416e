"""Everything that decides how Λ is distributed in one population: loci, map and missing calls."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import xarray as xr

from kinxr.kernels.genotypes import table_starts
from kinxr.kernels.jit import read_only
from kinxr.kernels.rates.outcomes import list_outcomes
from kinxr.messages import notice, some
from kinxr.models.maps import map_order, require_real_map
from kinxr.models.missingness import Ancestries, Patterns, pair_patterns, thinned
from kinxr.models.pedigree import SharingChain
from kinxr.models.ratios import Ratio
from kinxr.models.relationships import required_chain, sharing_chain
from kinxr.rates.distribution import IBDChain, LogLRDistribution
from kinxr.rates.empirical_null import THEORY, EmpiricalNull, with_sharing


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


class Summable(Protocol):
    """What gives Λ as a sum: a ``PairModel`` over loci, or ``SimulatedChromosomes``."""

    @property
    def log_weights(self) -> np.ndarray: ...

    def for_truth(self, *names: str, test: Ratio | None = None) -> "Summable": ...

    def sum_under(
        self, truth: str, terms: Sequence[tuple[str, str]], linked: bool = True
    ) -> tuple[LogLRDistribution, np.ndarray]: ...


@dataclass(frozen=True)
class PairModel:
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
    strangers: Ancestries | None = None
    null: EmpiricalNull = THEORY
    """It takes effect in ``for_truth``."""
    weight: float = 1.0
    """How many times each locus's score counts."""

    def for_truth(self, *names: str, test: Ratio | None = None) -> "PairModel":
        """As pairs of these relationships really arise, by the empirical null."""
        unrelated, patterns = set(names) == {"U"}, self.patterns
        if unrelated and self.strangers:
            groups, overlap = self.strangers
            if test:
                kappa = test.numerator.most_distant(self.kappas)
                overlap = overlap.for_test(self.n_genotypes, self.assumed, kappa)
            patterns = pair_patterns(groups, overlap)
        own = replace(self, patterns=patterns, strangers=None, null=THEORY)
        own = replace(own, actual=with_sharing(self.actual, self.null.sharing(unrelated)))
        # Pruning leaves each locus fewer neighbours.
        scale = self.null.on_share(len(self.linkage.order) / len(self.n_genotypes)).scale
        return own if scale == 1 else own._in_groups_of(scale**2)

    def _in_groups_of(self, size: float) -> "PairModel":
        """The same information in fewer loci, which are taken evenly from poor to rich."""
        unshared, shared, _ = self.assumed.T
        parts = np.divide(shared**2, unshared, out=np.zeros_like(shared), where=unshared > 0)
        information = np.add.reduceat(parts, table_starts(self.n_genotypes)).round(9)
        order = self.linkage.order[np.argsort(information[self.linkage.order], kind="stable")]
        called, weights = np.zeros_like(self.patterns.called), self.patterns.weights
        called[:, order] = thinned(self.patterns.called[:, order], 1 / size)
        before, after = (weights @ own.sum(axis=1) for own in (self.called, called))
        return replace(self, patterns=Patterns(called, weights), weight=before / max(after, 1e-9))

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
        starts, scores, chances = list_outcomes(
            *cells, first_cells, self.n_genotypes[order], kappas
        )
        return starts, scores * self.weight, chances

    def sum_under(
        self, truth: str, terms: Sequence[tuple[str, str]], linked: bool = True
    ) -> tuple[LogLRDistribution, np.ndarray]:
        """The first term's sum for true pairs of a relationship, and every term's scores."""
        order = self.linkage.order
        kappas = np.array([[self.kappas[name][order] for name in term] for term in terms])
        starts, scores, chances = self.outcomes(kappas)
        if linked and truth in self.linkage.chains:
            chain = IBDChain.along(self.linkage.chains[truth], self.linkage.morgans)
        else:
            chain = IBDChain.independent(len(order))
            chances = mix_chances(starts, chances, self.kappas[truth][order])
        return LogLRDistribution(
            starts, scores[0], chances, chain, self.called, is_of_classes=self.is_of_classes
        ), scores


def mix_chances(starts: np.ndarray, chances: np.ndarray, kappa: np.ndarray) -> np.ndarray:
    """(outcomes, 1) chances at independent loci, from those given 0, 1 and 2 shared copies."""
    sizes = np.diff(starts)
    return sum(chances[:, [n]] * np.repeat(kappa[:, [n]], sizes, axis=0) for n in range(3))  # type: ignore[return-value]
