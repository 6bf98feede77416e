"""The calls and evidence in a block of VCF records, whether from a file or from VCF Zarr."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinxr.cohorts.fields import DEPTHS, FIELDS, FROM_READS, IMPUTED, Decoder
from kinxr.cohorts.genotype_order import (
    END,
    MOST_ALLELES,
    as_any_other_allele,
    as_genotypes,
    from_haplotypes,
    from_local_alleles,
    unlisted_value,
    widened,
)
from kinxr.cohorts.special_alleles import (
    alternative_alleles,
    change_copy_number,
    is_unobserved,
    without_unobserved,
)
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError
from kinxr.schema import (
    ABSENT,
    CAUSES,
    COPY_NUMBER_QUALITY,
    DOSAGES,
    LIKELIHOODS,
    MAX_STATES,
    MISSING,
    POSTERIORS,
)

MASKED, FAILED, WITHOUT_READS = range(1, len(CAUSES) + 1)
CALL_DOUBT = 0.1
"""Programs make a hard call of a dosage or a posterior that is this close to certain."""


class Part(NamedTuple):
    """The (rows, samples, width) values that some records take from one field."""

    field: str
    rows: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Records:
    """Each record's evidence is the first field in which it has any."""

    decoder: Decoder
    alleles: np.ndarray
    """(records, alleles) labels."""
    raw_calls: np.ndarray
    fields: Mapping[str, np.ndarray]
    """(records, samples, values) from ``as_floats``. FT is 1 where a call fails."""
    has_calls: np.ndarray
    """Which records have a hard call in any sample, of this block or another."""
    place: Callable[[int], str]
    """Names a record in a message."""
    copy_number: np.ndarray | None = None
    """Which records' states are copy numbers, if other samples have decided that."""

    def calls(self) -> np.ndarray:
        """The hard calls, missing where they fail or where their allele is only a placeholder."""
        calls = self.raw_calls
        lost = (self._failed | self._without_reads)[:, :, None]
        if (self._n_kept < self._n_alleles).any():
            lost = lost | (calls >= self._n_kept[:, None, None]).any(axis=2, keepdims=True)
        return np.where(lost & (calls >= 0), MISSING, calls) if lost.any() else calls

    @functools.cached_property
    def set_aside(self) -> np.ndarray:
        """(records, samples): why each call is missing though the file has values for it, or 0."""
        causes = self._without_reads * np.int8(WITHOUT_READS)
        if not self.decoder.encoding.keep_filtered:
            for part in self.parts:
                if not FIELDS[part.field].copy_number:
                    blank = ~self._is_called[part.rows] & self.has_calls[part.rows, None]
                    rows, samples = np.nonzero(blank)
                    masked = _favours_a_call(self._variable(part), part.values[rows, samples])
                    causes[part.rows[rows[masked]], samples[masked]] = MASKED
        causes[self._failed] = FAILED
        return causes

    def variable(self, name: str, width: int = 1) -> np.ndarray:
        """The (records, samples, width) values of one of a cohort's variables, or NaN."""
        if name == COPY_NUMBER_QUALITY:
            return _without_ends(self.fields["CNQ"][:, :, :1])
        parts = [part for part in self.parts if self._variable(part) == name]
        width = max([width, *(part.values.shape[2] for part in parts)])
        out = np.full((*self.raw_calls.shape[:2], width), np.nan, np.float32)
        for field, rows, values in parts:
            out[rows, :, : values.shape[2]] = values
            causes = self.set_aside[rows]
            lost = causes == FAILED if FIELDS[field].copy_number else causes > 0
            if name == LIKELIHOODS and lost.any():  # flat ones already say that there were no reads
                lost &= ~((causes == WITHOUT_READS) & self._is_flat[rows])
            own, samples = np.nonzero(lost)
            out[rows[own], samples] = np.nan
        return out

    @functools.cached_property
    def parts(self) -> list[Part]:
        parts, pending = [], np.ones(len(self.alleles), dtype=bool)
        for name in [name for name in self.decoder.names if name in self.fields]:
            field, suited = FIELDS[name], pending.copy()
            if self.copy_number is not None and field.variable in (LIKELIHOODS, POSTERIORS):
                suited &= self.copy_number == field.copy_number
            for rows, values in self._read(name, np.flatnonzero(suited)):
                filled = ~np.isnan(values[:, :, 0]).all(axis=1)
                if not filled.all():
                    filled = ~np.isnan(values).all(axis=(1, 2))
                    rows, values = rows[filled], values[filled]
                if len(rows):
                    parts.append(Part(name, rows, values))
                    pending[rows] = False
        return parts + self._spare_dosages(parts)

    def _spare_dosages(self, parts: list[Part]) -> list[Part]:
        """DS where a call lacks its record's posteriors. plink2 omits HDS if phase is unknown."""
        if "DS" not in self.fields or "DS" not in self.decoder.names:
            return []
        lacking = np.zeros(self.raw_calls.shape[:2], dtype=bool)
        for part in parts:
            if self._variable(part) == POSTERIORS and not FIELDS[part.field].copy_number:
                lacking[part.rows] = np.isnan(part.values[:, :, 0])
        rows = np.flatnonzero((lacking & (self.fields["DS"][:, :, 0] < END)).any(axis=1))
        values = np.where(lacking[rows, :, None], self._dosages(rows), np.nan)
        return [Part("DS", rows, values)] if len(rows) else []

    def _variable(self, part: Part) -> str:
        return self.decoder.variable(part.field)

    def _read(self, name: str, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some records' linear values of a field, in groups of one width."""
        raw, field = self.fields[name], FIELDS[name]
        if name == "CN":
            if self.decoder.encoding.field is None:
                rows = rows[~self.has_calls[rows] | change_copy_number(self.alleles[rows])]
            yield rows, _without_ends(raw[rows, :, :1])
        elif name == "DS":
            yield rows, self._dosages(rows)
        elif field.copy_number:
            values = _trimmed(_without_ends(raw[rows]))
            if values.shape[2] > MAX_STATES:
                raise KinxrError(
                    f"{self.decoder.source}: {name} has {values.shape[2]:,} copy-number states, "
                    f"and the limit is {MAX_STATES}."
                )
            if values.shape[2] > 1:
                yield rows, self._linear(name, values, rows)
        elif raw.shape[2] > 1 or name == "HDS":  # GraphTyper's PP is a count of reads
            sizes = np.column_stack([self._n_alleles, self._n_kept])[rows]
            for n_alleles, n_kept in np.unique(sizes, axis=0).tolist():
                if 1 < n_kept <= MOST_ALLELES:
                    own = rows[(sizes == [n_alleles, n_kept]).all(axis=1)]
                    yield own, self._genotypes(name, own, n_alleles, n_kept)

    def _genotypes(self, name: str, rows: np.ndarray, n_alleles: int, n_kept: int) -> np.ndarray:
        def by_call(values: np.ndarray) -> np.ndarray:
            own = values if len(rows) == len(values) else values[rows]
            return own.reshape(-1, *values.shape[2:])

        raw, ploidy = by_call(self.fields[name]), by_call(self._ploidy)
        if name == "HDS":
            return _haplotype_posteriors(raw, n_alleles).reshape(
                len(rows), len(raw) // len(rows), -1
            )
        if FIELDS[name].local:
            raw = from_local_alleles(raw, by_call(self._local_alleles(name)), n_alleles, ploidy)
        values, unlisted = as_genotypes(_trimmed(raw), n_alleles, ploidy)
        are_likelihoods = self.decoder.variable(name) == LIKELIHOODS
        if are_likelihoods and unlisted is not None and is_unobserved(self.alleles[rows]).any():
            others = is_unobserved(self.alleles[rows, :n_alleles]).repeat(len(raw) // len(rows), 0)
            values = np.where(unlisted, as_any_other_allele(values, others), values)
            unlisted &= np.isnan(values)
        if n_kept < n_alleles:
            kept = slice(n_kept * (n_kept + 1) // 2)
            values, unlisted = values[:, kept], None if unlisted is None else unlisted[:, kept]
        values = self._linear(name, values.reshape(len(rows), -1, values.shape[1]), rows)
        if unlisted is not None and unlisted.any():
            flat = values.reshape(unlisted.shape)
            rest = unlisted_value(flat, are_likelihoods)
            values = np.where(unlisted, rest, flat).reshape(values.shape)
        return values

    def _linear(self, name: str, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.decoder.linear(name, values, lambda row: self.place(int(rows[row])))

    def _dosages(self, rows: np.ndarray) -> np.ndarray:
        """DS has a value for each ALT allele. A merge leaves out those that a sample lacks."""
        raw = self.fields["DS"][rows]
        is_surplus = np.arange(1, raw.shape[2] + 1) >= self._n_alleles[rows, None].clip(2)
        if (faulty := rows[((raw < END).any(axis=1) & is_surplus).any(axis=1)]).size:
            raise KinxrError(f"{self.place(int(faulty[0]))}: DS has more values than ALT alleles.")
        counted = widened(alternative_alleles(self.alleles[rows])[:, 1:], raw.shape[2], False)
        values = np.where(raw < END, raw, 0) * counted[:, None, : raw.shape[2]]
        known = (raw < END).any(axis=2, keepdims=True)
        return np.where(known, values.sum(axis=2, keepdims=True), np.nan)

    def _local_alleles(self, name: str) -> np.ndarray:
        """(records, samples, local) alleles, or -1. LAA leaves out the reference; LA has it."""
        if (raw := self.fields.get("LAA", self.fields.get("LA"))) is None:
            raise KinxrError(f"{self.decoder.source} has {name}, but no LAA to name its alleles.")
        local = np.where(raw < END, raw, -1).astype(np.int16)
        return np.pad(local, [(0, 0), (0, 0), (1, 0)]) if "LAA" in self.fields else local

    @functools.cached_property
    def _n_alleles(self) -> np.ndarray:
        return count_alleles(self.alleles)

    @functools.cached_property
    def _n_kept(self) -> np.ndarray:
        return count_alleles(without_unobserved(self.alleles))

    @functools.cached_property
    def _highest_allele(self) -> np.ndarray:
        return functools.reduce(np.maximum, np.moveaxis(self.raw_calls, 2, 0))

    @functools.cached_property
    def _is_called(self) -> np.ndarray:
        return self._highest_allele >= 0

    @functools.cached_property
    def _ploidy(self) -> np.ndarray:
        copies = (own != ABSENT for own in np.moveaxis(self.raw_calls, 2, 0))
        return sum(own.view(np.int8) for own in copies) * self._is_called

    @functools.cached_property
    def _failed(self) -> np.ndarray:
        if "FT" not in self.fields:
            return np.zeros(self.raw_calls.shape[:2], dtype=bool)
        return self.fields["FT"][:, :, 0] == 1

    @functools.cached_property
    def _is_flat(self) -> np.ndarray:
        flat = np.zeros(self.raw_calls.shape[:2], dtype=bool)
        for raw in [self.fields[name] for name in FROM_READS if name in self.fields]:
            if raw.shape[2] > 1:
                where = np.nonzero((raw[:, :, 0] == raw[:, :, 1]) & (raw[:, :, 0] < END))
                flat[where] |= ((raw[where] == raw[where][:, :1]) | ~(raw[where] < END)).all(axis=1)
        return flat

    @functools.cached_property
    def _without_reads(self) -> np.ndarray:
        """Calls that a caller wrote for want of reads. A deletion's may rightly have none."""
        empty, unknown = self._is_flat.copy(), np.ones_like(self._is_flat)
        for raw in [self.fields[name] for name in DEPTHS if name in self.fields]:
            where = np.nonzero(unknown & (raw[:, :, 0] == 0))
            unknown &= ~(raw[:, :, 0] < END)
            empty[where] |= ~((raw[where] > 0) & (raw[where] < END)).any(axis=1)
        if not empty.any():
            return empty
        # Where no call has reads though they differ, they are from elsewhere, as from an array.
        differ = (self._highest_allele > 0).any(axis=1)
        empty &= ((self._is_called & ~empty).any(axis=1) | ~differ)[:, None]
        for raw in [self.fields[name] for name in IMPUTED if name in self.fields]:
            empty &= ~(raw[:, :, 0] < END)
        return empty & self._is_called & (self._is_flat | (self._highest_allele == 0))


def _favours_a_call(variable: str, values: np.ndarray) -> np.ndarray:
    """Which (calls, width) values would have given a hard call, had nobody masked it."""
    highest, lowest = np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)
    if variable == LIKELIHOODS:
        return highest > lowest
    doubt = np.abs(highest - np.rint(highest)) if variable == DOSAGES else 1 - highest
    return doubt < CALL_DOUBT - 0.005  # files round their values after the call is made


def _haplotype_posteriors(raw: np.ndarray, n_alleles: int) -> np.ndarray:
    """HDS has the chance of each ALT allele in one haplotype, then in the other."""
    alternative = widened(_without_ends(raw), 2 * n_alleles - 2)[:, : 2 * n_alleles - 2]
    alternative = alternative.reshape(len(raw), 2, -1)
    reference = np.maximum(1 - alternative.sum(axis=2, keepdims=True), 0)
    haplotypes = np.concatenate([reference, alternative], axis=2)
    values, haploid = from_haplotypes(haplotypes), np.isnan(reference[:, 1, 0])
    slots = np.arange(n_alleles)
    values[np.ix_(haploid, slots * (slots + 1) // 2)] = haplotypes[haploid, 0]
    return values


def _without_ends(raw: np.ndarray) -> np.ndarray:
    return np.where(raw == END, np.nan, raw)


def _trimmed(raw: np.ndarray) -> np.ndarray:
    """Values without the last columns, which only other records needed."""
    width = raw.shape[-1]
    while width > 1 and not (raw[..., width - 1] < END).any():
        width -= 1
    return raw[..., :width]
