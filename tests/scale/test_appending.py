import itertools

import pytest
import xarray as xr

import kinxr
from tests.builders import cohort_of, positions_of, random_calls

CALLS = random_calls(0, n_samples=30, missing=0)
CALLS[0, :25] = 0  # so that later batches bring a new allele
WHOLE = cohort_of(CALLS, stage=["adult", "young"] * 15)


def batch(start, end, folder):
    path = folder / f"batch{start}.csv"
    own = WHOLE.isel(samples=slice(start, end), variants=slice(None, None, -1 if start else 1))
    own.kin.export(path)
    WHOLE[["sample_id", "stage"]].to_dataframe().to_csv(folder / "samples.csv", index=False)
    return [path, "--samples", folder / "samples.csv"]


@pytest.fixture
def grown(run, tmp_path):
    first, *options = batch(0, 22, tmp_path)
    run("convert", first, tmp_path / "all.vcz", *options)
    for start, end in ((22, 25), (25, 30)):
        run("append", tmp_path / "all.vcz", *batch(start, end, tmp_path))
    return tmp_path / "all.vcz"


def test_appended_batches_score_as_one_cohort(grown):
    cohort = kinxr.open_dataset(grown)
    assert cohort["sample_batch"].values.tolist() == [0] * 22 + [1] * 3 + [2] * 5
    xr.testing.assert_allclose(
        *(own.kin.log_lr("FS/U", own.kin.model()) for own in (cohort, WHOLE)), atol=1e-6
    )


@pytest.mark.parametrize(
    ("groups", "wanted"),
    [
        ({}, itertools.combinations(range(30), 2)),
        ({"within": "stage=young"}, itertools.combinations(range(1, 30, 2), 2)),
        (
            {"between": ("stage=adult", "stage=young")},
            itertools.product(range(0, 30, 2), range(1, 30, 2)),
        ),
    ],
)
def test_only_pairs_with_a_new_member_are_compared(groups, wanted, grown):
    cohort = kinxr.open_dataset(grown)
    found = cohort.kin.pairs("FS/U", cohort.kin.model(), new=True, threshold=-1e9, **groups)
    expected = [pair for pair in wanted if max(pair) >= 25]
    assert sorted(positions_of(found)) == expected
    assert found.attrs["comparisons"] == len(expected)


def test_a_batch_cannot_be_added_twice(grown, run, tmp_path):
    assert (
        "already has 5 samples" in run("append", grown, tmp_path / "batch25.csv", status=1).stderr
    )
    assert kinxr.open_dataset(grown).sizes["samples"] == 30


def test_new_needs_an_appended_batch():
    with pytest.raises(kinxr.KinxrError, match="a batch was appended"):
        WHOLE.kin.pairs("FS/U", WHOLE.kin.model(), new=True)
