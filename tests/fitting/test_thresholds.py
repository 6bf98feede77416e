"""The automatic threshold, and each pair's tail probability."""

import numpy as np
import pytest

import kinxr
from tests.builders import cohort_of, frequency_frame, positions_of, random_calls
from tests.twins import kinship as twin
from tests.twins import rates as twin_rates


def test_the_threshold_allows_a_hundredth_of_a_false_pair(caplog):
    cohort = kinxr.simulate_cohort(400, 150, kin={"FS": 5}).compute()
    model = cohort.kin.model(frequencies=cohort)
    found = cohort.kin.pairs("FS/U", model)
    threshold, n_pairs = found.attrs["threshold"], 400 * 399 // 2
    rates = model.kin.error_rates("FS/U", thresholds=[threshold - 0.011, threshold]).compute()
    assert rates["fpr"][1] * n_pairs <= 0.01 < rates["fpr"][0] * n_pairs
    assert found.attrs["fnr"] == pytest.approx(rates["fnr"].values[1], rel=1e-4)
    assert f"Threshold {threshold:g} for FS/U" in caplog.text
    assert (found["FS_U"] > threshold).all()


def test_the_threshold_is_never_below_zero():
    cohort = kinxr.simulate_cohort(50, 3000).compute()
    assert cohort.kin.pairs("PO/U", cohort.kin.model()).attrs["threshold"] == 0


@pytest.mark.parametrize(("ample", "rates"), [(2000, "upper bounds"), (100, "estimates")])
def test_a_share_of_a_huge_panel_may_settle_the_threshold(ample, rates, monkeypatch):
    cohort = kinxr.simulate_cohort(60, 6000, missing=0.05).compute()
    model = cohort.kin.model(frequencies=cohort).compute()
    whole = cohort.kin.pairs("HS/U", model)
    monkeypatch.setattr("kinxr.fitting.thresholds._AMPLE_LOCI", ample)
    found = cohort.kin.pairs("HS/U", model)
    assert found.equals(whole)
    assert (found.attrs["threshold"], found.attrs["rates"]) == (0, rates)
    assert all(whole.attrs[rate] <= found.attrs[rate] < 0.01 for rate in ("fpr", "fnr"))


def test_a_few_poor_samples_raise_the_threshold_and_make_no_false_pairs():
    cohort = kinxr.simulate_cohort(600, 2500, kin={}).compute()
    model = cohort.kin.model(frequencies=cohort)
    assert cohort.kin.pairs("HS/U", model).attrs["threshold"] == 0
    calls = cohort["call_genotype"].values
    calls[np.random.default_rng(0).random(2500) > 0.04, 300:303] = -1
    assert cohort.kin.pairs("HS/U", model, threshold=0).sizes["pairs"] > 50
    found = cohort.kin.pairs("HS/U", model)
    assert found.sizes["pairs"] == 0
    poor = cohort.isel(variants=calls[:, 300, 0] >= 0).kin.model(frequencies=cohort)
    rate = poor.kin.error_rates("HS/U", thresholds=found.attrs["threshold"])["fpr"].values[0]
    assert rate * (3 * 597 + 3) == pytest.approx(0.01, rel=0.1)


def test_mixtures_and_populations_get_a_threshold_too():
    cohort = kinxr.simulate_cohort(200, 200, kin={}).assign(site=("samples", ["n", "s"] * 100))
    found = cohort.kin.pairs("FS+HS/U", cohort.kin.model(population="site"))
    assert found.attrs["comparisons"] == 9900
    assert 0.008 < found.attrs["expected_false_pairs"] <= 0.011
    assert 5 < found.attrs["threshold"] < np.log(9900 / 0.01)


def test_only_a_test_against_unrelated_gets_a_threshold():
    cohort = cohort_of(random_calls(0))
    with pytest.raises(kinxr.KinxrError, match="only for a test against U"):
        cohort.kin.pairs("FS/HS", cohort.kin.model())


@pytest.mark.parametrize("error", [0, 0.01])
def test_tail_probabilities_equal_enumeration_on_the_shared_loci(error):
    frequencies = [[0.3, 0.7], [0.5, 0.5], [0.1, 0.9], [0.5, 0.5]]
    rng = np.random.default_rng(1)
    calls = rng.integers(0, 2, (4, 7, 2))
    calls[rng.random((4, 7)) < 0.2] = -1
    cohort = cohort_of(calls)
    model = cohort.kin.model(frequencies=frequency_frame(frequencies), error=error)
    found = cohort.kin.pairs("PO/U", model, best=7)
    expected = twin.Cohort(calls, error, [dict(enumerate(own)) for own in frequencies])
    for (i, j), score, chance in zip(
        positions_of(found), found["PO_U"].values, found["p_unrelated"].values, strict=True
    ):
        shared = [
            locus
            for _, locus, _, _ in twin.shared_loci(
                expected.loci, expected.samples[i], expected.samples[j]
            )
        ]
        listed = twin_rates.distribution(shared, "PO", "U", "U")
        assert chance == pytest.approx(sum(p for value, p in listed if value >= score - 1e-9))


def test_tail_probabilities_on_many_loci_equal_convolution(kelp):
    cohort, model, _ = kelp
    found = cohort.kin.pairs("PO/U", model, within="stage=adult", threshold=-8)
    found = found.isel(pairs=np.argsort(found["n_loci"].values, kind="stable")[:6])
    shared = cohort.kin.contributions("PO/U", model, found)["shared"].values
    assert not shared.all()
    for loci, score, chance in zip(
        shared, found["PO_U"].values, found["p_unrelated"].values, strict=True
    ):
        rates = model.isel(variants=loci).kin.error_rates("PO/U", thresholds=score, complete=True)
        assert chance == pytest.approx(rates["fpr"].values[0], rel=0.02)


def test_tail_probabilities_of_unrelated_pairs_are_uniform():
    cohort = kinxr.simulate_cohort(4000, 300, kin={"U": 2000}, missing=0.3).compute()
    model = cohort.kin.model(frequencies=cohort)
    chances = cohort.kin.pairs("FS/U", model, pair_list=cohort.kin.planted_pairs())["p_unrelated"]
    assert np.abs(np.sort(chances) - np.linspace(0, 1, 2000)).max() < 0.04
