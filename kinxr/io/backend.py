"""``xarray.open_dataset(path, engine="kinxr")``.

xarray imports this module whichever engine is wanted, so it imports no reader until it is used.
"""

import os
from collections.abc import Iterable
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint

import kinxr
from kinxr.cohorts.unchunked import unchunked

_SUFFIXES = (".vcz", ".vcf", ".vcf.gz", ".bcf", ".bed", ".pgen")
_DECODERS = (
    "mask_and_scale", "decode_times", "decode_timedelta", "concat_characters", "use_cftime",
    "decode_coords",
)  # fmt: skip


class KinxrBackend(BackendEntrypoint):
    """Opens whatever ``kinxr.open_dataset`` does, and takes its options."""

    description = "Open genotypes in any format that kinxr reads"
    open_dataset_parameters = ("filename_or_obj", "drop_variables")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        **options: Any,
    ) -> xr.Dataset:
        # Genotypes are never masked or scaled, so xarray's switches have nothing to turn off.
        options = {name: value for name, value in options.items() if name not in _DECODERS}
        cohort = kinxr.open_dataset(filename_or_obj, **options)
        cohort = cohort.drop_vars(drop_variables or [], errors="ignore")
        return unchunked(cohort, cohort.variables)  # Dask is left to xarray's `chunks`

    def guess_can_open(self, filename_or_obj: object) -> bool:
        is_path = isinstance(filename_or_obj, str | os.PathLike)
        return is_path and str(filename_or_obj).rstrip("/").endswith(_SUFFIXES)
