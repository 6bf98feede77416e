"""Error rates as one flat table."""

import pandas as pd
import xarray as xr

from kinxr.execution.compute import compute
from kinxr.messages import notice
from kinxr.results import as_frame

_FIRST = (
    "test",
    "truth",
    "population",
    "loci",
    "maf",
    "threshold",
    "fpr",
    "fpr_se",
    "fnr",
    "fnr_se",
)
_MEANINGS = {
    "upper bound": "no draw was a hit, so the rate shown is a 95% upper bound",
    "withheld": "the proposal's weights cannot support an estimate; the default tilt can",
    "out of reach": "the simulated chromosomes never pass the threshold, or at a rate below 1e-250",
    "few draws": "few draws carry the estimate, so its standard error is unreliable",
}


def rates_table(rates: xr.Dataset) -> pd.DataFrame:
    """Compute the result of ``error_rates``, with a row for each threshold of each test."""
    table = as_frame(compute("Error rates", rates)[0], *rates["fpr"].dims)
    table["linkage"] = rates.attrs["linkage"]
    for status in dict.fromkeys([*table["fpr_status"], *table["fnr_status"]]):
        if status in _MEANINGS:
            notice(f"Where the status is '{status}', {_MEANINGS[status]}.")
    first = [name for name in _FIRST if name in table]
    return table[[*first, *table.columns.difference(first, sort=False)]]
