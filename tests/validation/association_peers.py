"""Compare the mixed model with GEMMA, and Cox's model with R's coxph, on certain genotypes.

python -m tests.validation.association_peers FOLDER

It needs `gemma`, and `Rscript` with the package survival.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from tests.association.test_relatives import sibships
from tests.association.twins import scan

_COXPH = """
library(survival); d <- read.csv("cox.csv"); g <- as.matrix(read.table("doses.txt"))
fit <- function(v) summary(coxph(Surv(t, y) ~ v + x, d, ties = "breslow"))$coefficients[1, c(1, 3)]
write.csv(t(apply(g, 1, fit)), "coxph.csv", row.names = FALSE)
"""


def report(peer, found, beta, se):
    apart = [np.abs(own - other) / se for own, other in ((found.beta, beta), (found.se, se))]
    print(f"{peer}: beta within {apart[0].max():.2g} and se within {apart[1].max():.2g} se.")


def main(folder):
    cohort, pairs = sibships(0, 300, 5, 300)
    doses, random = cohort["call_genotype"].values.sum(axis=2), np.random.default_rng(0)
    linear = cohort["y0"].values + 0.3 * doses[0] + 0.5 * cohort["x"].values
    times, ends = np.ceil(20 * random.exponential(np.exp(-linear))), random.integers(1, 30, 1500)
    cohort = cohort.assign(
        z=("samples", linear), y=("samples", times <= ends), t=("samples", np.minimum(times, ends))
    )

    np.savetxt(folder / "k.txt", np.kron(np.eye(300), (1 + np.eye(5)) / 2))
    np.savetxt(folder / "z.txt", linear)
    np.savetxt(folder / "c.txt", np.column_stack([np.ones(1500), cohort["x"]]))
    labels = pd.DataFrame({"id": cohort["variant_id"], "counted": "A", "other": "C"})
    labels.join(pd.DataFrame(doses)).to_csv(folder / "g.txt", header=False, index=False)
    command = "gemma -g g.txt -p z.txt -c c.txt -k k.txt -lmm 1 -outdir . -o gemma"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    gemma = pd.read_csv(folder / "gemma.assoc.txt", sep="\t")
    report(
        "GEMMA", scan(cohort, "z", covariates="x", kinship=pairs), *gemma[["beta", "se"]].T.values
    )

    np.savetxt(folder / "doses.txt", doses, "%d")
    cohort[["t", "y", "x"]].to_dataframe().astype(float).to_csv(folder / "cox.csv")
    subprocess.run(["Rscript", "-e", _COXPH], cwd=folder, check=True)
    report(
        "coxph", scan(cohort, time="t", covariates="x"), *pd.read_csv(folder / "coxph.csv").T.values
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
