"""Error rates and simulated moments on the kelp and seal panels, against the reference tables."""

import numpy as np
import pandas as pd
import pytest


def groups(expected, file, keys):
    table = pd.read_csv(expected / file)
    table["linked"] = table.get("simulation", "unlinked") == "linked"
    return table.groupby(["linked", "numerator", "denominator", *keys])


@pytest.mark.parametrize("species", ["kelp", "seal"])
def test_unlinked_rates_match_numeric_convolution(species, request):
    _, model, expected = request.getfixturevalue(species)
    for (linked, numerator, denominator), rows in groups(expected, "error_rates.csv", []):
        if linked:
            continue
        test, options = (
            f"{numerator}/{denominator}",
            {"thresholds": rows.threshold, "unlinked": True},
        )
        default = model.kin.error_rates(test, **options).compute()
        complete = model.kin.error_rates(test, **options, complete=True).compute()
        sampled = model.kin.error_rates(
            test, **options, complete=True, method="importance"
        ).compute()
        for rate in ("fpr", "fnr"):
            reference = rows[f"{rate}_numeric"].to_numpy()
            np.testing.assert_allclose(default[rate], reference, rtol=0.1)
            np.testing.assert_allclose(complete[rate], reference, rtol=0.01)
            assert (
                abs(sampled[rate] - reference) <= 4 * sampled[f"{rate}_se"] + 0.005 * reference
            ).all()


@pytest.mark.parametrize("method", ["auto", "importance"])
def test_linked_rates_match_gene_dropping(method, seal):
    _, model, expected = seal
    for (linked, numerator, denominator), rows in groups(expected, "error_rates.csv", []):
        if linked:
            rates = model.kin.error_rates(
                f"{numerator}/{denominator}", thresholds=rows.threshold, method=method
            ).compute()
            for rate in ("fnr", "fpr") if denominator != "U" else ("fnr",):
                error = np.hypot(rates[f"{rate}_se"], rows[f"{rate}_se"].to_numpy())
                assert (abs(rates[rate] - rows[rate].to_numpy()) <= 4 * error).all()


@pytest.mark.parametrize("species", ["kelp", "seal"])
def test_simulated_moments(species, request):
    _, model, expected = request.getfixturevalue(species)
    for (linked, numerator, denominator), rows in groups(expected, "simulated_moments.csv", []):
        test = f"{numerator}/{denominator}"
        simulated = model.kin.simulate_log_lr(
            test,
            truth=list(rows.true_relationship),
            unlinked=not linked,
            complete=True,
            draws=5000,
        )
        values = simulated[test.replace("/", "_")].compute()
        widen = np.sqrt(1 + rows.reps.to_numpy() / 5000)
        assert (
            abs(values.mean("draws") - rows["mean"].to_numpy())
            < 4 * widen * rows.mean_se.to_numpy()
        ).all()
        assert (
            abs(values.std("draws") - rows["sd"].to_numpy()) < 4 * widen * rows.sd_se.to_numpy()
        ).all()


def test_drawing_from_half_sibs_is_withheld_where_it_would_be_far_too_low(seal):
    rates = (
        seal[1]
        .kin.error_rates("HS/U", thresholds=[0, 40, 120], proposal="HS", unlinked=True)
        .compute()
    )
    assert rates["fpr_status"].values.tolist() == ["withheld", "withheld", "ok"]
    assert np.isnan(rates["fpr"][:2]).all()
    assert abs(rates["fpr"][2] - 1.7e-54) < 4 * rates["fpr_se"][2]


def test_relative_error_stays_under_a_tenth_down_to_1e_minus_40(seal, kelp):
    for model, test in ((seal[1], "HS/U"), (kelp[1], "PO/U")):
        targets = [1e-5, 1e-20, 1e-40]
        rates = model.kin.error_rates(test, fpr=targets, method="importance").compute()
        assert (rates["fpr_se"] < 0.1 * rates["fpr"]).all()
        assert (abs(rates["fpr"] - targets) < 4 * rates["fpr_se"]).all()
