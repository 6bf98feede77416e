"""How many pairs above a threshold the screen loses, against the most that it may.

Run: python -m tests.validation.screen [pairs] [seeds]
A loss of one in a million cannot be counted, so the same bound is also tried at higher losses.
"""

import sys

import dask
import numpy as np
import pandas as pd

from kinxr.models.ratios import parse_ratios
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from kinxr.scoring.screening.choosing import sampled_screen
from kinxr.scoring.screening.plans import Aim
from tests.builders import model_of, sequenced
from tests.scoring.fitted import Population, snps
from tests.twins.kinship import KAPPAS

# The rarest allele of the SNPs or None for ten alleles, and how the samples differ.
SCENARIOS = {
    "textbook": (0.1, {}),
    "dropout": (0.1, {"dropout": 0.4}),
    "rare alleles": (0.002, {"dropout": 0.1}),
    "many alleles": (None, {"dropout": 0.2}),
    "structure": (0.02, {"fst": 0.03}),
    "nulls and inbreeding": (0.1, {"null": 0.15, "inbreeding": 0.5}),
    "low depth": (0.1, {"dropout": 0.05}),
    "disequilibrium": (0.1, {"dropout": 0.1}),
}


def study(scenario, name, is_fitted, shares, n_loci):
    """A scorer, its spread, and the Λ of pairs with these shares of a relationship's sharing."""
    rarest, options = SCENARIOS[scenario]
    copies, n = 3 if scenario == "disequilibrium" else 1, 2 * len(shares)
    means = np.random.default_rng(0).dirichlet(np.ones(10), n_loci // 8)
    means = snps(0, n_loci // copies, rarest) if rarest else means
    population = Population(1, n, means, **options)
    cohort = population.cohort(np.outer(shares, KAPPAS[name]), population.rng.uniform(0, 0.1, n))
    if scenario == "low depth":
        cohort = sequenced(cohort, population.rng.uniform(1, 6, n))
    model = population.model() if is_fitted else model_of(means)
    scorer = AlignedCohort.of(cohort, model).lazy_scorer(parse_ratios(f"{name}/U", model)).compute()
    scorer = scorer.only(np.arange(scorer.n_loci).repeat(copies))
    [scores] = scorer.sums(PairBatch(0, np.arange(n).reshape(-1, 2)), scorer.test.terms)
    return scorer, copies**0.5, scores


def screened(scorer, spread, threshold, loss, seed):
    """Which pairs of kin pass, the share of the strangers that do, and the loci used."""
    samples = np.arange(scorer.genotypes.reader.shape[1])
    tile = PairBlock(0, samples[::2], samples[1::2])
    with dask.config.set({"kinxr.unscreened_seconds": 0}):
        screen = sampled_screen(scorer, [tile], Aim(threshold, False, spread, seed, loss), None)
    if screen is None:
        return np.ones(len(tile.queries), bool), 1.0, 0
    left = screen.score(scorer, tile, None)
    is_kin, n = left.queries == left.targets, len(tile.queries)
    return np.isin(np.arange(n), left.queries[is_kin]), (~is_kin).sum() / (n * n - n), screen.n_loci


def losses(scenario, name, is_fitted, allowed, n_pairs=100, n_loci=12_000, seeds=1):
    """A row for each loss that is allowed, for pairs that share just enough to reach 0.

    The hardest are the fifth of them that pass by least.
    """
    shares = np.linspace(0.2, 1, 20)
    slope, intercept = np.polyfit(shares, study(scenario, name, is_fitted, shares, n_loci)[2], 1)
    shares = np.minimum(np.linspace(0.98, 1.1, n_pairs) * -intercept / slope, 1)
    (scorer, spread, scores), rows = study(scenario, name, is_fitted, shares, n_loci), []
    above = np.argsort(scores)[(scores <= 0).sum() :]
    hardest = above[: len(above) // 5 + 1]
    for loss in allowed:
        runs = [screened(scorer, spread, 0.0, loss, seed) for seed in range(seeds)]
        passed, strangers, loci = map(np.array, zip(*runs, strict=True))
        row = {"allowed": loss, "tried": passed[:, above].size, "lost": (~passed[:, above]).sum()}
        row |= {"hardest lost": 1 - passed[:, hardest].mean(), "strangers left": strangers.mean()}
        rows.append(row | {"loci": int(loci.mean())})
    return pd.DataFrame(rows)


def main(n_pairs=200, seeds=2):
    tables = {
        (scenario, f"{name}/U", "fitted" if is_fitted else "classical"): losses(
            scenario, name, is_fitted, (0.3, 0.01, 1e-6), n_pairs, 24_000, seeds
        )
        for scenario in SCENARIOS
        for name in ("HS", "PO")
        for is_fitted in (False, True)
    }
    table = pd.concat(tables).droplevel(-1)
    print(table.round(6).to_string())
    worst = table.groupby("allowed").agg({"tried": "sum", "lost": "sum", "hardest lost": "max"})
    print(worst.to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
