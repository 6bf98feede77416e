import dask.array as da
import xarray as xr

import kinxr
from kinxr.models.ratios import parse_ratio
from kinxr.results import with_long_names


def test_long_names_label_a_copy_and_compute_nothing(no_computing):
    test = parse_ratio("HS/U", kinxr.simulate_cohort(60, 5).kin.model())
    values = ("pairs", da.zeros(2))
    result = xr.Dataset({"HS_U": values, "fpr_se": values, "rank": values, "unknown": values})
    result = result.assign_coords(sample_0=("pairs", ["a", "b"], {"kept": 1}))
    with no_computing():
        named = with_long_names(result, [test], rank="place")
        array = with_long_names(result["HS_U"], [test])
    assert {name: variable.attrs for name, variable in named.variables.items()} == {
        "HS_U": {"long_name": "log likelihood ratio Λ, HS/U"},
        "fpr_se": {"long_name": "standard error of the false positive rate"},
        "rank": {"long_name": "place"},
        "unknown": {},
        "sample_0": {"kept": 1, "long_name": "first sample"},
    }
    xr.testing.assert_identical(array, named["HS_U"])
    assert not any("long_name" in variable.attrs for variable in result.variables.values())
