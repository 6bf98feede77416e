"""Converting genotype files to a store."""

from typing import Unpack

import xarray as xr

from kinxr.io.files import Source, StorageOptions, takes_storage_options
from kinxr.io.inputs import paths_among
from kinxr.io.opening import ReadingOptions, Sources, open_dataset
from kinxr.io.places import Place
from kinxr.io.publishing import publishing
from kinxr.io.saving import save
from kinxr.messages import KinxrError


@takes_storage_options
def convert(
    source: Sources,
    store: Source,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
    **reading: Unpack[ReadingOptions],
) -> xr.Dataset:
    """Write genotypes to a Zarr store, and open it. The options are those of ``open_dataset``."""
    if Place.of(store).is_file():  # most likely an input, the store's name forgotten
        raise KinxrError(f"{store} is not a Zarr store, so it is not replaced by one.")
    with publishing(paths_among([source, reading.get("samples")])) as outputs:
        outputs.spare(store)
        place = outputs.claim(store, overwrite, "store")
        cohort = open_dataset(source, **reading)
        cohort.attrs["converted_from"] = cohort.attrs.pop("format")
        save(cohort, store, overwrite=overwrite)
        outputs.publish()
        return open_dataset(place)
