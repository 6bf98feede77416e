"""Adult abundance and survival from the half sibs in strata.csv, for a stable population.

    kinxr classify young.vcf --samples young.csv --strata birth_year --mtdna haplotype -o kin
    python adult_abundance.py kin/strata.csv AGE_AT_MATURITY

Two young born d years apart have one mother with the chance S^d / F, where F is the number of
breeding females and S their yearly survival. The same holds for fathers. Without arguments, the
script runs on the table that such a population would give.
"""

import sys

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar


def abundance(strata, maturity):
    if not {"birth_year_0", "HS_maternal_estimated"} <= set(strata):
        sys.exit("The table must come from `kinxr classify --strata birth_year --mtdna COLUMN`.")
    gap = (strata["birth_year_1"] - strata["birth_year_0"]).abs()
    # Young of one year share their parents' luck, and a long gap lets in grandparents.
    used = strata[(gap > 0) & (gap < 2 * maturity)]
    gap, sides = gap[used.index], used[["HS_maternal_estimated", "HS_paternal_estimated"]]
    if sides.sum().min() < 1:
        sys.exit("There are too few half sibs of different years.")

    def adults(survival):
        """The numbers of females and of males that give the pairs found."""
        return (used["comparisons"] * survival**gap).sum() / sides.sum().to_numpy()

    def misfit(survival):
        """The negative log likelihood of Poisson counts."""
        expected = np.outer(used["comparisons"] * survival**gap, 1 / adults(survival))
        return (expected - sides.to_numpy() * np.log(expected)).sum()

    survival = minimize_scalar(misfit, bounds=(0.05, 1), method="bounded").x
    females, males = adults(survival)
    return {"adults": females + males, "females": females, "males": males, "survival": survival}


def textbook_strata(females=400, males=250, survival=0.8):
    first, second = np.triu_indices(6, 1)
    pairs = 10_000 * survival ** (second - first)
    return pd.DataFrame(
        {
            "birth_year_0": 2015 + first,
            "birth_year_1": 2015 + second,
            "comparisons": 10_000,
            "HS_maternal_estimated": pairs / females,
            "HS_paternal_estimated": pairs / males,
        }
    )


if __name__ == "__main__":
    if len(sys.argv) == 3 and sys.argv[1].endswith(".csv"):
        found = abundance(pd.read_csv(sys.argv[1]), float(sys.argv[2]))
    else:
        found = abundance(textbook_strata(), maturity=3)
    print(pd.Series(found).round(2).to_string())
