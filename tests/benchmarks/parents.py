"""The time and memory of `kinxr parents` on 20,000 offspring and 20,000 candidates.

python -m tests.benchmarks.parents FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import kinxr
from tests.benchmarks.timing import KINXR, run
from tests.builders import cohort_of

SIZE, UNSAMPLED = 20_000, 4_000


def write_cohort(path, frequencies, rng):
    """It gives each offspring's sampled parents."""

    def draw(size):
        return np.array([rng.choice(len(own), size, p=own) for own in frequencies], np.int8)

    adults = draw((SIZE + UNSAMPLED, 2))
    couples = 2 * rng.integers((SIZE + UNSAMPLED) // 2, size=(SIZE, 2)) + np.arange(2)
    sides = rng.integers(2, size=(len(frequencies), SIZE, 2, 1))
    calls = np.hstack([adults[:, :SIZE], np.take_along_axis(adults[:, couples], sides, 3)[..., 0]])
    calls = np.where(rng.random(calls.shape) < 0.01, draw(calls.shape[1:]), calls)
    calls[rng.random(calls.shape[:2]) < 0.02] = -1
    stages, sexes = np.repeat(["adult", "young"], SIZE), ["F", "M"] * (SIZE // 2) + [""] * SIZE
    kinxr.save(cohort_of(calls, stage=stages, sex=sexes), path, overwrite=True)
    return np.where(couples < SIZE, np.char.add("s", couples.astype(str)), "")


def main(folder):
    rng, store, table = np.random.default_rng(0), folder / "parents.vcz", folder / "parents.csv"
    panels = {
        f"{n} SNPs": [[p, 1 - p] for p in rng.uniform(0.1, 0.5, n)] for n in (200, 96, 2000)
    } | {"16 microsatellites": rng.dirichlet(np.ones(12), 16)}
    for name, frequencies in panels.items():
        truth = write_cohort(store, frequencies, rng)
        groups = ["--offspring", "stage=young", "--candidates", "stage=adult"]
        cost = run(KINXR, "parents", store, *groups, "-o", table, "--overwrite", "-q")
        found = pd.read_csv(table, keep_default_na=False)[["mother", "father"]].to_numpy(str)
        print(f"{name}: {cost}, {(found == truth).mean():.2%} right", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
