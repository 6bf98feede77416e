"""What simulated samples are drawn from: a textbook population, or the one of a model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from kinxr.execution.reader import read_small, read_text
from kinxr.kernels.evidence.individuals import own_frequencies
from kinxr.kernels.genotypes import count_genotypes, genotype_alleles
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError
from kinxr.models.errors import ErrorModel
from kinxr.models.schema import NULL_FREQUENCY, SLOPES
from kinxr.models.settings import FREQUENCY_FLOOR
from kinxr.schema import MISSING

_CELLS = 2**20


@dataclass(frozen=True)
class Population:
    """Its loci, and some samples whose traits the simulated ones take. Textbooks have one."""

    frequencies: np.ndarray
    labels: np.ndarray
    errors: ErrorModel | tuple[np.ndarray, np.ndarray]
    """An error model, or a model's error matrices and where each begins."""
    slopes: np.ndarray
    null: np.ndarray
    ancestry: np.ndarray
    dropout: np.ndarray
    inbreeding: np.ndarray

    @classmethod
    def textbook(
        cls,
        frequencies: np.ndarray,
        labels: np.ndarray,
        errors: ErrorModel | tuple[np.ndarray, np.ndarray],
    ) -> "Population":
        slopes, null = np.zeros((*frequencies.shape, 0)), np.zeros(len(frequencies))
        return cls(frequencies, labels, errors, slopes, null, np.zeros((1, 0)), *np.zeros((2, 1)))

    @classmethod
    def of(cls, model: xr.Dataset) -> "Population":
        if "populations" in model.dims:
            raise KinxrError("Choose one population to simulate, with model.sel(populations=...).")
        frequencies = np.nan_to_num(
            read_small(model["allele_frequency"].transpose("variants", ...))
        )
        errors = (read_small(model["error_matrix"]), read_small(model["variant_first_cell"]))
        names = {"slopes": SLOPES, "null": NULL_FREQUENCY}
        names |= {name: f"sample_{name}" for name in ("ancestry", "dropout", "inbreeding")}
        found: dict[str, Any] = {
            field: read_small(model[name]) for field, name in names.items() if name in model
        }
        return replace(
            cls.textbook(frequencies, read_text(model, "variant_allele"), errors), **found
        )

    def draw(self, rng: np.random.Generator, loci: np.ndarray, like: np.ndarray) -> np.ndarray:
        """(loci, samples, 2) alleles of samples like these of its own. A null is ``MISSING``."""
        frequencies = self.frequencies[loci, :, None]
        if self.slopes.size:
            own = (self.frequencies[loci], self.slopes[loci], self.ancestry[like])
            frequencies = own_frequencies(*own, FREQUENCY_FLOOR)
        uniform = rng.random((len(loci), len(like), 2), dtype=np.float32)
        alleles = np.zeros(uniform.shape, dtype=np.int8)
        beyond = frequencies[:, ::-1].cumsum(axis=1)[:, ::-1].swapaxes(0, 1)[1:]
        for chance in beyond[beyond.any(axis=(1, 2))]:
            alleles += uniform < chance.astype(np.float32)[:, :, None]
        if self.null.any():
            alleles[rng.random(alleles.shape, np.float32) < self.null[loci, None, None]] = MISSING
        return alleles

    def inbreed(self, rng: np.random.Generator, alleles: np.ndarray, like: np.ndarray) -> None:
        """Make the second copy the first, as often as each sample's inbreeding says."""
        if self.inbreeding.any():
            is_same = rng.random(alleles.shape[:2], np.float32) < self.inbreeding[like]
            alleles[is_same, 1] = alleles[is_same, 0]

    def read(
        self, rng: np.random.Generator, alleles: np.ndarray, loci: np.ndarray, like: np.ndarray
    ) -> np.ndarray:
        """The calls that are left of some true alleles, after nulls, dropout and errors."""
        low, high = np.minimum(*alleles.T).T, np.maximum(*alleles.T).T
        calls = np.stack([np.where(low < 0, high, low), high], axis=2)
        if self.dropout.any():
            uniform = rng.random(low.shape, np.float32)
            for kept, limit in ((1, self.dropout[like] / 2), (0, self.dropout[like])):
                calls[uniform < limit, 1 - kept] = calls[uniform < limit, kept]
        for first in range(0, len(loci), step := _CELLS // self.frequencies.shape[1] ** 4 + 1):
            rows = slice(first, first + step)
            for own, errors in zip(calls[rows], self._error_matrices(loci[rows]), strict=True):
                _add_errors(rng, own, *errors)
        calls[high < 0] = MISSING
        return calls

    def _error_matrices(self, loci: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each locus's alleles that have a frequency, and the matrix among their genotypes."""
        kinds, kind_of = np.unique(self.frequencies[loci] > 0, axis=0, return_inverse=True)
        found: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for number, slots in enumerate(map(np.flatnonzero, kinds)):
            own = loci[kind_of == number]
            if not len(slots):
                matrices = np.empty((len(own), 0, 0))
            elif isinstance(self.errors, ErrorModel):
                places = np.ix_(own, slots)
                matrices = self.errors.matrices(self.labels[places], self.frequencies[places])
            else:
                cells, starts = self.errors
                low, high = (slots[side] for side in genotype_alleles(len(slots)))
                genotypes = high * (high + 1) // 2 + low
                sizes = count_genotypes(count_alleles(self.labels[own]))[:, None, None]
                matrices = cells[starts[own, None, None] + genotypes[:, None] * sizes + genotypes]
            found |= {locus: (slots, matrix) for locus, matrix in zip(own, matrices, strict=True)}
        return [found[locus] for locus in loci]


def _add_errors(
    rng: np.random.Generator, calls: np.ndarray, slots: np.ndarray, matrix: np.ndarray
) -> None:
    if not len(slots):
        calls[:] = MISSING
        return
    # Only the calls that fall under the locus's highest error rate need a closer look.
    worst = min(1 - matrix.diagonal().min(), 1.0)
    if not (n_chosen := rng.binomial(len(calls), max(worst, 0))):
        return
    chosen = rng.choice(len(calls), n_chosen, replace=False)
    low, high = np.searchsorted(slots, calls[chosen]).T
    true = high * (high + 1) // 2 + low
    wrong = (matrix * (1 - np.eye(len(matrix))))[true].cumsum(axis=1)
    read = (wrong <= worst * rng.random((len(chosen), 1))).sum(axis=1)
    read = np.where(read < len(matrix), read, true)
    calls[chosen] = slots[np.column_stack(genotype_alleles(len(slots)))[read]]
