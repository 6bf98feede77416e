"""Estimate a copy-number variant's effect on a disease from noisy measurements."""

import numpy as np
import xarray as xr

import kinxr

random = np.random.default_rng(0)
n_samples, log_odds_ratio, noise = 4000, 0.5, 0.8

copies = random.choice(5, n_samples, p=[0.05, 0.2, 0.5, 0.2, 0.05])
measured = random.normal(copies, noise)
likelihoods = np.exp(-((measured[:, None] - np.arange(5)) ** 2) / (2 * noise**2))
is_case = random.logistic(log_odds_ratio * (copies - 2)) > 0.5

cohort = xr.Dataset(
    {
        "call_genotype_likelihood": (("variants", "samples", "genotypes"), likelihoods[None]),
        "variant_id": ("variants", ["cnv1"]),
        "sample_id": ("samples", [f"s{number}" for number in range(n_samples)]),
        "disease": ("samples", is_case),
    }
)

print(f"{'truth':<12}{log_odds_ratio:.2f}")
for name, options in [("mixture", {}), ("hard calls", {"method": "hard-call", "prior": "flat"})]:
    fit = kinxr.associate(cohort, "disease", **options).compute().sel(variants="cnv1")
    print(f"{name:<12}{fit['beta']:.2f} ± {fit['se']:.2f}")
