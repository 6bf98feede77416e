"""How many pairs above a threshold the linear screen loses, against the most that it may.

Run: python -m tests.validation.screen [pairs]
A loss of one in a million cannot be counted, so the same bound is also tried at higher losses.
"""

import sys
from unittest import mock

import numpy as np
import pandas as pd

from kinxr.models.ratios import parse_ratios
from kinxr.scoring import linear_screen
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBatch
from tests.builders import sequenced
from tests.scoring.fitted import Population, snps
from tests.twins.kinship import KAPPAS

SCENARIOS = {
    "dropout": (lambda: snps(0, 4000), {"dropout": 0.4}),
    "rare alleles": (lambda: snps(0, 6000, 0.002), {"dropout": 0.1}),
    "many alleles": (
        lambda: np.random.default_rng(0).dirichlet(np.ones(10), 300),
        {"dropout": 0.2},
    ),
    "structure": (lambda: snps(0, 4000, 0.02), {"fst": 0.03}),
    "nulls and inbreeding": (lambda: snps(0, 4000), {"null": 0.15, "inbreeding": 0.5}),
    "low depth": (lambda: snps(0, 6000), {"dropout": 0.05}),
    "disequilibrium": (lambda: snps(0, 3000), {"dropout": 0.1}),
}


def margins(scenario, name, n_pairs, losses, seed=0):
    """For each loss allowed, how far above the screen's cut are the kin that pass a threshold of 5.

    Kin have 35% to 75% of the relationship's sharing, which puts them near the threshold.
    """
    means, options = SCENARIOS[scenario]
    population, copies = Population(seed, 2 * n_pairs, means(), **options), 1
    shares = population.rng.uniform(0.35, 0.75, (n_pairs, 1))
    cohort = population.cohort(shares * KAPPAS[name], population.rng.uniform(0, 0.3, 2 * n_pairs))
    if scenario == "low depth":
        cohort = sequenced(cohort, population.rng.uniform(1, 6, 2 * n_pairs))
    model = population.model()
    aligned = AlignedCohort.of(cohort, model)
    scorer = aligned.lazy_scorer(parse_ratios(f"{name}/U", model)).compute()
    if scenario == "disequilibrium":
        scorer = scorer.only(np.arange(scorer.n_loci).repeat(copies := 3))
    batch = PairBatch(0, np.arange(2 * n_pairs).reshape(-1, 2))
    [scores], found = scorer.sums(batch, scorer.test.terms), []
    for loss in losses:
        with mock.patch.object(linear_screen, "SCREEN_LOSS", loss):
            screen = linear_screen.LinearScreen.of(scorer, batch.samples, 5, copies**0.5)
        sums = scorer.only(screen.loci).surface(batch, np.empty((0, 3)))
        found.append((sums.score - screen.cut(sums.information)) / np.sqrt(sums.information))
    return np.array(found)[:, scores > 5]


def main(n_pairs=1000):
    rows, losses = [], (0.5, 0.01, linear_screen.SCREEN_LOSS)
    for scenario in SCENARIOS:
        for name in ("HS", "PO", "FS"):
            found = margins(scenario, name, n_pairs, losses)
            lost = {f"lost at {n:g}": (own < 0).sum() for n, own in zip(losses, found, strict=True)}
            row = {"scenario": scenario, "test": f"{name}/U", "above": found.shape[1]}
            rows.append(row | lost | {"least margin, in strangers' SD": found[-1].min()})
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
