import math

import numpy as np
import pytest

import kinxr
from tests.builders import model_of
from tests.twins import rates as twin
from tests.twins.kinship import Locus

FREQUENCIES = [[0.95, 0.05], [0.2, 0.3, 0.5], [1.0], [0.5, 0.5]]
MODEL = model_of(FREQUENCIES, cm=[9, 3, 7, 1])


def test_information_and_means_equal_the_twin():
    measures = MODEL.kin.locus_information("FS/HS").compute()
    for number, own in enumerate(FREQUENCIES):
        above, below = (
            twin.distribution([Locus(dict(enumerate(own)), 0.005)], "FS", "HS", name)
            for name in ("FS", "HS")
        )
        overlap = sum(math.sqrt(p * q) for (_, p), (_, q) in zip(above, below, strict=True))
        expected = [
            -math.log(overlap),
            *(sum(v * p for v, p in listed) for listed in (above, below)),
        ]
        ours = [
            measures[name][number] for name in ("information", "mean_numerator", "mean_denominator")
        ]
        np.testing.assert_allclose(ours, expected, atol=1e-12)
    assert measures["rank"].values.tolist() == [3, 1, 4, 2]


def test_panels_take_the_best_loci_first():
    rates = MODEL.kin.power_by_loci("PO/U", [1, 2], thresholds=0.2)
    expected = MODEL.isel(variants=[1, 3]).kin.error_rates("PO/U", thresholds=0.2)
    np.testing.assert_array_equal(rates["fpr"].sel(loci=2), expected["fpr"])


def test_power_grows_with_loci_and_allele_frequency():
    fnr = kinxr.snp_panel_power("FS/U", [100, 300], [0.05, 0.2, 0.5], fpr=1e-6)["fnr"].values[
        ..., 0
    ]
    assert (np.diff(fnr, axis=0) < 0).all()
    assert (np.diff(fnr, axis=1) < 0).all()
    assert fnr[1, 1] == pytest.approx(
        model_of([[0.8, 0.2]] * 300).kin.error_rates("FS/U", fpr=1e-6)["fnr"].values[0]
    )


def test_plots_show_each_truth():
    simulated = MODEL.kin.simulate_log_lr("PO/U", truth=["U", "FS", "PO"], draws=200)
    rates = MODEL.kin.error_rates("PO/U", thresholds=[-1, 0, 1], truth=["U", "FS"]).compute()
    for axes, labels in (
        (kinxr.plot_log_lr(simulated), ["U", "FS", "PO"]),
        (kinxr.plot_error_rates(rates), ["U", "FS"]),
    ):
        assert [text.get_text() for text in axes.get_legend().get_texts()] == labels
    np.testing.assert_allclose(axes.lines[1].get_ydata(), np.log10(rates["fpr"].sel(truth="FS")))
