"""The errors that `parents` makes, beside those that it states.

KINXR_TEST_DATA=folder python -m tests.validation.parentage
"""

import logging
import os
from pathlib import Path

import numpy as np
import pandas as pd

import kinxr
from tests.kinship.test_parents import GROUPS, SIDES, brood, truth

SIMULATED = {
    "100 SNPs": {"n_loci": 100},
    "200 SNPs": {"n_loci": 200},
    "400 SNPs": {"n_loci": 400},
    "200 SNPs, four stocks at an Fst of 0.1": {"n_loci": 200, "stocks": 4, "fst": 0.1},
    "200 SNPs, 3% of calls wrong": {"n_loci": 200, "error": 0.03},
}


def report(name, tables, real):
    table = pd.concat(tables)
    named, chances = table[SIDES].to_numpy(object), table[["p_mother", "p_father"]].to_numpy()
    right, wrong = (named != "") & (named == real), (named != "") & (named != real)
    stated, is_sure = sum(own.attrs["expected_wrong"] for own in tables), chances >= 0.95
    print(
        f"| {name} | {(real != '').sum():,} | {right.sum():,} | {wrong.sum()} ({stated:.0f}) "
        f"| {(right & is_sure).sum():,} | {(wrong & is_sure).sum()} |"
    )


def sequoia(folder):
    cohort = kinxr.open_dataset(folder / "genotypes.txt.gz", samples=folder / "life_history.txt")
    pedigree = pd.read_csv(folder / "pedigree.txt", sep="\t", index_col="id")
    ids = cohort["sample_id"].values
    real = pedigree.loc[ids, ["dam", "sire"]].to_numpy(object)
    real = np.where(pd.DataFrame(real).isin(set(ids)), real, "")
    for name, options in (("", {}), (", without birth years", {"birth_year": "none"})):
        report(
            f"sequoia's example{name}", [cohort.kin.parents(sex_codes="1=F,2=M", **options)], real
        )


def wrens(folder):
    nests = pd.read_csv(folder / "nests.csv", index_col="offspring")
    cohort = kinxr.open_dataset(folder / "genotypes.csv.gz", samples=folder / "samples.csv")
    social = nests["social_father"].reindex(cohort["sample_id"].values).to_numpy(object)
    found = cohort.assign(social=("samples", social)).kin.parents(
        offspring="nestling=yes", candidates="adult=yes", known_father="social"
    )
    right = found["mother"] == nests.loc[found["offspring"], "mother"].to_numpy()
    print(f"Wrens: {right.sum():,} of {len(found):,} mothers.", *kinxr.describe_parents(found))


if __name__ == "__main__":
    logging.getLogger("kinxr").setLevel(logging.ERROR)
    with kinxr.resources(progress=False):
        for name, options in SIMULATED.items():
            cohorts = [
                brood(seed, sampled=0.5, n_adults=200, n_young=600, **options)
                for seed in range(10, 13)
            ]
            tables = [own.kin.parents(**GROUPS) for own in cohorts]
            report(name, tables, np.vstack(list(map(truth, cohorts, tables))))
        sequoia(Path(os.environ["KINXR_TEST_DATA"], "wild/hsg5"))
        wrens(Path(os.environ["KINXR_TEST_DATA"], "wild/wrens"))
