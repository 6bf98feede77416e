"""Everything that decides how Λ is distributed in one population."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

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
from kinxr.messages import notice, some
from kinxr.models.errors import Error
from kinxr.models.maps import map_order
from kinxr.models.missingness import Patterns, pair_patterns
from kinxr.models.pedigree import SharingChain
from kinxr.models.relationships import kappa_by_locus, sharing_chain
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

    @functools.cached_property
    def called(self) -> np.ndarray:
        return np.ascontiguousarray(self.patterns.called[:, self.linkage.order])

    @property
    def log_weights(self) -> np.ndarray:
        """The log of the share of pairs that have each pattern."""
        return np.log(self.patterns.weights / self.patterns.weights.sum())

    def sum_under(
        self, truth: str, terms: Sequence[tuple[str, str]], linked: bool = True
    ) -> tuple[LocusSum, np.ndarray]:
        """The first term's sum for true pairs of a relationship, and every term's scores."""
        order = self.linkage.order
        kappas = np.array([[self.kappas[name][order] for name in term] for term in terms])
        assumed, actual = read_only(self.assumed), read_only(self.actual)
        first_cells = table_starts(self.n_genotypes)[order]
        starts, scores, chances = list_outcomes(
            assumed, actual, first_cells, self.n_genotypes[order], kappas
        )
        if linked and truth in self.linkage.chains:
            walk = Walk.along(self.linkage.chains[truth], self.linkage.morgans)
        else:
            walk = Walk.independent(len(order))
            chances = mix_chances(starts, chances, self.kappas[truth][order])
        return LocusSum(starts, scores[0], chances, walk, self.called), scores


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
    n_genotypes = count_genotypes(count_alleles(read_text(model, "variant_allele")))
    actual = assumed = lazy_pair_probability(model, loci)
    if true_error is not None:
        actual = lazy_pair_probability(with_tables(model, true_error), loci)
    kappas = {name: as_node(kappa_by_locus(model, name)) for name in names}
    patterns = None
    if missing and "pattern_called" in model:
        called = model["pattern_called"].transpose(..., "patterns", "variants")
        patterns = (as_node(called.data), as_node(model["pattern_samples"].data))
    shared = dask.delayed(tuple)(
        [opaque(n_genotypes), assumed, actual, kappas, opaque(linkage), patterns]
    )
    n_populations = model.sizes.get("populations", 1)
    return [dask.delayed(_scenario)(shared, number) for number in range(n_populations)]


def _scenario(shared: tuple, population: int) -> Scenario:
    n_genotypes, assumed, actual, kappas, linkage, sample_patterns = shared
    patterns = Patterns.complete(len(n_genotypes))
    if sample_patterns is not None:
        called, weights = sample_patterns
        if weights.ndim == 2:
            called, weights = called[population], weights[population]
        patterns = pair_patterns([(Patterns(called[weights > 0], weights[weights > 0]), None)])
    return Scenario(n_genotypes, assumed[population], actual[population], kappas, linkage, patterns)
