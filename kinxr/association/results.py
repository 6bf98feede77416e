"""The columns of a scan, and a finished scan as a table, in a few sentences, and as its λ."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, overload

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from kinxr.checks import as_names
from kinxr.messages import KinxrError, counted


class Column(NamedTuple):
    long_name: str
    dtype: str = "f8"
    """Text has a fixed width, so that records can be written to disk as they are."""
    dimension: str | None = None
    """Any beyond ``variants`` and ``traits``."""


TEST_COLUMNS = {
    "n": Column("samples in the fit", "i8"),
    "beta": Column("effect"),
    "se": Column("standard error of the effect"),
    "p": Column("calibrated p-value"),
    "loglik": Column("log likelihood"),
    "loglik_null": Column("log likelihood without the variant"),
    "status": Column("status of the fit", "S24"),
    "minus_log10_p": Column("-log10 of the calibrated p-value"),
    "df": Column("degrees of freedom", "i8"),
    "frequency": Column("frequency of non-reference alleles, or of other copy numbers"),
    "mean_copies": Column("mean dosage"),
    "info": Column("variance of dosages over that of genotypes"),
    "weights": Column("source of the weights", "S104"),
    "chi2_score": Column("score χ²"),
    "p_score": Column("p-value of the plain score test"),
}
FIT_COLUMNS = {
    "chi2_lrt": Column("likelihood ratio χ²"),
    "p_lrt": Column("p-value of the likelihood ratio test"),
    "chi2_wald": Column("Wald χ²"),
    "p_wald": Column("p-value of the Wald test"),
    "intercept": Column("intercept"),
    "intercept_se": Column("standard error of the intercept"),
    "gamma": Column("effect of the covariate", dimension="covariates"),
    "gamma_se": Column("standard error of the covariate's effect", dimension="covariates"),
}
SIGMA_COLUMNS = {
    "sigma": Column("residual standard deviation"),
    "sigma_se": Column("standard error of the residual standard deviation"),
}
STATE_COLUMNS = {
    "state_beta": Column("effect of the state, against the lowest present", dimension="states"),
    "state_se": Column("standard error of the state's effect", dimension="states"),
    "state_mean": Column("linear predictor of the state", dimension="states"),
    "state_mean_se": Column("standard error of the state's linear predictor", dimension="states"),
}
LABEL_NAMES = {
    "variant": "variant",
    "variants": "variant",
    "position": "position (bp)",
    "ref": "reference allele",
    "alt": "alternative alleles",
    "samples": "sample",
    "traits": "trait",
    "covariates": "covariate",
    "states": "copies",
    "parameters": "parameter",
    "parameters_1": "parameter",
}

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


@overload
def genomic_inflation(scan: xr.Dataset) -> float | xr.DataArray: ...
@overload
def genomic_inflation(scan: ArrayLike) -> float: ...
def genomic_inflation(scan: xr.Dataset | ArrayLike) -> float | xr.DataArray:
    """λ: the median χ² that a scan's p-values imply, over the median under the null.

    Parameters
    ----------
    scan
        A result of ``associate``, or p-values. Untested variants are left out.

    Returns
    -------
    A number or, for a scan of several traits, a ``DataArray`` along ``traits``.
    """
    if isinstance(scan, xr.Dataset):
        p = scan["p"].compute()
        if "traits" in p.dims:
            factors = [genomic_inflation(row) for row in p.transpose("traits", ...)]
            attrs = {"long_name": "genomic inflation factor λ"}
            return xr.DataArray(factors, {"traits": p["traits"]}, name="inflation", attrs=attrs)
        scan = p
    values = np.asarray(scan, dtype=np.float64)
    values = values[~np.isnan(values)]
    if ((values < 0) | (values > 1)).any():
        raise KinxrError("P-values lie between 0 and 1.")
    if not len(values):
        return np.nan
    return float(special.chdtri(1, np.median(values)) / special.chdtri(1, 0.5))
