import numpy as np
import pandas as pd
import pytest
import xarray as xr

import kinxr
from kinxr.cohorts.selection import find_samples, select_samples


@pytest.fixture(scope="module")
def cohort():
    columns = {
        "id": ["007", "7", "x=1", "twin", "twin"],
        "Stage": ["adult", "Adult ", "juvenile", "", "egg"],
        "year": [2020, 2021, 2020, None, 2021],
        "plot": ["01", "1", "1", "a,b", "2"],
    }
    return kinxr.open_dataset(pd.DataFrame({**columns, "L": ["1/2"] * 5}))


@pytest.mark.parametrize(
    ("selection", "positions"),
    [
        ("stage=adult", [0, 1]),
        (" STAGE = Juvenile, egg", [2, 4]),
        ("year=2020", [0, 2]),
        ("plot=a,b", [3]),
        ("plot=01", [0]),
        ("plot=1", [1, 2]),
        ("plot=02", [4]),
        ("sample_id=007", [0]),
        ("stage=", [3]),
        ("7", [1]),
        ("x=1", [2]),
        (["twin#2", "007", "007"], [0, 4]),
        ({7}, [1]),
        ([False, True, False, False, True], [1, 4]),
        (xr.DataArray(np.arange(5) > 2, dims="samples").chunk(2), [3, 4]),
    ],
)
def test_selections(cohort, no_computing, selection, positions):
    with no_computing():
        assert select_samples(cohort, selection).tolist() == positions


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ("stag=adult", "Did you mean 'Stage'"),
        ("stage=larva", "the values are"),
        ("adult", "COLUMN=VALUE"),
        ("twin", "Choose twin#1"),
        (["7", "8"], "1 sample not in the cohort: 8"),
        ([True], "1 values for 5 samples"),
        ([False] * 5, "no samples"),
        ([], "no samples"),
    ],
)
def test_faulty_selections(cohort, selection, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        select_samples(cohort, selection)


def test_found_samples_keep_the_order_asked_for(cohort):
    assert find_samples(cohort, ["7", "007", "7"]).tolist() == [1, 0, 1]


def test_a_labelled_mask_is_joined_by_id():
    cohort = kinxr.simulate_cohort(30, 10)
    mask = cohort["sample_id"].isin(["S01", "S02"])
    assert select_samples(cohort, mask[::-1]).tolist() == select_samples(cohort, mask).tolist()
    assert len(select_samples(cohort.isel(samples=slice(20)), mask)) == 2
    with pytest.raises(kinxr.KinxrError, match="The mask lacks 10 samples"):
        select_samples(cohort, mask[:20])
