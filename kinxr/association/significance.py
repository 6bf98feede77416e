"""P-values as logs, so that the smallest survive."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from kinxr.messages import KinxrError

_HEAVY_TAILS = 1.05


def log_chi2_tail(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """log P(χ² ≥ statistic), continued by its asymptotic series where the tail underflows."""
    tail = special.chdtrc(np.maximum(df, 1), np.maximum(statistic, 0))
    x, a = np.maximum(statistic, 1) / 2, np.maximum(df, 1) / 2
    series = np.log1p(np.maximum((a - 1) / x * (1 + (a - 2) / x * (1 + (a - 3) / x)), -0.5))
    far = (a - 1) * np.log(x) - x - special.gammaln(a) + series
    return np.where(tail < 1e-290, far, np.log(np.maximum(tail, 1e-300)))


def chi2_of(log_p: np.ndarray) -> np.ndarray:
    """The statistic on one degree of freedom that has this log p-value."""
    return special.ndtri_exp(log_p - np.log(2)) ** 2


def combine_components(log_p: np.ndarray, tail_weights: np.ndarray) -> np.ndarray:
    """One log p-value from those of (variants, components) uncorrelated scores, NaN if unused.

    Heavy-tailed scores can be large together although uncorrelated, so for them the result is no
    smaller than Bonferroni's bound.
    """
    df = np.sum(~np.isnan(log_p), axis=1)
    least = np.fmin.reduce(log_p, axis=1)
    joint = log_chi2_tail(np.nansum(chi2_of(log_p), axis=1), df)
    bound = np.minimum(least + np.log(np.maximum(df, 1)), 0)
    heavy = np.any(tail_weights > _HEAVY_TAILS, axis=1) & (joint < np.log(0.05))
    return np.where(df > 1, np.where(heavy, np.maximum(joint, bound), joint), least)


def genomic_inflation(scan: xr.Dataset | Any) -> Any:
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
            return xr.DataArray(factors, coords={"traits": p["traits"]}, name="inflation")
        scan = p
    values = np.asarray(scan, dtype=np.float64)
    values = values[~np.isnan(values)]
    if ((values < 0) | (values > 1)).any():
        raise KinxrError("P-values lie between 0 and 1.")
    if not len(values):
        return np.nan
    return float(special.chdtri(1, np.median(values)) / special.chdtri(1, 0.5))
