"""Names that users chose are drawn as they wrote them."""

import io

import numpy as np
import pytest
from matplotlib import rc_context

import kinxr
from kinxr.report.association_plots import scan_figure


def drawn(axes):
    stream = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        axes.figure.savefig(stream, format="svg")
    return stream.getvalue()


@pytest.fixture(scope="module")
def cohort():
    return kinxr.simulate_cohort(60, 20, genome=kinxr.Genome(2, 1)).compute()


@pytest.mark.parametrize("name", ["US$ 5% CA$", "_$x^2$"])
def test_names_are_not_formulas(name, cohort):
    cohort = cohort.assign({name: ("samples", np.random.default_rng(0).normal(size=60))}).assign(
        contig_id=("contigs", [name, "2"]),
        variant_id=("variants", [f"{name}{number}" for number in range(20)]),
    )
    scan = cohort.kin.associate(name).compute()
    assert drawn(kinxr.plot_manhattan(scan)).count(f"{name}</text>") == 2
    assert drawn(kinxr.plot_manhattan(scan.isel(variants=slice(5)))).count(f"{name}</text>") == 2
    profile = drawn(kinxr.plot_profile(kinxr.likelihood_profile(cohort, name, f"{name}3")))
    assert f"{name}</text>" in profile
    assert f"{name}3, mixture</text>" in profile


def test_a_picture_of_many_traits_shows_the_first_and_says_so(cohort, caplog):
    values = np.random.default_rng(0).normal(size=(13, 60))
    traits = {f"t{number}": ("samples", own) for number, own in enumerate(values)}
    figure = scan_figure(cohort.assign(traits).kin.associate(list(traits)).compute())
    assert len(figure.axes) == 24
    assert "first 12 of 13 traits" in caplog.text
