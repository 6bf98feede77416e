"""A cohort joined to a model: what every task that scores pairs is given."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kinxr.execution.reader import BlockReader
from kinxr.execution.tiling import slices_along_chunks
from kinxr.kernels.calls import encode_states
from kinxr.kernels.genotypes import genotype_alleles, table_starts
from kinxr.kernels.jit import read_only
from kinxr.kernels.ratio_tables import log_ratio_tables
from kinxr.messages import KinxrError
from kinxr.models.depth import FEWEST_SAMPLES, Outcomes, equivalent_calls
from kinxr.models.disequilibrium import report_pruning
from kinxr.models.maps import gaps_between
from kinxr.models.pedigree import SharingChain
from kinxr.models.ratios import Ratio
from kinxr.models.tables import gather_cells
from kinxr.models.weigher import Weigher
from kinxr.rates.sums import Walk
from kinxr.schema import MAX_ALLELES

STATE_ALLELES = np.vstack([[-1, -1], np.column_stack(genotype_alleles(MAX_ALLELES))]).astype(
    np.int8
)


@dataclass(frozen=True)
class Plan:
    """The parts of a panel that need no computing."""

    calls: BlockReader
    loci: np.ndarray
    model_loci: np.ndarray
    n_genotypes: np.ndarray
    allele_map: np.ndarray
    ratios: list[Ratio]
    block_loci: int
    population: np.ndarray
    chains: dict[str, SharingChain]
    places: list[np.ndarray]
    """Each locus's contig and cM. These and the chains are empty unless the panel is linked."""


class Panel:
    """The calls of a cohort and the tables to score them, served in blocks of loci."""

    spreads: dict[int, Any] | None = None
    """Each population's observed ``Spread``, where tail probabilities are to follow it."""

    def __init__(
        self,
        plan: Plan,
        pair_probability: np.ndarray,
        kappas: dict[str, np.ndarray],
        independent: np.ndarray | None,
        weigher: Weigher | None,
        classes: np.ndarray | None,
    ) -> None:
        self._plan = plan
        self.used = np.arange(len(plan.loci))
        """The positions, among the loci of the join, of those that pruning left."""
        if independent is not None:
            self.used = np.flatnonzero(independent[plan.model_loci])
            report_pruning(len(plan.loci), len(self.used))
            cells = table_starts(plan.n_genotypes)[self.used], plan.n_genotypes[self.used] ** 2
            pair_probability = gather_cells(pair_probability, cells)
            weigher = weigher and weigher.only(self.used)
        self.weigher = weigher
        """What reads the cohort's likelihoods or posteriors, if it has any."""
        self.n_pruned = np.array(len(plan.loci) - len(self.used))
        self.calls, self.loci, self.ratios = plan.calls, plan.loci[self.used], plan.ratios
        self.n_genotypes = n_genotypes = plan.n_genotypes[self.used]
        self.pair_probability = pair_probability
        self.kappas = {name: kappa[plan.model_loci[self.used]] for name, kappa in kappas.items()}
        self.morgans: np.ndarray | None = None
        self.walks: dict[str, Walk] = {}
        """Each relationship's chain along the loci, if the panel is linked."""
        if plan.places:
            self.morgans = morgans = gaps_between(*(own[self.used] for own in plan.places))
            self.walks = {name: Walk.along(chain, morgans) for name, chain in plan.chains.items()}
        self.blocks = slices_along_chunks(self.loci, self.calls.chunks[0], plan.block_loci)
        self.outcomes = Outcomes(n_genotypes, pair_probability)
        self._sizes = np.bincount(plan.population[plan.population >= 0])
        if weigher and classes is not None:
            self.outcomes = Outcomes.of_classes(weigher.frequencies, classes[:, self.used])
        allele_map = plan.allele_map[self.used]
        self.first_cells = np.append(table_starts(n_genotypes), (n_genotypes**2).sum())
        self._allele_maps = [self._usable(allele_map, table) for table in pair_probability]
        self.ranges = [self._ranges(population) for population in range(len(pair_probability))]
        """For each population, what a scan must know of the first test's tables."""

    def thinned(self, step: int) -> "Panel":
        """Every so many of the loci of a panel of calls."""
        plan, own, used = self._plan, slice(None, None, step), self.used[::step]
        cells = self.first_cells[:-1][own], self.n_genotypes[own] ** 2
        fields = {name: getattr(plan, name)[used] for name in ("loci", "n_genotypes", "allele_map")}
        places = [values[used] for values in plan.places]
        plan = replace(plan, model_loci=np.arange(len(self.loci))[own], places=places, **fields)
        return Panel(
            plan, gather_cells(self.pair_probability, cells), self.kappas, None, None, None
        )

    def _usable(self, allele_map: np.ndarray, pair_probability: np.ndarray) -> np.ndarray:
        """An allele map without the alleles that have no frequency, and so no homozygote."""
        allele = np.maximum(allele_map, 0).astype(np.int64)
        homozygote = allele * (allele + 3) // 2
        cell = self.first_cells[:-1, None] + homozygote * (self.n_genotypes[:, None] + 1)
        return np.where(pair_probability[cell, 0] > 0, allele_map, np.int16(-1))

    def _ranges(self, population: int) -> "Ranges":
        largest, impossible = [], np.zeros((len(self.ratios[0].terms), 2), dtype=bool)
        for block in self.blocks:
            tables = self.tables(population, block, self.ratios[0].terms)
            impossible |= impossible_cells(tables).any(axis=2)
            sizes = np.abs(np.nan_to_num(tables, posinf=0, neginf=0))
            largest.append(np.maximum.reduceat(sizes, table_starts(self.n_states(block)), axis=1))
        return Ranges(np.concatenate(largest, axis=1), impossible)

    def n_states(self, block: slice) -> np.ndarray:
        return self.n_genotypes[block] + 1

    def read(self, block: slice, samples: np.ndarray) -> np.ndarray:
        """(loci, samples, 2) calls."""
        return self.calls.read(self.loci[block], samples).astype(np.int8, copy=False)

    def encode(self, population: int, block: slice, calls: np.ndarray) -> np.ndarray:
        """(loci, samples) states: 0 for a call that cannot be scored, else the genotype plus 1."""
        states = np.empty(calls.shape[:2], dtype=np.uint16)
        encode_states(read_only(calls), self._allele_maps[population][block], states)
        return states

    def unlisted_alleles(self, population: int, block: slice, calls: np.ndarray) -> np.ndarray:
        """The cohort's (locus, allele) for each allele of some calls that has no frequency."""
        lost = (self.encode(population, block, calls) == 0) & ((calls[..., 0] | calls[..., 1]) >= 0)
        loci = np.nonzero(lost)[0].repeat(2)
        alleles, known = calls[lost].ravel(), self._allele_maps[population][block]
        lacking = (alleles >= known.shape[1]) | (
            known[loci, alleles.clip(max=known.shape[1] - 1)] < 0
        )
        return np.unique(np.column_stack([self.loci[block][loci], alleles])[lacking], axis=0)

    def states(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        """The states of calls. Likelihoods give one only where they leave little doubt."""
        if self.weigher is None:
            return self.encode(population, block, self.read(block, samples))
        strips = self.weigher.strips(population, block, samples)
        return np.vstack([self.weigher.sure_states(population, strip) for strip in strips])

    def called(self, population: int, block: slice, samples: np.ndarray) -> np.ndarray:
        """(loci, samples) values that are positive where there is evidence to score."""
        if self.weigher is None:
            return self.states(population, block, samples)
        return np.vstack([own.called for own in self.weigher.strips(population, block, samples)])

    def patterns(self, population: int, samples: np.ndarray) -> np.ndarray:
        """(samples, loci): the loci at which error rates take each sample to have an outcome."""
        if self.weigher is None:
            return np.vstack([self.states(population, own, samples) > 0 for own in self.blocks]).T
        if not self.knows_outcomes(population):
            raise KinxrError(
                f"Fewer than {FEWEST_SAMPLES} samples do not show how good the evidence at each "
                "locus is, so error rates are unknown. Give --threshold, and no --screen."
            )
        return equivalent_calls(self.weigher, self.outcomes, population, samples)

    def knows_outcomes(self, population: int) -> bool:
        return self.weigher is None or bool(self._sizes[population] >= FEWEST_SAMPLES)

    def is_linked(self, ratio: Ratio) -> bool:
        """Whether linkage changes a test's Λ. For U, PO and MZ it does not."""
        names = itertools.chain(*ratio.terms) if self.walks else ()
        return any(self.walks[name].is_linked for name in names)

    def cells(self, population: int, block: slice) -> np.ndarray:
        """The (cells, 3) pair probabilities of a block."""
        return self.pair_probability[
            population, self.first_cells[block.start] : self.first_cells[block.stop]
        ]

    def tables(self, population: int, block: slice, terms: Sequence[tuple[str, str]]) -> np.ndarray:
        """For each term, the block's log ratios for every two states."""
        kappas = np.array([[self.kappas[name][block] for name in term] for term in terms])
        cells = read_only(self.cells(population, block))
        return log_ratio_tables(cells, read_only(self.n_genotypes[block]), kappas)


@dataclass(frozen=True)
class Ranges:
    largest: np.ndarray
    """(terms, loci): the size of the largest finite log ratio."""
    impossible: np.ndarray
    """(terms, 2): whether any two genotypes rule out the numerator, and the denominator."""


def impossible_cells(tables: np.ndarray) -> np.ndarray:
    """(terms, 2, cells): where the numerator is ruled out, and where the denominator is."""
    return np.stack([~(tables > -np.inf), ~(tables < np.inf)], axis=1)


def state_starts(n_genotypes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(n_genotypes + 1))
