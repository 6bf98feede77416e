"""Which screen a search gets, if any."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import dask
import numpy as np

from kinxr.rates.empirical_null import EmpiricalNull
from kinxr.scoring.calls import CallScorer
from kinxr.scoring.individuals import IndividualScorer
from kinxr.scoring.pair_sets import PairBlock, by_population, count_pairs
from kinxr.scoring.scorer import PairScorer
from kinxr.scoring.screening.by_products import product_panel
from kinxr.scoring.screening.by_tables import table_panel
from kinxr.scoring.screening.plans import Aim
from kinxr.scoring.screening.stage import Panel, SampledScreen
from kinxr.scoring.stages import Linked, Ordinary, Screen, Stage

# To choose a screen takes longer than to score every pair of a smaller search.
_UNSCREENED_SECONDS = 0.4


class Needs(NamedTuple):
    """What a search wants of its stages."""

    threshold: float
    """It has no use for the pairs that are not above this, which may be -inf."""
    is_linked: bool
    linked_screen: float
    """The ordinary Λ that a pair needs for its linked Λ to be computed."""
    may_sample: bool
    seed: int


def choose_stages(
    scorer: PairScorer,
    blocks: list[PairBlock],
    null: EmpiricalNull | None,
    needs: Needs,
) -> list[Stage]:
    """The quickest that give a search what it needs."""
    level = needs.linked_screen if needs.is_linked else needs.threshold
    stages: list[Stage] = [Linked()] if needs.is_linked else []
    if level == -np.inf:
        return stages or [Ordinary()]
    # The pairs within a coarse sum's margin would cost more to give a linked Λ than it saves.
    stages.insert(0, Screen(level, precise=needs.is_linked))
    aim = Aim(level, spread=null.scale if null else 1.0, seed=needs.seed)
    if needs.may_sample and (first := sampled_screen(scorer, blocks, aim, Screen(level))):
        return [first, *stages] if needs.is_linked else [first]
    return stages


def sampled_screen(
    scorer: PairScorer, blocks: list[PairBlock], aim: Aim, then: Stage | None
) -> SampledScreen | None:
    """For the populations whose pairs it saves time on, each with an ``aim`` like this one."""
    panels, least = {}, dask.config.get("kinxr.unscreened_seconds", _UNSCREENED_SECONDS)
    for number, own in by_population(blocks).items():
        if count_pairs(own) * scorer.costs.in_tile / 1e9 >= least and np.isfinite(aim.threshold):
            samples = np.unique(np.concatenate([block.samples for block in own]))
            if found := _panels(scorer, replace(aim, population=number, samples=samples)):
                panels[number] = found
    return SampledScreen(panels, then) if panels else None


def _panels(scorer: PairScorer, aim: Aim) -> Sequence[Panel]:
    test, found = scorer.test, list[Panel]()
    if aim.is_of_sharing and isinstance(scorer, IndividualScorer) and scorer.are_alike:
        found.append(table_panel(scorer.textbook, ("PO", "U"), aim))
    elif isinstance(scorer, CallScorer) and len(test.denominator.names) == 1:
        # A mixture is no higher than the highest of its parts.
        [denominator] = test.denominator.names
        found += [table_panel(scorer, (name, denominator), aim) for name in test.numerator.names]
    elif test.is_against_unrelated:
        found.append(product_panel(scorer, aim))
    return found if all(found) else []
