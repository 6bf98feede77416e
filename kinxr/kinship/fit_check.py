"""A quick check, on some of a cohort's pairs, that its unrelated ones behave as theory says."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from kinxr.execution.compute import compute, persist
from kinxr.execution.lazy import Lazy, call
from kinxr.execution.small import read_text
from kinxr.kinship.join import Join
from kinxr.kinship.likeness import sample_likeness
from kinxr.kinship.panel import Panel
from kinxr.kinship.regions import Region, by_population, count_pairs
from kinxr.kinship.scope import Scope
from kinxr.kinship.spread import Spread, measure_spread
from kinxr.kinship.structure import describe_structure, populations_in_sample
from kinxr.messages import notice
from kinxr.models.ratios import parse_ratios

_CHECKED_SAMPLES = 256
_FEWEST_PAIRS = 190

Checked = tuple[Spread, tuple[str, str], list[np.ndarray]]
"""One population's spread, the term it is of, and any groups that seem to be populations."""


@dataclass(frozen=True)
class FitCheck:
    spreads: dict[int, Spread]
    """Of each population's unrelated pairs."""
    groups: list[np.ndarray]
    """Samples that resemble one another through shared ancestry."""

    @classmethod
    def of(cls, populations: Iterable[int], checked: list[Checked]) -> "FitCheck":
        spreads = dict(zip(populations, (spread for spread, _, _ in checked), strict=True))
        return cls(spreads, [group for _, _, groups in checked for group in groups])

    @property
    def width(self) -> float | None:
        """The widest spread over theory's, of those that do not fit."""
        return max((own.width for own in self.spreads.values() if not own.fits), default=None)

    def attrs(self) -> dict[str, Any]:
        if self.width is None:
            return {"spread": "theoretical"}
        return {"spread": "observed", "spread_over_theory": self.width}

    def attach(self, panel: Lazy[Panel]) -> Lazy[Panel]:
        """The panel, with tail probabilities that follow the observed spread where it matters."""
        if self.width is None:
            return panel
        return call(_with_spreads, panel, self.spreads).persist()

    def report(self, join: Join, consequence: str) -> None:
        if self.groups:
            notice(describe_structure(self.groups, read_text(join.cohort, "sample_id")))
        if self.width is not None:
            notice(
                f"Unrelated pairs do not fit theory (their spread is {self.width:.2f} times as "
                f"wide), so {consequence}."
            )


def _with_spreads(panel: Panel, spreads: dict[int, Spread]) -> Panel:
    panel = copy.copy(panel)
    panel.spreads = spreads
    return panel


def lazy_check(panel: Lazy[Panel], regions: list[Region], seed: int) -> Lazy[Checked]:
    """What is ``Checked`` in the regions of one population, by the panel's first test."""
    return call(_check, panel, regions, seed)


def _check(panel: Panel, regions: list[Region], seed: int) -> Checked:
    # Unrelated pairs pass a mixture through its most distant relationship.
    names = panel.ratios[0].numerator.names
    term = (max(names, key=lambda name: panel.kappas[name][:, 0].mean()), "U")
    likeness = sample_likeness(panel, regions, [term], _CHECKED_SAMPLES, seed)
    spread = measure_spread(likeness, 0)
    return spread, term, populations_in_sample(likeness, spread.baseline)


def check_fit(panel: Lazy[Panel], regions: list[Region], seed: int) -> FitCheck:
    """The check of each population that has enough pairs for one."""
    checks = {
        number: lazy_check(panel, own, seed)
        for number, own in by_population(regions).items()
        if count_pairs(own) >= _FEWEST_PAIRS
    }
    return FitCheck.of(checks, list(compute("Checking the model", *checks.values())))


def report_misfit(cohort: xr.Dataset, model: xr.Dataset, linked: bool, seed: int) -> None:
    """Say so if the error rates of a model would not hold for a cohort's own pairs."""
    scope = Scope.of(cohort)
    join = Join.of(scope.cohort, model, linked)
    join.lazy_checks(states_rates=True).compute()
    panel = persist(
        "Counting alleles", join.lazy_panel(parse_ratios("HS/U", model), for_rates=True)
    )
    check_fit(panel, scope.regions(join.population), seed).report(
        join,
        "they will pass more often than these rates of the model say. `kinxr qc` looks for the "
        "cause, and `kinxr classify` gives rates that allow for it",
    )
