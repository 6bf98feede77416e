"""The whole path on a simulated cohort, where the right answer is known."""

import pandas as pd
import xarray as xr

from kinxr.kinship.classification import Classification
from kinxr.models.simulate import planted_pairs, simulate_cohort

_KIN = {"MZ": 3, "PO": 10, "FS": 10, "HS": 10}


def demo_cohort(seed: int) -> xr.Dataset:
    return simulate_cohort(1000, 4000, kin=_KIN, missing=0.02, seed=seed).persist()


def describe_demo(cohort: xr.Dataset, result: Classification) -> str:
    """The kin that were found against the kin that were planted."""
    found = result.pairs[["sample_0", "sample_1"]].assign(found=result.pairs["relationship"])
    return (
        f"Simulated {cohort.sizes['samples']:,} samples at {cohort.sizes['variants']:,} SNPs, "
        f"checked them, and classified all {result.qc.histogram['all_pairs'].sum():,} pairs.\n\n"
        f"{_tally(planted_pairs(cohort).merge(found, how='outer'))}"
    )


def _tally(both: pd.DataFrame) -> str:
    lines = [f"{'relationship':<14}{'planted':>8}{'found':>7}{'named right':>13}"]
    for name in _KIN:
        own = both.loc[both["relationship"] == name, "found"]
        lines.append(f"{name:<14}{len(own):>8}{own.notna().sum():>7}{(own == name).sum():>13}")
    return "\n".join([*lines, f"\nFalse pairs: {both['relationship'].isna().sum()}"])
