"""FILTER, FT, masked calls, and calls without reads."""

import numpy as np
import pytest
import xarray as xr

import kinxr
from tests.io.vcfs import CALLS, PHREDS, as_vcf_zarr, record, write_vcf

N = 60
COPIES = np.random.default_rng(0).binomial(2, 0.4, N)
Y = np.random.default_rng(1).normal(size=N)
FIRST = np.arange(N) < 10


def sizes(cohort):
    scan = cohort.assign(y=("samples", Y)).kin.associate("y").compute()
    return dict(zip(scan["variants"].values, scan["n"].values.tolist(), strict=True))


FILTERED = (
    "FILTER=LowQual " + record("C", GT=CALLS[COPIES]),
    record("C", GT=CALLS[COPIES], FT=np.where(FIRST, "LowGQ;LowDP", "PASS"), PL=PHREDS[COPIES]),
    record("C", GT=np.where(FIRST, "./.", CALLS[COPIES]), PL=PHREDS[COPIES]),
    record("C", GT=np.where(FIRST, "./.", CALLS[COPIES]), DS=COPIES),
    record("C", GT=["./."] * N, PL=PHREDS[COPIES]),
    record("<DEL>", GT=CALLS[COPIES], FT=np.where(COPIES == 0, "HomRef", ".")),
)


def test_filters_count(read, caplog):
    cohort = read(*FILTERED)
    assert cohort.sizes["variants"] == 6
    assert sizes(cohort) == {"v2": 50, "v3": 50, "v4": 50, "v5": 60, "v6": 60}
    assert "v1" not in cohort.kin.model()["variant_id"]
    counts = {"masked_calls": 20, "calls_failing_ft": 10, "filtered_variants": 1}
    assert counts.items() <= kinxr.info(cohort).items()
    assert "20 calls masked" in caplog.text
    assert "10 calls failing FT" in caplog.text
    assert "Left out 1 record (v1) that failed a filter" in caplog.text


def test_one_option_keeps_them(read):
    assert list(sizes(read(*FILTERED, keep_filtered=True)).values()) == [N] * 6


def test_a_store_remembers_which_records_failed(tmp_path):
    kinxr.convert(write_vcf(tmp_path / "a.vcf", FILTERED), store := tmp_path / "a.vcz")
    assert sizes(kinxr.open_dataset(store)) == {"v2": 50, "v3": 50, "v4": 50, "v5": 60, "v6": 60}
    assert sizes(kinxr.open_dataset(store, keep_filtered=True))["v1"] == N


def test_a_call_is_masked_whichever_chunk_holds_the_others(tmp_path):
    store = as_vcf_zarr(write_vcf(tmp_path / "a.vcf", FILTERED), samples_chunk_size=10)
    assert sizes(xr.open_zarr(store, consolidated=False)) == {
        "v2": 50,
        "v3": 50,
        "v4": 50,
        "v5": 60,
        "v6": 60,
    }


def test_a_file_of_failed_records_is_refused(read):
    with pytest.raises(kinxr.KinxrError, match=r"only records that failed.*keep_filtered=True"):
        sizes(read(FILTERED[0]))


@pytest.mark.parametrize("options", [{}, {"field": "GT"}, {"keep_filtered": True}])
def test_a_reference_call_without_reads_is_missing(read, options):
    cohort = read(
        "C GT:DP:PL 0/0:0:0,0,0 0/0:9:0,20,90 0/1:9:30,0,30",
        "C GT:DP 0/0:0 0/0:9 0/1:.",
        "C GT:AD 0/0:0,0 0/0:9,0 0/1:0,3",
        "C GT:PL 0/0:0,0,0 0/0:0,0,30 0/1:30,0,30",
        **options,
    )
    assert (cohort["call_genotype"].values == [[-1, -1], [0, 0], [0, 1]]).all()
    assert kinxr.info(cohort)["calls_without_reads"] == 4


@pytest.mark.parametrize(
    "own",
    [
        "<DEL> GT:DP 0/0:30 0/1:15 1/1:0",
        "C GT:DP:GP 0/0:0:0.9,0.1,0 0/1:3:0,1,0 1/1:0:0,0,1",
        "C GT:DP 0/0:0 0/1:0 1/1:0",
    ],
    ids=["deletion", "imputed", "no depths recorded"],
)
def test_calls_that_need_no_reads_stay(read, own):
    assert read(own, "C GT:DP 0/0:9 0/1:9 1/1:9")["call_genotype"][0].values.tolist() == [
        [0, 0],
        [0, 1],
        [1, 1],
    ]
