"""Cohorts larger than the memory budget, growth with size, worker processes, and planning.

Run: python -m tests.benchmarks.scale FOLDER [many_loci] [many_samples] [million] [vcf] ...
The folder needs about 10 GB.
"""

import json
import resource
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

import kinxr
from tests.benchmarks.filesets import fileset
from tests.benchmarks.pairs import king_cohort
from tests.benchmarks.timing import KINXR, best_time, run

QUIETLY = ["--threads", 2, "-q", "--overwrite"]


def random_bed(prefix, n_samples, n_loci):
    """Unrelated samples with 2% missing, drawn a byte at a time, far faster than the simulator."""
    rng = np.random.default_rng(0)
    minor = np.linspace(0.1, 0.5, 9)[:, None]
    chances = np.hstack(
        [0.98 * minor**2, 0.02 + 0 * minor, 1.96 * minor * (1 - minor), 0.98 * (1 - minor) ** 2]
    )
    bytes_of = [rng.choice(4, (2**16, 4), p=own) @ [1, 4, 16, 64] for own in chances]
    bytes_of = np.array(bytes_of, dtype=np.uint8)
    with prefix.with_suffix(".bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for locus in range(n_loci):
            bed.write(
                bytes_of[locus % 9].take(rng.integers(2**16, size=n_samples // 4, dtype=np.uint16))
            )
    per_chromosome = n_loci // 20
    lines = (
        f"{n // per_chromosome + 1} v{n} 0 {n % per_chromosome * (10**8 // per_chromosome)} A G\n"
        for n in range(n_loci)
    )
    prefix.with_suffix(".bim").write_text("".join(lines))
    prefix.with_suffix(".fam").write_text("".join(f"0 s{n} 0 0 0 -9\n" for n in range(n_samples)))
    return prefix.with_suffix(".bed")


def search(folder, n_samples, n_loci, test, memory):
    """A default search, and whether it has every planted pair that is above its threshold."""
    bed, output = (
        fileset(folder, n_samples, n_loci, kin=min(n_samples // 80, 250)),
        folder / "pairs.csv",
    )
    options = [bed, "--test", test, "--memory", memory, *QUIETLY]
    cost = run(KINXR, "pairs", *options, "-o", output)
    found, names = pd.read_csv(output), ["sample_0", "sample_1"]
    attrs = json.loads(output.with_suffix(".csv.json").read_text())
    run(KINXR, "pairs", *options, "--pair-list", bed.with_suffix(".csv"), "-o", output)
    above = pd.read_csv(output).query(f"{test.replace('/', '_')} > {attrs['threshold']}")
    print(
        f"{test}, {n_samples:,} by {n_loci:,}: {cost}, {attrs.get('screen_loci')} drawn; listed "
        f"{len(found)}, with {len(above[names].merge(found))} of {len(above)} planted above",
        flush=True,
    )


def many_loci(folder):
    search(folder, 2000, 500_000, "HS/U", "2GB")


def many_samples(folder):
    for test in ("PO/U", "HS/U"):
        search(folder, 250_000, 10_000, test, "2GB")


def million(folder):
    search(folder, 1_000_000, 10_000, "PO/U", "4GB")


def million_half_sibs(folder):
    search(folder, 1_000_000, 10_000, "HS/U", "4GB")


def posteriors(folder):
    block = kinxr.simulate_sequencing(5000, 1340, posteriors=True)[
        "call_genotype_probability"
    ].values
    rng = np.random.default_rng(0)
    for repeats in (10, 100):
        store, n_variants = folder / f"posteriors{repeats}.vcz", repeats * len(block)
        values = da.tile(da.from_array(block, chunks=(134, -1, -1)), (repeats, 1, 1))
        variables = {
            "call_genotype_probability": (("variants", "samples", "genotypes"), values),
            "variant_id": ("variants", np.arange(n_variants).astype(str)),
            "sample_id": ("samples", np.arange(5000).astype(str)),
            **{name: ("samples", rng.normal(size=5000)) for name in ("height", "age")},
        }
        if not store.exists():
            kinxr.save(xr.Dataset(variables), store)
        scan = [
            "assoc",
            store,
            "--trait",
            "height",
            "--covariate",
            "age",
            "-o",
            folder / "scan.csv",
        ]
        print(
            f"assoc, {values.nbytes / 1e9:.1f} GB of posteriors:",
            run(KINXR, *scan, "--memory", "1.5GB", *QUIETLY),
            flush=True,
        )


def vcf(folder):
    rng, n_samples = np.random.default_rng(0), 4000
    rows = [
        "\t".join(rng.choice(["0/0", "0/1", "1/1", "./."], n_samples, p=[0.5, 0.38, 0.1, 0.02]))
        for _ in range(997)
    ]
    for n_loci in (25_000, 250_000):
        with (folder / "large.vcf").open("w") as text:
            text.write(
                '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
            )
            text.write("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t")
            text.write("\t".join(f"s{n}" for n in range(n_samples)) + "\n")
            text.writelines(
                f"1\t{n + 1}\tv{n}\tA\tG\t.\t.\t.\tGT\t{rows[n % 997]}\n" for n in range(n_loci)
            )
        cost = run(
            KINXR,
            "convert",
            folder / "large.vcf",
            folder / "large.vcz",
            "--memory",
            "1.5GB",
            *QUIETLY,
        )
        print(
            f"convert {(folder / 'large.vcf').stat().st_size / 1e9:.1f} GB of VCF: {cost}",
            flush=True,
        )
    (folder / "large.vcf").unlink()


def workers(folder):
    from distributed import Client

    cohort = kinxr.open_dataset(king_cohort(folder))

    def seconds():
        return best_time(lambda: cohort.kin.pairs("HS/U", cohort.kin.model(), threshold=0), 2)

    with kinxr.resources(threads=2, progress=False):
        threads, processes = seconds(), {}
        for n in (1, 2):
            with Client(
                n_workers=n, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            ):
                processes[n] = seconds()
    print(
        f"two threads {threads:.1f} s; one worker {processes[1]:.1f} s; "
        f"two workers {processes[2]:.1f} s"
    )
    print(
        f"  {processes[1] / processes[2]:.2f} times one worker; "
        f"{processes[2] / threads:.2f} of the threads' time"
    )


def planning(folder):
    from kinxr.models.ratios import parse_ratios
    from kinxr.scoring.aligned import AlignedCohort
    from kinxr.scoring.pair_sets import PairSet
    from kinxr.scoring.tiles import plan_tiles

    cohort = kinxr.simulate_cohort(1_000_000, 10_000)
    start = time.perf_counter()
    model = cohort.kin.model()
    pair_set = PairSet.of(cohort)
    aligned = AlignedCohort.of(pair_set.cohort, model)
    n_tasks = len(aligned.lazy_scorer(parse_ratios("HS/U", model)).dask)
    tiles = plan_tiles(aligned, pair_set.blocks(aligned.population), 1)
    planned = time.perf_counter()
    matrix = cohort.kin.log_lr("HS/U", model)
    print(
        f"search of 1,000,000 by 10,000: {len(tiles):,} tiles after {n_tasks:,} tasks, "
        f"planned in {planned - start:.1f} s"
    )
    print(
        f"lazy matrix of {matrix.data.npartitions:,} chunks: {time.perf_counter() - planned:.1f} s"
    )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1.024e-3:,.0f} MB")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    every = ["planning", "many_loci", "many_samples", "posteriors", "vcf", "workers"]
    for name in sys.argv[2:] or every:
        globals()[name](Path(sys.argv[1]))
