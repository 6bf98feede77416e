"""Λ from likelihoods, and the linked likelihood, beside the scalar baseline on one thread.

Run: python -m tests.benchmarks.linked
"""

import numpy as np

import kinxr
from kinxr.models.ratios import parse_ratios
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBlock
from tests.benchmarks.timing import best_time, scalar_rate
from tests.builders import sequenced

N_LOCI = 2048


def report(name, n_pairs, function, baseline, target=None):
    rate = n_pairs * N_LOCI / best_time(function, repeats=2)
    aim = f" (target {target})" if target else ""
    print(f"{name}: {rate / 1e9:.2f} billion pair-loci a second, {rate / baseline:.2f} times{aim}")


def main():
    baseline = scalar_rate(2)
    print(f"scalar baseline: {baseline / 1e9:.2f} billion pair-loci a second")
    calls = kinxr.simulate_cohort(4096, N_LOCI, missing=0.02).compute()
    reads = sequenced(calls, 2.0)
    model, n_pairs = reads.kin.model().compute(), 4096 * 4095 // 2
    scorer = AlignedCohort.of(reads, model).lazy_scorer(parse_ratios("HS/U", model)).compute()
    tile = PairBlock(0, np.arange(4096), np.arange(4096), triangle=True)
    for name, function, target in (
        ("scan", lambda: list(scorer.tile(tile, True).strips(20)), 12),
        ("search", lambda: reads.kin.pairs("HS/U", model, threshold=20), 12),
        ("search with EM", lambda: reads.kin.pairs("HS/U", reads.kin.model(), threshold=20), None),
    ):
        report(f"HS/U from likelihoods, {name}", n_pairs, function, baseline, target)
    matrix = reads.kin.log_lr("HS/U", model).data
    report("HS/U from likelihoods, matrix", 4096**2, matrix.compute, baseline, 12)

    model, few = calls.kin.model().compute(), calls.isel(samples=slice(512))
    matrix = few.kin.log_lr("HS/U", model, linked=True).data
    report("linked HS/U, matrix", 512**2, matrix.compute, baseline, 0.25)
    listed = few["sample_id"].values[np.column_stack(np.triu_indices(512, 1))]
    scores = few.kin.relationship_probabilities(model, listed, ["HS"])
    report("linked HS/U, list", len(listed), scores.compute, baseline, 0.25)
    search = {"threshold": 20, "linked": True}
    report(
        "linked HS/U, screened search",
        n_pairs,
        lambda: calls.kin.pairs("HS/U", model, **search),
        baseline,
    )


if __name__ == "__main__":
    with kinxr.resources(threads=1, progress=False):
        main()
