"""The ordinary Λ below which a search spares a pair the linked likelihood."""

import itertools
import math
from collections.abc import Callable

import dask
import numpy as np

from kinxr.execution.compute import compute
from kinxr.execution.lazy import Lazy, call, gather
from kinxr.fitting.thresholds import lazy_pair_models
from kinxr.messages import notice
from kinxr.models.ratios import Hypothesis, Ratio
from kinxr.rates.estimates import Rate, TailQuery
from kinxr.rates.monte_carlo import DRAWS, Simulation
from kinxr.rates.pair_model import Linkage, PairModel
from kinxr.rates.thresholds import best_engine, find_threshold, pooled
from kinxr.scoring.aligned import AlignedCohort
from kinxr.scoring.pair_sets import PairBlock, by_population, count_pairs
from kinxr.scoring.scorer import PairScorer

# A search of fewer pair-loci than this takes seconds without a screen.
_EXHAUSTIVE = 2e9
_MOST_LOST = 1e-4
# Rescoring this share of unrelated pairs costs less than the screen itself.
_AFFORDABLE = 0.002


def needs_screen(ratio: Ratio, threshold: float, pair_loci: float) -> bool:
    is_slow = pair_loci >= dask.config.get("kinxr.exhaustive", _EXHAUSTIVE)
    return is_slow and ratio.is_against_unrelated and threshold >= 0


def choose_screen(
    aligned: AlignedCohort,
    scorer: Lazy[PairScorer],
    ratio: Ratio,
    blocks: list[PairBlock],
    n_called: np.ndarray,
    *,
    stated: float | None,
    threshold: float,
    seed: int,
) -> dict[str, float]:
    """The attributes ``screen`` and ``screen_fnr``, for a stated level or else a safe one."""
    model = aligned.model.isel(variants=aligned.model_loci)
    linkage = Linkage.of(model, itertools.chain(*ratio.terms), True)
    sizes = list(map(count_pairs, by_population(blocks).values()))
    models = gather(lazy_pair_models(scorer, blocks, n_called, linkage))
    lazy = call(_level, models, (ratio, sizes), stated, threshold, seed)
    [(level, lost)] = compute("Choosing a screen", lazy)
    notice(
        f"The linked Λ is computed for pairs whose ordinary Λ is at least {level:g}. This screen "
        f"loses at most {lost:.2g} of {ratio.numerator} pairs, and more of distant kin."
    )
    return {"screen": level, "screen_fnr": lost}


def _level(
    models: list[PairModel],
    search: tuple[Ratio, list[int]],
    level: float | None,
    threshold: float,
    seed: int,
) -> tuple[float, float]:
    ratio, sizes = search

    def rate(truth: Hypothesis, above: bool) -> Callable[[float], Rate]:
        query, simulation = TailQuery(ratio, truth, above), Simulation("importance", DRAWS, seed)
        return pooled([best_engine(own, query, "auto", simulation) for own in models], sizes)

    lost = rate(ratio.numerator, False)
    if level is None:
        safe = find_threshold(lost, False, _MOST_LOST)
        cheap = find_threshold(rate(ratio.denominator, True), True, _AFFORDABLE)
        level = float(np.floor(min(safe, cheap, threshold) * 100) / 100)
    return level, math.exp(lost(level).log)
