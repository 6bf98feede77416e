import itertools

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

import kinxr
from tests.builders import cohort_of, frequency_frame, positions_of, random_calls
from tests.twins import kinship as twin

SMALL_BLOCKS = {"kinxr.tile_edge": 9, "kinxr.block_loci": 5}
CALLS = random_calls(0, n_variants=20, n_samples=30)
COHORT = cohort_of(CALLS, stage=["adult", "young", "young"] * 10)
MODEL = COHORT.kin.model().compute()
TWIN = twin.Cohort(CALLS)
EVERY_PAIR = list(itertools.combinations(range(30), 2))


@given(
    st.integers(0, 1000), st.floats(-6, 4), st.sampled_from([0, 0.01]), st.sampled_from([0.1, 0.7])
)
def test_search_lists_exactly_the_pairs_above_the_threshold(seed, threshold, error, missing):
    calls = random_calls(seed, n_samples=20, most_alleles=3, missing=missing)
    cohort, expected = cohort_of(calls), twin.Cohort(calls, error)
    with dask.config.set(SMALL_BLOCKS):
        found = cohort.kin.pairs(
            ["PO/FS", "HS/U"], cohort.kin.model(error=error), threshold=threshold
        )
    scores = {
        pair: expected.log_lr(*pair, "PO", "FS") for pair in itertools.combinations(range(20), 2)
    }
    listed = positions_of(found)
    assert {p for p, s in scores.items() if s > threshold + 1e-12} <= set(listed)
    assert all(scores[pair] > threshold - 1e-12 for pair in listed)
    np.testing.assert_allclose(found["PO_FS"], [scores[pair] for pair in listed], atol=1e-11)
    np.testing.assert_allclose(
        found["HS_U"], [expected.log_lr(*p, "HS", "U") for p in listed], atol=1e-11
    )
    counts = found[["n_loci", "n_mismatch", "n_incompatible"]].to_dataframe().to_numpy().tolist()
    assert counts == [list(expected.counts(*pair)) for pair in listed]


def test_no_pair_is_lost_at_the_threshold_and_a_tie_is_not_above_it():
    cohort = kinxr.simulate_cohort(300, 3000, kin={"HS": 20}, missing=0.02).compute()
    model = cohort.kin.model().compute()
    scores = cohort.kin.pairs("HS/U", model, threshold=-60)["HS_U"].values
    for rank in (0, 7, 19, 25):
        for threshold, expected in (
            (scores[rank], rank),
            (np.nextafter(scores[rank], -np.inf), rank + 1),
        ):
            assert cohort.kin.pairs("HS/U", model, threshold=threshold).sizes["pairs"] == expected


def test_best_first_with_ties_in_sample_order():
    calls = random_calls(1, missing=0)
    calls[:, [9, 4]] = calls[:, [0]]
    cohort = cohort_of(calls)
    found = cohort.kin.pairs("MZ/U", cohort.kin.model(), threshold=-30)
    assert positions_of(found)[:6] == list(itertools.combinations([0, 1, 4, 9], 2))
    assert (np.diff(found["MZ_U"]) <= 0).all()


@pytest.mark.parametrize("k", [1, 3, 100])
def test_best_partners_exclude_self_and_mirror_pairs(k):
    with dask.config.set(SMALL_BLOCKS):
        found = COHORT.kin.pairs("FS/U", MODEL, best=k)
    expected = set()
    for i in range(30):
        others = sorted(
            set(range(30)) - {i}, key=lambda j: (-round(TWIN.log_lr(i, j, "FS", "U"), 9), j)
        )
        expected |= {tuple(sorted((i, j))) for j in others[:k]}
    assert sorted(positions_of(found)) == sorted(expected)


ADULTS, YOUNG = range(0, 30, 3), [n for n in range(30) if n % 3]


@pytest.mark.parametrize(
    "between",
    [
        ("stage=adult", " Stage = YOUNG"),
        (COHORT["stage"] == "adult", COHORT["stage"].values != "adult"),
        ([f"s{n}" for n in ADULTS], COHORT["sample_id"][YOUNG]),
        (COHORT.isel(samples=list(ADULTS)), COHORT.isel(samples=YOUNG)),
        (COHORT.isel(samples=list(ADULTS)), "stage=young"),
    ],
)
def test_groups_may_be_given_in_any_form(between):
    found = COHORT.kin.pairs("PO/U", MODEL, between=between, threshold=-np.inf)
    assert sorted(positions_of(found)) == list(itertools.product(ADULTS, YOUNG))
    assert found.attrs["comparisons"] == 200


@pytest.mark.parametrize("as_cohorts", [False, True])
def test_overlapping_groups_give_each_pair_once(as_cohorts):
    groups = [np.arange(10, 25), np.arange(15)]
    between = [COHORT.isel(samples=g) if as_cohorts else [f"s{n}" for n in g] for g in groups]
    listed = positions_of(COHORT.kin.pairs("PO/U", MODEL, between=between, threshold=-np.inf))
    expected = {frozenset(pair) for pair in itertools.product(*groups) if pair[0] != pair[1]}
    assert len(listed) == len(expected)
    assert set(map(frozenset, listed)) == expected
    assert all(a in groups[0] and b in groups[1] for a, b in listed)


def test_namesakes_in_two_cohorts_are_compared_when_their_calls_differ():
    other = cohort_of(CALLS[:, ::-1][:, :4], COHORT["variant_allele"].values)
    found = COHORT.isel(samples=slice(4)).kin.pairs("PO/U", MODEL, against=other, threshold=-np.inf)
    assert found.sizes["pairs"] == 16


@pytest.mark.parametrize("form", ["tuples", "frame", "file", "result"])
def test_every_listed_pair_is_scored_and_kept(form, tmp_path):
    listed = [("s7", "s2"), ("s0", "s1"), ("s7", "s2"), ("s4", "s4")]
    frame = pd.DataFrame(listed, columns=["sample_0", "sample_1"])
    frame.rename(columns=str.upper).to_csv(tmp_path / "list.csv", sep=";", index=False)
    given = {
        "tuples": listed,
        "frame": frame,
        "file": tmp_path / "list.csv",
        "result": frame.to_xarray(),
    }
    found = COHORT.kin.pairs("HS/U", MODEL, pair_list=given[form], threshold=99)
    assert sorted(positions_of(found)) == [(0, 1), (4, 4), (7, 2), (7, 2)]
    np.testing.assert_allclose(
        found["HS_U"], [TWIN.log_lr(*p, "HS", "U") for p in positions_of(found)]
    )


def test_samples_named_like_headings_are_not_taken_for_them(tmp_path):
    names = [f"sample_{number}" for number in range(COHORT.sizes["samples"])]
    (tmp_path / "list.csv").write_text("sample_5,sample_6\nsample_1,sample_2\nsample_3,sample_4\n")
    cohort = COHORT.assign(sample_id=("samples", names))
    found = cohort.kin.pairs("HS/U", MODEL, pair_list=tmp_path / "list.csv")
    assert sorted(found["sample_0"].values) == ["sample_1", "sample_3", "sample_5"]


def test_a_pair_across_populations_has_no_contributions():
    cohort = COHORT.assign(site=("samples", np.arange(COHORT.sizes["samples"]) % 2))
    model = cohort.kin.model(population="site", min_samples=10)
    parts = cohort.kin.contributions("PO/U", model, [("s0", "s1"), ("s0", "s2")])
    assert parts["PO_U"].isnull().all("variants").values.tolist() == [True, False]


def test_contributions_are_each_locus_alone():
    found = COHORT.kin.pairs("PO/U", MODEL, best=1)
    parts = COHORT.chunk(variants=7).kin.contributions(["PO/U", "FS/HS"], MODEL, found).compute()
    np.testing.assert_allclose(parts["PO_U"].sum("variants"), found["PO_U"])
    for flag, count in (
        ("shared", "n_loci"),
        ("mismatch", "n_mismatch"),
        ("incompatible", "n_incompatible"),
    ):
        np.testing.assert_array_equal(parts[flag].sum("variants"), found[count])
    i, j = positions_of(found)[0]
    alone = [
        twin.log_lr([locus], [a], [b], "FS", "HS")
        for locus, a, b in zip(TWIN.loci, TWIN.samples[i], TWIN.samples[j], strict=True)
    ]
    np.testing.assert_allclose(parts["FS_HS"][0], np.nan_to_num(alone), atol=1e-12)


@pytest.mark.parametrize("error", [0, 0.005])
def test_the_histogram_counts_every_pair(error):
    with dask.config.set(SMALL_BLOCKS):
        found = COHORT.kin.pairs("PO/U", COHORT.kin.model(error=error), threshold=50, histogram=1.5)
    expected = twin.Cohort(CALLS, error)
    scores = np.array([expected.log_lr(*pair, "PO", "U") for pair in EVERY_PAIR])
    lower, upper = found["bin_lower"].values[:, None], found["bin_upper"].values[:, None]
    np.testing.assert_array_equal(
        found["histogram"],
        (((scores > lower) | (lower == -np.inf)) & (scores <= upper)).sum(axis=1),
    )
    assert found["histogram"].sum() == len(EVERY_PAIR)


def test_calls_that_cannot_be_scored_are_missing_and_counted(caplog):
    calls = np.tile([[0, 0], [0, 1], [1, 1], [0, 1], [0, 0]], (6, 1, 1))
    calls[0, 0], calls[0, 1], calls[1, 0], calls[2, 0] = [0, -1], [-1, 1], [1, -2], [0, 2]
    calls[3], calls[:, 4] = 0, -1
    frequencies = [[0.4, 0.6], [0.4, 0.6], [0.4, 0.6], [1.0], [0.4, 0.6]]
    cohort = cohort_of(calls)
    model = cohort.kin.model(frequencies=frequency_frame(frequencies))
    found = cohort.kin.pairs("FS/U", model, threshold=-np.inf)
    expected = twin.Cohort(calls[:5], frequencies=[dict(enumerate(own)) for own in frequencies])
    assert sorted(positions_of(found)) == list(itertools.combinations(range(4), 2))
    np.testing.assert_allclose(
        found["FS_U"], [expected.log_lr(*p, "FS", "U") for p in positions_of(found)]
    )
    counts = {
        "half_calls": 2, "haploid_calls": 1, "calls_without_frequency": 1, "missing_calls": 5,
        "loci": 5, "loci_left_out": 1, "monomorphic_loci": 1, "samples_without_calls": 1,
    }  # fmt: skip
    assert {name: found.attrs[name] for name in counts} == counts
    for words in (
        "2 half calls",
        "1 haploid call",
        "1 locus with no frequency",
        "no usable calls: s4",
    ):
        assert words in caplog.text


def test_a_pair_with_no_shared_loci_is_never_a_positive():
    calls = random_calls(2, n_variants=80, missing=0)
    calls[:40, 5], calls[40:, 6] = -1, -1
    cohort = cohort_of(calls)
    model = cohort.kin.model()
    with dask.config.set(SMALL_BLOCKS):
        for search in ({"threshold": -np.inf}, {"best": 100}):
            assert set(itertools.combinations(range(24), 2)) - set(
                positions_of(cohort.kin.pairs("PO/U", model, **search))
            ) == {(5, 6)}
    listed = cohort.kin.pairs("PO/U", model, pair_list=[("s5", "s6"), ("s7", "s8")])
    assert listed["n_loci"].values.tolist() == [80, 0]
    assert np.isnan(listed["PO_U"][1])


def test_repeated_names_stay_separate_samples(caplog):
    cohort = COHORT.assign(sample_id=("samples", ["twin", "twin", *COHORT["sample_id"].values[2:]]))
    found = cohort.kin.pairs("MZ/U", MODEL, threshold=0)
    assert (found["sample_0"][0], found["sample_1"][0]) == ("twin#1", "twin#2")
    assert "repeated" in caplog.text
    with pytest.raises(kinxr.KinxrError, match="Choose twin#1"):
        cohort.kin.pairs("MZ/U", MODEL, pair_list=[("twin", "s3")])


def test_results_do_not_depend_on_chunks_threads_or_scheduler(cluster):
    cohort = kinxr.simulate_cohort(150, 400, alleles=[2, 2, 6, 3] * 100, missing=0.05).compute()

    def search(own):
        model = own.kin.model()
        found = own.kin.pairs(["HS/U", "FS+PO/HS"], model, histogram=True)
        return xr.merge(
            [found, own.kin.pairs("FS/U", model, best=2).rename(pairs="best")[["FS_U"]]]
        )

    expected = search(cohort)
    chunked = cohort.chunk(variants=70, samples=40)
    with dask.config.set({"kinxr.tile_edge": 50, "kinxr.block_loci": 33}):
        with kinxr.resources(threads=3):
            xr.testing.assert_identical(search(chunked), expected)
        with Client(cluster):
            xr.testing.assert_identical(search(chunked.persist()), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": float("nan")}, "must be a number"),
        ({"best": 0}, "at least 1"),
        ({"threshold": 0, "within": "stage=larva"}, "values are adult, young"),
        ({"threshold": 0, "within": "stag=adult"}, "Did you mean 'stage'"),
        ({"threshold": 0, "within": ["s1"]}, "no two samples"),
        ({"threshold": 0, "between": "stage=adult"}, "two groups"),
        ({"pair_list": [("s1", "nobody")]}, "not in the cohort: nobody"),
        ({"pair_list": [("s1", "s2")], "best": 1}, "cannot be combined"),
        ({"threshold": -99, "max_pairs": 10}, "Raise `threshold`"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(kinxr.KinxrError, match=message):
        COHORT.kin.pairs("PO/U", MODEL, **options)
