"""A temporary copy of calls whose own chunks would be decoded over and over by a search."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from kinxr.blocks.budget import active_client
from kinxr.blocks.journal import journalling
from kinxr.io.saving import save
from kinxr.io.spool import SAMPLE_CHUNK, VARIANT_CHUNK
from kinxr.io.store import read_store
from kinxr.messages import notice

_MOST_REREADS = 8
_SMALL_BYTES = 2**26


@contextmanager
def well_chunked(cohort: xr.Dataset) -> Iterator[xr.Dataset]:
    """The cohort itself, unless its chunks are far taller or wider than a tile's."""
    calls = cohort.get("call_genotype")
    if calls is None or calls.chunks is None or calls.nbytes < _SMALL_BYTES:
        yield cohort
        return
    variants, samples, _ = calls.data.chunksize
    rereads = max(variants / (2 * VARIANT_CHUNK), 1) * max(samples / SAMPLE_CHUNK, 1)
    with tempfile.TemporaryDirectory(prefix="kinxr-") as folder:
        client = active_client()
        if rereads <= _MOST_REREADS or (
            client and not all(client.run(Path(folder).exists).values())
        ):
            yield cohort
            return
        notice(
            f"Chunks of {variants:,} by {samples:,} read slowly here, so a temporary copy is made."
        )
        with journalling(None):
            save(calls.reset_coords(drop=True), f"{folder}/calls")
        yield cohort.assign(call_genotype=read_store(f"{folder}/calls")["call_genotype"].variable)
