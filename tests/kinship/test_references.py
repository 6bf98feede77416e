"""The kelp rockfish and the bearded seals, against CKMRsim."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

ADULTS_BY_JUVENILES = {"between": ("stage=adult", "stage=juvenile")}


def read(path):
    return pd.read_csv(path).rename(columns={"id_1": "sample_0", "id_2": "sample_1"})


def ratios_in(reference):
    return [name.replace("_", "/") for name in reference if name.isupper()]


def assert_same_pairs(found, reference):
    ours, theirs = (
        table.set_axis(
            [frozenset(pair) for pair in zip(table.sample_0, table.sample_1, strict=True)]
        )
        for table in (found.to_dataframe(), reference)
    )
    assert len(ours) == len(theirs)
    columns = [name for name in theirs if name.isupper() or name.startswith("n_")]
    np.testing.assert_allclose(
        ours.reindex(theirs.index)[columns], theirs[columns], rtol=0, atol=1e-9
    )


@pytest.mark.parametrize(
    ("species", "file", "test", "options"),
    [
        ("kelp", "po_pairs.csv", "PO/U", {"threshold": 10, **ADULTS_BY_JUVENILES}),
        ("kelp", "fs_pairs.csv", "FS/U", {"threshold": 15, "within": "stage=juvenile"}),
        ("seal", "top_pairs.csv", "HS/U", {"threshold": 0}),
    ],
)
def test_searches_find_the_same_pairs(species, file, test, options, request):
    cohort, model, expected = request.getfixturevalue(species)
    reference = read(expected / file)
    assert_same_pairs(cohort.kin.pairs([test, *ratios_in(reference)], model, **options), reference)


@pytest.mark.parametrize("species", ["kelp", "seal"])
def test_listed_scores_and_matrix_entries(species, request):
    cohort, model, expected = request.getfixturevalue(species)
    reference = read(expected / "pairs.csv")
    assert_same_pairs(cohort.kin.pairs(ratios_in(reference), model, pair_list=reference), reference)
    some = reference[::5]
    rows, columns = (xr.DataArray(some[side].to_numpy(object)) for side in ("sample_0", "sample_1"))
    for test in ratios_in(reference):
        entries = cohort.kin.log_lr(test, model, between=(rows, columns)).compute()
        entries = entries.sel(samples_0=rows, samples_1=columns)
        np.testing.assert_allclose(entries, some[entries.name], rtol=0, atol=1e-4)
        np.testing.assert_array_equal(entries["n_loci"], some["n_loci"])


def test_the_histogram_of_all_seal_pairs(seal):
    cohort, model, expected = seal
    summary = (
        pd.read_csv(expected / "all_pairs_summary.csv")
        .set_index("comparison")
        .filter(like="HS", axis=0)
        .iloc[0]
    )
    found = cohort.kin.pairs("HS/U", model, threshold=1000, histogram=0.5)
    assert found["histogram"].sum() == summary["n_pairs"]
    for name, count in summary.filter(like="n_above_").dropna().items():
        assert (
            found["histogram"][found["bin_lower"] >= float(name[8:].replace("minus", "-"))].sum()
            == count
        )


def test_incompatibilities_by_locus(kelp):
    cohort, model, expected = kelp
    parts = cohort.kin.contributions("PO/U", model, expected / "po_pairs.csv").sum("pairs")
    ours = parts.to_dataframe()
    reference = pd.read_csv(expected / "po_incompatibilities_by_locus.csv", index_col="locus")
    np.testing.assert_array_equal(ours.loc[reference.index, ["shared", "incompatible"]], reference)


def test_mismatch_counts(seal):
    cohort, model, expected = seal
    reference = read(expected / "closest_genotypes.csv")
    assert_same_pairs(cohort.kin.pairs("MZ/U", model, pair_list=reference), reference)
