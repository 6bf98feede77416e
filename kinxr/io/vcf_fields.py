"""The FORMAT fields that hold likelihoods and posteriors, in VCF records and in VCF Zarr."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.io.evidence import (
    EVIDENCE_DIMS,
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
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError, counted, some
from kinxr.schema import read_small, read_text


class _Field(NamedTuple):
    kind: str
    scale: str | None
    """None where files disagree, so that the values decide."""
    copy_number: bool


# In order of preference. Likelihoods come first, because their prior can follow the covariates.
_FIELDS = {
    "CNL": _Field("likelihood", "log10", True),
    "GL": _Field("likelihood", "log10", False),
    "PL": _Field("likelihood", "phred", False),
    "CNP": _Field("posterior", None, True),
    "CNLP": _Field("posterior", "phred", True),
    "GP": _Field("posterior", None, False),
    "PP": _Field("posterior", "phred", False),
}
_MOST_ALLELES = 8
"""Beyond this only calls are kept, since the widest variant sets the cost of all."""
_PROBED_CALLS = 2**16


class _Decoder:
    """Knows which fields to read, and settles each one's scale on its first values."""

    def __init__(self, source: Source, encoding: Encoding) -> None:
        self.source, self.encoding = source, encoding
        self.scales: dict[str, str | None] = {}
        self.names = list(_FIELDS)
        if encoding.field is not None:
            if (name := encoding.field.upper()) not in ("GT", *_FIELDS):
                raise KinxrError(f"The field is one of GT, {', '.join(_FIELDS)}, not {name}.")
            self.names = [name] * (name != "GT")

    def kind(self, name: str) -> str:
        return self.encoding.evidence or _FIELDS[name].kind

    def settle(self, name: str, values: np.ndarray) -> str | None:
        if self.scales.get(name) is None:
            usual, place = _FIELDS[name].scale, f"{self.source}: {name}"
            self.scales[name] = self.encoding.scale or (
                likelihood_scale(values, usual, place) if usual else posterior_scale(values, place)
            )
        return self.scales[name]

    def notes(self, used: Sequence[str]) -> list[str]:
        if self.encoding.field and self.names and not used:
            raise KinxrError(f"{self.source} has no values of the field {self.names[0]}.")
        return [
            f"{self.kind(name)}s of {'copy numbers' if _FIELDS[name].copy_number else 'genotypes'} "
            f"from {name}, on the {self.scales.get(name) or _FIELDS[name].scale or 'linear'} scale"
            for name in used
        ]


class RecordEvidence:
    """Gathers the best field of each record of a VCF."""

    def __init__(self, source: Source, encoding: Encoding, n_samples: int) -> None:
        self._decoder = _Decoder(source, encoding)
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
            if n_alleles > _MOST_ALLELES and not _FIELDS[name].copy_number:
                self._too_wide += 1
                break
            place = f"{self._decoder.source}, {record.CHROM}:{record.POS}: {name}"
            raw = record.format(name)
            values = None if raw is None else _as_floats(raw, place)
            # GraphTyper's PP is a count of reads.
            if values is None or np.isnan(values).all() or (name, values.shape[1]) == ("PP", 1):
                continue
            scale = self._decoder.settle(name, values)
            if not _FIELDS[name].copy_number:
                if n_alleles == 1:  # a reference block, whose values are for no listed allele
                    continue
                values = _as_genotypes(values, n_alleles)
            return name, _decode(values, name, scale, self._decoder.kind(name), place)
        return "", None

    def finish(self) -> tuple[dict[str, Any], list[str]]:
        """The variables, and what to say of them."""
        used = [name for name in _FIELDS if name in set(self._fields)]
        notes = self._decoder.notes(used)
        if self._too_wide:
            notes.append(f"only calls at {counted(self._too_wide, 'variant')} with many alleles")
        if not used:
            return {}, notes
        values, fields = self._spool.finish(), np.array(self._fields)
        flags = np.isin(fields, [name for name in used if _FIELDS[name].copy_number])
        variables: dict[str, Any] = {"variant_copy_number": ("variants", flags)}
        for kind in (kinds := dict.fromkeys(map(self._decoder.kind, used))):
            own = np.isin(fields, [name for name in used if self._decoder.kind(name) == kind])
            masked = values if len(kinds) == 1 else da.where(own[:, None, None], values, np.nan)
            variables[VARIABLES[kind]] = (EVIDENCE_DIMS, masked)
        return variables, notes


def _as_floats(raw: np.ndarray, place: str) -> np.ndarray:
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


def _as_genotypes(values: np.ndarray, n_alleles: int) -> np.ndarray:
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


def _decode(values: np.ndarray, name: str, scale: str | None, kind: str, place: str) -> np.ndarray:
    """Linear values. Without a scale, all values so far were zero."""
    if scale == "phred" and (values < 0).any():
        raise KinxrError(f"{place} has a negative value, which the phred scale does not allow.")
    # Merged files can change scale from one record to the next.
    if kind == "posterior" and scale not in (None, "linear"):
        highest = np.nanmax(values, initial=0)
        if highest > 0.01 and (scale != "phred" or (highest <= 1 and _FIELDS[name].scale is None)):
            raise KinxrError(f"{place} has values up to {highest:g}, unlike the {scale} scale.")
    return to_linear(values, scale or _FIELDS[name].scale or "linear", kind)


def with_decoded_fields(dataset: xr.Dataset, source: Source, encoding: Encoding) -> xr.Dataset:
    """A VCF Zarr dataset in which the raw fields have lazily become likelihoods and posteriors."""
    decoder = _Decoder(source, encoding)
    if decoded := [name for name in VARIABLES.values() if name in dataset]:
        if not decoder.names:
            return dataset.drop_vars(decoded)
        if encoding != Encoding():
            raise KinxrError(f"{source} holds {some(decoded)}, so it needs no field or scale.")
        return dataset
    fields = {
        name: da.asarray(dataset[f"call_{name}"].data).rechunk({2: -1})
        for name in decoder.names
        if f"call_{name}" in dataset and dataset[f"call_{name}"].ndim == 3
    }
    fields = {name: raw for name, raw in fields.items() if _probe(decoder, name, raw)}
    if not fields:
        decoder.notes([])
        return dataset
    n_alleles = np.full(dataset.sizes["variants"], 2)
    if "variant_allele" in dataset:
        n_alleles = count_alleles(read_text(dataset, "variant_allele"))
    most = int(count_genotypes(n_alleles[n_alleles <= _MOST_ALLELES]).max(initial=1))
    widths = [
        raw.shape[2] if _FIELDS[name].copy_number else min(raw.shape[2], 36)
        for name, raw in fields.items()
    ]
    width = max(*widths, most)

    arrays: dict[str, da.Array] = {}
    flags: Any = None
    for name, raw in reversed(fields.items()):
        kind = decoder.kind(name)
        scale = decoder.scales.get(name) or encoding.scale or _FIELDS[name].scale
        values = da.blockwise(
            _decode_chunk, "vsg", raw, "vsr", da.from_array(n_alleles, raw.chunks[:1]), "v",
            new_axes={"g": width}, concatenate=True, meta=np.empty((0, 0, 0), np.float32),
            field=name, scale=scale, kind=kind, width=width, place=f"{source}: {name}",
        )  # fmt: skip
        # Where this field has values it replaces the less preferred ones.
        has_values = ~da.isnan(values[:, :, 0]).all(axis=1)
        for other, below in arrays.items():
            above = values if other == kind else np.nan
            arrays[other] = da.where(has_values[:, None, None], above, below)
        arrays.setdefault(kind, values)
        own = _FIELDS[name].copy_number
        flags = own if flags is None or flags is own else da.where(has_values, own, flags)
    flags = np.full(len(n_alleles), flags) if isinstance(flags, bool) else flags
    stale = [name for name in dataset if "genotypes" in dataset[name].dims]
    stale += [f"call_{name}" for name in fields]
    variables = {VARIABLES[kind]: (EVIDENCE_DIMS, values) for kind, values in arrays.items()}
    notes = [*dataset.attrs.get("read_as", []), *decoder.notes(list(fields))]
    return (
        dataset.drop_vars(set(stale))
        .assign(variables)
        .assign(variant_copy_number=("variants", read_small(xr.Variable("variants", flags))))
        .assign_attrs(read_as=notes)
    )


def _probe(decoder: _Decoder, name: str, raw: da.Array) -> bool:
    """Whether a stored field may hold values. The first that does has its scale settled here."""
    if raw.shape[2] < 2:
        return False
    if decoder.scales and raw.npartitions > 1:
        return True
    values = _as_floats(read_small(xr.Variable(EVIDENCE_DIMS, raw.blocks[0, 0])), name)
    values = values[~np.isnan(values[:, :, 0])][:_PROBED_CALLS]
    if len(values) and not decoder.scales:
        decoder.settle(name, values)
    return len(values) > 0 or raw.npartitions > 1


def _decode_chunk(
    raw: np.ndarray,
    n_alleles: np.ndarray,
    field: str,
    scale: str | None,
    kind: str,
    width: int,
    place: str,
) -> np.ndarray:
    out = np.full((*raw.shape[:2], width), np.nan, np.float32)
    for variant, count in enumerate(n_alleles):
        values = _as_floats(raw[variant : variant + 1], place)[0]
        if not _FIELDS[field].copy_number:
            if not 1 < count <= _MOST_ALLELES:
                continue
            values = _as_genotypes(values, count)[:, :width]
        own_scale = scale or posterior_scale(values, place)
        out[variant, :, : values.shape[1]] = _decode(values, field, own_scale, kind, place)
    return out
