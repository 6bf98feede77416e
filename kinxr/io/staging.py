"""A temporary copy of evidence whose own chunks would be decoded over and over."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from kinxr.execution.chunks import SAMPLE_CHUNK, VARIANT_CHUNK
from kinxr.execution.cluster import active_client
from kinxr.execution.tokens import temporary_token, token
from kinxr.io.places import Place
from kinxr.io.saving import write_store
from kinxr.io.store import read_store
from kinxr.io.temporary import TemporaryFolder
from kinxr.messages import notice
from kinxr.schema import EVIDENCE

_MOST_REREADS = 8
_SMALL_BYTES = 2**26


@contextmanager
def well_chunked(cohort: xr.Dataset, samples_read: int = SAMPLE_CHUNK) -> Iterator[xr.Dataset]:
    """The cohort itself, unless its chunks are far taller or wider than what one task reads."""
    awkward = [
        name for name in EVIDENCE if name in cohort and _is_awkward(cohort[name], samples_read)
    ]
    with TemporaryFolder() as folder:
        client = active_client()
        if not awkward or (client and not all(client.run(Path(folder).exists).values())):
            yield cohort
            return
        notice("The chunks of this cohort would read slowly, so a temporary copy is made.")
        write_store(xr.Dataset({name: cohort[name].variable for name in awkward}), Place.of(folder))
        version = temporary_token(token([cohort[name].data for name in awkward]))
        copy = read_store(folder, version=version)
        yield cohort.assign({name: copy[name].variable for name in awkward})


def _is_awkward(evidence: xr.DataArray, samples_read: int) -> bool:
    if evidence.chunks is None or evidence.nbytes < _SMALL_BYTES:
        return False
    variants, samples, _ = evidence.data.chunksize
    return max(variants / VARIANT_CHUNK, 1) * max(samples / samples_read, 1) > _MOST_REREADS
