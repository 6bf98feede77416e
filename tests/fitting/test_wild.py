"""Real cohorts, classified with no options."""

from collections import Counter

import pandas as pd
import pytest

import kinxr
from tests import wild
from tests.populations import labels
from tests.validation.fitting import discarded, strangers_in, tally


def classified(population):
    result = kinxr.classify(population.cohort)
    found = labels(result.pairs)
    return result, found, tally(population.truth, found)


def test_the_wrens_mothers_are_found(data):
    _, _, counts = classified(wild.wrens(data))
    true, named, other = counts.loc["PO"]
    assert true == 1153
    assert named >= 0.98 * true
    assert named + other < 2700


def test_hapmap_needs_no_labels(data):
    population = wild.hapmap(data)
    result, found, _ = classified(population)
    assert Counter(population.truth.values()) == {"MZ": 10, "PO": 120, "HS": 3, "HAN": 1}
    assert population.truth.items() <= found.items()
    assert strangers_in(population.truth, found) <= 5
    assert not discarded(result)


def test_the_seals_lose_their_false_pairs_and_keep_their_animals(data):
    result, found, counts = classified(wild.seals(data))
    assert len(discarded(result)) <= 15
    assert counts.loc["PO", "named"] == counts.loc["PO", "true"]
    assert counts.loc["PO", "named"] + counts.loc["PO", "other"] >= 9
    # The classical model gives a few heterozygous animals five or more partners each.
    classical = pd.read_csv(data / "kin/seal/expected/top_pairs.csv")[["id_1", "id_2"]]
    partners = classical.stack().value_counts()
    is_false = classical.isin(set(partners.index[partners >= 5])).any(axis=1)
    assert is_false.sum() == 174
    assert sum(frozenset(pair) in found for pair in classical[is_false].values) <= 2


def test_kelp_keeps_its_clear_kin_and_claims_no_half_sibs(data):
    population = wild.kelp(data)
    _, found, counts = classified(population)
    assert {found.get(pair) for pair in population.truth} == {"PO", "FS"}
    assert (counts["named"] >= 0.8 * counts["true"]).all()
    assert not {"HS", "HAN"} & set(found.values())


def test_the_possums_give_their_clear_parents_and_no_flood(data):
    population = wild.possums(data)
    result, found, counts = classified(population)
    samples = result.qc.samples
    copies = set(samples["sample"][samples["reason"] == "duplicate"])
    clear = Counter(found.get(pair) for pair in population.truth if not pair & copies)
    # With so little diversity, some other kin have as few opposing homozygotes as a parent.
    assert clear["PO"] + clear["FS"] >= 0.9 * clear.total()
    assert clear["PO"] >= 0.75 * clear.total() > 10
    assert counts.loc["PO", "named"] + counts.loc["PO", "other"] < 2 * len(samples)
    sites = dict(
        zip(*(population.cohort[n].values for n in ("sample_id", "population")), strict=True)
    )
    assert all(len({sites[name] for name in pair}) == 1 for pair in found)
    stated = result.classes.set_index("relationship").loc[["PO", "FS", "HS"]]
    true = counts["named"] + counts["other"] - stated["expected_false"]
    assert (stated["estimated"] * (1 - stated["fnr"])).tolist() == pytest.approx(
        true.tolist(), rel=0.1
    )
