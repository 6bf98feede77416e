"""What a fitted model recovers of the faults that were planted, and what it leaves alone."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import kinxr
from kinxr.models.placing import lazy_individuals
from kinxr.scoring.aligned import AlignedCohort
from tests.builders import cohort_of
from tests.populations import families, founders, frequencies_of, offspring, pooled

N_LOCI = 1200


def drifted(rng, p, fst):
    return rng.beta(p * (1 / fst - 1), (1 - p) * (1 / fst - 1))


def admixed(seed, n_samples=300):
    """A cline, and each sample's true frequencies."""
    rng = np.random.default_rng(seed)
    p, q = frequencies_of(rng, N_LOCI), rng.random(n_samples)
    own = np.outer(drifted(rng, p, 0.15), q) + np.outer(drifted(rng, p, 0.15), 1 - q)
    return cohort_of(rng.random((*own.shape, 2)) < own[:, :, None]), own


def with_parents(rng, parents, n_children=40):
    mothers, fathers = parents[:, :n_children], parents[:, n_children : 2 * n_children]
    return np.concatenate([parents, offspring(rng, mothers, fathers)], axis=1)


def copy_one_allele(rng, calls, rates):
    """Dropout if it comes last, and inbreeding if the calls then have offspring."""
    copied = np.take_along_axis(calls, rng.integers(2, size=(*calls.shape[:2], 1)), axis=2)
    return np.where((rng.random(calls.shape[:2]) < rates)[..., None], copied, calls)


def individuals_of(cohort, model):
    aligned = AlignedCohort.of(cohort, model)
    return lazy_individuals(cohort, aligned.loci, model, aligned.model_loci).compute()


def own_frequencies(model, ancestry):
    return (
        model["allele_frequency"].values[:, 1:] + model["frequency_slope"].values[:, 1] @ ancestry.T
    )


@pytest.fixture
def small_reference(monkeypatch):
    monkeypatch.setattr("kinxr.fitting.terms.estimate.MOST_SAMPLES", 160)


@pytest.mark.parametrize("seed", range(3))
def test_a_textbook_cohort_keeps_the_textbook_model(seed):
    cohort = kinxr.simulate_cohort(200, 800, kin={"MZ": 2, "PO": 5, "FS": 5}, seed=seed).compute()
    stated, fitted = cohort.kin.model(), cohort.kin.fit_model()
    np.testing.assert_array_equal(fitted["pair_probability"], stated["pair_probability"])
    assert not fitted.attrs["has_individuals"]
    assert (fitted.attrs["null_location"], fitted.attrs["null_scale"]) == (0, 1)


def test_each_sample_gets_the_frequencies_of_its_ancestry():
    cohort, truth = admixed(0)
    model = cohort.kin.fit_model()
    assert model.sizes["components"] == 1
    found = own_frequencies(model, model["sample_ancestry"].values)
    assert np.std(found - truth) < np.std(truth - truth.mean(axis=1, keepdims=True)) / 2
    assert not model["sample_dropout"].any()
    assert not model["sample_contaminated"].any()
    assert cohort.kin.fit_model(ancestry=0).sizes["components"] == 0
    assert cohort.kin.fit_model(ancestry=3).sizes["components"] == 3


@pytest.mark.parametrize("half", [False, True])
def test_families_make_no_component_and_do_not_sway_the_frequencies(half):
    cohort = families(1, [120, 60], N_LOCI, n_unrelated=80, half=half)
    truth, model = frequencies_of(np.random.default_rng(1), N_LOCI), cohort.kin.fit_model()
    assert model.sizes["components"] == 0
    kept = cohort["variant_id"].isin(model["variant_id"].values).values
    assert np.std(model["allele_frequency"].values[:, 1] - truth[kept]) < np.sqrt(0.25 / 160)


@pytest.mark.parametrize("n_migrants", [3, 5])
def test_a_few_migrants_are_an_ancestry_and_not_a_family(n_migrants):
    cohort = pooled(2, [250, n_migrants], 2 * N_LOCI, 0.1)
    model = cohort.kin.fit_model()
    among = cohort.kin.kinship(model).values[250:, 250:][np.triu_indices(n_migrants, 1)]
    assert np.abs(among).max() < 0.06
    assert not model["sample_contaminated"].any()


def test_dropout_goes_to_the_samples_and_null_alleles_to_the_loci():
    rng = np.random.default_rng(3)
    calls = founders(rng, 400, frequencies_of(rng, N_LOCI))
    rates, nulls = rng.choice([0, 0.1, 0.3], 400), rng.choice([0, 0.2], N_LOCI, p=[0.8, 0.2])
    is_null = rng.random(calls.shape) < nulls[:, None, None]
    calls = np.where(is_null, calls[..., ::-1], calls)
    calls = copy_one_allele(rng, np.where(is_null.all(axis=2, keepdims=True), -1, calls), rates)
    model = cohort_of(calls).kin.fit_model(filters=kinxr.Filters(keep_loci=True))
    for truth, name in ((rates, "sample_dropout"), (nulls, "variant_null_frequency")):
        means = pd.Series(model[name].values).groupby(truth).mean()
        np.testing.assert_allclose(means, means.index, atol=0.05)


@pytest.mark.parametrize("is_inbreeding", [False, True])
def test_parents_tell_inbreeding_from_dropout(is_inbreeding):
    rng = np.random.default_rng(4)
    calls, rates = founders(rng, 200, frequencies_of(rng, N_LOCI)), rng.choice([0, 0.3], 240)
    calls = with_parents(rng, copy_one_allele(rng, calls, rates[:200] * is_inbreeding))
    model = cohort_of(copy_one_allele(rng, calls, rates * (not is_inbreeding))).kin.fit_model()
    planted, other = ("inbreeding", "dropout")[:: 1 if is_inbreeding else -1]
    np.testing.assert_allclose(model[f"sample_{planted}"][:200], rates[:200], atol=0.1)
    assert model[f"sample_{other}"].max() < 0.08


def test_parents_show_the_loci_that_have_errors():
    rng = np.random.default_rng(5)
    p, is_bad = frequencies_of(rng, N_LOCI), np.arange(N_LOCI) % 5 == 0
    calls = with_parents(rng, founders(rng, 300, p), 150)
    is_wrong = rng.random(calls.shape[:2]) < 0.25 * is_bad[:, None]
    cohort = cohort_of(np.where(is_wrong[..., None], founders(rng, 450, p), calls))
    rates = cohort.kin.fit_model()["variant_error_rate"].values
    assert rates[is_bad].mean() == pytest.approx(0.15, abs=0.04)  # a redrawn call may be right
    assert np.median(rates[~is_bad]) < 0.005
    assert cohort.kin.fit_model(error=0.005).attrs["error_rate"] == 0.005


def test_a_mixed_sample_is_contaminated_and_a_hybrid_is_not():
    calls = pooled(6, [120, 120], 2 * N_LOCI, 0.25)["call_genotype"].values
    hybrids = offspring(np.random.default_rng(6), calls[:, :4], calls[:, 120:124])
    calls[(calls[:, 10].sum(1) != calls[:, 11].sum(1)), 10] = [0, 1]
    model = cohort_of(np.concatenate([calls, hybrids], axis=1)).kin.fit_model()
    assert np.flatnonzero(model["sample_contaminated"]).tolist() == [10]


def test_stated_frequencies_are_each_populations_own():
    cohort = pooled(7, [30, 40], 200, 0.2)
    options = {"population": "site", "error": 0}
    options["frequencies"] = cohort.kin.model(**options).kin.frequency_table()
    model = cohort.kin.fit_model(filters=kinxr.Filters(keep_loci=True), **options)
    within = cohort.kin.log_lr("HS/U", cohort.kin.model(**options)).values
    found = cohort.kin.log_lr("HS/U", model).values
    np.testing.assert_allclose(found[~np.isnan(within)], within[~np.isnan(within)], atol=1e-4)
    assert cohort.kin.pairs("PO/U", model, threshold=50).attrs["comparisons"] == 70 * 69 // 2


def test_labels_serve_where_the_loci_are_too_few_to_show_ancestry():
    cohort = pooled(8, [40, 40, 40], 30, 0.1)
    ancestry = cohort.kin.fit_model(population="site")["sample_ancestry"].values
    assert len(np.unique(ancestry.round(6), axis=0)) == 3


def test_a_new_batch_is_placed_even_if_it_reuses_the_names(tmp_path):
    cohort, truth = admixed(9, 400)
    old, new = cohort.isel(samples=slice(300)), cohort.isel(samples=slice(300, None))
    kinxr.save(old.kin.fit_model(), tmp_path / "model.zarr")
    model = kinxr.open_model(tmp_path / "model.zarr")
    assert model["frequency_slope"].chunks
    known = individuals_of(old, model)
    np.testing.assert_array_equal(known.ancestry, model["sample_ancestry"])
    placed = individuals_of(new.assign(sample_id=("samples", old["sample_id"].values[:100])), model)
    assert known.counted.all()
    assert not placed.counted.any()
    truth = truth[:, 300:] - truth[:, :300].mean(axis=1, keepdims=True)
    found = model["frequency_slope"].values[:, 1] @ placed.ancestry.T
    assert (found * truth).sum() / (found**2).sum() == pytest.approx(1, abs=0.08)


def test_samples_beyond_the_reference_set_are_fitted_alike_in_any_chunks(small_reference):
    cohort, truth = admixed(10, 500)
    model = cohort.kin.fit_model()
    found = own_frequencies(model, model["sample_ancestry"].values)
    assert np.std(found - truth) < np.std(truth - truth.mean(axis=1, keepdims=True)) / 2
    with dask.config.set({"kinxr.block_loci": 100}):
        chunked = cohort.chunk(variants=350, samples=130).kin.fit_model()
    names = ["sample_ancestry", "frequency_slope", "sample_homozygosity"]
    xr.testing.assert_allclose(chunked[names].compute(), model[names].compute(), atol=1e-5)


def test_migrants_outside_the_reference_set_are_brought_into_it(small_reference):
    cohort = pooled(11, [700, 4], 2 * N_LOCI, 0.12)
    kinship = cohort.kin.kinship(
        cohort.kin.fit_model(), within=list(cohort["sample_id"].values[700:])
    )
    assert np.abs(kinship.values[np.triu_indices(4, 1)]).max() < 0.06


@pytest.mark.parametrize(("sizes", "half"), [([30], False), ([20, 20], False), ([40], True)])
def test_one_or_two_families_cannot_inform_their_own_frequencies(sizes, half):
    with pytest.raises(kinxr.KinxrError, match="one or two families"):
        families(12, sizes, N_LOCI, half=half).kin.fit_model()


def test_errors_that_hide_more_heterozygotes_than_are_missing_make_no_family():
    error = kinxr.Microhaplotype(0.01, dropout_rate=0.1)
    model = kinxr.simulate_cohort(60, 400).compute().kin.fit_model(error=error)
    assert (model["sample_weight"] == 1).all()


def test_a_fitted_model_is_not_fitted_again():
    cohort = kinxr.simulate_cohort(40, 100).compute()
    model = cohort.kin.fit_model()
    xr.testing.assert_equal(cohort.kin.fit_model(model), model)
    with pytest.raises(kinxr.KinxrError, match="fitted already"):
        cohort.kin.fit_model(model, ancestry=1)
    with pytest.raises(kinxr.KinxrError, match="not both"):
        cohort.kin.fit_model(model, error=0.01)


@pytest.mark.parametrize("size", [5, 10])
def test_many_small_populations_are_not_families(size):
    model = pooled(13, [size] * 25, 3 * N_LOCI, 0.1).kin.fit_model()
    assert model.sizes["components"] in (24, 25)
    assert (model["sample_weight"] == 1).all()


def test_ancestry_shows_through_selfing():
    rng, calls = (
        np.random.default_rng(14),
        pooled(14, [60] * 3, N_LOCI, 0.1)["call_genotype"].values,
    )
    assert cohort_of(copy_one_allele(rng, calls, 0.9)).kin.fit_model().sizes["components"] == 2


def test_ancestry_shows_at_half_a_read():
    rng, cohort = np.random.default_rng(15), pooled(15, [80, 80], 3 * N_LOCI, 0.08)
    dosages, chances = cohort["call_genotype"].values.sum(axis=2), np.array([0.005, 0.5, 0.995])
    depth = rng.poisson(0.5, dosages.shape)
    reads = rng.binomial(depth, chances[dosages])[..., None]
    likelihoods = chances**reads * (1 - chances) ** (depth[..., None] - reads)
    cohort = cohort.drop_vars("call_genotype").assign(
        call_genotype_likelihood=(("variants", "samples", "genotypes"), likelihoods)
    )
    assert cohort.kin.fit_model().sizes["components"] == 1


def test_huge_families_with_dropout_make_no_component():
    calls = families(16, [150, 100], N_LOCI, n_unrelated=80, half=True)["call_genotype"].values
    model = cohort_of(copy_one_allele(np.random.default_rng(16), calls, 0.15)).kin.fit_model()
    assert model.sizes["components"] == 0
    assert model["sample_weight"][:250].sum() < 20


def test_selfed_families_are_not_tiny_populations():
    rng = np.random.default_rng(17)
    calls = founders(rng, 1000, frequencies_of(rng, 2 * N_LOCI))
    for size in (1000, 1000, 200):
        parents, mothers = calls, rng.permutation(1000)[:size]
        fathers = np.where(rng.random(size) < 0.6, mothers, rng.integers(1000, size=size))
        calls = offspring(rng, parents[:, mothers], parents[:, fathers])
    model = cohort_of(np.concatenate([calls, parents[:, :200]], axis=1)).kin.fit_model()
    assert model.sizes["components"] == 0
    assert model["sample_inbreeding"].mean() > 10 * model["sample_dropout"].mean()


@pytest.mark.parametrize("run", [1, 40])
def test_homozygous_runs_are_inbreeding_without_any_relatives(run):
    rng = np.random.default_rng(18)
    calls = founders(rng, 150, frequencies_of(rng, N_LOCI))
    in_run = (rng.random((N_LOCI // run, 150)) < rng.choice([0, 0.3], 150)).repeat(run, axis=0)
    model = cohort_of(copy_one_allele(rng, calls, in_run)).kin.fit_model()
    assert model["sample_inbreeding"].any() == (run > 1)
    assert model["sample_dropout"].any() == (run == 1)


def test_selfed_offspring_are_not_duplicates_with_dropout():
    rng = np.random.default_rng(19)
    calls = founders(rng, 150, frequencies_of(rng, N_LOCI))
    calls = np.concatenate([calls, offspring(rng, calls[:, :20], calls[:, :20])], axis=1)
    np.testing.assert_allclose(
        cohort_of(calls).kin.fit_model()["sample_inbreeding"][150:], 0.5, atol=0.1
    )


def test_a_column_of_pandas_text_is_no_obstacle():
    cohort = pooled(20, [20, 20], 50, 0.01)
    cohort["sex"] = ("samples", pd.Series(["F", "M"] * 20, dtype="string[pyarrow]").values)
    assert cohort.kin.fit_model().sizes["samples"] == 40
