"""The automatic threshold where the data do not fit theory."""

import dask
import numpy as np
import pytest

import kinxr
from kinxr.fitting.relatedness import ROBUST, listed_relatedness, sample_relatedness
from kinxr.models.ratios import parse_ratios
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBatch, PairBlock
from tests.populations import families, pooled, repeated_loci
from tests.twins import quality as twin


def test_relatedness_is_the_centred_ratio_and_kings_kinship():
    cohort = families(0, [6], 60, n_unrelated=30)
    model = cohort.kin.model(error=0).compute()
    scorer = AlignedCohort.of(cohort, model).lazy_scorer(parse_ratios("HS/U", model)).compute()
    everyone, terms = np.arange(36), [("HS", "U")]
    found = sample_relatedness(scorer, [PairBlock(0, everyone, everyone, True)], terms, 36, 0)
    calls, frequencies = cohort["call_genotype"].values, model["allele_frequency"].values
    robust = [twin.king_sharing(calls[:, a], calls[:, b], frequencies) for a, b in found.pairs]
    assert found.ibd(ROBUST) == pytest.approx(robust, abs=1e-4)
    scores = cohort.kin.log_lr("HS/U", model).values[tuple(found.pairs.T)]
    assert found.excess[0] + found.moments[0, 0] == pytest.approx(scores, abs=1e-3)
    listed = listed_relatedness(scorer, PairBatch(0, found.pairs), terms)
    assert listed.excess == pytest.approx(found.excess, abs=1e-3)


def test_a_pairs_tail_probability_is_the_same_however_it_was_found(caplog):
    cohort = repeated_loci(1, 100, 100, 3)
    model = cohort.kin.model().compute()
    best = cohort.kin.pairs("HS/U", model, best=1).isel(pairs=[0])
    assert "p_unrelated uses the observed" in caplog.text
    for options in ({"threshold": best["HS_U"].item() - 1e-6}, {"pair_list": best}):
        found = cohort.kin.pairs("HS/U", model, **options)
        assert found["p_unrelated"].item() == pytest.approx(best["p_unrelated"].item())
    # The best of 4,950 unrelated pairs is no surprise, though theory would call it one.
    assert best["p_unrelated"].item() * 4950 > 0.05
    assert model.kin.error_rates("HS/U", thresholds=best["HS_U"].item())["fpr"] * 4950 < 0.005


def test_power_says_when_the_data_do_not_fit_its_rates(run, tmp_path):
    for copies in (1, 3):
        kinxr.save(repeated_loci(1, 100, 100, copies), tmp_path / "in.vcz", overwrite=True)
        notices = run("power", tmp_path / "in.vcz", "--threshold", 0).stderr
        assert ("will pass more often" in notices) == (copies > 1)


def test_wide_data_get_the_rates_of_their_own_spread():
    cohort, once = (repeated_loci(1, 400, 100, copies) for copies in (3, 1))
    model = cohort.kin.model().compute()
    found = cohort.kin.pairs("HS/U", model)
    assert found.attrs["spread"] == "observed"
    assert found.attrs["spread_over_theory"] == pytest.approx(3**0.5, rel=0.05)
    assert found.sizes["pairs"] == 0
    right = 3 * once.kin.pairs("HS/U", once.kin.model()).attrs["threshold"]
    assert found.attrs["threshold"] == pytest.approx(right, rel=0.1)
    in_theory = model.kin.error_rates("HS/U")["threshold"].values[0]
    assert cohort.kin.pairs("HS/U", model, threshold=in_theory).sizes["pairs"] > 20
    with dask.config.set({"kinxr.block_loci": 37, "kinxr.tile_edge": 150, "scheduler": "sync"}):
        again = cohort.chunk(variants=50, samples=64).kin.pairs("HS/U", model)
    assert again.attrs == found.attrs


def test_tail_probabilities_follow_the_spread_too():
    cohort = repeated_loci(2, 200, 150, 3)
    cohort["call_genotype"][:, 1] = cohort["call_genotype"][:, 0].copy()
    model = cohort.kin.model().compute()
    found = cohort.kin.pairs("HS/U", model)
    theory = model.kin.error_rates("HS/U", thresholds=found["HS_U"].item())["log_fpr"].values[0]
    assert 0.2 < found["log_p_unrelated"].item() / theory < 0.45


@pytest.mark.parametrize("sizes", [(60, 60), (1500, 8)])
def test_pooled_populations_are_never_listed_as_kin(sizes):
    cohort = pooled(0, sizes, 1500, 0.15)
    model = cohort.kin.model().compute()
    with pytest.raises(kinxr.KinxrError, match=r"population structure.*`population`"):
        cohort.kin.pairs("HS/U", model)
    assert cohort.kin.pairs("HS/U", model, threshold=0).sizes["pairs"] >= 28


@pytest.mark.parametrize(("n_loci", "half"), [(80, False), (80, True), (1500, True)])
def test_cohorts_rich_in_kin_keep_the_threshold_of_theory(n_loci, half):
    cohort = families(3, [12, 12, 10, 6], n_loci, n_unrelated=20, half=half)
    model = cohort.kin.model().compute()
    test = "HS/U" if half else "FS/U"
    in_theory = model.kin.error_rates(test)["threshold"].values[0]
    assert cohort.kin.pairs(test, model).attrs["threshold"] == pytest.approx(in_theory, abs=0.011)


def test_pairs_of_contaminated_samples_are_set_aside(caplog):
    cohort = kinxr.simulate_cohort(300, 1500, kin={"PO": 3, "HS": 10}, seed=1).compute()
    planted = cohort.kin.planted_pairs()
    calls, rarest = (
        cohort["call_genotype"].values,
        cohort["allele_frequency"].values[:, 1].argsort(),
    )
    tainted = np.flatnonzero(~np.isin(cohort["sample_id"], planted))[:10]
    clean = cohort.kin.pairs("HS/U", cohort.kin.model())
    assert "pairs_set_aside" not in clean.attrs
    # Stray reads make the same loci look heterozygous in each of them.
    calls[np.ix_(rarest[:200], tainted)] = [0, 1]
    model = cohort.kin.model()
    found = cohort.kin.pairs("HS/U", model)
    everything = cohort.kin.pairs("HS/U", model, threshold=found.attrs["threshold"])
    assert found.attrs["pairs_set_aside"] == everything.sizes["pairs"] - 13 >= 20
    assert len(found.to_dataframe().merge(planted)) == found.sizes["pairs"] == 13
    assert "made by 10 samples" in caplog.text


def test_real_cohorts(seal, kelp):
    found = seal[0].kin.pairs("HS/U", seal[1])
    assert found.attrs["spread_over_theory"] == pytest.approx(19.6 / 14.7, rel=0.1)
    # 174 of the 244 pairs above 0 are made by heterozygous animals, and none of those is over 80.
    assert found.attrs["pairs_set_aside"] == 244 - found.sizes["pairs"] >= 174
    strongest = seal[0].kin.pairs("HS/U", seal[1], threshold=80)
    assert found["HS_U"].values[:28].tolist() == strongest["HS_U"].values.tolist()
    parents = kelp[0].kin.pairs("PO/U", kelp[1], between=("stage=adult", "stage=juvenile"))
    assert parents.attrs["spread"] == "theoretical"
