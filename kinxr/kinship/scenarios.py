"""The scenario of the very pairs that a search compares, from which its error rates follow."""

from dataclasses import replace

import numpy as np

from kinxr.execution.lazy import Lazy, call
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region, by_population
from kinxr.models.missingness import SAMPLE_PATTERNS, Patterns, pair_patterns, representatives
from kinxr.rates.linkage import Linkage
from kinxr.rates.scenario import Scenario


def lazy_region_scenarios(
    panel: Lazy[Panel], regions: list[Region], n_scored: np.ndarray, linkage: Linkage
) -> list[Lazy[Scenario]]:
    """The ``Scenario`` of each population's regions, given each sample's number of calls."""
    return [
        call(_scenario, panel, (own, n_scored, linkage)) for own in by_population(regions).values()
    ]


def _scenario(panel: Panel, plan: tuple[list[Region], np.ndarray, Linkage]) -> Scenario:
    regions, n_scored, linkage = plan
    population = regions[0].population
    sides = [[r.queries] if r.triangle else [r.queries, r.targets] for r in regions]
    chosen = [
        (side[places], weights)
        for pair in sides
        for side in pair
        for places, weights in [
            representatives(n_scored[side], np.ones(len(side)), SAMPLE_PATTERNS)
        ]
    ]
    samples = np.unique(np.concatenate([own for own, _ in chosen]))
    called = panel.patterns(population, samples)
    patterns = (Patterns(called[np.searchsorted(samples, own)], weights) for own, weights in chosen)
    groups = [(next(patterns), None if region.triangle else next(patterns)) for region in regions]
    if panel.morgans is not None:  # its loci are pruned, and in map order
        linkage = replace(linkage, order=np.arange(len(panel.loci)), morgans=panel.morgans)
    cells = panel.outcomes.pair_probability[population]
    return Scenario(
        panel.outcomes.sizes,
        cells,
        cells,
        panel.kappas,
        linkage,
        pair_patterns(groups),
        panel.weigher is not None,
    )
