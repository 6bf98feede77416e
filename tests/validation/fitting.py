"""Realised against stated errors of ``classify`` with no options, beside plink2's KING.

Run: python -m tests.validation.fitting [--seeds N] [--samples N] [--loci N] [NAME ...]
The real cohorts need KINXR_TEST_DATA, and KING's columns need plink2 on the PATH.
"""

import argparse
import logging
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import kinxr
from tests.breeding import POPULATIONS
from tests.populations import labels
from tests.wild import COHORTS

CLASSES = ["PO", "FS", "HS"]


def copies_in(cohort):
    """(loci, samples) copies of all alleles but the commonest, or -1. Likelihoods are called."""
    if "call_genotype" not in cohort:
        values = cohort["call_genotype_likelihood"].values
        return np.where(np.ptp(values, axis=2) > 0, values.argmax(axis=2), -1)
    calls = cohort["call_genotype"].values
    commonest = np.argmax([(calls == n).sum(axis=(1, 2)) for n in range(calls.max() + 1)], axis=0)
    return np.where((calls < 0).any(axis=2), -1, (calls != commonest[:, None, None]).sum(axis=2))


def king(cohort):
    """Labels by KING's usual bounds. A parent has few opposing homozygotes for the first degree."""
    if not shutil.which("plink2"):
        return None
    copies, ids = copies_in(cohort), cohort["sample_id"].values
    if "contig_id" in cohort:  # HapMap's X, which plink2 would leave out
        copies = copies[cohort["contig_id"].values[cohort["variant_contig"].values] != "23"]
    codes = np.pad(np.array([3, 2, 0, 1], np.uint8)[copies], [(0, 0), (0, -len(ids) % 4)])
    packed = (codes.reshape(len(codes), -1, 4) << np.arange(0, 8, 2)).sum(axis=2).astype(np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        stem = Path(folder) / "cohort"
        stem.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
        stem.with_suffix(".fam").write_text("".join(f"0 i{n} 0 0 0 -9\n" for n in range(len(ids))))
        stem.with_suffix(".bim").write_text(
            "".join(f"1 v{n} 0 {n + 1} A C\n" for n in range(len(copies)))
        )
        options = ["--make-king-table", "--king-table-filter", "0.0884", "--threads", "1"]
        options += ["--memory", "1000", "--silent", "--bfile", stem, "--out", stem]
        subprocess.run(["plink2", *options], check=True)
        table = pd.read_csv(stem.with_suffix(".kin0"), sep="\t")
    p = np.ma.masked_less(copies, 0).mean(axis=1) / 2
    in_full_sibs = (2 * (p * (1 - p)) ** 2).mean() / 4
    kinship, is_parent = table["KINSHIP"], table["IBS0"] < in_full_sibs / 2
    names = np.select([kinship > 0.354, kinship < 0.177, is_parent], ["MZ", "HS", "PO"], "FS")
    members = (ids[[int(own[1:]) for own in table[side]]] for side in ("IID1", "IID2"))
    return dict(zip(map(frozenset, zip(*members, strict=True)), names, strict=True))


def tally(truth, found):
    """For each class, its true pairs, those named so, and the others that are."""
    true, listed = Counter(truth.values()), Counter(found.values())
    named = Counter(name for pair, name in found.items() if truth.get(pair) == name)
    rows = {name: (true[name], named[name], listed[name] - named[name]) for name in CLASSES}
    return pd.DataFrame.from_dict(rows, "index", columns=["true", "named", "other"])


def strangers_in(truth, found):
    return sum(pair not in truth for pair in found)


def discarded(result):
    samples = result.qc.samples
    return set(samples["sample"][~samples["reason"].isin(["", "duplicate"])])


def simulated(population):
    result = kinxr.classify(population.cohort)
    found, stated = labels(result.pairs), result.classes.set_index("relationship")
    own = tally(population.truth, found)
    table = pd.DataFrame(
        {
            "true": own["true"],
            "estimated": stated["estimated"],
            "missed": own["true"] - own["named"],
            "missed_stated": own["true"] * stated["fnr"],
            "false": own["other"],
            "false_stated": stated["expected_false"],
        },
        CLASSES,
    )
    totals = {
        "strangers": strangers_in(population.truth, found),
        "set_aside": len(discarded(result)),
    }
    donors = dict(zip(result.qc.samples["sample"], result.qc.samples["donor"], strict=True))
    if population.donors:
        totals["donors_named"] = len(population.donors.items() & donors.items())
    if (peer := king(population.cohort)) is not None:
        theirs = tally(population.truth, peer)
        table["KING_missed"], table["KING_false"] = own["true"] - theirs["named"], theirs["other"]
        totals["KING_strangers"] = strangers_in(population.truth, peer)
    return table, pd.Series(totals)


def real(population):
    """Only some kin are known, so other pairs need not be false."""
    result = kinxr.classify(population.cohort)
    table = tally(population.truth, labels(result.pairs)).rename(columns={"true": "known"})
    stated = result.classes.set_index("relationship")
    table = table.join(stated[["fnr", "expected_false", "estimated"]])
    if (peer := king(population.cohort)) is not None:
        table = table.join(tally(population.truth, peer)[["named", "other"]].add_prefix("KING_"))
    return table, pd.Series({"set_aside": len(discarded(result))})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*POPULATIONS, *COHORTS])
    for name, default in (("--seeds", 3), ("--samples", 800), ("--loci", 4000)):
        parser.add_argument(name, type=int, default=default)
    options, data = parser.parse_args(), os.environ.get("KINXR_TEST_DATA")
    for name in options.names:
        if name in POPULATIONS:
            sizes = (options.samples, options.loci)
            runs = [simulated(POPULATIONS[name](seed, *sizes)) for seed in range(options.seeds)]
        elif data:
            runs = [real(COHORTS[name](Path(data)))]
        else:
            continue
        table, totals = map(sum, zip(*runs, strict=True))
        print(f"\n{name}: {', '.join(f'{key} {n}' for key, n in totals.items())}")
        print(table.to_string(float_format="{:.4g}".format), flush=True)


if __name__ == "__main__":
    logging.getLogger("kinxr").setLevel(logging.ERROR)
    with kinxr.resources(threads=1, progress=False):
        main()
