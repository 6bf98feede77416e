"""The peak memory of jobs that are large in one direction each, beside their budget.

Run: python -m tests.benchmarks.memory FOLDER 600MB [CASE ...]

Run it twice, since compiling kernels takes memory of its own. Inputs are made in FOLDER once.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import kinxr
from tests.benchmarks.scale import random_bed
from tests.benchmarks.timing import KINXR, run


def made(name, write):
    if not Path(name).exists():
        write(Path(name))
    return name


def bed(n_samples, n_loci):
    return made(f"b{n_samples}x{n_loci}.bed", lambda path: random_bed(path, n_samples, n_loci))


def microsatellites(n_alleles, n_loci):
    cohort = kinxr.simulate_cohort(400, n_loci, alleles=n_alleles, kin={"PO": 10, "FS": 10})
    return made(f"alleles{n_alleles}x{n_loci}.vcz", cohort.kin.save)


def copy_numbers(n_states):
    def write(path):
        rng, states = np.random.default_rng(0), np.arange(n_states)
        depth = rng.uniform(0, n_states, (200, 500, 1)).astype(np.float32)
        values = np.exp(-((depth - states) ** 2) / 2, dtype=np.float32)
        variables = {
            "call_genotype_likelihood": (("variants", "samples", "genotypes"), values),
            "variant_id": ("variants", np.arange(200).astype(str)),
            "sample_id": ("samples", np.arange(500).astype(str)),
            "y": ("samples", rng.normal(size=500)),
        }
        kinxr.save(xr.Dataset(variables), path)

    return made(f"states{n_states}.vcz", write)


def columns(option, n_samples, n_columns):
    """The options that name every column of a table of random numbers, which also has a y."""
    names = [f"c{number}" for number in range(n_columns)]
    values = np.random.default_rng(0).normal(size=(n_samples, n_columns + 1)).round(4)
    table = pd.DataFrame(values, [f"s{number}" for number in range(n_samples)], ["y", *names])
    path = made(f"t{n_samples}x{n_columns}.csv", table.rename_axis("sample").to_csv)
    return ["--samples", path, *(word for name in names for word in (option, name))]


def scan(cohort, *options):
    return ["assoc", cohort, "--trait", "y", *options]


HALF_SIBS = ["--test", "HS/U"]
CASES = {
    "covariates": lambda: scan(bed(1000, 1000), *columns("--covariate", 1000, 300)),
    "traits": lambda: scan(bed(1000, 2000), *columns("--trait", 1000, 199)),
    "states": lambda: scan(copy_numbers(128), "--coding", "genotypic"),
    "assoc-loci": lambda: scan(bed(200, 500_000), *columns("--covariate", 200, 1)),
    "qc-loci": lambda: ["qc", bed(200, 500_000)],
    "classify-loci": lambda: ["classify", bed(200, 80_000)],
    "pairs-loci": lambda: ["pairs", bed(200, 200_000), *HALF_SIBS, "--no-fit"],
    "fit": lambda: ["pairs", bed(2048, 5000), *HALF_SIBS],
    "power-loci": lambda: ["power", bed(200, 100_000), *HALF_SIBS, "--test", "FS/U"],
    "frequencies-loci": lambda: ["frequencies", bed(200, 400_000)],
    "prune-loci": lambda: ["prune", bed(200, 400_000)],
    "classify-alleles": lambda: ["classify", microsatellites(120, 3)],
    "classify-fewer-alleles": lambda: ["classify", microsatellites(22, 12)],
    "pairs-alleles": lambda: ["pairs", microsatellites(30, 12), *HALF_SIBS, "--no-fit"],
    "many-pairs": lambda: ["pairs", bed(1600, 200), "--test", "HS/FS", "--threshold", -1000],
    "linked-draws": lambda: ["power", bed(200, 200), *HALF_SIBS, "--linked"],
}


def measure(name, budget):
    command = [KINXR, *CASES[name](), "--memory", budget, "--threads", 2, "-q", "--overwrite"]
    output = "out" if command[1] in ("qc", "classify") else "out.csv"
    try:
        return run(*command, "-o", output)
    except subprocess.CalledProcessError:
        return "stopped, as it says above"


if __name__ == "__main__":
    folder, budget, *names = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    os.chdir(folder)
    for name in names or CASES:
        print(f"{name}, in {budget}: {measure(name, budget)}", flush=True)
