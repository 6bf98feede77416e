"""VCF Zarr as bio2zarr and sgkit write it and as xarray opens it, lazily made a cohort."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from kinxr.cohorts.fields import FIELDS, Decoder, as_floats
from kinxr.cohorts.filters import count_set_aside, fails, report_set_aside
from kinxr.cohorts.genotype_order import END, MOST_ALLELES
from kinxr.cohorts.records import CALL_DOUBT, Records
from kinxr.cohorts.scales import Encoding
from kinxr.cohorts.special_alleles import without_unobserved
from kinxr.execution.reader import BlockReader, read_small, read_text
from kinxr.kernels.genotypes import count_genotypes
from kinxr.labels import as_text, count_alleles
from kinxr.messages import KinxrError, counted, notice, some
from kinxr.schema import (
    CALL_DIMS,
    CALLS,
    COPY_NUMBER_QUALITY,
    COPY_NUMBERS,
    DOSAGES,
    FILTERED,
    LIKELIHOODS,
    MISSING,
    POSTERIORS,
    SET_ASIDE,
    STATE_DIMS,
    text_variable,
)

PLACEHOLDER = "kinxr_placeholder"
"""The attribute of an array that a store has only because VCF Zarr requires it."""
_DECODED = (LIKELIHOODS, POSTERIORS, DOSAGES, COPY_NUMBERS, COPY_NUMBER_QUALITY)
_PER_STATE = (LIKELIHOODS, POSTERIORS)
_PROBED_CALLS = 2**18


def decoded(dataset: xr.Dataset, source: object, encoding: Encoding) -> xr.Dataset:
    """A dataset whose raw fields, masks and filters have become a cohort's variables."""
    dataset = without_placeholders(dataset)
    dataset = _with_filters(_with_contigs(_with_masks_applied(_as_stored(dataset))))
    decoder = Decoder(source, encoding)
    done = [name for name in (*_DECODED, SET_ASIDE) if name in dataset]
    if done == [DOSAGES] and decoder.needed(_fields_in(dataset)):  # sgkit adds it beside them
        dataset = dataset.drop_vars("call_DS", errors="ignore").rename_vars({DOSAGES: "call_DS"})
        done = []
    if not done:
        dataset = _with_fields_decoded(dataset, decoder)
    elif not decoder.names:
        dataset = dataset.drop_vars([*_DECODED, *map(_variable_of, FIELDS)], errors="ignore")
    elif encoding.describes_values:
        held = some([name for name in (CALLS, *_DECODED) if name in dataset])
        raise KinxrError(f"{source} holds {held}, so it needs no field or scale.")
    elif encoding.keep_filtered and SET_ASIDE in dataset:
        notice(f"Any filtered calls became missing when {source} was written, and stay so.")
    return with_rounded_dosages(dataset)


def without_placeholders(dataset: xr.Dataset) -> xr.Dataset:
    names = [name for name, variable in dataset.variables.items() if PLACEHOLDER in variable.attrs]
    return dataset.drop_vars(names) if names else dataset


def with_rounded_dosages(dataset: xr.Dataset) -> xr.Dataset:
    """Dosages that have no other evidence beside them give hard calls where they leave no doubt."""
    if DOSAGES not in dataset or any(name in dataset for name in (CALLS, *_PER_STATE)):
        return dataset
    dosages = da.asarray(dataset[DOSAGES].transpose("variants", "samples").data)
    if "variant_allele" in dataset:  # a sum over several alleles does not say which
        n_alleles = count_alleles(_labels(dataset))
        dosages = da.where(n_alleles[:, None] > 2, np.nan, dosages)
    calls = da.blockwise(
        _rounded, "vsp", dosages, "vs", new_axes={"p": 2}, meta=np.empty((0, 0, 0), np.int8)
    )
    return dataset.assign({CALLS: (CALL_DIMS, calls)})


def _rounded(dosages: np.ndarray) -> np.ndarray:
    copies = np.rint(dosages)[:, :, None]
    is_sure = (np.abs(dosages[:, :, None] - copies) <= CALL_DOUBT) & (np.abs(copies - 1) <= 1)
    return np.where(is_sure, copies >= [2, 1], MISSING).astype(np.int8)


def _variable_of(field: str) -> str:
    return f"call_{field}"


def _labels(dataset: xr.Dataset) -> np.ndarray:
    if "variant_allele" not in dataset:
        return np.broadcast_to(as_text(["0", "1"]), (dataset.sizes["variants"], 2))
    return as_text(read_small(dataset["variant_allele"].transpose("variants", ...)))


def _as_stored(dataset: xr.Dataset) -> xr.Dataset:
    """Genotypes in their stored chunks, with any fill value back where xarray has put NaN."""
    restored = {}
    for name, variable in dataset.data_vars.variables.items():
        if not str(name).startswith(("call_", "variant_")):
            continue
        own, encoding = variable, variable.encoding
        if encoding.get("preferred_chunks") and own.chunks is None and "samples" in own.dims:
            own = own.chunk(encoding["preferred_chunks"])  # opened without Dask, and perhaps huge
        fill, dtype = encoding.get("_FillValue"), np.dtype(encoding.get("dtype", own.dtype))
        if fill is not None and fill == fill and dtype.kind in "biuf" and own.dtype.kind in "fO":
            own = own.fillna(fill).astype(dtype).drop_encoding()
        if name == "variant_allele" and own.ndim == 1 and own.dtype.kind == "S":
            letters = np.ascontiguousarray(read_small(own)).view("S1")  # xarray joined sgkit's
            own = xr.Variable(("variants", "alleles"), letters.reshape(len(own), -1))
        if own is not variable:
            restored[name] = own
    return dataset.assign(restored) if restored else dataset


def _with_masks_applied(dataset: xr.Dataset) -> xr.Dataset:
    """sgkit marks missing values in an array beside them."""
    for name in (CALLS, POSTERIORS, DOSAGES):
        mask = dataset.variables.get(f"{name}_mask")
        if mask is not None and name in dataset and set(mask.dims) == set(dataset[name].dims):
            values = dataset[name].variable
            dtype = values.dtype if name == CALLS else np.result_type(values.dtype, np.float32)
            masked = xr.apply_ufunc(
                _masked, values, mask, kwargs={"dtype": dtype}, dask="parallelized",
                output_dtypes=[dtype],
            )  # fmt: skip
            dataset = dataset.drop_vars(f"{name}_mask").assign({name: masked})
    return dataset


def _masked(values: np.ndarray, mask: np.ndarray, dtype: np.dtype) -> np.ndarray:
    values = values.astype(dtype, copy=False)
    if dtype.kind == "f":
        return np.where(mask, np.nan, values)
    hidden = np.logical_and(mask, values >= 0)
    return np.where(hidden, MISSING, values) if hidden.any() else values


def _with_contigs(dataset: xr.Dataset) -> xr.Dataset:
    """sgkit once kept the names of contigs in an attribute."""
    if "contig_id" in dataset or "variant_contig" not in dataset or "contigs" not in dataset.attrs:
        return dataset
    return dataset.assign(contig_id=("contigs", as_text(dataset.attrs["contigs"])))


def _with_filters(dataset: xr.Dataset) -> xr.Dataset:
    if FILTERED in dataset or "variant_filter" not in dataset:
        return dataset
    marks = read_small(dataset["variant_filter"].transpose("variants", ...)).astype(bool)
    if "filter_id" in dataset:
        failing = fails(read_text(dataset, "filter_id"))
    else:
        failing = fails(dataset.attrs.get("filters", ["PASS", *["?"] * (marks.shape[1] - 1)]))
    return dataset.assign({FILTERED: ("variants", marks[:, failing].any(axis=1))})


@dataclass(frozen=True)
class _Chunks:
    """Makes ``Records`` of a store's chunks."""

    decoder: Decoder
    fields: list[str]
    alleles: np.ndarray
    copy_number: np.ndarray | None

    def records(
        self, variants: np.ndarray, has_calls: np.ndarray, calls: np.ndarray, *raw: np.ndarray
    ) -> Records:
        fields = {name: self._values(name, own) for name, own in zip(self.fields, raw, strict=True)}
        flags = None if self.copy_number is None else self.copy_number[variants]

        def place(row: int) -> str:
            return f"{self.decoder.source}, record {variants[row] + 1:,}"

        return Records(self.decoder, self.alleles[variants], calls, fields, has_calls, place, flags)

    def decode(self, *arrays: np.ndarray, variable: str, width: int) -> np.ndarray:
        records = self.records(*arrays)
        if variable == CALLS:
            return records.calls()
        if variable == SET_ASIDE:
            return records.set_aside[:, :, None]
        return records.variable(variable, width)[:, :, :width]

    def _values(self, name: str, raw: np.ndarray) -> np.ndarray:
        if name == "FT":
            return fails(raw)
        is_text = raw.dtype.kind not in "iuf"
        return as_floats(raw[:, :, 0] if is_text else raw, f"{self.decoder.source}: {name}", True)


def _fields_in(dataset: xr.Dataset) -> list[str]:
    return [
        str(name).removeprefix("call_")
        for name, variable in dataset.data_vars.items()
        if str(name).startswith("call_") and {"variants", "samples"} <= set(variable.dims)
    ]


def _with_fields_decoded(dataset: xr.Dataset, decoder: Decoder) -> xr.Dataset:
    needed = decoder.needed(_fields_in(dataset))
    raw = {name: _by_call(dataset[_variable_of(name)]) for name in needed}
    alleles = _labels(dataset) if "variants" in dataset.dims else np.empty((0, 0))
    observed = without_unobserved(alleles)
    if not raw and observed is alleles:
        decoder.notes([])
        return dataset.drop_vars(list(map(_variable_of, FIELDS)), errors="ignore")
    if CALLS in dataset:
        calls = _by_call(dataset[CALLS])
    else:
        like = next(iter(raw.values()))
        calls = da.full((*like.shape[:2], 2), MISSING, np.int8, chunks=(*like.chunks[:2], 2))
    offered = [name for name in decoder.names if name in raw]
    flags = _copy_number_flags(raw, [n for n in offered if FIELDS[n].variable in _PER_STATE])
    chunks = _Chunks(decoder, list(raw), alleles, flags)
    inputs = [da.arange(len(alleles), chunks=calls.chunks[:1]), (calls >= 0).any(axis=(1, 2))]
    inputs += [calls, *raw.values()]
    used = _probe(chunks, inputs, offered)

    def lazy(variable: str, width: int, dtype: DTypeLike) -> da.Array:
        axes = ["v", "v", *(("v", "s", f"values{number}") for number in range(len(inputs) - 2))]
        # Only a masked call needs to know of the other samples, and it is missing already.
        own = [inputs[0], inputs[0], *inputs[2:]] if variable == CALLS else inputs
        return da.blockwise(
            chunks.decode, "vsg", *(item for pair in zip(own, axes, strict=True) for item in pair),
            new_axes={"g": width}, concatenate=True, meta=np.empty((0, 0, 0), dtype),
            token=f"decode-{variable}", variable=variable, width=width,
        )  # fmt: skip

    variables: dict[str, Any] = {SET_ASIDE: (CALL_DIMS[:2], lazy(SET_ASIDE, 1, np.int8)[:, :, 0])}
    if CALLS in dataset:
        variables[CALLS] = (CALL_DIMS, lazy(CALLS, calls.shape[2], calls.dtype))
    names = [*map(decoder.variable, used), *[COPY_NUMBER_QUALITY] * ("CN" in used and "CNQ" in raw)]
    width = _count_states(raw, used, observed, calls.shape[2])
    for name in dict.fromkeys(names):
        if name in _PER_STATE:
            variables[name] = (STATE_DIMS, lazy(name, width, np.float32))
            variables["variant_copy_number"] = ("variants", flags)
        else:
            variables[name] = (CALL_DIMS[:2], lazy(name, 1, np.float32)[:, :, 0])
    if observed is not alleles:
        variables["variant_allele"] = text_variable(("variants", "alleles"), observed)
    stale = [name for name in dataset if "genotypes" in dataset[name].dims]
    notes = [*dataset.attrs.get("read_as", []), *decoder.notes(used)]
    kept = dataset.drop_vars([*stale, *map(_variable_of, FIELDS)], errors="ignore")
    return kept.assign(variables).assign_attrs(read_as=notes)


def _by_call(variable: xr.DataArray) -> da.Array:
    """A field as (variants, samples, values), with each call's values in one chunk."""
    values = da.asarray(variable.transpose("variants", "samples", ...).data)
    return values[:, :, None] if values.ndim == 2 else values.rechunk({2: -1})


def _copy_number_flags(raw: dict[str, da.Array], offered: list[str]) -> np.ndarray | None:
    """Which records take copy-number states. Where fields of both kinds exist, that reads them."""
    kinds = {FIELDS[name].copy_number for name in offered}
    if not offered:
        return None
    flags = np.full(len(raw[offered[0]]), kinds == {True})
    for name in reversed(offered) if len(kinds) > 1 else ():
        filled = np.zeros(len(flags), dtype=bool)
        for rows, _, chunk in BlockReader(raw[name]).each_chunk():
            filled[rows] |= (as_floats(chunk, name, True)[:, :, 1:] < END).any(axis=(1, 2))
        flags[filled] = FIELDS[name].copy_number
    return flags


def _probe(chunks: _Chunks, inputs: list[da.Array], offered: list[str]) -> list[str]:
    """Settle the scales on the first calls, and return the fields that may hold evidence."""
    n_variants, n_samples = inputs[2].shape[:2]
    samples = np.arange(inputs[2].chunks[1][0])
    variants = np.arange(min(inputs[2].chunks[0][0], _PROBED_CALLS // len(samples) + 1))
    calls, *raw = (BlockReader(array).read(variants, samples) for array in inputs[2:])
    first = chunks.records(variants, calls.max(axis=(1, 2)) >= 0, calls, *raw)
    where = str(chunks.decoder.source)
    if (len(variants), len(samples)) == (n_variants, n_samples):
        report_set_aside(count_set_aside(first.set_aside), where)
        return list(dict.fromkeys(part.field for part in first.parts))
    where = (
        f"the first {counted(first.set_aside.size, 'call')} of {where} (`kinxr info` counts all)"
    )
    report_set_aside(count_set_aside(first.set_aside), where)
    fields = dict(zip(chunks.fields, first.fields.values(), strict=True))
    single = ("DS", "CN", "HDS")
    return [name for name in offered if fields[name].shape[2] > 1 or name in single]


def _count_states(
    raw: dict[str, da.Array], used: list[str], alleles: np.ndarray, ploidy: int
) -> int:
    n_alleles = count_alleles(alleles)
    most = max(int(count_genotypes(n_alleles[n_alleles <= MOST_ALLELES]).max(initial=1)), 3)
    totals = [raw[name].shape[2] for name in used if FIELDS[name].copy_number]
    polyploid = [min(raw[name].shape[2], max(ploidy + 1, 9)) for name in used if ploidy != 2]
    return max(*totals, *polyploid, most, 0)
