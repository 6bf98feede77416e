"""The pair search beside KING and plink2, by kind of model and input, and on a small job.

Run: python -m tests.benchmarks.pairs FOLDER [peers] [kinds] [reading] [small]
``peers`` needs plink2, and the path of KING 2.2's program in the variable KING.
"""

import os
import sys
from pathlib import Path

import kinxr
from kinxr.io.staging import read_once
from tests.benchmarks.filesets import fileset, sequenced_store
from tests.benchmarks.timing import KINXR, best_time, run


def king_cohort(folder):
    return fileset(folder, 16_384, 8_192)


def command(name, source, *options, repeats=3):
    output = source.with_name("pairs.csv" if name == "pairs" else name)
    words = [KINXR, name, source, *options, "--threads", 2, "-q", "--overwrite", "-o", output]
    return run(*words, repeats=repeats)


def search(source, test="HS/U", *options, repeats=3):
    return command("pairs", source, "--test", test, *options, repeats=repeats)


def peers(folder):
    def king(bed, degree):
        options = ["--related", "--degree", degree, "--cpus", 2, "--prefix", folder / "king"]
        return run(os.environ["KING"], "-b", bed, *options)

    def plink2(bed):
        options = ["--make-king-table", "--king-table-filter", 0.09, "--threads", 2]
        return run("plink2", "--bfile", bed.with_suffix(""), *options, "--out", folder / "king")

    large, wide = fileset(folder, 32_000, 40_000), fileset(folder, 2000, 500_000, kin=25)
    search(small := king_cohort(folder), repeats=1)
    for bed, test, peer in [
        (large, "HS/U", king(large, 2)), (large, "PO/U", king(large, 1)),
        (wide, "HS/U", plink2(wide)), (small, "HS/U", plink2(small)),
    ]:  # fmt: skip
        for options in ([], ["--no-fit"]):
            ratio = peer.seconds / (cost := search(bed, test, *options)).seconds
            print(f"{bed.stem} {test} {options}: {cost}, {ratio:.2f} times {peer}", flush=True)


def kinds(folder):
    large, small = fileset(folder, 32_000, 40_000), king_cohort(folder)
    cases = {
        "pairs": lambda: search(large, repeats=1),
        "unscreened": lambda: search(large, "HS/U", "--screen", "-inf", repeats=1),
        "five components": lambda: search(fileset(folder, 32_000, 40_000, 6), repeats=2),
        "classify": lambda: command("classify", large, repeats=2),
        "calls": lambda: search(small),
        "likelihoods": lambda: search(sequenced_store(small), repeats=2),
        "large families": lambda: search(fileset(folder, 3000, 20_000, kin=0, family=100)),
    }
    for name, timed in cases.items():
        print(f"{name}: {timed()}", flush=True)


def reading(folder):
    """A search of one pair decodes and counts every genotype, and compares next to nothing."""
    bed = fileset(folder, 32_000, 40_000)
    if not (store := bed.with_suffix(".vcz")).exists():
        kinxr.convert(bed, store)
        run("plink2", "--bfile", bed.with_suffix(""), "--make-pgen", "--out", bed.with_suffix(""))
    for source in (bed, bed.with_suffix(".pgen"), store):
        cohort = kinxr.open_dataset(source)
        two = cohort["sample_id"].values[:2].tolist()

        def one_pair(cohort=cohort, two=two):
            with read_once(cohort) as held:
                held.kin.pairs("PO/U", held.kin.model(), within=two, threshold=0)

        with kinxr.resources(threads=1, progress=False):
            seconds = best_time(one_pair, 2)
        print(f"{source.suffix}: {seconds / 32_000 / 40_000 * 1e9:.2f} ns a genotype on one thread")


def small(folder):
    kelp = Path(os.environ["KINXR_TEST_DATA"], "kin/kelp")
    words = [KINXR, "pairs", kelp / "kelp_genos_used_two_col.csv.gz", "-q"]
    words += ["--samples", kelp / "samples.csv"]
    words += ["--test", "PO/U", "--between", "stage=adult", "stage=juvenile"]
    run(*words)
    imports = run(sys.executable, "-c", "import xarray, dask.array, zarr, numba", repeats=5)
    print(f"imports: {imports}; kinxr --help: {run(KINXR, '--help', repeats=5)}")
    for name, options in (("fitted", []), ("--no-fit", ["--no-fit"])):
        cost = run(*words, *options, repeats=5)
        ratio = cost.seconds / imports.seconds
        print(f"kelp, {name}: {cost}, {ratio:.2f} times the imports (target 2.5)")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    for name in sys.argv[2:] or ["peers", "kinds", "reading", "small"]:
        globals()[name](Path(sys.argv[1]))
