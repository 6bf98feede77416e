"""The chunks in which calls and their evidence are kept."""

from collections.abc import Callable

import dask.array as da
import numpy as np

VARIANT_CHUNK = 1024
SAMPLE_CHUNK = 4096


def call_chunks(shape: tuple[int, ...], itemsize: int = 1) -> tuple[int, ...]:
    """The chunks of a (variants, samples, ...) array: at most 8 MB each, or thereabouts."""
    samples = min(shape[1], SAMPLE_CHUNK)
    if itemsize >= 4:  # Zarr pads the last chunk, which for evidence is slow enough to matter
        samples = -(-shape[1] // max(round(shape[1] / SAMPLE_CHUNK), 1))
    variants = VARIANT_CHUNK
    while variants > 16 and variants * samples * np.prod(shape[2:]) * itemsize > 2**23:
        variants //= 2
    return (max(1, min(shape[0], variants)), samples, *shape[2:])


def generate_calls(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], n_variants: int, n_samples: int
) -> da.Array:
    """Lazy diploid calls, each chunk made by ``function(variant positions, sample positions)``."""
    chunks = call_chunks((n_variants, n_samples, 2))
    variants, samples = (
        da.arange(n_variants, chunks=chunks[0]),
        da.arange(n_samples, chunks=chunks[1]),
    )
    meta = np.empty((0, 0, 0), np.int8)
    return da.blockwise(
        function,
        "vsp",
        variants,
        "v",
        samples,
        "s",
        new_axes={"p": 2},
        align_arrays=False,
        meta=meta,
    )
