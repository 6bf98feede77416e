"""Classifying only the pairs between two groups, or within one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from kinxr.cohorts.selection import Selection
from kinxr.fitting.mixture.census import BOTH, FIRST, IS_COMPARED, SECOND
from kinxr.kinship.inspection import Inspection, Kin
from kinxr.kinship.life_history import LifeHistory
from kinxr.messages import KinxrError
from kinxr.scoring.pair_sets import PairSet


@dataclass(frozen=True)
class Scope:
    samples: np.ndarray
    """Those of either group. All their pairs are inspected, so that duplicates are found."""
    sides: np.ndarray
    """(2, those samples) masks of the groups."""

    @classmethod
    def of(
        cls, cohort: xr.Dataset, between: Sequence[Selection] | None, within: Selection | None
    ) -> "Scope":
        if any(isinstance(own, xr.Dataset) for own in (*(between or ()), within)):
            raise KinxrError(
                "Here a group is some of the cohort's samples. Join the cohorts first."
            )
        pairs = PairSet.of(cohort, between, within)
        masks = [np.isin(pairs.samples, own) for own in (pairs.first, pairs.second)]
        return cls(pairs.samples, np.array(masks))

    def groups(self, original: np.ndarray) -> np.ndarray:
        """Each sample's. An animal is in every group in which it was sampled."""
        first, second = (np.isin(original, original[own]) for own in self.sides)
        return np.select([first & second, first], [BOTH, FIRST], SECOND)


def kin_in_scope(found: Inspection, groups: np.ndarray, life: LifeHistory) -> dict[int, Kin]:
    """Each population's, with the first group first, and the shares of these pairs as the prior."""
    if (groups == BOTH).all():
        return found.kin
    scoped = {}
    for number, kin in found.kin.items():
        scan, sides = kin.best.scan, groups[kin.found.pairs]
        pairs = np.where(sides[:, :1] > sides[:, 1:], kin.found.pairs[:, ::-1], kin.found.pairs)
        own = replace(kin.found, pairs=pairs).only(IS_COMPARED[*sides.T])
        census = scan.census.of(
            scan.sieve.levels, scan.census.compared, life.years, life.allowed_classes, groups
        )
        if census.counts.any():
            scan = replace(
                scan, pairs=found.original[own.pairs], surfaces=own.surfaces, census=census
            )
            scoped[number] = Kin.of(own, scan, found.inheritance)
    if not scoped:
        raise KinxrError("The two groups have no usable samples of one population to compare.")
    return scoped
