"""Reading a cohort's likelihoods and posteriors as evidence about a model's diploid genotypes."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from kinxr.cohorts.evidence import KINDS, evidence_names
from kinxr.execution.reader import BlockReader
from kinxr.execution.small import read_text
from kinxr.execution.tiling import slices_along_chunks
from kinxr.kernels.genotypes import SUM_TOLERANCE, count_genotypes, genotype_alleles
from kinxr.kernels.jit import read_only
from kinxr.kernels.likelihoods import FLAT, SET_ASIDE, gather_likelihoods
from kinxr.labels import count_alleles, match_alleles
from kinxr.messages import KinxrError
from kinxr.schema import CALLS, POSTERIORS

STRIP_LOCI = 32
"""The loci handled at once: few enough to stay in a cache, and one word of ``pack_called``."""


class Strip(NamedTuple):
    """A few loci of some samples, as ``kernels.likelihoods`` describes them."""

    loci: slice
    values: np.ndarray
    called: np.ndarray
    set_aside: np.ndarray


@dataclass(frozen=True)
class Likelihoods:
    """The evidence at some loci of a cohort, with genotypes numbered as a model numbers them."""

    readers: dict[str, BlockReader]
    loci: np.ndarray
    ids: np.ndarray
    n_alleles: np.ndarray
    """The model's number at each locus."""
    genotype_map: np.ndarray
    """For each state of the cohort, the model's genotype, or -1."""
    n_listed: np.ndarray
    """The cohort's number of genotypes at each locus."""

    @classmethod
    def of(
        cls, cohort: xr.Dataset, loci: np.ndarray, labels: np.ndarray, target: np.ndarray
    ) -> "Likelihoods":
        """``labels`` are the cohort's alleles at these loci, and ``target`` the model's."""
        allele_map, n_alleles = match_alleles(labels, target), count_alleles(target)
        n_listed = count_genotypes(count_alleles(labels))
        sides = [allele_map[:, own].astype(np.int32) for own in genotype_alleles(labels.shape[1])]
        low, high = np.minimum(*sides), np.maximum(*sides)
        genotype_map = np.where(low >= 0, high * (high + 1) // 2 + low, -1)
        readers = {name: BlockReader(cohort[name].data) for name in evidence_names(cohort)}
        ids = read_text(cohort, "variant_id")[loci]
        return cls(readers, loci, ids, n_alleles, np.ascontiguousarray(genotype_map), n_listed)

    @property
    def reader(self) -> BlockReader:
        return next(iter(self.readers.values()))

    def blocks(self, limit: int) -> list[slice]:
        return slices_along_chunks(self.loci, self.reader.chunks[0], limit)

    def only(self, places: np.ndarray) -> "Likelihoods":
        along = ("loci", "ids", "n_alleles", "genotype_map", "n_listed")
        return replace(self, **{name: getattr(self, name)[places] for name in along})

    def strips(
        self, block: slice, samples: np.ndarray, prior: np.ndarray | None
    ) -> Iterator[Strip]:
        """A block's likelihoods. ``prior`` is the (loci, genotypes) one inside any posteriors."""
        return self.in_strips(block, self._merged(block, samples, prior))

    def in_strips(self, block: slice, values: np.ndarray) -> Iterator[Strip]:
        for first in range(0, len(values), STRIP_LOCI):
            own = values[first : first + STRIP_LOCI]
            loci = slice(block.start + first, block.start + first + len(own))
            out = np.empty((len(own), count_genotypes(self.n_alleles[loci]).max(), own.shape[1]))
            called, set_aside = np.empty(own.shape[:2], np.uint16), np.zeros(len(SET_ASIDE), int)
            maps = (read_only(self.genotype_map[loci]), read_only(self.n_listed[loci]))
            gather_likelihoods(read_only(own), *maps, out, called, set_aside)
            yield Strip(loci, out, called, set_aside)

    def read(self, name: str, block: slice, samples: np.ndarray) -> np.ndarray:
        """One variable as (loci, samples, states) values, with NaN where it has none."""
        values, width = (
            self.readers[name].read(self.loci[block], samples),
            self.genotype_map.shape[1],
        )
        if name == CALLS:
            low, high = np.minimum(*values.T).T, np.maximum(*values.T).T.astype(np.int16)
            state = np.where(low >= 0, high * (high + 1) // 2 + low, -1)
            return (state[..., None] == np.arange(width)).astype(np.float32)
        with np.errstate(invalid="ignore"):  # VCF Zarr's missing value is a signalling NaN
            values = values.astype(np.result_type(values, np.float32), copy=False)
            self._check(name, block, values)
        if (lacking := width - values.shape[2]) > 0:
            return np.pad(values, [(0, 0), (0, 0), (0, lacking)], constant_values=np.nan)
        return values

    def _check(self, name: str, block: slice, values: np.ndarray) -> None:
        faulty, cause = (values < 0).reshape(len(values), -1).any(axis=1), "are negative"
        if name == POSTERIORS and not faulty.any():
            totals = np.fmax(values, 0) @ np.ones(values.shape[2], values.dtype)
            faulty = ((totals > 0) & (np.abs(totals - 1) > SUM_TOLERANCE)).any(axis=1)
            cause = "do not sum to 1"
        if faulty.any():
            raise KinxrError(
                f"Some {KINDS[name]} of {self.ids[block][faulty][0]} {cause}. If they are of "
                "another kind or are logs, open the file with --evidence or --scale."
            )

    def _merged(self, block: slice, samples: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        first, *others = self.readers
        values = self._as_likelihoods(first, block, samples, prior)
        for name in others:
            gaps = ~(highest_state(values) > 0)
            if not gaps.any():
                break
            extra = self._as_likelihoods(name, block, samples, prior)
            values = values.copy()
            values[gaps, : extra.shape[2]] = extra[gaps, : values.shape[2]]
        return values

    def _as_likelihoods(
        self, name: str, block: slice, samples: np.ndarray, prior: np.ndarray | None
    ) -> np.ndarray:
        values = self.read(name, block, samples)
        if name != POSTERIORS or prior is None:
            return values
        genotypes = self.genotype_map[block]
        own = np.take_along_axis(prior[block], np.maximum(genotypes, 0), axis=1)
        own = np.where(genotypes >= 0, np.where(own > 1e-30, own, np.inf), 1).astype(values.dtype)
        with np.errstate(invalid="ignore"):
            divided = values[:, :, : own.shape[1]] / own[:, None]
        divided[is_flat(values)] = 1  # callers write equal posteriors for no data
        return divided


def highest_state(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return functools.reduce(np.fmax, np.moveaxis(values, 2, 0))  # NumPy's own way is slow


def is_flat(values: np.ndarray) -> np.ndarray:
    highest = highest_state(values)
    return (-highest_state(-values) >= highest * (1 - FLAT)) & (highest > 0) & (highest < 0.5)
