"""A cohort joined to a model: what every task that scores pairs is given."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from dask.tokenize import tokenize

from kinxr.blocks.reader import BlockReader
from kinxr.blocks.run import as_node, opaque
from kinxr.blocks.tiling import split_along_chunks
from kinxr.kernels.calls import encode_states
from kinxr.kernels.genotypes import count_genotypes
from kinxr.kernels.jit import read_only
from kinxr.kernels.lookup import table_starts
from kinxr.kernels.ratio_tables import log_ratio_tables
from kinxr.labels import count_alleles, match_alleles, positions
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.models.contigs import autosomal_loci
from kinxr.models.frequencies import allele_labels, match_populations
from kinxr.models.ratios import Ratio, terms_of
from kinxr.models.relationships import kappa_by_locus
from kinxr.models.tables import lazy_pair_probability
from kinxr.schema import contig_names, diploid_calls, read_text, sample_groups

BLOCK_LOCI = 1024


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

    @classmethod
    def of(cls, cohort: xr.Dataset, model: xr.Dataset) -> "Join":
        ids, known = read_text(cohort, "variant_id"), read_text(model, "variant_id")
        diploid_calls(cohort)
        found = positions(ids, known)
        loci = np.flatnonzero(found >= 0)
        if not len(loci):
            raise KinxrError(
                f"The cohort and the model have no locus in common. The cohort has {some(ids, 3)}; "
                f"the model has {some(known, 3)}."
            )
        if not model.attrs.get("keep_sex_chromosomes"):
            loci = autosomal_loci(contig_names(cohort), loci)
        target = read_text(model, "variant_allele")[found[loci]]
        labels = allele_labels(cohort, target.shape[1])[loci]
        allele_map = match_alleles(labels, target)
        if (allele_map < 0).all():
            own, other = (some(row[row != ""]) for row in (labels[0], target[0]))
            raise KinxrError(
                f"The cohort and the model have no allele in common. At {ids[loci[0]]} the cohort "
                f"has {own}; the model has {other}."
            )
        return cls(cohort, model, loci, found[loci], allele_map, _populations(cohort, model))

    @functools.cached_property
    def n_genotypes(self) -> np.ndarray:
        return count_genotypes(
            count_alleles(read_text(self.model, "variant_allele"))[self.model_loci]
        )

    @functools.cached_property
    def calls(self) -> BlockReader:
        return BlockReader(self.cohort["call_genotype"].data)

    @property
    def shared_bytes(self) -> int:
        """Roughly the memory that a panel takes in each process."""
        cells = int((self.n_genotypes**2).sum()) * self.model.sizes.get("populations", 1)
        return 24 * cells + 300 * len(self.loci)

    def lazy_panel(self, ratios: Sequence[Ratio]) -> Delayed:
        """The ``Panel`` for some tests, as one node that all tasks depend on."""
        limit = dask.config.get("kinxr.block_loci", BLOCK_LOCI)
        runs = split_along_chunks(self.loci, self.calls.chunks[0], limit)
        edges = np.cumsum([0, *map(len, runs)]).tolist()
        blocks = [slice(*ends) for ends in itertools.pairwise(edges)]
        names = sorted({name for term in terms_of(ratios) for name in term})
        kappas = [kappa_by_locus(self.model, name) for name in names]
        fixed = (self.calls, self.loci, self.n_genotypes, self.allele_map, blocks, list(ratios))
        return dask.delayed(_assemble)(
            opaque((fixed, names, self.model_loci)),
            lazy_pair_probability(self.model, self.model_loci),
            list(map(as_node, kappas)),
        )


def _populations(cohort: xr.Dataset, model: xr.Dataset) -> np.ndarray:
    if "populations" not in model.dims:
        return np.zeros(cohort.sizes["samples"], dtype=int)
    column = model.attrs["population"]
    found = match_populations(sample_groups(cohort, column), read_text(model, "populations"))
    if (blank := read_text(cohort, "sample_id")[found < 0]).size:
        notice(f"Left out {counted(len(blank), 'sample')} with no {column}: {some(blank)}.")
    return found


def _assemble(plan: tuple, pair_probability: np.ndarray, kappas: list[np.ndarray]) -> "Panel":
    fixed, names, model_loci = plan
    by_name = {name: kappa[model_loci] for name, kappa in zip(names, kappas, strict=True)}
    return Panel(pair_probability, by_name, *fixed)


class Panel:
    """The calls of a cohort and the tables to score them, served in blocks of loci."""

    def __init__(
        self,
        pair_probability: np.ndarray,
        kappas: dict[str, np.ndarray],
        calls: BlockReader,
        loci: np.ndarray,
        n_genotypes: np.ndarray,
        allele_map: np.ndarray,
        blocks: list[slice],
        ratios: list[Ratio],
    ) -> None:
        self.calls, self.loci, self.blocks, self.ratios = calls, loci, blocks, ratios
        self.n_genotypes = n_genotypes
        self.pair_probability = pair_probability
        self.kappas = kappas
        self.first_cells = np.append(table_starts(n_genotypes), (n_genotypes**2).sum())
        self._allele_maps = [self._usable(allele_map, table) for table in pair_probability]
        self.ranges = [self._ranges(population) for population in range(len(pair_probability))]
        """For each population, what a scan must know of the first test's tables."""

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
        return self.encode(population, block, self.read(block, samples))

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
