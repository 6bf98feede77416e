"""A scan whose rows go to a file, so that it need not fit in memory and can resume."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.association.planning import PlannedScan, plan_scan
from kinxr.association.request import Request
from kinxr.association.scan import scan_block
from kinxr.association.tables import scan_table
from kinxr.cohorts.cohort import as_cohort
from kinxr.execution.runner import run_tasks
from kinxr.execution.spill import Spill
from kinxr.io.files import Source, takes_storage_options
from kinxr.io.results import table_output, write_table
from kinxr.io.staging import well_chunked
from kinxr.schema import text_variable

_OVERVIEW = ["n", "p", "minus_log10_p", "status", "weights"]
_TEXT = "S64"
_FRAME_BYTES = 2**22


class FinishedScan:
    """The records of every block, held on disk once they are many."""

    def __init__(self, scan: PlannedScan) -> None:
        self._scan = scan
        record, n_traits = scan.plan.record, len(scan.plan.traits)
        self._texts = [name for name in record.names or () if record[name].hasobject]
        flat = np.dtype([(n, _TEXT if n in self._texts else record[n]) for n in record.names or ()])
        of_variant = np.dtype([("traits", flat, (n_traits,))])
        self._records = Spill(of_variant, max(_FRAME_BYTES // of_variant.itemsize, 1))
        shape = (scan.labels.sizes["variants"], n_traits)
        self._overview = {name: np.empty(shape, record[name]) for name in _OVERVIEW}
        sizes = list(map(len, scan.blocks))
        with scan.footprint.reserved():
            for position, records in run_tasks(
                "Scanning", scan_block, scan.plan, scan.blocks, costs=sizes, resumable=True
            ):
                self._records.add(position, records.astype(flat).view(of_variant).ravel())

    def frames(self) -> Iterator[pd.DataFrame]:
        """The table of ``scan_table``, in pieces."""
        start = 0
        for piece in self._records.pieces():
            records = piece["traits"].astype(self._scan.plan.record)
            for name in self._texts:
                distinct, which = np.unique(piece["traits"][name], return_inverse=True)
                records[name] = distinct.astype(str).astype(object)[which]
            variants = slice(start, start + len(piece))
            for name, values in self._overview.items():
                values[variants] = records[name]
            start += len(piece)
            yield scan_table(self._scan.label(records, variants))

    def overview(self) -> xr.Dataset:
        """What ``describe_scan`` and the plots need, gathered while ``frames`` was read."""
        dims = ("variants", "traits")
        whole = self._scan.labels.assign(
            {
                name: text_variable(dims, own) if name in self._texts else (dims, own)
                for name, own in self._overview.items()
            }
        )
        return whole.isel(traits=0, drop=True) if self._scan.single else whole


def run_scan(cohort: xr.Dataset, trait: str | Sequence[str], request: Request) -> FinishedScan:
    cohort = as_cohort(cohort)
    with well_chunked(cohort, samples_read=cohort.sizes["samples"]) as readable:
        return FinishedScan(plan_scan(readable, trait, request))


@takes_storage_options
def write_scan(
    cohort: xr.Dataset,
    trait: str | Sequence[str],
    path: Source,
    *,
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Write the table of ``associate`` to a .csv, .tsv, .parquet or .zarr, without holding it.

    It takes the options of ``associate``, and returns each variant's ``p`` and ``status``.
    """
    with table_output(path, overwrite, cohort):
        finished = run_scan(cohort, trait, Request(**options))
        write_table(finished.frames(), path, overwrite=overwrite)
    return finished.overview()
