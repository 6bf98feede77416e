from collections import Counter

import numpy as np
import pytest
import xarray as xr

import kinxr


def kind(call):
    copies = [allele for allele in call if allele != -2]
    if all(allele < 0 for allele in copies):
        return "missing"
    return "half" if -1 in copies else "haploid" if len(copies) == 1 else "complete"


@pytest.mark.parametrize("ploidy", [1, 2, 4])
@pytest.mark.parametrize("dtype", [np.int8, np.int32])
@pytest.mark.parametrize("chunks", [None, {"variants": 7, "samples": 4, "ploidy": 1}])
def test_kinds_of_call_are_counted(ploidy, dtype, chunks):
    rng = np.random.default_rng(0)
    calls = rng.integers(-1, 3 if dtype == np.int8 else 300, (30, 11, ploidy)).astype(dtype)
    calls[np.arange(ploidy) > rng.integers(0, 4, (30, 11, 1))] = -2
    cohort = xr.Dataset(
        {
            "call_genotype": (("variants", "samples", "ploidy"), calls),
            "sample_id": ("samples", range(11)),
            "variant_id": ("variants", range(30)),
        }
    )
    summary = kinxr.info(cohort if chunks is None else cohort.chunk(chunks))
    expected = Counter(map(kind, calls.reshape(-1, ploidy).tolist()))
    for name in ("missing", "half", "haploid"):
        assert summary[f"{name}_calls"] == expected[name]
    assert (summary["samples"], summary["variants"], summary["ploidy"]) == (11, 30, ploidy)
