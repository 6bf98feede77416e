"""Simulating and scoring pairs on one core, beside a NumPy baseline.

Run: python -m tests.benchmarks.rates
"""

import dask
import numpy as np

import kinxr
from tests.benchmarks.timing import best_time

N_LOCI, N_DRAWS = 2500, 10_000


def numpy_baseline(chances, scores):
    rng, total = np.random.default_rng(0), np.zeros(N_DRAWS)
    for cumulative, score in zip(chances.cumsum(axis=1), scores, strict=True):
        total += score[np.searchsorted(cumulative[:-1], rng.random(N_DRAWS))]
    return total


def main():
    dask.config.set(scheduler="synchronous")
    for alleles in (2, 3):
        model = kinxr.simulate_cohort(2000, N_LOCI, alleles=alleles).kin.model().compute()
        cells = model["pair_probability"].values.reshape(N_LOCI, -1, 3)
        chances = cells @ [0.5, 0.5, 0]
        baseline = best_time(lambda: numpy_baseline(chances, np.log(chances / cells[..., 0])))  # noqa: B023

        def seconds(truth, linked, model=model):
            return best_time(
                lambda: model.kin.simulate_log_lr(
                    "HS/U", truth=truth, unlinked=not linked
                ).compute()
            )

        unlinked = seconds("HS", False)
        print(
            f"{alleles} alleles: NumPy {baseline:.3f} s; kinxr {unlinked:.3f} s, "
            f"{baseline / unlinked:.1f} times as fast (target 5)"
        )
        for truth in ("HS", "FS", "FC", "DFC"):
            linked = seconds(truth, None)
            print(
                f"  linked {truth}: {linked:.3f} s, "
                f"{linked / unlinked:.1f} times unlinked (target at most 3)"
            )


if __name__ == "__main__":
    main()
