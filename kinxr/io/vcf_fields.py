"""The FORMAT fields that hold likelihoods and posteriors, and their values in VCF records."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from kinxr.checks import choose
from kinxr.io.evidence import (
    VARIABLES,
    Encoding,
    in_diploid_order,
    likelihood_scale,
    posterior_scale,
    to_linear,
)
from kinxr.io.files import Source
from kinxr.io.spool import Spool
from kinxr.kernels.genotypes import count_genotypes
from kinxr.messages import KinxrError, counted
from kinxr.schema import STATE_DIMS


class _Field(NamedTuple):
    kind: str
    scale: str | None
    """None where files disagree, so that the values decide."""
    copy_number: bool


# In order of preference. Likelihoods come first, because their prior can follow the covariates.
FIELDS = {
    "CNL": _Field("likelihood", "log10", True),
    "GL": _Field("likelihood", "log10", False),
    "PL": _Field("likelihood", "phred", False),
    "CNP": _Field("posterior", None, True),
    "CNLP": _Field("posterior", "phred", True),
    "GP": _Field("posterior", None, False),
    "PP": _Field("posterior", "phred", False),
}
MOST_ALLELES = 8
"""Beyond this only calls are kept, since the widest variant sets the cost of all."""


class Decoder:
    """Knows which fields to read, and settles each one's scale on its first values."""

    def __init__(self, source: Source, encoding: Encoding) -> None:
        self.source, self.encoding = source, encoding
        self.scales: dict[str, str | None] = {}
        self.names = list(FIELDS)
        if encoding.field is not None:
            name = choose("field", encoding.field, ("GT", *FIELDS))
            self.names = [name] * (name != "GT")

    def kind(self, name: str) -> str:
        return self.encoding.evidence or FIELDS[name].kind

    def settle(self, name: str, values: np.ndarray) -> str | None:
        if self.scales.get(name) is None:
            usual, place = FIELDS[name].scale, f"{self.source}: {name}"
            self.scales[name] = self.encoding.scale or (
                likelihood_scale(values, usual, place) if usual else posterior_scale(values, place)
            )
        return self.scales[name]

    def notes(self, used: Sequence[str]) -> list[str]:
        if self.encoding.field and self.names and not used:
            raise KinxrError(f"{self.source} has no values of the field {self.names[0]}.")
        return [
            f"{self.kind(name)}s of {'copy numbers' if FIELDS[name].copy_number else 'genotypes'} "
            f"from {name}, on the {self.scales.get(name) or FIELDS[name].scale or 'linear'} scale"
            for name in used
        ]


class RecordEvidence:
    """Gathers the best field of each record of a VCF."""

    def __init__(self, source: Source, encoding: Encoding, n_samples: int) -> None:
        self._decoder = Decoder(source, encoding)
        self._spool = Spool(axis=0, fill=np.nan)
        self._blank = np.full((1, n_samples, 1), np.nan, np.float32)
        self._fields: list[str] = []
        self._started = False
        self._too_wide = 0

    def append(self, record: Any, n_alleles: int) -> None:
        name, values = self._read(record, n_alleles)
        if values is not None and not self._started:
            self._started = True
            for _ in self._fields:
                self._spool.append(self._blank)
        if self._started:
            self._spool.append(self._blank if values is None else values[None])
        self._fields.append(name)

    def _read(self, record: Any, n_alleles: int) -> tuple[str, np.ndarray | None]:
        present = record.FORMAT
        for name in self._decoder.names:
            if name not in present:
                continue
            if n_alleles > MOST_ALLELES and not FIELDS[name].copy_number:
                self._too_wide += 1
                break
            place = f"{self._decoder.source}, {record.CHROM}:{record.POS}: {name}"
            raw = record.format(name)
            values = None if raw is None else as_floats(raw, place)
            # GraphTyper's PP is a count of reads.
            if values is None or (name, values.shape[1]) == ("PP", 1):
                continue
            if not FIELDS[name].copy_number:
                if n_alleles == 1:  # a reference block, whose values are for no listed allele
                    continue
                values = as_genotypes(values, n_alleles)
            if np.isnan(values).all():  # as where Stacks 1 gives the GL of one genotype only
                continue
            scale = self._decoder.settle(name, values)
            return name, decode(values, name, scale, self._decoder.kind(name), place)
        return "", None

    def finish(self) -> tuple[dict[str, Any], list[str]]:
        """The variables, and what to say of them."""
        used = [name for name in FIELDS if name in set(self._fields)]
        notes = self._decoder.notes(used)
        if self._too_wide:
            notes.append(f"only calls at {counted(self._too_wide, 'variant')} with many alleles")
        if not used:
            return {}, notes
        values, fields = self._spool.finish(), np.array(self._fields)
        flags = np.isin(fields, [name for name in used if FIELDS[name].copy_number])
        variables: dict[str, Any] = {"variant_copy_number": ("variants", flags)}
        for kind in (kinds := dict.fromkeys(map(self._decoder.kind, used))):
            own = np.isin(fields, [name for name in used if self._decoder.kind(name) == kind])
            masked = values if len(kinds) == 1 else da.where(own[:, None, None], values, np.nan)
            variables[VARIABLES[kind]] = (STATE_DIMS, masked)
        return variables, notes


def as_floats(raw: np.ndarray, place: str) -> np.ndarray:
    """Stored values, with NaN for the codes of missing values and padding."""
    if raw.dtype.kind == "f":
        with np.errstate(invalid="ignore"):  # the codes are signalling NaNs
            return np.where(np.isnan(raw), np.nan, raw).astype(np.float32)
    if raw.dtype.kind in "iu":
        # The codes are -1 and -2 in VCF Zarr, and the lowest integers in htslib.
        is_code = raw < -(2**31) + 8 if raw.ndim == 2 else (raw == -1) | (raw == -2)
        return np.where(is_code, np.float32(np.nan), raw.astype(np.float32))
    # A field that the header does not declare arrives as text.
    rows = [text.split(",") for text in raw.astype(str).ravel()]
    values = np.full((len(rows), max(map(len, rows))), np.nan, np.float32)
    try:
        for call, row in zip(values, rows, strict=True):
            call[: len(row)] = [np.nan if cell in (".", "") else float(cell) for cell in row]
    except ValueError as error:
        raise KinxrError(f"{place} is not numeric ({error}).") from None
    return values


def as_genotypes(values: np.ndarray, n_alleles: int) -> np.ndarray:
    """One variant's calls, with any that is incomplete or not in the stored layout as missing."""
    n_genotypes = int(count_genotypes(np.array(n_alleles)))
    given = ~np.isnan(values)
    if values.shape[1] == n_genotypes and given.all():
        return values
    counts = given @ np.ones(given.shape[1], np.int32)
    has_gap = np.any(given[:, 1:] & ~given[:, :-1], axis=1)
    fits = counts > 1 if n_alleles == 2 else (counts == n_alleles) | (counts == n_genotypes)
    values = np.where((fits & ~has_gap)[:, None], values, np.nan)
    if n_alleles == 2:
        return values
    lacking = max(n_genotypes - values.shape[1], 0)
    values = np.pad(values[:, :n_genotypes], [(0, 0), (0, lacking)], constant_values=np.nan)
    return in_diploid_order(values, n_alleles, counts == n_alleles)


def decode(values: np.ndarray, name: str, scale: str | None, kind: str, place: str) -> np.ndarray:
    """Linear values. Without a scale, all values so far were zero."""
    if scale == "phred" and (values < 0).any():
        raise KinxrError(f"{place} has a negative value, which the phred scale does not allow.")
    # Merged files can change scale from one record to the next.
    if kind == "posterior" and scale not in (None, "linear"):
        highest = np.nanmax(values, initial=0)
        if highest > 0.01 and (scale != "phred" or (highest <= 1 and FIELDS[name].scale is None)):
            raise KinxrError(f"{place} has values up to {highest:g}, unlike the {scale} scale.")
    return to_linear(values, scale or FIELDS[name].scale or "linear", kind)
