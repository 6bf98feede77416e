"""Cohorts larger than the memory budget, growth with size, worker processes, and planning.

Run: python -m tests.benchmarks.scale FOLDER [many_loci] [many_samples] [posteriors] [vcf] ...
The folder needs about 10 GB.
"""

import resource
import sys
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

import kinxr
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


def search(source, folder, memory, n_samples, n_loci, *options):
    cost = run(
        KINXR,
        "pairs",
        "--no-fit",
        source,
        "--test",
        "HS/U",
        "--memory",
        memory,
        "-o",
        folder / "pairs.csv",
        *QUIETLY,
        *options,
    )
    rate = n_samples * (n_samples - 1) / 2 * n_loci / cost.seconds / 1e9
    print(
        f"pairs, {n_samples:,} by {n_loci:,}: {cost}, {rate:.0f} billion pair-loci a second",
        flush=True,
    )


def many_loci(folder):
    for n_loci in (100_000, 1_000_000):
        store = folder / f"loci{n_loci}.vcz"
        if not store.exists():
            bed = random_bed(folder / "loci", 4000, n_loci)
            print(
                f"convert PLINK, {n_loci:,} loci:",
                run(KINXR, "convert", bed, store, "--memory", "1.5GB", *QUIETLY),
            )
        search(store, folder, "1.5GB", 4000, n_loci)


def many_samples(folder):
    for n_samples in (63_246, 200_000):
        store = folder / f"samples{n_samples}.vcz"
        if not store.exists():
            kinxr.simulate_cohort(
                n_samples, 2000, kin={"PO": 300, "FS": 300, "HS": 400}, missing=0.02
            ).kin.save(store)
        search(store, folder, "2GB", n_samples, 2000, "--threshold", 20)
        cohort = kinxr.open_dataset(store)
        planted = cohort.kin.pairs("HS/U", cohort.kin.model(), pair_list=cohort.kin.planted_pairs())
        above = planted.to_dataframe().query("HS_U > 20")
        found = above.merge(pd.read_csv(folder / "pairs.csv"), on=["sample_0", "sample_1"])
        print(f"  found {len(found)} of the {len(above)} planted pairs above the threshold")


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
