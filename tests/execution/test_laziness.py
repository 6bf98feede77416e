"""Building a lazy result reads no chunk of the evidence, and equal calls share their keys."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.utils import key_split

import kinxr
from kinxr.execution.tokens import token
from kinxr.schema import EVIDENCE

PAIRS = [("S01", "S02"), ("S03", "S04")]
READS = []
RESULTS = {
    "model": lambda cohort, model: model,
    "log_lr": lambda cohort, model: cohort.kin.log_lr("HS/U", model),
    "linked": lambda cohort, model: cohort.kin.log_lr("HS/U", model, linked=True),
    "masked": lambda cohort, model: cohort.kin.log_lr("HS/U", model, diagonal=False),
    "pair_frame": lambda cohort, model: cohort.kin.pair_frame("HS/U", model, threshold=3),
    "contributions": lambda cohort, model: kinxr.contributions(cohort, "HS/U", model, PAIRS),
    "probabilities": lambda cohort, model: kinxr.relationship_probabilities(cohort, model, PAIRS),
    "shared_copies": lambda cohort, model: kinxr.shared_copies(cohort, model, PAIRS, "HS"),
    "prune_ld": lambda cohort, model: kinxr.prune_ld(cohort, model),
    "error_rates": lambda cohort, model: kinxr.error_rates(model, ["HS/U", "FS+HS/U"]),
    "linked rates": lambda cohort, model: kinxr.error_rates(model, "HS/U", linked=True),
    "simulate_log_lr": lambda cohort, model: kinxr.simulate_log_lr(model, "HS/U"),
    "locus_information": lambda cohort, model: kinxr.locus_information(model, "HS/U"),
    "associate": lambda cohort, model: cohort.kin.associate("y"),
    "mixture_terms": lambda cohort, model: cohort.kin.mixture_terms("y", sigma=1),
}


def count_read(chunk):
    READS.append(chunk.shape)
    return chunk


@pytest.fixture(scope="module", params=["calls", "likelihoods"])
def cohort(request):
    """A cohort that counts the reads of its chunks, by whichever scheduler or by none."""
    simulate = kinxr.simulate_cohort if request.param == "calls" else kinxr.simulate_sequencing
    cohort = simulate(60, 40).compute()
    cohort["sample_id"] = ("samples", [f"S{number:02}" for number in range(60)])
    cohort["y"] = ("samples", np.random.default_rng(0).normal(size=60))
    [name] = set(EVIDENCE) & set(cohort)
    values = da.from_array(cohort[name].values, (20, 30, -1))
    cohort[name] = (cohort[name].dims, values.map_blocks(count_read, meta=values._meta))
    return cohort


def keys_of(result):
    return set(dask.core.flatten(result.__dask_keys__()))


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_is_built_without_reading_and_has_the_keys_of_an_equal_one(name, cohort):
    READS.clear()
    first, second = (RESULTS[name](cohort, cohort.kin.model(cm_per_mb=1)) for _ in range(2))
    assert not READS
    assert keys_of(first) == keys_of(second)
    fewer = cohort.isel(samples=slice(59))
    assert keys_of(first) != keys_of(RESULTS[name](fewer, fewer.kin.model(cm_per_mb=1)))


@pytest.mark.parametrize("name", [name for name in RESULTS if name != "pair_frame"])
def test_every_variable_of_a_result_has_a_long_name(name, cohort):
    result = RESULTS[name](cohort, cohort.kin.model(cm_per_mb=1))
    variables = result.values() if isinstance(result, xr.Dataset) else [result]
    assert [own.name for own in variables if "long_name" not in own.attrs] == []


def test_a_further_trait_costs_no_further_reads(cohort):
    cohort, counts = cohort.assign(z=-cohort["y"]), []
    for traits in (["y"], ["y", "z"]):
        READS.clear()
        cohort.kin.associate(traits).compute(scheduler="synchronous")
        counts.append(len(READS))
    assert counts[0] == counts[1] >= 4


def test_tasks_are_named_for_what_they_do(cohort):
    rates = kinxr.error_rates(cohort.kin.model(), "HS/U", method="importance")
    names = set(map(key_split, rates.__dask_graph__()))
    assert {"monte_carlo.tally", "thresholds.best_engine", "conditions.pair_model"} <= names


def test_a_store_keeps_its_keys_until_it_changes(tmp_path):
    def name():
        return kinxr.open_dataset(tmp_path / "c.vcz")["call_genotype"].data.name

    kinxr.simulate_cohort(30, 20, seed=1).kin.save(tmp_path / "c.vcz")
    before = name()
    assert name() == before
    kinxr.simulate_cohort(30, 20, seed=2).kin.save(tmp_path / "c.vcz", overwrite=True)
    assert name() != before


def test_tokens_follow_content_and_not_layout():
    values = np.arange(12.0).reshape(3, 4)
    assert token(values, [values]) == token(np.asfortranarray(values), [values.copy()])
    different = [
        values, values.T, values.reshape(4, 3), values.view(np.int64), values + 1e-12,
        np.array(["a-b", "c"], object), np.array(["a", "b-c"], object),
        lambda x: x + 1, lambda x: x + 2, kinxr.TGIE(0.01), kinxr.TGIE(0.02), 1, 1.0, True,
    ]  # fmt: skip
    assert len(set(map(token, different))) == len(different)
