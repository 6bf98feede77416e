"""The one reader of a cohort's evidence, as a value for each state of each call.

Kin finding and association both sum over a call's true state. Where they differ on purpose, they
give different ``Rules``."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import xarray as xr

from kinxr.cohorts.alleles import allele_labels
from kinxr.cohorts.evidence import is_copy_number
from kinxr.cohorts.genotype_order import genotype_index, widened
from kinxr.cohorts.special_alleles import alternative_alleles
from kinxr.execution.reader import BlockReader, read_text
from kinxr.kernels.evidence.likelihoods import BLANK, FAULTY, FLAT, judge_calls
from kinxr.kernels.genotypes import SUM_TOLERANCE, count_genotypes, genotype_alleles
from kinxr.kernels.jit import read_only
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError
from kinxr.schema import (
    ABSENT,
    CALLS,
    COPY_NUMBER_QUALITY,
    COPY_NUMBERS,
    DOSAGES,
    LIKELIHOODS,
    MAX_STATES,
    MISSING,
    POSTERIORS,
)


class Kind(IntEnum):
    """A variant is read as the first of these that it has."""

    LIKELIHOODS = 0
    POSTERIORS = 1
    DOSAGES = 2
    COPY_NUMBERS = 3
    CALLS = 4
    COPY_DOSAGES = 5
    """Copy numbers that are not whole."""


_VARIABLES = dict(zip(Kind, (LIKELIHOODS, POSTERIORS, DOSAGES, COPY_NUMBERS, CALLS), strict=False))


@dataclass(frozen=True)
class Rules:
    """How an analysis reads evidence."""

    kinds: tuple[Kind, ...]
    """Those that it can use."""
    stand_ins: tuple[Kind, ...]
    """Those that serve a call which lacks its variant's kind, as gVCFs' reference calls do."""
    pools_calls: bool
    """Whether a variant that has only hard calls gives copies of any ALT, and not genotypes."""
    flat_is_unread: bool
    """Whether equal posteriors mean that there were no reads, whatever the prior was."""
    checks_prior: bool
    """Whether to refuse a prior that cannot have made the posteriors."""


class EvidenceBlock(NamedTuple):
    variants: np.ndarray
    values: np.ndarray
    """(variants, samples, states), with NaN for a state that a call does not have."""
    kinds: np.ndarray


class EvidenceReader:
    """Reads blocks of variants. A state is a genotype in VCF order, or a number of copies."""

    def __init__(
        self, cohort: xr.Dataset, rules: Rules, unpooled: Sequence[int] = (), least_states: int = 0
    ) -> None:
        """The calls of the ``unpooled`` variants come as genotypes, whatever the rules."""
        self._rules, self._unpooled = rules, np.array(unpooled, int)
        names = {kind: _VARIABLES[kind] for kind in rules.kinds if _VARIABLES[kind] in cohort}
        self.readers = {kind: BlockReader(cohort[name].data) for kind, name in names.items()}
        self.variant_ids = read_text(cohort, "variant_id")
        self._sample_ids = read_text(cohort, "sample_id")
        self.is_copy_number = is_copy_number(cohort)
        self.n_states = max(cohort.sizes.get("genotypes", 2), cohort.sizes.get("ploidy", 1) + 1)
        self.n_states = max(self.n_states, least_states)
        self._quality, self._fractional = None, np.zeros(cohort.sizes["variants"], dtype=bool)
        if Kind.COPY_NUMBERS in self.readers:
            reader = self.readers[Kind.COPY_NUMBERS]
            n_states, self._fractional = survey_copy_numbers(reader, self.variant_ids)
            self.n_states = max(self.n_states, n_states)
            if COPY_NUMBER_QUALITY in cohort:
                self._quality = BlockReader(cohort[COPY_NUMBER_QUALITY].data)
        self.n_alleles = np.full(cohort.sizes["variants"], 2)
        """Those whose genotypes are each variant's states. At 2 they are also numbers of copies."""
        self.counted = np.broadcast_to([False, True], (cohort.sizes["variants"], 2))
        """(variants, alleles): which alleles count as copies."""
        if "variant_allele" in cohort:
            self.counted = alternative_alleles(labels := read_text(cohort, "variant_allele"))
            listed = count_alleles(labels)
            in_vcf_order = ~self.is_copy_number & (count_genotypes(listed) <= self.n_states)
            self.n_alleles[in_vcf_order] = listed[in_vcf_order]
        if not rules.pools_calls:
            self.n_alleles = count_alleles(allele_labels(cohort))
            self.n_states = max(self.n_states, int(count_genotypes(self.n_alleles.max())))

    @property
    def first(self) -> BlockReader:
        """The reader of the evidence that takes precedence."""
        return next(iter(self.readers.values()))

    def read(
        self, variants: np.ndarray, samples: np.ndarray, prior: np.ndarray | None = None
    ) -> EvidenceBlock:
        """Given the (variants, states) ``prior`` inside posteriors, those come as likelihoods."""
        first, *others = self.readers
        kinds = np.full(len(variants), first)
        values, blank = self._read(first, variants, samples, prior, kinds)
        for kind in others:
            if kind == Kind.DOSAGES:
                blank[self._need_dosages(variants, samples, kinds, blank)] = True
            has_none = blank.all(axis=1)
            kinds[has_none] = kind
            wanted = has_none
            if kind in self._rules.stand_ins:
                wanted = has_none | (blank.any(axis=1) & ~self._are_totals(variants, kinds))
            if len(rows := np.flatnonzero(wanted)):
                own = None if prior is None else prior[rows]
                part, still_blank = self._read(kind, variants[rows], samples, own, kinds[rows])
                values = values.astype(np.result_type(values, part))
                gaps = np.nonzero(blank[rows])
                values[rows[gaps[0]], gaps[1]] = part[gaps]
                blank[rows] &= still_blank
        kinds[(kinds == Kind.COPY_NUMBERS) & self._fractional[variants]] = Kind.COPY_DOSAGES
        return EvidenceBlock(variants, values, kinds)

    def posteriors(self, variants: np.ndarray) -> np.ndarray:
        """Every sample's as the caller wrote them, which shows the prior that it used."""
        everyone = np.arange(len(self._sample_ids))
        return self._weights(Kind.POSTERIORS, variants, everyone)[0]

    def are_copy_numbers(self, block: EvidenceBlock) -> np.ndarray:
        """Which variants' states are copy-number totals."""
        return self._are_totals(block.variants, block.kinds)

    def _are_totals(self, variants: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        flagged = self.is_copy_number[variants] & (kinds <= Kind.POSTERIORS)
        return flagged | np.isin(kinds, [Kind.COPY_NUMBERS, Kind.COPY_DOSAGES])

    def _need_dosages(
        self, variants: np.ndarray, samples: np.ndarray, kinds: np.ndarray, blank: np.ndarray
    ) -> np.ndarray:
        """The rows of posteriors in which some call has only a dosage, so that all count as one."""
        rows = (kinds == Kind.POSTERIORS) & blank.any(axis=1) & ~self.is_copy_number[variants]
        if rows.any():
            with np.errstate(invalid="ignore"):  # VCF Zarr's missing value is a signalling NaN
                has_dosage = self.readers[Kind.DOSAGES].read(variants[rows], samples) >= 0
            rows[rows] = (has_dosage & blank[rows]).any(axis=1)
        return rows

    def _mean_copies(self, variants: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """The dosages that posteriors imply."""
        values, blank = self._weights(Kind.POSTERIORS, variants, samples)
        copies = np.tile(np.arange(self.n_states, dtype=values.dtype), (len(variants), 1))
        for row in np.flatnonzero(self.n_alleles[variants] > 2):
            alleles = np.array(genotype_alleles(self.n_alleles[variants[row]]))
            copies[row, : alleles.shape[1]] = self.counted[variants[row], alleles].sum(axis=0)
        values = np.nan_to_num(values)
        totals = np.where(blank, np.nan, values.sum(axis=2))
        return np.einsum("vsg,vg->vs", values, copies) / totals

    def _read(
        self,
        kind: Kind,
        variants: np.ndarray,
        samples: np.ndarray,
        prior: np.ndarray | None,
        serving: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """One kind's values and which calls have none, for variants of the kinds ``serving``."""
        if kind <= Kind.POSTERIORS:
            values, blank = self._weights(kind, variants, samples)
            if kind == Kind.POSTERIORS and prior is not None:
                values = self._without_prior(values, prior, variants)
            return values, blank
        stored = self.readers[kind].read(variants, samples)
        if kind == Kind.CALLS:
            by_genotype = (serving <= Kind.POSTERIORS) | (not self._rules.pools_calls)
            values = self._certain(
                stored, variants, by_genotype | np.isin(variants, self._unpooled)
            )
        elif kind == Kind.DOSAGES:
            if Kind.POSTERIORS in self.readers:
                means = self._mean_copies(variants, samples)
                stored = np.where(np.isnan(means), as_numbers(stored), means)
            reader = self.readers.get(Kind.CALLS)
            calls = reader.read(variants, samples) if reader else None
            values = dosage_weights(stored, calls, self.n_states, self.variant_ids[variants])
        else:
            quality = self._quality.read(variants, samples) if self._quality else None
            values = copy_number_weights(stored, quality, self._fractional[variants], self.n_states)
        return widened(_as_floats(values), self.n_states), np.isnan(values[:, :, 0])

    def _weights(
        self, kind: Kind, variants: np.ndarray, samples: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        values = _as_floats(self.readers[kind].read(variants, samples))
        verdicts = judge_calls(read_only(values), kind == Kind.POSTERIORS)
        if verdicts.max(initial=BLANK) == FAULTY:
            row, column = np.argwhere(verdicts == FAULTY)[0]
            raise self._fault(variants[row], samples[column], values[row, column])
        return widened(values, self.n_states), verdicts == BLANK

    def _fault(self, variant: int, sample: int, values: np.ndarray) -> KinxrError:
        values = values[~np.isnan(values)]
        cause = "include a negative one" if (values < 0).any() else "do not sum to 1"
        return KinxrError(
            f"Variant {self.variant_ids[variant]}, sample {self._sample_ids[sample]}: the weights "
            f"{', '.join(f'{value:g}' for value in values)} {cause}. If they are of another kind "
            "or are logs, open the file with --evidence or --scale."
        )

    def _without_prior(
        self, posteriors: np.ndarray, prior: np.ndarray, variants: np.ndarray
    ) -> np.ndarray:
        prior = widened(prior, self.n_states, 1.0)
        with np.errstate(invalid="ignore"):  # VCF Zarr's missing value is a signalling NaN
            for row in np.flatnonzero((prior == 0).any(axis=1) & self._rules.checks_prior):
                if (posteriors[row][:, prior[row] == 0] > 1e-3).any():
                    raise KinxrError(
                        f"The stated prior of {self.variant_ids[variants[row]]} rules out a state "
                        "that its posteriors allow, so it is not the prior that made them."
                    )
            divisors = np.where(prior > 1e-30, prior, np.inf).astype(posteriors.dtype)
            likelihoods = posteriors / divisors[:, None]
        if self._rules.flat_is_unread:
            likelihoods[is_flat(posteriors)] = 1
        return likelihoods

    def _certain(
        self, calls: np.ndarray, variants: np.ndarray, by_genotype: np.ndarray
    ) -> np.ndarray:
        """Hard calls as weights of 1. Half calls are missing."""
        weights = widened(_certain_copies(calls, self.counted[variants]), self.n_states)
        for row in np.flatnonzero(by_genotype & (self.n_alleles[variants] > 2)):
            own = _certain_genotypes(calls[row], self.n_alleles[variants[row]])
            weights[row] = widened(own, self.n_states)
        return weights


def _as_floats(values: np.ndarray) -> np.ndarray:
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float32)


def _certain_copies(calls: np.ndarray, counted: np.ndarray) -> np.ndarray:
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
    """For one variant's haploid and diploid calls."""
    calls = widened(calls, 3, ABSENT)
    low, haploid = genotype_alleles(n_alleles)[0], calls[:, 1] == ABSENT
    genotype = genotype_index(calls[:, 0], np.where(haploid, 0, calls[:, 1]))
    lacking = ((genotype < 0) | (calls[:, 2] != ABSENT))[:, None] | (haploid[:, None] & (low > 0))
    return np.where(lacking, np.nan, genotype[:, None] == np.arange(len(low)))


def _highest_state(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return functools.reduce(np.fmax, np.moveaxis(values, 2, 0))  # NumPy's own way is slow


def is_flat(posteriors: np.ndarray) -> np.ndarray:
    highest, lowest = _highest_state(posteriors), -_highest_state(-posteriors)
    return (lowest >= highest * (1 - FLAT)) & (highest > 0) & (highest < 0.5)


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Floats, with NaN where Zarr has a negative integer or a signalling NaN for no value."""
    with np.errstate(invalid="ignore"):
        known = values >= 0 if values.dtype.kind in "iu" else ~np.isnan(values)
        return np.where(known, values, np.nan).astype(np.float32)


def _between_states(values: np.ndarray, n_states: int) -> np.ndarray:
    """Weights on the two whole numbers around each value, which are its mean."""
    return np.maximum(1 - np.abs(values[..., None] - np.arange(n_states, dtype=np.float32)), 0)


def dosage_weights(
    dosages: np.ndarray, calls: np.ndarray | None, n_states: int, ids: np.ndarray
) -> np.ndarray:
    """(variants, samples, states) weights. Any hard calls show how many copies a sample has."""
    dosages, most = as_numbers(dosages), n_states - 1
    if (faulty := (dosages < -SUM_TOLERANCE) | (dosages > most + SUM_TOLERANCE)).any():
        variant, sample = np.argwhere(faulty)[0]
        raise KinxrError(
            f"{ids[variant]} has a dosage of {dosages[variant, sample]:g}, and a dosage counts "
            f"from 0 to {most} copies of an allele."
        )
    ploidy = np.full(dosages.shape, 2)
    if calls is not None:
        ploidy = np.where(calls[:, :, 0] >= 0, (calls != ABSENT).sum(axis=2), ploidy)
    ploidy = np.fmax(ploidy, np.ceil(dosages - SUM_TOLERANCE)).clip(max=most)  # males may count 2
    weights = _between_states(dosages.clip(0, ploidy), n_states)
    return np.where(np.arange(n_states) <= ploidy[..., None], weights, np.nan)


def survey_copy_numbers(reader: BlockReader, ids: np.ndarray) -> tuple[int, np.ndarray]:
    """How many states the copy numbers need, and which variants have any that is not whole."""
    highest, fractional = np.zeros(len(ids)), np.zeros(len(ids), dtype=bool)
    for rows, _, chunk in reader.each_chunk():
        values = np.nan_to_num(as_numbers(chunk))
        highest[rows] = np.maximum(highest[rows], values.max(axis=1))
        fractional[rows] |= (values % 1 > 0).any(axis=1)
    if highest.max() > MAX_STATES - 1:
        raise KinxrError(
            f"{ids[highest.argmax()]} has a copy number of {highest.max():g}, and the limit is "
            f"{MAX_STATES - 1}."
        )
    return int(np.ceil(highest.max())) + 2, fractional  # a doubtful call may have one more


def copy_number_weights(
    copies: np.ndarray, quality: np.ndarray | None, fractional: np.ndarray, n_states: int
) -> np.ndarray:
    """(variants, samples, states) weights, given the phred-scaled chance that a call is wrong.

    Such a call is taken to be out by one copy, and stays the likeliest however low its quality.
    """
    copies = as_numbers(copies).clip(0)
    weights = _between_states(copies, n_states)
    if quality is None:
        return weights
    wrong = np.nan_to_num(10 ** (as_numbers(quality) / -10)).clip(max=0.5) * ~fractional[:, None]
    beside = np.abs(copies[..., None] - np.arange(n_states)) == 1
    shares = wrong / np.maximum(beside.sum(axis=2), 1)
    return weights * (1 - wrong[..., None]) + beside * shares[..., None].astype(np.float32)
