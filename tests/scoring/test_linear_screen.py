"""The screen by the linear score, and the scan of every pair's sharing."""

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client

import kinxr
from kinxr.scoring.individuals import IndividualScorer
from kinxr.scoring.kinship import Sharing
from kinxr.scoring.linear_screen import LinearScreen
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from tests.builders import model_of, sequenced
from tests.scoring.fitted import Population, snps
from tests.scoring.test_individuals import scorer_of
from tests.twins.kinship import KAPPAS
from tests.validation.screen import margins

LARGE = {"kinxr.exhaustive": 0}


@pytest.fixture(scope="module")
def study():
    """Kin of every degree, some of which are typed on few of the same loci."""
    population = Population(0, 120, snps(0, 3000), fst=0.01, dropout=0.2)
    kappas = np.linspace(0.2, 1, 40)[:, None] * np.tile([KAPPAS["HS"], KAPPAS["FS"]], (20, 1))
    cohort = population.cohort(kappas, missing=0.05)
    cohort["call_genotype"][:1300, 60:80:2] = -1
    cohort["call_genotype"][1700:, 61:80:2] = -1
    return cohort, population.model().compute()


@pytest.mark.parametrize("test", ["HS/U", "PO/U", "FS+HS/U"])
def test_a_screened_search_finds_what_a_full_one_does(study, test):
    cohort, model = study
    with dask.config.set(LARGE | {"kinxr.tile_edge": 70}):
        screened = cohort.kin.pairs(test, model, threshold=3)
        full = cohort.kin.pairs(test, model, threshold=3, screen=-np.inf)
        frame = cohort.kin.pair_frame(test, model, threshold=3).compute()
    assert screened.attrs["screen_loss"] == 1e-6
    assert "screen_loss" not in full.attrs
    assert screened.sizes["pairs"] == len(frame) > 5
    xr.testing.assert_equal(screened, full)


def test_it_comes_before_the_screen_of_a_linked_search():
    population = Population(0, 60, snps(0, 2000), dropout=0.2)
    cohort = population.cohort([KAPPAS["HS"]] * 5)
    model = population.model(cm=np.arange(2000.0), prune=False).compute()
    full = cohort.kin.pairs("HS/U", model, threshold=0, linked=True, screen=-np.inf)
    with dask.config.set(LARGE):
        screened = cohort.kin.pairs("HS/U", model, threshold=0, linked=True, screen=-5)
    assert {"screen", "screen_loss"} <= set(screened.attrs)
    assert screened.sizes["pairs"] == 5
    xr.testing.assert_equal(screened, full)


def test_a_cluster_finds_what_threads_do(study, cluster):
    cohort, model = study[0].chunk(variants=1000, samples=50), study[1]

    def results():
        return cohort.kin.pairs("HS/U", model, threshold=3), cohort.kin.kinship(model).compute()

    with dask.config.set(LARGE | {"kinxr.tile_edge": 70}):
        expected = results()
        with Client(cluster):
            found = results()
    xr.testing.assert_identical(found[0], expected[0])
    xr.testing.assert_allclose(found[1], expected[1], atol=1e-6)


def test_few_strangers_are_scored_exactly(study, monkeypatch):
    (cohort, model), scored, sums = study, [], IndividualScorer.sums
    monkeypatch.setattr(
        IndividualScorer, "sums", lambda *args: scored.append(len(args[1])) or sums(*args)
    )
    with dask.config.set(LARGE):
        cohort.kin.pairs("HS/U", model, threshold=3)
    assert 20 < sum(scored) < 0.03 * 120 * 119 / 2


def test_other_searches_score_every_pair(study):
    cohort, model = study
    assert "screen_loss" not in cohort.kin.pairs("HS/U", model, threshold=3).attrs
    with dask.config.set(LARGE):
        for test, options in [("FS/HS", {}), ("HS/U", {"best": 1}), ("HS/U", {"histogram": True})]:
            assert "screen_loss" not in cohort.kin.pairs(test, model, threshold=3, **options).attrs
        assert "screen_loss" not in cohort.kin.pairs("HS/U", cohort.kin.model(), threshold=3).attrs
    with pytest.raises(kinxr.KinxrError, match="linked"):
        cohort.kin.pairs("HS/U", model, screen=3)


def test_a_large_panel_is_screened_on_a_part_and_a_weak_one_not_at_all():
    population = Population(0, 40, snps(0, 12_000), dropout=0.1)
    scorer = scorer_of(population.cohort(), population.model(), "PO/U")
    assert len(LinearScreen.of(scorer, np.arange(40), 0, 1).loci) < 3000
    assert LinearScreen.of(scorer.only(np.arange(60)), np.arange(40), 0, 1) is None


@pytest.mark.parametrize(
    ("scenario", "name"), [("rare alleles", "HS"), ("many alleles", "FS"), ("structure", "PO")]
)
def test_the_screen_loses_no_more_than_it_may(scenario, name):
    loose, strict = margins(scenario, name, 120, (0.1, 1e-6))
    assert len(strict) > 20
    assert (loose < 0).sum() <= 0.1 * 120
    assert (strict > loose.clip(0)).all()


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
