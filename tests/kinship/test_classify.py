"""Classification, on simulated and real cohorts."""

import dask
import numpy as np
import pandas as pd
import pytest

import kinxr
from tests.builders import cohort_of
from tests.populations import families, founders, frequencies_of, labels, offspring, pooled

_PLACES = ["variant_contig", "variant_position", "variant_cm", "contig_id"]


@pytest.fixture(scope="module")
def simulated():
    """Many kin on a genome of six chromosomes, whose map is withheld."""
    kin, genome = {"PO": 50, "FS": 200, "HS": 500, "HAN": 700}, kinxr.Genome(6, 7.5)
    cohort = kinxr.simulate_cohort(3000, 1500, kin=kin, genome=genome, missing=0.03).compute()
    cohort = cohort.drop_vars(_PLACES)
    return cohort, cohort.kin.classify(cohort.kin.model())


def test_realised_errors_agree_with_the_stated_rates(simulated):
    cohort, result = simulated
    planted, found = labels(cohort.kin.planted_pairs()), labels(result.pairs)
    for row in result.classes.set_index("relationship").loc[["PO", "FS", "HS"]].itertuples():
        true = [pair for pair, name in planted.items() if name == row.Index]
        missed = sum(found.get(pair) != row.Index for pair in true)
        false = sum(name == row.Index != planted.get(pair) for pair, name in found.items())
        for realised, stated in ((missed, row.fnr * len(true)), (false, row.expected_false)):
            assert abs(realised - stated) <= 3 * stated**0.5 + 1
    assert found.keys() <= planted.keys()


def test_linkage_is_estimated_from_the_spread_of_half_sibs(simulated):
    *_, chromosomes, _, _, _, _ = simulated[1].attrs["linkage"].split()
    assert 4 <= int(chromosomes) <= 9


def test_labels_follow_the_stages_and_ratios_equal_those_of_pairs(simulated):
    cohort, result = simulated
    pairs, stage = result.pairs, result.classes["stage_threshold"][3]
    first_degree = np.maximum(pairs["PO_U"], pairs["FS_U"]) > pairs["HS_U"]
    staged = np.select(
        [first_degree & (pairs["PO_FS"] > 0), first_degree, pairs["HS_HAN"] > stage],
        ["PO", "FS", "HS"],
        "HAN",
    )
    assert (pairs["likeliest"] == staged).all()
    assert (pairs["runner_up"] != pairs["likeliest"]).all()
    assert not pairs["resolved"][pairs["margin"] < 2].any()
    scored = cohort.kin.pairs(["FS/HS", "HS/U"], result.qc.model, pair_list=pairs).to_dataframe()
    both = pairs.merge(scored, on=["sample_0", "sample_1"])
    for name in ("FS_HS", "HS_U", "n_loci"):
        assert both[f"{name}_x"].to_numpy() == pytest.approx(both[f"{name}_y"].to_numpy())


def test_pooled_populations_stop_it_and_families_do_not():
    cohort = pooled(0, (60, 60), 1000, 0.15)
    with pytest.raises(kinxr.KinxrError, match="`population`"):
        cohort.kin.classify(cohort.kin.model())
    assert "`population`" in kinxr.findings(cohort.kin.qc(cohort.kin.model()))[0]
    cohort = families(0, [20, 15, 10], 1000, n_unrelated=15)
    result = cohort.kin.classify(cohort.kin.model())
    groups = result.full_sibs.drop_duplicates("group")
    assert groups["size"].tolist() == [20, 15, 10]
    assert len(result.unrelated) == 18


def test_populations_just_short_of_the_third_degree_make_no_kin():
    cohort = pooled(1, (200, 200), 2000, 0.1)
    with pytest.raises(kinxr.KinxrError, match="`population`"):
        cohort.kin.classify(cohort.kin.model())


def test_many_small_populations_make_no_kin_and_one_large_family_keeps_its_label():
    cohort = pooled(2, (15,) * 20, 2000, 0.07)
    assert cohort.kin.classify(cohort.kin.model(), allow_structure=True).pairs.empty
    cohort = families(2, [60], 2000, n_unrelated=200, half=True)
    assert (cohort.kin.classify(cohort.kin.model()).pairs["relationship"] == "HS").mean() > 0.95
    # A model with errors by locus keeps its frequencies, so the later stages must allow for them.
    result = cohort.kin.classify(cohort.kin.model(error={"v0": 0.01, "*": 0.005}))
    assert (result.pairs["relationship"] == "HS").mean() > 0.95
    assert "large enough to bias" in " ".join(kinxr.findings(result))


def test_records_rule_out_and_orient(cluster):
    from distributed import Client

    rng = np.random.default_rng(0)
    calls = founders(rng, 150, frequencies_of(rng, 1500))
    for child, parents in {
        2: (0, 1),
        5: (3, 4),
        7: (6, 7),
        9: (8, 9),
        10: (9, 10),
        13: (11, 12),
    }.items():
        calls[:, [child]] = offspring(rng, *(calls[:, [parent]] for parent in parents))
    years, sexes = np.full(150, np.nan), np.full(150, "", dtype=object)
    years[[0, 2, 6, 7, 8, 9, 10, 11, 12, 13]] = (
        2000,
        2008,
        2001,
        2001,
        1990,
        1999,
        2008,
        2000,
        2000,
        2005,
    )
    sexes[[0, 3, 4, 11, 12]] = "F", "M", "F", "M", "M"
    cohort = cohort_of(calls, born=years, sex=sexes)
    options = {"min_parent_age": 2, "max_parent_age": 12, "strata": "sex"}
    result = cohort.kin.classify(cohort.kin.model(), **options)
    rows = result.pairs.set_index(["sample_0", "sample_1"])[
        ["relationship", "parent", "parent_role"]
    ]
    assert dict(zip(rows.index, rows.to_numpy().tolist(), strict=True)) == {
        ("s0", "s2"): ["PO", "s0", "mother"],
        ("s1", "s2"): ["PO", "s1", "parent"],
        ("s3", "s5"): ["PO", "s3", "father"],
        ("s4", "s5"): ["PO", "s4", "mother"],
        ("s6", "s7"): ["unresolved", "", ""],
        ("s8", "s9"): ["PO", "s8", "parent"],
        ("s9", "s10"): ["PO", "s9", "parent"],
        ("s8", "s10"): ["unresolved", "", ""],
        ("s11", "s13"): ["unresolved", "s11", "father"],
        ("s12", "s13"): ["unresolved", "s12", "father"],
    }
    assert result.strata["PO"].sum() == 6
    chunked = cohort.chunk(variants=400, samples=64)
    with Client(cluster), dask.config.set({"kinxr.tile_edge": 70, "kinxr.block_loci": 333}):
        again = chunked.kin.classify(chunked.kin.model(), **options)
    for name in ("pairs", "classes"):
        pd.testing.assert_frame_equal(getattr(again, name), getattr(result, name))


def test_hapmap(data):
    folder = data / "formats"
    cohort = kinxr.open_dataset(
        folder / "hapmap279.bed", samples=folder / "hapmap279.populations.tsv"
    )
    with pytest.raises(kinxr.KinxrError, match="`population`"):
        cohort.kin.classify(cohort.kin.model())
    result = cohort.kin.classify(cohort.kin.model(population="population"))
    ids = cohort["sample_id"].values
    expected = {frozenset([name, name[:-4]]): "MZ" for name in ids if name.endswith(".dup")}
    for column in ("sample_paternal_id", "sample_maternal_id"):
        links = zip(ids, cohort[column].values, strict=True)
        expected |= {frozenset(link): "PO" for link in links if link[1] in ids}
    assert len(expected) == 129
    undeclared = "18913 19238 PO,19240 18913 HS,18914 19238 HS,18914 19240 HAN,19130 19192 HS"
    for first, second, name in map(str.split, undeclared.split(",")):
        expected[frozenset([f"NA{first}", f"NA{second}"])] = name
    assert labels(result.pairs) == expected
    loci = result.qc.loci
    assert ((loci["reason"] == "associated with sex") == (loci["contig"] == "23")).all()
    second = result.pairs[result.pairs["relationship"] == "HS"]
    assert second[["p_HS", "p_GP", "p_AN"]].sum(axis=1).tolist() == pytest.approx([1, 1, 1])
    asian = result.qc.fit.set_index("population").loc[["HCB", "JPT"]]
    assert asian["theory_shift"].to_numpy() == pytest.approx(asian["observed_shift"], abs=3)


def test_seal(seal):
    cohort, model, expected = seal
    result = cohort.kin.classify(model)
    text = " ".join(kinxr.findings(result))
    assert "174 of the 244 pairs with HS/U above 0 involve 26 unusually heterozygous" in text
    assert "19.6 against 14.7" in text
    counts = pd.read_csv(expected / "top_pairs.csv")[["id_1", "id_2"]].stack().value_counts()
    assert (
        not result.pairs[["sample_0", "sample_1"]]
        .isin(set(counts.index[counts >= 5]))
        .any(axis=None)
    )
    assert 18 <= (result.pairs["relationship"] == "HS").sum() <= 25


def test_kelp(kelp):
    cohort, model, expected = kelp
    result = cohort.kin.classify(model)
    found = labels(result.pairs)
    for name, column in (("po", "PO_U"), ("fs", "FS_U")):
        clear = pd.read_csv(expected / f"{name}_pairs.csv").query(f"{column} > 20")
        own = [found[frozenset(pair)] for pair in zip(clear["id_1"], clear["id_2"], strict=True)]
        assert own.count(name.upper()) >= 0.8 * len(own) > 0
    assert not {"HS", "HAN"} & set(found.values())
    assert "78 loci cannot resolve half sibs in 6,091" in " ".join(kinxr.findings(result))
