"""Groups of full sibs, and classifying only some of the pairs."""

import numpy as np
import pandas as pd
import pytest

import kinxr
from tests.breeding import Breeder
from tests.builders import cohort_of

BETWEEN = ("stage=adult", "stage=young")


def test_half_sib_families_are_kept_apart_on_a_small_panel():
    """Each dam has two sires, and each sire two dams, so a chain of pairs would join them all."""
    rng = np.random.default_rng(0)
    adults, family = rng.integers(10, size=(14, 24, 2)), rng.integers(24, size=360)
    couples = np.column_stack([family // 2, 12 + (family // 2 + family % 2) % 12])
    calls = np.take_along_axis(adults[:, couples], rng.integers(2, size=(14, 360, 2, 1)), 3)
    result = cohort_of(calls[..., 0]).kin.classify()
    groups = result.full_sibs
    counts = pd.crosstab(groups["group"], family[groups["sample"].str[1:].astype(int)])
    assert groups["sample"].is_unique
    assert counts.max(axis=1).sum() > 0.97 * len(groups)
    assert counts.max(axis=0).sum() > 0.9 * 360
    assert (groups["support"] > 0).all()
    assert not groups["consistent"].all()
    assert any("kinxr.parents" in line for line in kinxr.findings(result))


@pytest.fixture(scope="module")
def cohort():
    """Twelve adults have three young each by one mate, and one of the young is caught again."""
    breeder = Breeder(1, 1500)
    adults = [breeder.founder() for _ in range(60)]
    mates = [breeder.founder() for _ in range(12)]
    young = [breeder.child(at % 12, mates[at % 12]) for at in range(36)]
    young += [breeder.founder() for _ in range(24)]
    return breeder.cohort(breeder.calls([*young, *adults, young[-1]])).assign(
        stage=("samples", ["young"] * 60 + ["adult"] * 61),
        site=("samples", ["east", "west"] * 60 + ["west"]),
    )


def test_between_two_groups_only_their_pairs_are_listed_and_counted(cohort):
    result = cohort.isel(samples=slice(120)).kin.classify(between=BETWEEN, strata=["stage", "site"])
    pairs, strata = result.pairs, result.strata
    assert pairs["relationship"].tolist() == ["PO"] * 36
    assert (pairs[["stage_0", "stage_1"]] == ["adult", "young"]).all(axis=None)
    assert (
        pairs["site_1"].tolist()
        == cohort["site"].values[pairs["sample_1"].str[1:].astype(int)].tolist()
    )
    assert (result.classes["comparisons"] == 3600).all()
    assert result.classes.set_index("relationship").loc["PO", "estimated"] == pytest.approx(
        36, abs=1
    )
    assert strata["comparisons"].tolist() == [900] * 4
    assert strata["PO"].tolist() == [18, 0, 0, 18]
    assert result.full_sibs["size"].tolist() == [3] * 36
    assert "3,600 pairs" in kinxr.findings(result)[0]


def test_an_animal_that_is_caught_in_both_groups_is_not_compared_with_itself(cohort):
    result = cohort.kin.classify(between=BETWEEN)
    assert result.strata["comparisons"].sum() == result.classes["comparisons"][0] == 60 * 61 - 1
    assert result.pairs["relationship"].value_counts().to_dict() == {"PO": 36, "MZ": 1}


def test_within_a_group_the_model_is_still_that_of_the_cohort(cohort, run, tmp_path):
    kinxr.save(cohort, tmp_path / "cohort.vcz")
    run("classify", tmp_path / "cohort.vcz", "--within", "stage=young", "-o", tmp_path / "kin")
    result = kinxr.open_results(tmp_path / "kin")
    assert result.pairs["relationship"].tolist() == ["FS"] * 36
    assert result.full_sibs["consistent"].all()
    assert (result.classes["comparisons"] == 60 * 59 // 2).all()
    assert (len(result.qc.samples), result.qc.model.sizes["samples"]) == (60, 121)
