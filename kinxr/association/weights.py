"""The weights q = P(state | evidence, covariates), from whatever evidence a cohort holds."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import dask
import numpy as np
import xarray as xr

from kinxr.association.single_values import copy_number_weights, dosage_weights, survey_copy_numbers
from kinxr.cohorts.consistency import GenotypeClasses
from kinxr.cohorts.evidence import is_copy_number
from kinxr.cohorts.filters import passing_variants
from kinxr.cohorts.genotype_order import genotype_index, widened
from kinxr.cohorts.special_alleles import alternative_alleles
from kinxr.execution.budget import task_memory
from kinxr.execution.reader import BlockReader
from kinxr.execution.small import read_text
from kinxr.execution.tiling import split_along_chunks
from kinxr.kernels.genotypes import count_genotypes, genotype_alleles, hardy_weinberg
from kinxr.kernels.state_weights import condition, normalise_block
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError
from kinxr.models.stated_prior import read_stated_prior
from kinxr.schema import (
    ABSENT,
    CALLS,
    COPY_NUMBER_QUALITY,
    COPY_NUMBERS,
    DOSAGES,
    GENOTYPE_PRIOR,
    LIKELIHOODS,
    MISSING,
    POSTERIORS,
)

PRIORS = {"covariates": "prior given covariates", "constant": "one prior", "flat": "flat prior"}

_VARIABLES = (LIKELIHOODS, POSTERIORS, DOSAGES, COPY_NUMBERS, CALLS)
_LIKELIHOODS, _POSTERIORS, _DOSAGES, _COPY_NUMBERS, _CALLS, _COPY_DOSAGES = range(6)
_BLOCK_BYTES = 2**25
_MOST_VARIANTS_PER_BLOCK = 2048
_STRIP_BYTES = 2**21


class RawBlock(NamedTuple):
    """Some variants' evidence, as (variants, samples, states), and the kind of each."""

    variants: np.ndarray
    values: np.ndarray
    kinds: np.ndarray
    priors: np.ndarray
    """(variants, states): the prior inside any posteriors, if that is to be replaced."""


class Strip(NamedTuple):
    """The weights of as many variants as fit in a processor's cache."""

    rows: slice
    """Where they stand in their block."""
    weights: np.ndarray
    """(variants, states, samples). State g is g copies."""
    called: np.ndarray
    """(variants, samples): the ploidy plus 1, or 0 for a missing call."""
    settled: np.ndarray
    """Whether each variant's prior converged."""
    are_dosages: bool
    """Whether only the weights' means are known, so that only those may be tested."""


class Evidence:
    """Reads a cohort in blocks of variants.

    Each variant uses the first that it has of likelihoods, posteriors, dosages, copy numbers and
    calls.
    """

    def __init__(self, cohort: xr.Dataset, prior: str | None, stated_prior: Any) -> None:
        self._readers = {
            kind: BlockReader(cohort[name].data)
            for kind, name in enumerate(_VARIABLES)
            if name in cohort
        }
        if stated_prior is not None:
            if _POSTERIORS not in self._readers:
                raise KinxrError("A stated prior is one inside posteriors, and there are none.")
        elif _POSTERIORS in self._readers:
            stated_prior = cohort.get(GENOTYPE_PRIOR)
        self._replaces_prior, self._stated = stated_prior is not None, None
        if self._replaces_prior:
            self._stated = read_stated_prior(cohort, stated_prior)
        elif prior and _POSTERIORS in self._readers and _LIKELIHOODS not in self._readers:
            raise KinxrError(
                "These are posteriors, which hold a prior already. To replace it, say what it "
                "was with --stated-prior."
            )
        self._prior = prior or "covariates"
        self._variant_ids = read_text(cohort, "variant_id")
        self._sample_ids = read_text(cohort, "sample_id")
        self._copy_number = is_copy_number(cohort)
        self.n_states = max(cohort.sizes.get("genotypes", 2), cohort.sizes.get("ploidy", 1) + 1)
        self._quality, self._fractional = None, np.zeros(cohort.sizes["variants"], dtype=bool)
        if _COPY_NUMBERS in self._readers:
            n_states, self._fractional = survey_copy_numbers(
                self._readers[_COPY_NUMBERS], self._variant_ids
            )
            self.n_states = max(self.n_states, n_states)
            if COPY_NUMBER_QUALITY in cohort:
                self._quality = BlockReader(cohort[COPY_NUMBER_QUALITY].data)
        self.variants = passing_variants(cohort)
        """Those that are analysed."""
        self._classes, self._unchecked = GenotypeClasses.of(cohort, self.variants), True
        self._n_alleles = np.full(cohort.sizes["variants"], 2)
        self._counted = np.broadcast_to([False, True], (cohort.sizes["variants"], 2))
        if "variant_allele" in cohort:
            self._counted = alternative_alleles(labels := read_text(cohort, "variant_allele"))
            listed = count_alleles(labels)
            in_vcf_order = ~self._copy_number & (count_genotypes(listed) <= self.n_states)
            self._n_alleles[in_vcf_order] = listed[in_vcf_order]

    def blocks(self) -> list[np.ndarray]:
        """Runs of variants that one task can hold."""
        reader = next(iter(self._readers.values()))
        per_variant = len(self._sample_ids) * self.n_states * max(reader.dtype.itemsize, 4)
        room = task_memory(3 * _BLOCK_BYTES + reader.chunk_bytes) - reader.chunk_bytes
        limit = min(max(room // 3 // per_variant, 1), _MOST_VARIANTS_PER_BLOCK)
        limit = dask.config.get("kinxr.block_loci", limit)
        return split_along_chunks(self.variants, reader.chunks[0], limit)

    def describe(self, kinds: np.ndarray) -> np.ndarray:
        """Where the weights came from, for each of some kinds of evidence."""
        prior = PRIORS[self._prior]
        replaced = f"with prior replaced by {prior}" if self._replaces_prior else "as supplied"
        labels = [f"likelihoods with {prior}", f"posteriors {replaced}"]
        labels += ["dosages, tested as dosages", "copy numbers", "calls"]
        labels += ["fractional copy numbers, tested as dosages"]
        return np.array(labels, dtype=object)[kinds]

    def copy_numbers(self, block: RawBlock) -> np.ndarray:
        """Which variants' states are copy-number totals."""
        flagged = self._copy_number[block.variants] & (block.kinds <= _POSTERIORS)
        return flagged | np.isin(block.kinds, [_COPY_NUMBERS, _COPY_DOSAGES])

    def are_dosages(self, block: RawBlock) -> np.ndarray:
        return np.isin(block.kinds, [_DOSAGES, _COPY_DOSAGES])

    def read(self, variants: np.ndarray, samples: np.ndarray) -> RawBlock:
        if self._unchecked:  # once in each process, and not before the scan is computed
            self._classes.require_reference_calls()
            self._unchecked = False
        first, *others = self._readers
        values, kinds = self._read(first, variants, samples), np.full(len(variants), first)
        for kind in others:
            blank = np.flatnonzero([_is_blank(calls) for calls in values])
            if len(blank):
                part = self._read(kind, variants[blank], samples)
                values = values.astype(np.result_type(values, part))
                values[blank], kinds[blank] = part, kind
        kinds[(kinds == _COPY_NUMBERS) & self._fractional[variants]] = _COPY_DOSAGES
        block = RawBlock(variants, values, kinds, self._priors(variants))
        return self._with_bare_calls(block, samples) if _CALLS in others else block

    def _priors(self, variants: np.ndarray) -> np.ndarray:
        if not self._replaces_prior:
            return np.ones((len(variants), self.n_states))
        if self._stated is not None:
            return self._stated[variants]
        # The caller saw every sample, whichever of them are analysed.
        everyone = self._read(_POSTERIORS, variants, np.arange(len(self._sample_ids)))
        with np.errstate(invalid="ignore"):  # VCF Zarr's missing value is a signalling NaN
            return np.array([np.nansum(own, axis=0, dtype=np.float64) for own in everyone])

    def _read(self, kind: int, variants: np.ndarray, samples: np.ndarray) -> np.ndarray:
        values = self._readers[kind].read(variants, samples)
        if kind == _CALLS:
            values = _certain(values, self._counted[variants])
        elif kind == _DOSAGES:
            calls = (
                self._readers[_CALLS].read(variants, samples) if _CALLS in self._readers else None
            )
            values = dosage_weights(values, calls, self.n_states, self._variant_ids[variants])
        elif kind == _COPY_NUMBERS:
            quality = self._quality.read(variants, samples) if self._quality else None
            values = copy_number_weights(values, quality, self._fractional[variants], self.n_states)
        values = values if values.dtype in (np.float32, np.float64) else values.astype(np.float32)
        return widened(values, self.n_states)

    def _with_bare_calls(self, block: RawBlock, samples: np.ndarray) -> RawBlock:
        """Take as certain a call that has no likelihoods, as merged gVCFs' reference calls do."""
        gaps = np.isnan(block.values[:, :, 0])
        gaps[self.copy_numbers(block) | (block.kinds == _CALLS)] = False
        if not len(rows := np.flatnonzero(gaps.any(axis=1))):
            return block
        values, calls = (
            block.values.copy(),
            self._readers[_CALLS].read(block.variants[rows], samples),
        )
        for row, own in zip(rows, calls, strict=True):
            variant = block.variants[row]
            n_alleles = self._n_alleles[variant] if block.kinds[row] <= _POSTERIORS else 2
            if n_alleles > 2:
                certain = _certain_genotypes(own, n_alleles)
            else:
                certain = _certain(own[None], self._counted[[variant]])[0]
            bare = gaps[row] & np.isnan(values[row]).all(axis=1)
            values[row, bare] = widened(certain[bare], self.n_states)
        return block._replace(values=values)

    def strips(self, block: RawBlock, samples: np.ndarray, design: np.ndarray) -> Iterator[Strip]:
        """A block's weights, given the covariates in ``design``. Each reuses the last's memory."""
        n_variants, n, n_states = block.values.shape
        size = max(_STRIP_BYTES // (8 * n * n_states), 1)
        buffers = np.empty((size, n_states, n)), np.empty((size, n), np.int16)
        design = design if self._prior == "covariates" else design[:0]
        are_dosages = self.are_dosages(block)
        cuts = {*range(0, n_variants, size), *(np.flatnonzero(np.diff(are_dosages)) + 1).tolist()}
        for start, stop in itertools.pairwise([*sorted(cuts), n_variants]):
            rows = slice(start, stop)
            variants, values, kinds, priors = (part[rows] for part in block)
            weights, called = (buffer[: len(variants)] for buffer in buffers)
            faulty, sample = normalise_block(values, kinds != _LIKELIHOODS, weights, called)
            if faulty >= 0:
                raise self._fault(variants[faulty], samples[sample], values[faulty, sample])
            settled = np.ones(len(variants), dtype=bool)
            for v, (variant, kind) in enumerate(zip(variants, kinds, strict=True)):
                if kind == _POSTERIORS and self._replaces_prior:
                    self._divide_out(variant, priors[v], weights[v])
                if kind <= _POSTERIORS:
                    lacks_prior = kind == _LIKELIHOODS or self._replaces_prior
                    settled[v] = self._finish(variant, lacks_prior, weights[v], called[v], design)
            yield Strip(rows, weights, called, settled, bool(are_dosages[start]))

    def _divide_out(self, variant: int, prior: np.ndarray, weights: np.ndarray) -> None:
        """Turn one variant's (states, samples) posteriors into likelihoods."""
        if weights[prior == 0].max(initial=0) > 1e-3:
            raise KinxrError(
                f"The stated prior of {self._variant_ids[variant]} rules out a state that its "
                "posteriors allow, so it is not the prior that made them."
            )
        weights /= np.where(prior > 0, prior, np.inf)[:, None]
        weights /= np.maximum(weights.sum(axis=0), 1e-300)

    def _finish(
        self,
        variant: int,
        lacks_prior: bool,
        weights: np.ndarray,
        called: np.ndarray,
        design: np.ndarray,
    ) -> bool:
        """Give one variant's weights exactly one prior, and one state per number of copies."""
        if (n_alleles := self._n_alleles[variant]) > 2:
            _pool_alternates(
                weights, self._counted[variant, :n_alleles], lacks_prior and self._prior != "flat"
            )
            called[:] = np.where(called > n_alleles, 3, np.minimum(called, 2))
        if not lacks_prior or self._prior == "flat":
            return True
        return condition(weights, called, design, not self._copy_number[variant])

    def _fault(self, variant: int, sample: int, values: np.ndarray) -> KinxrError:
        shown = ", ".join(f"{value:g}" for value in values[~np.isnan(values)])
        cause = "include a negative one" if (values < 0).any() else "do not sum to 1"
        return KinxrError(
            f"Variant {self._variant_ids[variant]}, sample {self._sample_ids[sample]}: the "
            f"weights {shown} {cause}. If they are likelihoods or logs, open the file with "
            "--evidence or --scale."
        )


def harden(strip: Strip) -> None:
    """Put each call's weight on its likeliest state: the higher of two that tie, none of more."""
    weights, n_states = strip.weights, strip.weights.shape[1]
    strip.called[np.sum(weights >= 0.9999 * weights.max(axis=1, keepdims=True), axis=1) > 2] = 0
    best = n_states - 1 - weights[:, ::-1].argmax(axis=1)
    weights[:] = (best[:, None] == np.arange(n_states)[:, None]) & (strip.called > 0)[:, None]


def _is_blank(values: np.ndarray) -> bool:
    return not any((np.abs(part) > 0).any() for part in (values[:8], values))


def _certain(calls: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Calls as weights of 1 on their number of ``counted`` alleles. Half calls are missing."""
    if len(others := np.argwhere(~counted[:, 1:])):
        calls = calls.copy()
        for locus, allele in others:
            calls[locus, calls[locus] == allele + 1] = 0
    copies, ploidy = np.zeros((2, *calls.shape[:2]), np.int16)
    missing = np.zeros(calls.shape[:2], dtype=bool)
    for alleles in np.moveaxis(calls, 2, 0):
        copies += alleles > 0
        ploidy += alleles != ABSENT
        missing |= alleles == MISSING
    states = np.arange(calls.shape[2] + 1)
    table = np.where(states <= states[:, None, None], states == states[:, None], np.nan)
    table[0] = np.nan
    codes = np.where(missing, 0, ploidy) * len(states) + copies
    return table.astype(np.float32).reshape(-1, len(states)).take(codes, axis=0)


def _certain_genotypes(calls: np.ndarray, n_alleles: int) -> np.ndarray:
    """One variant's haploid and diploid calls as weights of 1 on a genotype in VCF order."""
    calls = widened(calls, 3, ABSENT)
    low, haploid = genotype_alleles(n_alleles)[0], calls[:, 1] == ABSENT
    genotype = genotype_index(calls[:, 0], np.where(haploid, 0, calls[:, 1]))
    lacking = ((genotype < 0) | (calls[:, 2] != ABSENT))[:, None] | (haploid[:, None] & (low > 0))
    return np.where(lacking, np.nan, genotype[:, None] == np.arange(len(low)))


def _pool_alternates(weights: np.ndarray, counted: np.ndarray, are_likelihoods: bool) -> None:
    """Merge genotypes in VCF order into 0, 1 and 2 of the ``counted`` alleles."""
    low, high = genotype_alleles(n_alleles := len(counted))
    own = weights[: len(low)]
    pooling = (np.arange(3)[:, None] == counted[low].astype(int) + counted[high]).astype(np.float64)
    if are_likelihoods:
        # A pool's likelihood is its genotypes' mean, weighted by frequencies that EM estimates.
        frequencies = np.full(n_alleles, 1 / n_alleles)
        for _ in range(200):
            prior, before = hardy_weinberg(frequencies[None])[0], frequencies
            counts = prior * (own @ (1 / np.maximum(prior @ own, 1e-200)))
            copies = np.bincount(np.r_[low, high], np.r_[counts, counts]) + 1e-6
            frequencies = copies / copies.sum()
            if np.abs(frequencies - before).max() < 1e-7:
                break
        pooling *= prior / (pooling @ prior)[:, None]
    pooled = pooling @ own
    weights[:] = 0
    weights[:3] = pooled / np.maximum(pooled.sum(axis=0), 1e-300)
