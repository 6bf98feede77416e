"""The linked likelihood and the posterior of shared copies, against enumeration."""

import dask
import numpy as np
import pandas as pd
import pytest

import kinxr
from tests.builders import cohort_of, model_of, random_calls, with_likelihoods
from tests.twins import inheritance, linked
from tests.twins.kinship import Cohort

FREQUENCIES = [[0.3, 0.7], [0.2, 0.5, 0.3], [0.5, 0.5], [0.1, 0.2, 0.3, 0.4]]
CM = np.array([60.0, 0, 12, 15])  # not in the order of the file
ORDER = np.argsort(CM)
SECOND_DEGREE = ["HS", "GP", "AN"]
NAMES = ["MZ", *inheritance.PEDIGREES]
PAIRS = [(0, 1), (2, 3), (5, 4), (6, 7)]
LISTED = [(f"s{a}", f"s{b}") for a, b in PAIRS]


def calls_at(seed):
    rng = np.random.default_rng(seed)
    calls = rng.integers(0, np.array([2, 3, 2, 4])[:, None, None], (4, 8, 2))
    calls[:, 1], calls[:, 3, 0], calls[2, 4] = calls[:, 0], calls[:, 2, 1], -1
    return calls


def labelled(calls):
    return cohort_of(
        calls, [[f"a{n}" if n < len(own) else "" for n in range(4)] for own in FREQUENCIES]
    )


def chances_of(calls, error, pair):
    twin = Cohort(calls, error, [dict(enumerate(own)) for own in FREQUENCIES])
    genotypes = zip(twin.loci, *(twin.samples[member] for member in pair), strict=True)
    rows = [[own.joint(a, b, n) if a and b else 1 for n in range(3)] for own, a, b in genotypes]
    return np.array(rows)[ORDER]


@pytest.mark.parametrize("error", [0, 0.02])
def test_every_relationship_equals_enumeration(error):
    calls, model = calls_at(1), model_of(FREQUENCIES, CM, error=error)
    found = labelled(calls).kin.relationship_probabilities(model, LISTED, NAMES)
    expected = [
        [linked.linked_log_lr(name, np.diff(CM[ORDER]), chances) for name in NAMES]
        for chances in (chances_of(calls, error, pair) for pair in PAIRS)
    ]
    np.testing.assert_allclose(found["log_lr"], expected, atol=1e-10)
    assert found["n_loci"].values.tolist() == [4, 4, 3, 4]
    assert found["sample_0"].values.tolist() == ["s0", "s2", "s5", "s6"]


def test_likelihoods_equal_enumeration():
    values = np.random.default_rng(2).random((4, 8, 10)) ** 3
    cohort = with_likelihoods(labelled(calls_at(0)), values)
    found = cohort.kin.relationship_probabilities(model_of(FREQUENCIES, CM), LISTED, ["FS", "AN"])
    for row, (a, b) in zip(found["log_lr"].values, PAIRS, strict=True):
        chances = [linked.given_sharing(FREQUENCIES[v], values[v, a], values[v, b]) for v in ORDER]
        expected = [linked.linked_log_lr(n, np.diff(CM[ORDER]), chances) for n in ("FS", "AN")]
        np.testing.assert_allclose(row, expected, atol=1e-10)


def test_a_users_pedigree_equals_enumeration(monkeypatch):
    # Three-quarter sibs: one mother, and fathers who are brothers.
    parents = {"f": ("c", "d"), "g": ("c", "d"), "x": ("m", "f"), "y": ("m", "g")}
    monkeypatch.setitem(inheritance.PEDIGREES, "TQ", (parents, "xy"))
    own = {"TQ": kinxr.Pedigree(parents, ("x", "y")), "Bare": (0.5, 0.4, 0.1)}
    calls, model = calls_at(3), model_of(FREQUENCIES, CM, relationships=own)
    found = labelled(calls).kin.log_lr("TQ/GP", model, linked=True).values
    for pair in PAIRS:
        sides = [
            linked.linked_log_lr(name, np.diff(CM[ORDER]), chances_of(calls, 0.005, pair))
            for name in ("TQ", "GP")
        ]
        assert found[pair] == pytest.approx(sides[0] - sides[1], abs=1e-10)
    with pytest.raises(kinxr.KinxrError, match="by a pedigree"):
        labelled(calls).kin.log_lr("Bare/U", model, linked=True)


@pytest.mark.parametrize("seed", range(3))
def test_distant_loci_give_the_ordinary_statistic(seed):
    cohort = cohort_of(random_calls(seed, n_variants=70))
    places = pd.DataFrame(
        {"locus": cohort["variant_id"], "chrom": 1, "pos_cm": np.arange(70) * 1e5}
    )
    model = cohort.kin.model(map=places if seed else places.assign(chrom=np.arange(70) + 1))
    tests = ["HS/U", "FS/AN", "DFC+FC/U", "PO/GP"]
    plain, along = (
        cohort.kin.pairs(tests, model, pair_list=LISTED, linked=x) for x in (False, True)
    )
    for name in plain.drop_vars(["sample_0", "sample_1"]):
        np.testing.assert_allclose(along[name], plain[name], atol=1e-9)
    np.testing.assert_array_equal(along["HS_U_unlinked"], plain["HS_U"])


def test_posteriors_equal_enumeration():
    calls, names = calls_at(4), ["FS", "HS", "AN", "DFC"]
    found = labelled(calls).kin.shared_copies(model_of(FREQUENCIES, CM), LISTED, names)
    assert found["variants"].values.tolist() == [f"v{n}" for n in ORDER]
    for own, pair, name in zip(found.values, PAIRS, names, strict=True):
        expected = linked.posterior_copies(name, np.diff(CM[ORDER]), chances_of(calls, 0.005, pair))
        np.testing.assert_allclose(own, expected, atol=1e-10)


def test_segments_are_where_the_copies_are():
    calls = np.random.default_rng(5).integers(0, 8, (300, 2, 2))
    calls[50:150, 1, 0], calls[100:150, 1, 1] = calls[50:150, 0, 0], calls[100:150, 0, 1]
    model = model_of(np.full((300, 8), 1 / 8), np.arange(300) / 2)
    posterior = cohort_of(calls).kin.shared_copies(model, [("s0", "s1")], "FS")
    segments = kinxr.shared_segments(posterior)
    assert segments["shared_copies"].tolist() == [1, 2]
    np.testing.assert_allclose(segments[["start_cm", "end_cm"]], [[25, 49.5], [50, 74.5]], atol=1.5)
    assert (segments["probability"] > 0.95).all()
    pd.testing.assert_frame_equal(kinxr.shared_segments(posterior[0]), segments)
    assert kinxr.plot_segments(posterior).get_title("left") == "s0 and s1, as FS"


def test_a_chromosome_without_evidence_has_no_segments():
    calls = np.random.default_rng(5).integers(0, 8, (60, 3, 2))
    calls[:, 1:, 0] = calls[:, :1, 0]
    calls[30:, 1] = -1
    model = model_of(np.full((60, 8), 1 / 8), np.arange(60.0))
    model = model.drop_dims("contigs").assign(
        variant_contig=("variants", np.arange(60) // 30), contig_id=("contigs", ["a", "b"])
    )
    posterior = cohort_of(calls).kin.shared_copies(model, [("s0", "s1"), ("s0", "s2")], "PO")
    segments = kinxr.shared_segments(posterior)[["sample_1", "contig"]]
    assert segments.values.tolist() == [["s1", "a"], ["s2", "a"], ["s2", "b"]]
    assert [label.get_text() for label in kinxr.plot_segments(posterior).get_yticklabels()] == ["a"]


def test_priors_weigh_the_likelihoods():
    cohort, model = labelled(calls_at(6)), model_of(FREQUENCIES, CM)
    found = cohort.kin.relationship_probabilities(
        model, LISTED, SECOND_DEGREE, priors={"an": 0, "HS": 3, "GP": 1}
    )
    odds = np.exp(found["log_lr"].values) * [3, 1, 0]
    np.testing.assert_allclose(found["probability"], odds / odds.sum(axis=1, keepdims=True))
    by_pair = cohort.kin.relationship_probabilities(
        model, LISTED, SECOND_DEGREE, priors=np.eye(3)[[0, 1, 2, 0]]
    )
    assert kinxr.probabilities_table(by_pair)["relationship"].tolist() == ["HS", "GP", "AN", "HS"]
    for priors in ({"HS": 1}, [1, -1, 1], [0, 0, 0], "equal"):
        with pytest.raises(kinxr.KinxrError, match=r"[Pp]rior"):
            cohort.kin.relationship_probabilities(model, LISTED, SECOND_DEGREE, priors=priors)


def test_a_pair_without_shared_loci_has_no_answer():
    calls = calls_at(7)
    calls[:, 0] = -1
    found = labelled(calls).kin.relationship_probabilities(model_of(FREQUENCIES, CM), LISTED)
    assert np.isnan(found["probability"].values).all(axis=1).tolist() == [True, False, False, False]


def test_made_up_positions_are_refused():
    cohort = cohort_of(random_calls(0))
    model = cohort.kin.model()
    for attempt in (
        lambda: cohort.kin.log_lr("HS/U", model, linked=True),
        lambda: cohort.kin.pairs("HS/U", model, linked=True),
        lambda: cohort.kin.shared_copies(model, LISTED, "HS"),
        lambda: model.kin.error_rates("HS/U", thresholds=0, linked=True),
    ):
        with pytest.raises(kinxr.KinxrError, match="real positions"):
            attempt()


def test_results_are_lazy_and_ignore_chunks(no_computing):
    cohort = kinxr.simulate_cohort(40, 300, missing=0.05, genome=kinxr.Genome(3, 3)).compute()
    listed = cohort.kin.planted_pairs()

    def results(cohort):
        with no_computing():
            model = cohort.kin.model()
            lazy = [
                cohort.kin.log_lr("FS/HS", model, linked=True),
                cohort.kin.relationship_probabilities(model, listed)["probability"],
                cohort.kin.shared_copies(model, listed, "AN"),
                cohort.kin.prune_ld(model)["r2"],
            ]
        return [own.values for own in lazy]

    whole = results(cohort)
    with dask.config.set({"kinxr.block_loci": 45, "kinxr.tile_edge": 25}):
        for own, other in zip(results(cohort.chunk(variants=70, samples=9)), whole, strict=True):
            np.testing.assert_array_equal(own, other)
