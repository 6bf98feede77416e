"""The weights q = P(state | evidence, covariates), from whatever evidence a cohort holds."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import dask
import numpy as np
import xarray as xr

from kinxr.cohorts.consistency import GenotypeClasses
from kinxr.cohorts.evidence_reader import EvidenceBlock, EvidenceReader, Kind, Rules
from kinxr.cohorts.filters import passing_variants
from kinxr.execution.budget import task_memory
from kinxr.execution.chunks import split_along_chunks
from kinxr.kernels.association.state_weights import condition, normalise_block
from kinxr.kernels.evidence.likelihoods import fit_allele_counts
from kinxr.kernels.genotypes import genotype_alleles, hardy_weinberg
from kinxr.messages import KinxrError
from kinxr.models.stated_prior import StatedPrior, read_stated_prior
from kinxr.schema import GENOTYPE_PRIOR, LIKELIHOODS, POSTERIORS

PRIORS = {"covariates": "prior given covariates", "constant": "one prior", "flat": "flat prior"}

# A variant has one prior, so its calls cannot mix likelihoods with posteriors.
_RULES = Rules(
    kinds=(Kind.LIKELIHOODS, Kind.POSTERIORS, Kind.DOSAGES, Kind.COPY_NUMBERS, Kind.CALLS),
    stand_ins=(Kind.CALLS,),
    pools_calls=True,
    flat_is_unread=False,
    checks_prior=True,
)
_BLOCK_BYTES = 2**25
_MOST_VARIANTS_PER_BLOCK = 2048
_STRIP_BYTES = 2**21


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


@dataclass(frozen=True)
class StateWeights:
    """Gives each variant's evidence exactly one prior, and one state for each number of copies."""

    reader: EvidenceReader
    variants: np.ndarray
    """Those that are analysed."""
    classes: GenotypeClasses
    prior: str
    replaces_prior: bool
    stated: np.ndarray | None
    """The (variants, states) prior inside posteriors, unless it is their mean."""

    @classmethod
    def of(
        cls, cohort: xr.Dataset, prior: str | None, stated_prior: StatedPrior | None
    ) -> "StateWeights":
        if stated_prior is not None and POSTERIORS not in cohort:
            raise KinxrError("A stated prior is one inside posteriors, and there are none.")
        if stated_prior is None and POSTERIORS in cohort:
            stated_prior = cohort.get(GENOTYPE_PRIOR)
            if stated_prior is None and prior and LIKELIHOODS not in cohort:
                raise KinxrError(
                    "These are posteriors, which hold a prior already. To replace it, say what it "
                    "was with --stated-prior."
                )
        stated = None if stated_prior is None else read_stated_prior(cohort, stated_prior)
        reader, variants = EvidenceReader(cohort, _RULES), passing_variants(cohort)
        classes = GenotypeClasses.of(cohort, variants)
        return cls(
            reader, variants, classes, prior or "covariates", stated_prior is not None, stated
        )

    @property
    def n_states(self) -> int:
        return self.reader.n_states

    def blocks(self) -> list[np.ndarray]:
        """Runs of variants that one task can hold."""
        stored = self.reader.first
        per_variant = stored.shape[1] * self.n_states * max(stored.dtype.itemsize, 4)
        room = task_memory(3 * _BLOCK_BYTES + stored.chunk_bytes) - stored.chunk_bytes
        limit = min(max(room // 3 // per_variant, 1), _MOST_VARIANTS_PER_BLOCK)
        limit = dask.config.get("kinxr.block_loci", limit)
        return split_along_chunks(self.variants, stored.chunks[0], limit)

    def describe(self, kinds: np.ndarray) -> np.ndarray:
        """Where the weights came from, for each of some kinds of evidence."""
        prior = PRIORS[self.prior]
        replaced = f"with prior replaced by {prior}" if self.replaces_prior else "as supplied"
        labels = [f"likelihoods with {prior}", f"posteriors {replaced}"]
        labels += ["dosages, tested as dosages", "copy numbers", "calls"]
        labels += ["fractional copy numbers, tested as dosages"]
        return np.array(labels, dtype=object)[kinds]

    def copy_numbers(self, block: EvidenceBlock) -> np.ndarray:
        return self.reader.are_copy_numbers(block)

    def are_dosages(self, block: EvidenceBlock) -> np.ndarray:
        return np.isin(block.kinds, [Kind.DOSAGES, Kind.COPY_DOSAGES])

    def read(self, variants: np.ndarray, samples: np.ndarray) -> EvidenceBlock:
        _ = self._has_reference_calls
        prior = None if self.stated is None else self.stated[variants]
        if self.replaces_prior and prior is None:
            with np.errstate(invalid="ignore"):  # VCF Zarr's missing value is a signalling NaN
                everyone = self.reader.posteriors(variants)
                prior = np.array([np.nansum(own, axis=0, dtype=np.float64) for own in everyone])
        return self.reader.read(variants, samples, prior)

    @functools.cached_property
    def _has_reference_calls(self) -> bool:
        """Checked once in each process, and not before the scan is computed."""
        self.classes.require_reference_calls()
        return True

    def strips(self, block: EvidenceBlock, design: np.ndarray) -> Iterator[Strip]:
        """A block's weights, given the covariates in ``design``. Each reuses the last's memory."""
        n_variants, n, n_states = block.values.shape
        size = max(_STRIP_BYTES // (8 * n * n_states), 1)
        buffers = np.empty((size, n_states, n)), np.empty((size, n), np.int16)
        design = design if self.prior == "covariates" else design[:0]
        are_dosages = self.are_dosages(block)
        cuts = {*range(0, n_variants, size), *(np.flatnonzero(np.diff(are_dosages)) + 1).tolist()}
        for start, stop in itertools.pairwise([*sorted(cuts), n_variants]):
            rows = slice(start, stop)
            variants, values, kinds = (part[rows] for part in block)
            weights, called = (buffer[: len(variants)] for buffer in buffers)
            normalise_block(values, weights, called)
            settled = np.ones(len(variants), dtype=bool)
            for v in np.flatnonzero(kinds <= Kind.POSTERIORS):
                lacks_prior = kinds[v] == Kind.LIKELIHOODS or self.replaces_prior
                settled[v] = self._finish(variants[v], lacks_prior, weights[v], called[v], design)
            yield Strip(rows, weights, called, settled, bool(are_dosages[start]))

    def _finish(
        self,
        variant: int,
        lacks_prior: bool,
        weights: np.ndarray,
        called: np.ndarray,
        design: np.ndarray,
    ) -> bool:
        fits_prior = lacks_prior and self.prior != "flat"
        if (n_alleles := self.reader.n_alleles[variant]) > 2:
            _pool_alternates(weights, called, self.reader.counted[variant, :n_alleles], fits_prior)
            called[:] = np.where(called > n_alleles, 3, np.minimum(called, 2))
        are_alleles = not self.reader.is_copy_number[variant]
        return condition(weights, called, design, are_alleles) if fits_prior else True


def harden(strip: Strip) -> None:
    """Put each call's weight on its likeliest state: the higher of two that tie, none of more."""
    weights, n_states = strip.weights, strip.weights.shape[1]
    strip.called[np.sum(weights >= 0.9999 * weights.max(axis=1, keepdims=True), axis=1) > 2] = 0
    best = n_states - 1 - weights[:, ::-1].argmax(axis=1)
    weights[:] = (best[:, None] == np.arange(n_states)[:, None]) & (strip.called > 0)[:, None]


def _pool_alternates(
    weights: np.ndarray, called: np.ndarray, counted: np.ndarray, are_likelihoods: bool
) -> None:
    """Merge genotypes in VCF order into 0, 1 and 2 of the ``counted`` alleles."""
    low, high = genotype_alleles(len(counted))
    own = weights[: len(low)]
    pooling = (np.arange(3)[:, None] == counted[low].astype(int) + counted[high]).astype(np.float64)
    if are_likelihoods:
        # A pool's likelihood is its genotypes' mean, weighted by frequencies that EM estimates.
        copies, has_call = np.zeros((1, len(counted))), (called > 0).astype(np.uint16)
        fit_allele_counts(own[None], has_call[None], np.array([len(counted)]), copies)
        prior = hardy_weinberg((copies + 1e-6) / (copies + 1e-6).sum())[0]
        pooling *= prior / (pooling @ prior)[:, None]
    pooled = pooling @ own
    weights[:] = 0
    weights[:3] = pooled / np.maximum(pooled.sum(axis=0), 1e-300)
