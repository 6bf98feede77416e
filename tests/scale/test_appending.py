import itertools

import pytest
import xarray as xr

import kinxr
from tests.builders import cohort_of, positions_of, random_calls
from tests.io.vcfs import as_vcf_zarr, write_vcf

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
        *(
            own.kin.log_lr("FS/U", own.kin.model())
            for own in (cohort.drop_vars("sample_batch"), WHOLE)
        ),
        atol=1e-6,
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


def test_a_store_made_from_bio2zarrs_keeps_its_other_fields(tmp_path):
    first = write_vcf(tmp_path / "a.vcf", ["C GT:AD:FT 0|1:3,4:PASS 1/1:0,9:PASS"])
    kinxr.convert(as_vcf_zarr(first), store := tmp_path / "all.vcz")
    second = write_vcf(tmp_path / "b.vcf", ["G GT 0/1", "FILTER=LowQual T GT 1/1"], ["new"])
    cohort = kinxr.append(store, second)
    assert cohort["call_genotype"].values.tolist() == [
        [[0, 1], [1, 1], [0, 2]], [[-1, -1], [-1, -1], [1, 1]],
    ]  # fmt: skip
    assert cohort["call_AD"].values[0, :, :2].tolist() == [[3, 4], [0, 9], [-1, -1]]
    assert cohort["call_genotype_phased"].values[0].tolist() == [True, False, False]
    assert cohort["variant_END"].values.tolist() == [-1, -1]
    assert cohort["variant_filtered"].values.tolist() == [False, True]


def test_a_batch_with_other_states_does_not_erase_the_stores_likelihoods(tmp_path):
    first = write_vcf(tmp_path / "a.vcf", ["<DEL> GT:CNL 0/1:-3,0,-3,-9"])
    before = kinxr.convert(first, store := tmp_path / "all.vcz").compute()
    second = write_vcf(tmp_path / "b.vcf", ["<DEL> GT:PL 0/1:30,0,30"], ["new"])
    with pytest.raises(kinxr.KinxrError, match="other states at 1 locus"):
        kinxr.append(store, second)
    xr.testing.assert_equal(kinxr.open_dataset(store).compute(), before)
