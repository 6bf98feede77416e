"""The pair search beside plink2's KING, on many alleles, and on a small job.

Run: python -m tests.benchmarks.pairs FOLDER [king] [alleles] [small]
"""

import os
import sys
from pathlib import Path

import kinxr
from tests.benchmarks.timing import KINXR, best_time, run, scalar_rate


def king_cohort(folder):
    """16,384 samples by 8,192 SNPs with 2% missing and 300 pairs of kin, as PLINK files."""
    bed = folder / "king.bed"
    if not bed.exists():
        kin = {"PO": 100, "FS": 100, "HS": 100}
        kinxr.export(kinxr.simulate_cohort(16_384, 8_192, kin=kin, missing=0.02), bed)
    return bed


def king(folder):
    bed = king_cohort(folder)
    ours = [KINXR, "pairs", bed, "--test", "HS/U", "--threads", 2, "-q"]
    ours += ["-o", folder / "pairs.csv", "--overwrite"]
    theirs = ["plink2", "--bfile", bed.with_suffix(""), "--make-king-table"]
    theirs += ["--king-table-filter", 0.09]
    run(*ours)
    peer = run(*theirs, "--threads", 2, "--out", folder / "king")
    for options in ([], ["--no-fit"]):
        cost = run(*ours, *options, repeats=3)
        ratio = peer.seconds / cost.seconds
        print(f"kinxr pairs {options}: {cost}, {ratio:.1f} times as fast as plink2's {peer}")


def alleles(folder):
    n_samples, n_loci = 4096, 2048
    cohort = kinxr.simulate_cohort(n_samples, n_loci, alleles=8, missing=0.02).persist()
    with kinxr.resources(threads=1, progress=False):
        seconds = best_time(lambda: cohort.kin.pairs("HS/U", cohort.kin.model(), threshold=0))
    rate = n_samples * (n_samples - 1) / 2 * n_loci / seconds
    for n_alleles in (8, 2):
        baseline = scalar_rate(n_alleles)
        print(
            f"8 alleles, one thread, whole call: {rate / 1e9:.1f} billion pair-loci a second, "
            f"{rate / baseline:.1f} times a scalar loop on {n_alleles} alleles "
            f"({baseline / 1e9:.2f}; target 10)"
        )


def small(folder):
    kelp = Path(os.environ["KINXR_TEST_DATA"], "kin/kelp")
    search = [KINXR, "pairs", kelp / "kelp_genos_used_two_col.csv.gz", "-q"]
    search += ["--samples", kelp / "samples.csv"]
    search += ["--test", "PO/U", "--between", "stage=adult", "stage=juvenile"]
    run(*search)
    imports = run(sys.executable, "-c", "import xarray, dask.array, zarr, numba", repeats=5)
    print(f"imports: {imports}; kinxr --help: {run(KINXR, '--help', repeats=5)}")
    for name, options in (("fitted", []), ("--no-fit", ["--no-fit"])):
        cost = run(*search, *options, repeats=5)
        ratio = cost.seconds / imports.seconds
        print(f"kelp, {name}: {cost}, {ratio:.2f} times the imports (target 2.5)")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    for name in sys.argv[2:] or ["king", "alleles", "small"]:
        globals()[name](Path(sys.argv[1]))
