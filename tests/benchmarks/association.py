"""Time `kinxr assoc` beside R/qtl and plink2, as whole commands on one thread.

Run: python -m tests.benchmarks.association FOLDER [kinxr] [prior] [rqtl] [plink2] [memory]

Run a scan beforehand, so that the kernels are compiled. The cohort is simulated into FOLDER once.
R/qtl and plink2 are left out if not installed.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import kinxr
from tests.benchmarks.timing import KINXR, Cost, run

SAMPLES, VARIANTS, RQTL_VARIANTS, DEPTH = 5_000, 40_000, 100, 4
COVARIATES = [f"c{number}" for number in range(10)]

RQTL = """
suppressMessages(library(qtl))
pheno <- read.csv("samples.csv"); n <- nrow(pheno); m <- {variants}
cross <- sim.cross(sim.map(100, m, include.x=FALSE), n.ind=n, type="f2")
cross <- calc.genoprob(cross)
cross$geno[[1]]$prob[] <- readBin("rqtl.bin", "double", n * m * 3)
cross$pheno <- pheno[, c("normal", "binary")]
covariates <- as.matrix(pheno[, paste0("c", 0:9)])
cat(system.time(scanone(cross, pheno.col="{trait}", model="{trait}", method="em",
                        addcovar=covariates))[["elapsed"]])
"""


def prepare():
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(SAMPLES, 10)), columns=COVARIATES)
    signal = table.to_numpy() @ random.normal(0, 0.2, 10)
    table["normal"] = signal + random.normal(size=SAMPLES)
    table["binary"] = (signal + random.logistic(size=SAMPLES) > 0.8).astype(int)
    table.insert(0, "IID", [f"s{number}" for number in range(SAMPLES)])
    table.to_csv("samples.csv", index=False)
    table.rename(columns={"IID": "#IID"}).to_csv("samples.tsv", sep="\t", index=False)
    stores = [("posteriors", VARIANTS), ("likelihoods", VARIANTS), ("tenth", VARIANTS // 10)]
    for name, size in stores:
        if not Path(f"{name}.vcz").exists():
            posteriors = name != "likelihoods"
            cohort = kinxr.simulate_sequencing(SAMPLES, size, depth=DEPTH, posteriors=posteriors)
            kinxr.save(cohort.drop_vars("true_copies"), f"{name}.vcz")
    values = kinxr.open_dataset("posteriors.vcz")["call_genotype_probability"]
    values[:RQTL_VARIANTS].to_numpy().transpose(2, 0, 1).astype("f8").tofile("rqtl.bin")
    if shutil.which("plink2") and not Path("dosages.pgen").exists():
        write_dosages(values)


def write_dosages(values):
    """plink2's own format, made from a .gen file that is streamed to it."""
    lines = ["ID_1 ID_2 missing", "0 0 0", *(f"0 s{number} 0" for number in range(SAMPLES))]
    Path("dosages.sample").write_text("\n".join(lines) + "\n")
    cells = np.array([f" {number / 1000:.3f}" for number in range(1001)], dtype="S6")
    with Path("dosages.gen").open("wb") as out:
        for start in range(0, VARIANTS, 512):
            block = np.rint(values[start : start + 512].to_numpy() * 1000).astype(int)
            for number, row in enumerate(block, start):
                out.write(b"1 snp%d %d A G" % (number, number + 1) + cells[row].tobytes() + b"\n")
    run("plink2", "--data", "dosages", "ref-first", "--make-pgen", "--out", "dosages")
    Path("dosages.gen").unlink()


def report(label, variants, cost):
    print(f"{label:<44}{variants / cost.seconds:8.1f} variants/s ({cost})", flush=True)


def time_kinxr(store, trait, *options, variants=VARIANTS):
    command = [KINXR, "assoc", f"{store}.vcz", "--samples", "samples.csv"]
    command += [f"--covariate={name}" for name in COVARIATES]
    command += ["--trait", trait, "--threads", "1", "-q", "-o", "scan.csv", "--overwrite", *options]
    report(f"kinxr, {store}, {trait} {' '.join(options)}", variants, run(*command))


def main():
    parts = sys.argv[2:] or ["kinxr", "prior", "rqtl", "plink2", "memory"]
    Path(sys.argv[1]).mkdir(exist_ok=True)
    os.chdir(sys.argv[1])
    prepare()
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    if "memory" in parts:
        time_kinxr("tenth", "normal", variants=VARIANTS // 10)
    for trait in ("normal", "binary"):
        if "kinxr" in parts:
            time_kinxr("posteriors", trait)
            time_kinxr("posteriors", trait, "--score-only")
        if "prior" in parts:
            time_kinxr("likelihoods", trait)
        if "rqtl" in parts and shutil.which("Rscript"):
            script = RQTL.format(variants=RQTL_VARIANTS, trait=trait)
            Path("scan.R").write_text(script)
            seconds = subprocess.check_output(["Rscript", "scan.R"])
            report(f"R/qtl, scanone alone, {trait}", RQTL_VARIANTS, Cost(float(seconds)))
        if "plink2" in parts and shutil.which("plink2"):
            command = ["plink2", "--pfile", "dosages", "--glm", "hide-covar", "--threads", "1"]
            command += ["--pheno", "samples.tsv", "--pheno-name", trait, "--1"]
            command += ["--covar", "samples.tsv", "--covar-name", *COVARIATES]
            report(f"plink2 --glm, dosages, {trait}", VARIANTS, run(*command))


if __name__ == "__main__":
    main()
