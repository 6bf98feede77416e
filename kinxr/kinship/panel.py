"""A cohort joined to a model: what every task that scores pairs is given."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from dask.tokenize import tokenize

from kinxr.blocks.reader import BlockReader
from kinxr.blocks.run import as_node, opaque
from kinxr.blocks.tiling import slices_along_chunks
from kinxr.kernels.calls import encode_states
from kinxr.kernels.genotypes import count_genotypes
from kinxr.kernels.jit import read_only
from kinxr.kernels.lookup import table_starts
from kinxr.kernels.ratio_tables import log_ratio_tables
from kinxr.labels import count_alleles, match_alleles, positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.models.contigs import autosomal_loci
from kinxr.models.depth import FEWEST_SAMPLES, Outcomes, equivalent_calls, lazy_classes
from kinxr.models.disequilibrium import INDEPENDENT, lazy_pruning, report_pruning
from kinxr.models.evidence import (
    Weigher,
    describe_evidence,
    diploid_loci,
    evidence_names,
    is_uncertain,
)
from kinxr.models.evidence_fits import lazy_weigher, likelihoods_for
from kinxr.models.frequencies import allele_labels, sample_populations
from kinxr.models.maps import gaps_between, map_order, require_real_map
from kinxr.models.pedigree import SharingChain
from kinxr.models.ratios import Ratio, terms_of
from kinxr.models.relationships import kappa_by_locus, required_chain
from kinxr.models.tables import gather_cells, lazy_pair_probability
from kinxr.rates.sums import Walk
from kinxr.schema import contig_names, read_small, read_text

BLOCK_LOCI = 1024
_UNCERTAIN_BLOCK_LOCI = 512
_MAP = ["variant_contig", "variant_cm"]


@dataclass(frozen=True)
class Join:
    """How a cohort's loci, alleles and samples line up with a model's. It needs no computing."""

    cohort: xr.Dataset
    model: xr.Dataset
    loci: np.ndarray
    """The cohort's positions of the loci that are used."""
    model_loci: np.ndarray
    allele_map: np.ndarray
    """For each allele of the cohort at those loci, the model's index, or -1."""
    population: np.ndarray
    """Each sample's population in the model, or -1."""
    linked: bool = False
    """Whether pairs are scored by the linked likelihood. The loci are then in map order."""

    @classmethod
    def of(cls, cohort: xr.Dataset, model: xr.Dataset, linked: bool = False) -> "Join":
        ids, known = read_text(cohort, "variant_id"), read_text(model, "variant_id")
        found = positions(ids, known)
        loci = np.flatnonzero(found >= 0)
        if not len(loci):
            raise KinxrError(
                f"The cohort and the model have no locus in common. The cohort has {some(ids, 3)}; "
                f"the model has {some(known, 3)}."
            )
        loci = diploid_loci(cohort, loci)
        if not model.attrs.get("keep_sex_chromosomes"):
            loci = autosomal_loci(contig_names(cohort), loci)
        if linked:
            require_real_map(model)
            loci = loci[map_order(model[_MAP].isel(variants=found[loci]))[0]]
        target = read_text(model, "variant_allele")[found[loci]]
        labels = allele_labels(cohort, target.shape[1])[loci]
        allele_map = match_alleles(labels, target)
        if (allele_map < 0).all():
            own, other = (some(row[row != ""]) for row in (labels[0], target[0]))
            raise KinxrError(
                f"The cohort and the model have no allele in common. At {ids[loci[0]]} the cohort "
                f"has {own}; the model has {other}."
            )
        return cls(
            cohort, model, loci, found[loci], allele_map, _populations(cohort, model), linked
        )

    @functools.cached_property
    def n_genotypes(self) -> np.ndarray:
        return count_genotypes(
            count_alleles(read_text(self.model, "variant_allele"))[self.model_loci]
        )

    @functools.cached_property
    def calls(self) -> BlockReader:
        return BlockReader(self.cohort[evidence_names(self.cohort)[0]].data)

    @functools.cached_property
    def block_loci(self) -> int:
        usual = _UNCERTAIN_BLOCK_LOCI if is_uncertain(self.cohort) else BLOCK_LOCI
        return dask.config.get("kinxr.block_loci", usual)

    @property
    def block_bytes(self) -> int:
        """Roughly the memory that one sample takes in a block of loci."""
        per_call = 5 if not is_uncertain(self.cohort) else 16 * self.calls.shape[2]
        return per_call * min(self.block_loci, len(self.loci))

    @property
    def shared_bytes(self) -> int:
        """Roughly the memory that a panel takes in each process."""
        cells = int((self.n_genotypes**2).sum()) * self.model.sizes.get("populations", 1)
        return 24 * cells + (1200 if is_uncertain(self.cohort) else 300) * len(self.loci)

    @property
    def attrs(self) -> dict[str, Any]:
        """What a result records of how its pairs were scored."""
        return {"evidence": describe_evidence(self.cohort), "linked": int(self.linked)}

    def lazy_panel(self, ratios: Sequence[Ratio], *, for_rates: bool = False) -> Delayed:
        """The ``Panel`` for some tests, as one node that all tasks depend on.

        Error rates need its ``outcomes``, which for likelihoods take a pass over the cohort.
        """
        weigher = classes = None
        if is_uncertain(self.cohort):
            source = likelihoods_for(self.cohort, self.loci, self.model, self.model_loci)
            weigher = lazy_weigher(self.cohort, source, self.model, self.model_loci)
            if for_rates:
                n_groups = self.model.sizes.get("populations", 1)
                classes = lazy_classes(source, weigher, self.population, n_groups)
        names = sorted({name for term in terms_of(ratios) for name in term})
        plan = Plan(
            self.calls, self.loci, self.model_loci, self.n_genotypes, self.allele_map,
            list(ratios), self.block_loci, self.population,
            {name: required_chain(self.model, name) for name in names if self.linked},
            [read_small(self.model[name])[self.model_loci] for name in _MAP if self.linked],
        )  # fmt: skip
        return dask.delayed(Panel)(
            opaque(plan),
            lazy_pair_probability(self.model, self.model_loci),
            {name: as_node(kappa_by_locus(self.model, name)) for name in names},
            self._independent_loci(),
            weigher,
            classes,
        )

    def _independent_loci(self) -> Any:
        """A lazy mask of the model's loci that are used, or None for all."""
        if not self.linked or not self.model.attrs.get("prune", 1):
            return None
        if INDEPENDENT in self.model:
            return as_node(self.model[INDEPENDENT].data)
        found = np.full(self.model.sizes["variants"], -1)
        found[self.model_loci] = self.loci
        return lazy_pruning(self.cohort, self.model, found, self.population)["kept"]


def _populations(cohort: xr.Dataset, model: xr.Dataset) -> np.ndarray:
    found = sample_populations(cohort, model)
    if (blank := read_text(cohort, "sample_id")[found < 0]).size:
        column = model.attrs["population"]
        notice(f"Left out {counted(len(blank), 'sample')} with no {column}: {some(blank)}.")
    return found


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
        """Every so many loci of an unlinked panel of calls."""
        plan, own = self._plan, slice(None, None, step)
        cells = self.first_cells[:-1][own], self.n_genotypes[own] ** 2
        fields = {name: getattr(plan, name)[own] for name in ("loci", "n_genotypes", "allele_map")}
        plan = replace(plan, model_loci=np.arange(len(self.loci))[own], **fields)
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

    def token(self) -> str:
        """Changes with anything here that decides a score, bar the calls themselves."""
        tables = (self.pair_probability, self.kappas, self._allele_maps)
        tables += (self.morgans, self.weigher and self.weigher.prior)  # type: ignore[assignment]
        return tokenize(*tables, self.loci, self.calls.shape, list(map(str, self.ratios)))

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
