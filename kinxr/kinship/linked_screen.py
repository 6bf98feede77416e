"""The ordinary Λ below which a search spares a pair the linked likelihood."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from kinxr.execution.compute import compute
from kinxr.execution.lazy import Lazy, call, gather
from kinxr.kinship.join import Join
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region, by_population, count_pairs
from kinxr.kinship.request import Request
from kinxr.kinship.scenarios import lazy_region_scenarios
from kinxr.messages import notice
from kinxr.models.ratios import Hypothesis, Ratio
from kinxr.rates.estimates import Question, Rate
from kinxr.rates.linkage import Linkage
from kinxr.rates.monte_carlo import DRAWS, Simulation
from kinxr.rates.scenario import Scenario
from kinxr.rates.thresholds import best_engine, find_threshold, pooled

# A search of fewer pair-loci than this takes seconds without a screen.
_EXHAUSTIVE = 2e9
_MOST_LOST = 1e-4
# Rescoring this share of unrelated pairs costs less than the screen itself.
_AFFORDABLE = 0.002


def choose_screen(
    join: Join,
    panel: Lazy[Panel],
    ratio: Ratio,
    regions: list[Region],
    n_scored: np.ndarray,
    request: Request,
    threshold: float | None,
) -> dict[str, Any]:
    """The attributes ``screen`` and ``screen_fnr``, or none if every pair is scored in full."""
    if not join.linked or request.screen == -np.inf:
        return {}
    names = itertools.chain(*ratio.terms)
    linkage = Linkage.of(join.model.isel(variants=join.model_loci), names, True)
    if not linkage.chains:
        return {}
    sizes = list(map(count_pairs, by_population(regions).values()))
    if request.screen is None and (
        not ratio.is_against_unrelated
        or request.histogram
        or threshold is None
        or threshold < 0
        or sum(sizes) * n_scored.max() < dask.config.get("kinxr.exhaustive", _EXHAUSTIVE)
    ):
        return {}
    scenarios = lazy_region_scenarios(panel, regions, n_scored, linkage)
    plan = (ratio, sizes, request, threshold)
    [(level, lost)] = compute("Choosing a screen", call(_level, gather(scenarios), plan))
    notice(
        f"The linked Λ is computed for pairs whose ordinary Λ is at least {level:g}. This screen "
        f"loses at most {lost:.2g} of {ratio.numerator} pairs, and more of distant kin."
    )
    return {"screen": level, "screen_fnr": lost}


def _level(
    scenarios: list[Scenario], plan: tuple[Ratio, list[int], Request, Any]
) -> tuple[float, float]:
    ratio, sizes, request, threshold = plan

    def rate(truth: Hypothesis, above: bool) -> Callable[[float], Rate]:
        question = Question(ratio, truth, above)
        simulation = Simulation("importance", DRAWS, request.seed)
        return pooled([best_engine(own, question, "auto", simulation) for own in scenarios], sizes)

    lost, level = rate(ratio.numerator, False), request.screen
    if level is None:
        safe = find_threshold(lost, False, _MOST_LOST)
        cheap = find_threshold(rate(ratio.denominator, True), True, _AFFORDABLE)
        level = float(np.floor(min(safe, cheap, threshold) * 100) / 100)
    return level, math.exp(lost(level).log)
