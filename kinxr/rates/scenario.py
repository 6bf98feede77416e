"""Everything that decides how Λ is distributed in one population."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kinxr.kernels.genotypes import table_starts
from kinxr.kernels.jit import read_only
from kinxr.kernels.outcomes import list_outcomes
from kinxr.models.missingness import Patterns
from kinxr.rates.linkage import Linkage
from kinxr.rates.sums import LocusSum, Walk


class Summable(Protocol):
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
