"""How many SNPs find half sibs among 20,000 fish with 24 chromosomes?"""

import kinxr

rates = kinxr.snp_panel_power(
    "HS/U",
    loci=[1000, 2000, 4000],
    maf=[0.1, 0.3],
    comparisons=20_000 * 19_999 / 2,
    genome=kinxr.Genome(chromosomes=24, morgans=18),
)
# A threshold is never below 0, so the best panels have a lower FPR than these comparisons need.
print(kinxr.rates_table(rates)[["loci", "maf", "threshold", "fpr", "fnr"]])
