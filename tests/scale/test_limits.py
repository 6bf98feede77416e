"""Work fits the memory budget or is refused before it starts, and a budget changes no result."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import kinxr
from kinxr.execution.budget import Footprint, local_threads, task_memory
from tests.builders import model_of

LEAST = "450MB"


def with_columns(cohort, n_columns):
    values = np.random.default_rng(0).normal(size=(n_columns, cohort.sizes["samples"]))
    names = [f"c{number}" for number in range(n_columns)]
    return cohort.assign({n: ("samples", v) for n, v in zip(names, values, strict=True)}), names


def copy_numbers(n_states):
    depth = np.random.default_rng(0).uniform(0, 4, (60, 40, 1))
    likelihoods = np.exp(-((depth - np.arange(n_states)) ** 2) * 8)
    return xr.Dataset(
        {
            "call_genotype_likelihood": (("variants", "samples", "genotypes"), likelihoods),
            "variant_id": ("variants", np.arange(60).astype(str)),
            "sample_id": ("samples", np.arange(40).astype(str)),
        }
    )


@pytest.mark.parametrize("many", ["covariates", "traits", "states"])
def test_a_scan_is_cut_to_fit_and_gives_the_same_numbers(many):
    cohort = {
        "covariates": lambda: kinxr.simulate_cohort(200, 150),
        "traits": lambda: kinxr.simulate_cohort(30, 300),
        "states": lambda: copy_numbers(128),
    }[many]()
    cohort, (trait, *others) = with_columns(cohort.compute(), 61)
    request = {
        "covariates": {"trait": trait, "covariates": others},
        "traits": {"trait": others},
        "states": {"trait": trait, "coding": "genotypic"},
    }[many]
    with kinxr.resources(memory="8GB", threads=1):
        roomy = cohort.kin.associate(**request)
    with kinxr.resources(memory=LEAST):
        tight = cohort.kin.associate(**request)
    assert len(tight["p"].chunks[0]) > len(roomy["p"].chunks[0])
    roomy = roomy.compute()
    assert np.isfinite(roomy["p"]).mean() > 0.9
    xr.testing.assert_identical(tight.compute(), roomy)


def test_traits_of_the_same_samples_are_fitted_as_each_alone():
    cohort, names = with_columns(kinxr.simulate_cohort(80, 10).compute(), 5)
    cohort["c1"][:7] = np.nan
    together = cohort.kin.associate(names[:3], covariates=names[3:]).compute()
    for name in names[:3]:
        alone = cohort.kin.associate(name, covariates=names[3:]).compute()
        xr.testing.assert_equal(together.sel(traits=name, drop=True), alone)


def test_a_scan_whose_results_cannot_fit_is_refused(no_computing):
    cohort, names = with_columns(kinxr.simulate_cohort(30, 20_000), 200)
    message = r"20,000 variants .*200 traits.* needs about 0.6 GB of memory, and the budget is 0.5"
    with kinxr.resources(memory="500MB"), no_computing():
        with pytest.raises(kinxr.KinxrError, match=message):
            cohort.kin.associate(names)
        cohort.kin.associate(names[:20])


ANALYSES = {
    "qc": lambda cohort, model: cohort.kin.qc(model),
    "classify": lambda cohort, model: cohort.kin.classify(model),
    "pairs": lambda cohort, model: cohort.kin.pairs("PO/U", model),
    "matrix": lambda cohort, model: cohort.kin.log_lr("PO/U", model),
    "power": lambda cohort, model: model.kin.error_rates("PO/U"),
    "design": lambda cohort, model: kinxr.locus_information(model, "PO/U"),
}


@pytest.fixture(scope="module", params=["loci", "alleles"])
def too_large(request):
    if request.param == "loci":
        cohort, cause = kinxr.simulate_cohort(30, 70_000), "70,000 loci needs .* use fewer loci"
    else:
        cohort = kinxr.simulate_cohort(30, 3, alleles=[2, 120, 30], error=0)
        cause = "L2 has 120, L3 has 30.* pool the rarest alleles"
    return cohort, cohort.kin.model(), cause


@pytest.mark.parametrize("analysis", ANALYSES)
def test_tables_beyond_the_budget_are_refused_before_any_work(analysis, too_large, no_computing):
    cohort, model, cause = too_large
    refusal = pytest.raises(kinxr.KinxrError, match=cause)
    with kinxr.resources(memory=LEAST), no_computing(), refusal:
        ANALYSES[analysis](cohort, model)


def test_a_table_beyond_the_budget_is_not_computed_for_its_own_sake():
    model = model_of(np.full((1, 120), 1 / 120))
    with kinxr.resources(memory="2GB"), pytest.raises(kinxr.KinxrError, match="120 alleles"):
        model.compute()


def test_error_rates_take_turns_in_a_small_budget_and_are_the_same():
    model = kinxr.simulate_cohort(100, 2, alleles=28).kin.model().compute()
    request = {"tests": ["PO/U", "FS/U", "HS/U"], "thresholds": [1], "method": "saddlepoint"}
    roomy = model.kin.error_rates(**request)
    with kinxr.resources(memory=LEAST):
        tight = model.kin.error_rates(**request)
    assert len(tight.__dask_graph__()) > len(roomy.__dask_graph__())
    xr.testing.assert_identical(tight.compute(), roomy.compute())


def test_a_small_budget_changes_no_classification():
    cohort = kinxr.simulate_cohort(60, 300).compute()
    model = cohort.kin.model().compute()
    with kinxr.resources(memory=LEAST):
        tight = cohort.kin.classify(model)
    roomy = cohort.kin.classify(model)
    assert len(roomy.pairs) > 5
    for name in ("pairs", "classes"):
        pd.testing.assert_frame_equal(getattr(tight, name), getattr(roomy, name), check_exact=True)


def test_only_as_many_threads_run_as_have_room():
    with kinxr.resources(memory="1GB", threads=64):
        assert local_threads() == 12
        with Footprint("Work", "do less", 200 * 10**6, 150 * 10**6).reserved():
            assert (local_threads(), task_memory(10**12)) == (2, 200 * 10**6)
        assert local_threads() == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--loci", 100, "--draws", 10**12], "draws can be at most 100,000,000"),
        (["--loci", 100, "--chromosomes", 10**9], "chromosomes can be at most 10,000"),
        (["--loci", 10**9], "loci in a panel can be at most 10,000,000"),
        (["--loci", 10**30], "numbers of loci"),
        (["--loci", 10**7, "--memory", "1GB"], "10,000,000 SNPs in all needs about"),
    ],
)
def test_sizes_past_the_stated_limits_are_refused(options, message, run):
    assert message in run("design", "--maf", 0.3, "--threshold", 1, *options, status=1).output


def test_simulated_chromosomes_beyond_the_budget_are_refused():
    model = kinxr.simulate_cohort(50, 100).kin.model()
    refusal = pytest.raises(kinxr.KinxrError, match="fewer draws")
    with kinxr.resources(memory="1GB"), dask.config.set(scheduler="sync"), refusal:
        model.kin.error_rates("HS/U", linked=True, draws=10**7).compute()


@pytest.mark.parametrize("simulate", [kinxr.simulate_cohort, kinxr.simulate_sequencing])
def test_a_cohort_whose_labels_cannot_fit_is_not_simulated(simulate):
    with pytest.raises(kinxr.KinxrError, match="needs about"):
        simulate(10, 10**13)
