"""Whether the false and missed pairs that ``classify`` makes are as many as it states.

Run: python -m tests.validation.classify [REPLICATES]
"""

import logging
import sys

import pandas as pd

import kinxr
from tests.populations import labels

KIN = {"PO": 100, "FS": 150, "HS": 300, "HAN": 450}
PLACES = ["variant_contig", "variant_position", "variant_cm", "contig_id"]
DESIGNS = {
    "2,000 SNPs with a map": ({"n_variants": 2000}, []),
    "2,000 SNPs, 8 chromosomes, no map": (
        {"n_variants": 2000, "genome": kinxr.Genome(8, 10)},
        PLACES,
    ),
    "1,000 SNPs, 3% error": ({"n_variants": 1000, "error": 0.03}, []),
}


def errors(options, hidden, seed):
    cohort = kinxr.simulate_cohort(2500, kin=KIN, missing=0.03, seed=seed, **options).compute()
    cohort = cohort.drop_vars(hidden)
    result = cohort.kin.classify(cohort.kin.model(), seed=seed)
    planted, found = labels(cohort.kin.planted_pairs()), labels(result.pairs)
    for row in result.classes.iloc[1:4].itertuples():
        name = row.relationship
        yield {
            "class": name,
            "planted": KIN[name],
            "missed": sum(true == name != found.get(pair) for pair, true in planted.items()),
            "stated missed": row.fnr * KIN[name],
            "false": sum(own == name != planted.get(pair) for pair, own in found.items()),
            "stated false": row.expected_false,
        }


if __name__ == "__main__":
    logging.getLogger("kinxr").setLevel(logging.ERROR)
    for title, design in DESIGNS.items():
        seeds = range(int(sys.argv[1]) if sys.argv[1:] else 3)
        with kinxr.resources(progress=False):
            table = pd.DataFrame(row for seed in seeds for row in errors(*design, seed))
        print(title, table.groupby("class", sort=False).sum().round(1), sep="\n", flush=True)
