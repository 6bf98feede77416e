"""VCF Zarr's raw FORMAT fields, lazily decoded to likelihoods and posteriors."""

from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from kinxr.execution.small import read_small, read_text
from kinxr.io.evidence import VARIABLES, Encoding, posterior_scale
from kinxr.io.files import Source
from kinxr.io.vcf_fields import FIELDS, MOST_ALLELES, Decoder, as_floats, as_genotypes, decode
from kinxr.kernels.genotypes import count_genotypes
from kinxr.labels import count_alleles
from kinxr.messages import KinxrError, some
from kinxr.schema import STATE_DIMS

_PROBED_CALLS = 2**16


def with_decoded_fields(dataset: xr.Dataset, source: Source, encoding: Encoding) -> xr.Dataset:
    """A VCF Zarr dataset in which the raw fields have lazily become likelihoods and posteriors."""
    decoder = Decoder(source, encoding)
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
    most = int(count_genotypes(n_alleles[n_alleles <= MOST_ALLELES]).max(initial=1))
    widths = [
        raw.shape[2] if FIELDS[name].copy_number else min(raw.shape[2], 36)
        for name, raw in fields.items()
    ]
    width = max(*widths, most)

    arrays: dict[str, da.Array] = {}
    flags: Any = None
    for name, raw in reversed(fields.items()):
        kind = decoder.kind(name)
        scale = decoder.scales.get(name) or encoding.scale or FIELDS[name].scale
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
        own = FIELDS[name].copy_number
        flags = own if flags is None or flags is own else da.where(has_values, own, flags)
    flags = np.full(len(n_alleles), flags) if isinstance(flags, bool) else flags
    stale = [name for name in dataset if "genotypes" in dataset[name].dims]
    stale += [f"call_{name}" for name in fields]
    variables = {VARIABLES[kind]: (STATE_DIMS, values) for kind, values in arrays.items()}
    notes = [*dataset.attrs.get("read_as", []), *decoder.notes(list(fields))]
    return (
        dataset.drop_vars(set(stale))
        .assign(variables)
        .assign(variant_copy_number=("variants", read_small(xr.Variable("variants", flags))))
        .assign_attrs(read_as=notes)
    )


def _probe(decoder: Decoder, name: str, raw: da.Array) -> bool:
    """Whether a stored field may hold values. The first that does has its scale settled here."""
    if raw.shape[2] < 2:
        return False
    if decoder.scales and raw.npartitions > 1:
        return True
    values = as_floats(read_small(xr.Variable(STATE_DIMS, raw.blocks[0, 0])), name)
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
        values = as_floats(raw[variant : variant + 1], place)[0]
        if not FIELDS[field].copy_number:
            if not 1 < count <= MOST_ALLELES:
                continue
            values = as_genotypes(values, count)[:, :width]
        own_scale = scale or posterior_scale(values, place)
        out[variant, :, : values.shape[1]] = decode(values, field, own_scale, kind, place)
    return out
