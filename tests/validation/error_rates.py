"""Do the 95% intervals of importance sampling cover the noise-free rate, and how wide are they?

Run: python -m tests.validation.error_rates
"""

import dask
import xarray as xr

import kinxr

SEEDS = 200
CASES = [("HS/U", "U", 1e-12), ("HS/U", "HAN", 1e-4), ("PO/U", "FS", 1e-3)]


def main():
    model = kinxr.simulate_cohort(200, 400, missing=0.05).kin.model().compute()
    for test, truth, fpr in CASES:
        exact = model.kin.error_rates(test, truth=truth, fpr=fpr).compute()
        options = {"thresholds": exact["threshold"].item(), "method": "importance", "draws": 1000}
        runs = [model.kin.error_rates(test, truth=truth, seed=n, **options) for n in range(SEEDS)]
        rates = xr.concat(dask.compute(*runs), "seed")
        for rate in ("fpr", "fnr"):
            covered = abs(rates[rate] - exact[rate].item()) < 1.96 * rates[f"{rate}_se"]
            print(
                f"{test}, truth {truth}: {rate} {exact[rate].item():.2g}, "
                f"covered {covered.mean():.1%}"
            )
    model = kinxr.simulate_cohort(200, 2500).kin.model().compute()
    rates = model.kin.error_rates("HS/U", fpr=[1e-10, 1e-20, 1e-40], method="importance").compute()
    print(
        "relative standard errors at 1e-10, 1e-20 and 1e-40:", rates["log_fpr_se"].values.round(3)
    )


if __name__ == "__main__":
    main()
