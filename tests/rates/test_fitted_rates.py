"""Error rates that follow a fitted model: its typical pair, and its empirical null."""

import numpy as np
import pytest

import kinxr
from kinxr.models.ancestry_overlap import AncestryOverlap
from kinxr.models.typical import typical_outcomes
from kinxr.rates.empirical_null import EmpiricalNull
from tests.builders import model_of
from tests.twins import rates as twin


def with_null(model, location=0.0, scale=1.0):
    """As if a fit had found only this."""
    return model.assign_attrs(fitted=1, null_location=location, null_scale=scale)


def snps(n_loci, copies=1):
    return [[p, 1 - p] for p in np.linspace(0.1, 0.5, n_loci).repeat(copies)]


def test_typical_tables_equal_a_listing_of_every_mishap():
    frequencies = [0.2, 0.5, 0.3]
    model = model_of([frequencies], error=0.02).compute()
    outcomes = typical_outcomes(
        np.array([[frequencies]]), np.array([3]), model["error_matrix"].values[None],
        np.array([0.15]), 0.1, 0.2,
    )  # fmt: skip
    genotypes = [(0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2)]
    for shared in range(3):
        table = twin.typical_table(frequencies, 0.15, 0.02, 0.1, 0.2, shared)
        expected = [table[a, b] for a in genotypes for b in genotypes]
        np.testing.assert_allclose(outcomes.pair_probability[0, :, shared], expected)


def test_overlap_is_the_squared_correlation_of_a_shared_copy():
    means, slopes = np.array([0.3, 0.5]), np.array([0.1, -0.2])
    overlap = AncestryOverlap.of(
        np.column_stack([means, 1 - means]), np.column_stack([slopes, -slopes])[:, :, None]
    )
    found = overlap.of_pairs(np.array([[1.0], [-1.0]]), np.array([[0, 0], [0, 1]]))
    expected = np.mean(list(map(twin.overlap, means + slopes, means - slopes)))
    assert found == pytest.approx([1, expected])


@pytest.mark.parametrize(("test", "log_weight"), [("HS/U", 0), ("PO/U", 0), ("FS+HS/U", -0.693)])
def test_a_wider_null_has_the_rates_of_loci_that_are_repeated(test, log_weight):
    once, thrice = model_of(snps(150)), with_null(model_of(snps(150, 3)), scale=3**0.5)
    expected = once.kin.error_rates(test, thresholds=4 + log_weight, unlinked=True).compute()
    found = thrice.kin.error_rates(test, thresholds=12 + log_weight, unlinked=True).compute()
    for rate in ("log_fpr", "log_fnr"):
        assert found[rate].item() == pytest.approx(expected[rate].item(), abs=0.1)


def test_tail_probabilities_widen_as_those_rates_do():
    once, thrice = (model_of(snps(300, copies)) for copies in (1, 3))
    expected = once.kin.error_rates("HS/U", thresholds=4)["log_fpr"].values
    theory = thrice.kin.error_rates("HS/U", thresholds=12)["log_fpr"].values
    assert EmpiricalNull(scale=3**0.5).widened(theory) == pytest.approx(expected, abs=0.1)


def test_simulated_pairs_have_the_nulls_location_and_scale():
    model = model_of(snps(600))
    plain, wide, low = (
        own.kin.simulate_log_lr("HS/U", truth=["U", "HS"], unlinked=True)["HS_U"].values
        for own in (model, with_null(model, 0.05, 1.3), with_null(model, -0.05))
    )
    step = 0.1 * np.diff(plain.mean(axis=1)).item()  # half sibs share 0.5
    assert (wide - plain).mean(axis=1) == pytest.approx([step, step], rel=0.2)
    assert wide.std(axis=1) / plain.std(axis=1) == pytest.approx(1.3, rel=0.04)
    # Pairs that score low are missed more often, but no FPR is promised below theory's.
    assert (low - plain).mean(axis=1) == pytest.approx([0, -step], rel=0.2)


def test_a_fitted_rate_has_two_digits_at_a_threshold_that_can_be_typed():
    model = model_of(snps(200))
    exact, stated = (
        own.kin.error_rates("FS/U", comparisons=1e4).compute() for own in (model, with_null(model))
    )
    assert stated["threshold"].item() == np.ceil(100 * exact["threshold"].item()) / 100
    assert stated["fnr"].item() == float(f"{np.exp(stated['log_fnr'].item()):.2g}")
    assert stated["fnr"].item() == pytest.approx(exact["fnr"].item(), rel=0.05)


def test_a_simulated_cohort_has_the_calls_that_the_typical_tables_expect():
    frequencies, n_pairs = [0.2, 0.5, 0.3], 100
    model = model_of([frequencies] * 400, error=0.02).kin.with_null_alleles(0.15)
    model = model.assign(sample_dropout=("samples", [0.1]), sample_inbreeding=("samples", [0.2]))
    for shared, name in enumerate(["U", "PO", "MZ"]):
        cohort = kinxr.simulate_cohort(2 * n_pairs, model=model, kin={name: n_pairs}).compute()
        assert (cohort["variant_id"] == model["variant_id"].values).all()
        planted = cohort.kin.planted_pairs()
        first, second = (
            cohort["call_genotype"].sel(samples=planted[side].tolist()).values.reshape(-1, 2)
            for side in ("sample_0", "sample_1")
        )
        both = np.hstack([first, second])
        both = both[(both >= 0).all(axis=1)]
        for (a, b), chance in twin.typical_table(frequencies, 0.15, 0.02, 0.1, 0.2, shared).items():
            share = (both == [*a, *b]).all(axis=1).mean()
            assert share == pytest.approx(chance, abs=4 * (chance / len(both)) ** 0.5)
