"""The main job on a simulated cohort, where the right answer is known."""

from pathlib import Path

import pandas as pd

from kinxr.io.files import check_output
from kinxr.io.results import as_frame, write_table
from kinxr.io.saving import save
from kinxr.kinship.search import pairs
from kinxr.models.build import model
from kinxr.models.simulate import planted_pairs, simulate_cohort

_KIN = {"MZ": 3, "PO": 10, "FS": 10, "HS": 10}
_FILES = ("cohort.vcz", "planted.csv", "pairs.csv")


def run_demo(folder: str | None, *, seed: int, overwrite: bool) -> str:
    """Search a simulated cohort, and describe what was found against what was planted."""
    paths = [] if folder is None else [Path(folder, name) for name in _FILES]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        check_output(path, overwrite)
    cohort = simulate_cohort(1000, 4000, kin=_KIN, missing=0.02, seed=seed).persist()
    result = pairs(cohort, [f"{name}/U" for name in reversed(_KIN)], model(cohort))
    planted, found = planted_pairs(cohort), as_frame(result, "pairs")
    if paths:
        save(cohort, paths[0], overwrite=overwrite)
        write_table(planted, paths[1], overwrite=overwrite)
        write_table(found, paths[2], overwrite=overwrite)
    likeliest = found[[f"{name}_U" for name in _KIN]].idxmax(axis=1).str.removesuffix("_U")
    both = planted.merge(found.assign(found=likeliest), how="outer")
    return (
        f"Simulated {cohort.sizes['samples']:,} samples at {cohort.sizes['variants']:,} SNPs, "
        f"and compared all {result.attrs['comparisons']:,} pairs.\n\n{_tally(both)}"
    )


def _tally(both: pd.DataFrame) -> str:
    lines = [f"{'relationship':<14}{'planted':>8}{'found':>7}{'named right':>13}"]
    for name in _KIN:
        own = both.loc[both["relationship"] == name, "found"]
        lines.append(f"{name:<14}{len(own):>8}{own.notna().sum():>7}{(own == name).sum():>13}")
    return "\n".join([*lines, f"\nFalse pairs: {both['relationship'].isna().sum()}"])
