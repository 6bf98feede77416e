"""A scan's result as a table, and in a few sentences."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from kinxr.association.significance import genomic_inflation
from kinxr.checks import as_names
from kinxr.messages import counted

_LEADING = ("variant", "trait", "n", "beta", "se", "p", "loglik", "loglik_null", "status")
_FEWEST_FOR_INFLATION = 100


def scan_table(scan: xr.Dataset) -> pd.DataFrame:
    """A result of ``associate`` as the table that ``kinxr assoc`` writes.

    It has a row per variant and trait. The coefficients of covariates are left out.
    """
    scan = scan.drop_dims("covariates", errors="ignore").compute()
    for state in scan["states"].to_numpy()[1:] if "states" in scan.dims else ():
        for name in ("beta", "se"):
            scan[f"{name}_{state}"] = scan[f"state_{name}"].sel(states=state, drop=True)
    if "traits" in scan.dims:
        scan["trait"] = scan["traits"]
    sizes = {dim: scan.sizes[dim] for dim in ("variants", "traits") if dim in scan.dims}
    names = [name for name in (*_LEADING, *scan.data_vars) if name in scan]
    frame = pd.DataFrame(
        {
            name: scan[name].variable.set_dims(sizes).to_numpy().ravel()
            for name in names
            if "states" not in scan[name].dims
        }
    )
    frame.attrs = dict(scan.attrs)
    return frame


def each_trait(scan: xr.Dataset) -> Iterator[xr.Dataset]:
    """The scan of each trait alone."""
    if "traits" not in scan.coords:
        yield scan
        return
    scan = scan if "traits" in scan.dims else scan.expand_dims("traits")
    families = dict(zip(*(as_names(scan.attrs[key]) for key in ("trait", "family")), strict=True))
    for trait in scan["traits"].to_numpy():
        yield scan.sel(traits=trait, drop=True).assign_attrs(trait=trait, family=families[trait])


def describe_scan(scan: xr.Dataset) -> list[str]:
    """For each trait, what was fitted, how the variants fared, and the inflation factor."""
    lines = []
    for own in each_trait(scan[["n", "p", "status", "weights"]].compute()):
        statuses = Counter(own["status"].to_numpy()).most_common()
        line = (
            f"{own.attrs['trait']} ({own.attrs['family']}, {counted(int(own['n'].max()), 'sample')}"
            f"): {', '.join(f'{count:,} {status}' for status, count in statuses)}. "
            f"Weights: {'; '.join(dict.fromkeys(own['weights'].to_numpy()))}."
        )
        if np.isfinite(own["p"]).sum() >= _FEWEST_FOR_INFLATION:
            line += f" Genomic inflation: {genomic_inflation(own):.3f}."
        lines.append(line)
    return lines
