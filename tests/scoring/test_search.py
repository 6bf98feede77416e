"""Stages and reducers, put together in ways that no analysis needs."""

from dataclasses import dataclass

import numpy as np
import pytest

import kinxr
from kinxr.models.ratios import parse_ratios
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairSet
from kinxr.scoring.reducers import Above, Best, Bins, Histogram
from kinxr.scoring.search import search
from kinxr.scoring.stages import Ordinary, Screen, survivors
from tests.builders import sequenced


@dataclass(frozen=True)
class ScreenOnSomeLoci:
    def score(self, scorer, tile, earlier):
        return survivors(scorer.only(np.arange(50)).tile(tile, True), tile, 0.25)


@pytest.mark.parametrize("depth", [None, 3])
@pytest.mark.parametrize("later", [Ordinary(), Screen(-1e3)])
def test_later_stages_and_every_reducer_see_only_what_a_screen_leaves(depth, later):
    cohort = kinxr.simulate_cohort(40, 200, missing=0.1).compute()
    cohort = cohort if depth is None else sequenced(cohort, depth)
    model = cohort.kin.model().compute()
    whole, part = (
        own.kin.log_lr("HS/U", model).values for own in (cohort, cohort.isel(variants=slice(50)))
    )
    left = np.triu(part > 0.25, 1)
    assert 10 < left.sum() < 400

    pair_set = PairSet.of(cohort)
    scorer = AlignedCohort.of(pair_set.cohort, model).lazy_scorer(parse_ratios("HS/U", model))
    reducers = [Above(np.array([-4.0])), Best(1), Histogram({0: Bins(2.0, 100)})]
    above, best, counted = search(scorer, pair_set.blocks(), [ScreenOnSomeLoci(), later], reducers)

    [kept], [partners] = above.pieces(), best.pieces()
    assert sorted(kept["pair"].tolist()) == np.argwhere(left & (whole > -4)).tolist()
    assert kept["score"] == pytest.approx(whole[*kept["pair"].T], abs=1e-3)
    assert left[*partners["pair"].T].all()
    assert partners["score"].max() == pytest.approx(whole[left].max(), abs=1e-3)
    assert (
        counted.counts[0].tolist() == np.histogram(whole[left], np.arange(-100, 101, 2))[0].tolist()
    )
