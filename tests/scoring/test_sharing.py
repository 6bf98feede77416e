"""The scan of every pair's sharing."""

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client

from kinxr.scoring.kinship import Sharing
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from tests.builders import model_of, sequenced
from tests.scoring.fitted import Population, snps
from tests.scoring.test_individuals import scorer_of
from tests.twins.kinship import KAPPAS


@pytest.fixture(scope="module")
def study():
    """Kin of every degree, some of which are typed on few of the same loci."""
    population = Population(0, 120, snps(0, 3000), fst=0.01, dropout=0.2)
    kappas = np.linspace(0.2, 1, 40)[:, None] * np.tile([KAPPAS["HS"], KAPPAS["FS"]], (20, 1))
    cohort = population.cohort(kappas, missing=0.05)
    cohort["call_genotype"][:1300, 60:80:2] = -1
    cohort["call_genotype"][1700:, 61:80:2] = -1
    return cohort, population.model().compute()


def test_a_cluster_finds_the_kinship_that_threads_do(study, cluster):
    cohort, model = study[0].chunk(variants=1000, samples=50), study[1]
    with dask.config.set({"kinxr.tile_edge": 70}):
        expected = cohort.kin.kinship(model).compute()
        with Client(cluster):
            xr.testing.assert_allclose(cohort.kin.kinship(model).compute(), expected, atol=1e-6)


@pytest.mark.parametrize("depth", [None, 2])
@pytest.mark.parametrize("triangle", [False, True])
def test_the_scan_has_the_sharing_of_listed_pairs(study, depth, triangle):
    cohort = study[0].copy(deep=True)
    cohort["call_genotype"][:, 50] = -1
    cohort = sequenced(cohort, depth) if depth else cohort
    scorer, queries = (
        scorer_of(cohort, study[1].assign_attrs(null_location=0.02)),
        np.arange(30, 80),
    )
    tile = PairBlock(0, queries, queries if triangle else np.arange(80, 120), triangle)
    found = np.hstack([values for _, values in Sharing().score(scorer, tile, None).strips()])
    is_pair = (tile.targets[:, None] > queries) & (tile.targets[:, None] != 50) & (queries != 50)
    np.testing.assert_array_equal(np.isfinite(found), is_pair)
    sums = scorer.surface(PairBatch(0, tile.pairs_at(*np.nonzero(is_pair)[::-1])), np.eye(3))
    np.testing.assert_allclose(found[is_pair], sums.score / sums.information - 0.02, atol=1e-3)


def test_the_scan_of_the_textbooks_model_sums_the_ratios_for_one_copy():
    means = np.random.default_rng(0).dirichlet(np.ones(5), 40)
    cohort, model = Population(0, 12, means).cohort(missing=0.2), model_of(means)
    pairs = np.transpose(np.triu_indices(12, 1))
    parts = cohort.kin.contributions("PO/U", model, [(f"s{i}", f"s{j}") for i, j in pairs])
    sums = scorer_of(cohort, model).surface(PairBatch(0, pairs), np.eye(3))
    np.testing.assert_allclose(sums.score, np.expm1(parts["PO_U"]).sum("variants"), atol=1e-9)
