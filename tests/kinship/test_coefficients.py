"""The lazy matrix of kinship coefficients."""

import dask
import numpy as np
import pytest

from tests.builders import model_of, sequenced
from tests.scoring.fitted import Population, snps
from tests.twins.individuals import pc_relate
from tests.twins.kinship import KAPPAS


def test_calls_without_errors_have_the_kinship_of_pc_relate(no_computing):
    population = Population(0, 9, snps(0, 300, 0.01), fst=0.1)
    cohort, model = population.cohort([KAPPAS["FS"]], missing=0.3), population.model(error=0)
    cohort["call_genotype"][:200, 2] = cohort["call_genotype"][150:, 3] = -1
    cohort["call_genotype"][150:200, 2] = -1
    with no_computing(), dask.config.set({"kinxr.tile_edge": 4}):
        found = cohort.chunk(variants=70, samples=5).kin.kinship(model)
    found, copies = found.compute(), cohort["call_genotype"].values.sum(axis=2).T
    dosages, own = np.where(copies < 0, None, copies), population.own[..., 1].T
    for i, j in np.ndindex(9, 9):
        expected = np.nan if {i, j} == {2, 3} else pc_relate(*dosages[[i, j]], *own[[i, j]])
        assert found.values[i, j] == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert found.dims == ("samples_0", "samples_1")
    np.testing.assert_array_equal(found["n_loci"], (copies >= 0) * 1 @ (copies >= 0).T)


@pytest.mark.parametrize("depth", [None, 2])
def test_neither_ancestry_nor_dropout_nor_depth_biases_it(depth):
    population = Population(0, 120, snps(0, 3000), fst=0.05, dropout=0.3, null=0.05)
    population.inbreeding[80:] = 0.4
    population.ancestry[1::2], population.own[:, 1::2] = (
        population.ancestry[::2],
        population.own[:, ::2],
    )
    cohort = population.cohort([KAPPAS["PO"]] * 20 + [KAPPAS["HS"]] * 20, missing=0.1)
    cohort = sequenced(cohort, depth) if depth else cohort
    found = cohort.kin.kinship(population.model(error=0.001)).values
    couples = found[::2, 1::2].diagonal().reshape(3, 20).mean(axis=1)
    assert couples == pytest.approx([0.25, 0.125, 0], abs=0.012)
    assert found.diagonal().reshape(3, 40).mean(axis=1) == pytest.approx([0.5, 0.5, 0.7], abs=0.02)
    alike = population.ancestry == population.ancestry.T
    for strangers in (np.triu(alike, 2), ~alike):
        assert found[strangers].mean() == pytest.approx(0, abs=0.002)


def test_the_diagonal_shows_inbreeding_that_the_model_does_not_know():
    means = np.random.default_rng(0).dirichlet(np.full(4, 5), 8000)
    population = Population(0, 10, means, inbreeding=0.8)
    found = population.cohort().kin.kinship(model_of(means, error=0.001)).values.diagonal()
    np.testing.assert_allclose(found, (1 + population.inbreeding) / 2, atol=0.03)


def test_groups_and_other_cohorts_are_parts_of_the_whole_matrix():
    population = Population(0, 12, snps(0, 200), fst=0.05, dropout=0.2)
    cohort, model = population.cohort(), population.model().assign_attrs(mean_leverage=0.05)
    whole, first = cohort.kin.kinship(model), [f"s{n}" for n in range(5)]
    unbiased = cohort.kin.kinship(model.assign_attrs(mean_leverage=0.0))
    np.testing.assert_allclose(whole - unbiased, 0.05 / 2)
    np.testing.assert_allclose(cohort.kin.kinship(model, within=first), whole[:5, :5], atol=1e-6)
    found = cohort.kin.kinship(model, between=(first, ["s4", "s9"]))
    np.testing.assert_allclose(found, whole[:5, [4, 9]], atol=1e-6)
    found = cohort.isel(samples=slice(5)).kin.kinship(model, against=cohort.isel(samples=[4, 9]))
    np.testing.assert_allclose(found, whole[:5, [4, 9]], atol=1e-3)


def test_samples_of_different_populations_have_none():
    cohort = Population(0, 8, snps(0, 50)).cohort().assign(site=("samples", list("aabbaabb")))
    found = cohort.kin.kinship(cohort.kin.model(population="site", min_samples=4))
    np.testing.assert_array_equal(found.isnull(), found["site_0"] != found["site_1"])


def test_an_allele_too_rare_to_tell_anything_does_not_change_it():
    means = snps(0, 3000)
    cohort = sequenced(Population(0, 40, means).cohort([KAPPAS["PO"]] * 20), 2)
    values = cohort["call_genotype_likelihood"].values
    # No read is of the third allele, so its genotypes fit as those of the first do.
    three = cohort.drop_dims(["alleles", "genotypes"]).assign(
        variant_allele=(("variants", "alleles"), np.tile(["a0", "a1", "a2"], (3000, 1))),
        call_genotype_likelihood=(
            ("variants", "samples", "genotypes"),
            values[..., [0, 1, 2, 0, 1, 0]],
        ),
    )
    found = three.kin.kinship(model_of(np.column_stack([means - [1e-4, 0], [1e-4] * 3000])))
    np.testing.assert_allclose(found, cohort.kin.kinship(model_of(means)), atol=0.002)
