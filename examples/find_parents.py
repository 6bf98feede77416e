"""Find parents with a panel of microsatellites, and say how often the test is wrong."""

import kinxr

cohort = kinxr.simulate_cohort(300, 30, alleles=10, kin={"PO": 8, "FS": 4}, missing=0.02)
model = cohort.kin.model(error=kinxr.Microsatellite(miscall_rate=0.005))

found = cohort.kin.pairs(["PO/U", "PO/FS"], model)
table = found.to_dataframe().merge(cohort.kin.planted_pairs(), how="left")
print(table[["sample_0", "sample_1", "PO_U", "PO_FS", "n_incompatible", "relationship"]])

rates = model.kin.error_rates("PO/U", thresholds=found.attrs["threshold"], truth=["U", "FS"])
print(kinxr.rates_table(rates)[["truth", "threshold", "fpr", "fnr"]])
