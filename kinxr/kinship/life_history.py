"""What sexes and birth years add: relationships that cannot be, and which member is the parent."""

from collections import defaultdict
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from kinxr.cohorts.life_records import UNKNOWN, SexCodes, read_birth_years, read_sexes
from kinxr.fitting.classes import HS
from kinxr.fitting.mixture.components import DEGREES
from kinxr.messages import KinxrError

SECOND_DEGREE = ("HS", "GP", "AN")


@dataclass(frozen=True)
class LifeHistory:
    sexes: np.ndarray
    years: np.ndarray
    youngest: float = 1
    oldest: float = np.inf
    """The least and greatest differences between the birth years of a parent and its offspring."""

    def __post_init__(self) -> None:
        ages = (self.youngest, self.oldest)
        if not (all(isinstance(age, Real) for age in ages) and 0 <= ages[0] <= ages[1]):
            raise KinxrError(f"A parent's age cannot run from {ages[0]} to {ages[1]}.")

    @classmethod
    def read(
        cls,
        cohort: xr.Dataset,
        sex: str | None,
        sex_codes: SexCodes | None,
        birth_year: str | None,
        min_parent_age: float,
        max_parent_age: float | None,
    ) -> tuple["LifeHistory", dict[str, Any]]:
        """From a cohort's columns, with the settings that a result records."""
        sexes, sex = read_sexes(cohort, sex, sex_codes)
        years, birth_year = read_birth_years(cohort, birth_year)
        oldest = np.inf if max_parent_age is None else max_parent_age
        life = cls(sexes, years, min_parent_age, oldest)
        settings: dict[str, Any] = {"sex": sex, "birth_year": birth_year}
        if birth_year:
            settings |= {"min_parent_age": min_parent_age, "max_parent_age": max_parent_age}
        elif (min_parent_age, max_parent_age) != (1, None):
            raise KinxrError(
                "A parent's ages need birth years. Name their column with --birth-year."
            )
        return life, settings

    def only(self, samples: np.ndarray) -> "LifeHistory":
        return replace(self, sexes=self.sexes[samples], years=self.years[samples])

    def allows(self, name: str, pairs: np.ndarray) -> np.ndarray:
        """Whether the birth years of each pair permit a relationship."""
        return self._allows(name, np.ptp(self.years[pairs], axis=1))

    def may_precede(self, parents: np.ndarray, offspring: np.ndarray) -> np.ndarray:
        """Whether each of the first samples was born when it could be a parent of the second."""
        gaps = self.years[offspring] - self.years[parents]
        return ~(gaps < 0) & self._allows("PO", gaps)

    def allowed_classes(self, gaps: np.ndarray) -> np.ndarray:
        """(gaps, 2, ``DEGREES``): whether a class is possible, and whether its namesake is."""
        nameable = np.column_stack([self._allows(name, gaps) for name in DEGREES])
        possible = nameable.copy()
        possible[:, HS] = np.any([self._allows(name, gaps) for name in SECOND_DEGREE], axis=0)
        return np.stack([possible, nameable], axis=1)

    def _allows(self, name: str, gaps: np.ndarray) -> np.ndarray:
        span = self.oldest - self.youngest
        low, high = {
            "PO": (self.youngest, self.oldest),
            "FS": (0, span),
            "HS": (0, span),
            "GP": (2 * self.youngest, 2 * self.oldest),
            "AN": (0, span + self.oldest),
        }.get(name, (0, np.inf))
        return ~((gaps < low) | (gaps > high))

    def differ(self, pairs: np.ndarray) -> np.ndarray:
        """Which pairs have records that one individual could not have."""
        sexes = self.sexes[pairs]
        other_sex = (sexes != UNKNOWN).all(axis=1) & (sexes[:, 0] != sexes[:, 1])
        return other_sex | (np.ptp(self.years[pairs], axis=1) > 0)

    def parents(self, links: np.ndarray, related: np.ndarray | None) -> np.ndarray:
        """The parent in each parent-offspring link, or -1.

        It is the elder. Failing that, and given all the ``related`` pairs, a sample's only two
        unrelated partners are its parents: any other two would be second-degree kin.
        """
        gaps = self.years[links[:, 1]] - self.years[links[:, 0]]
        parents = np.select([gaps > 0, gaps < 0], links.T, -1)
        if related is None:
            return parents
        known = set(map(frozenset, related.tolist()))
        partners: dict[int, dict[int, int]] = defaultdict(dict)
        for row, (first, second) in enumerate(links.tolist()):
            partners[first][second] = partners[second][first] = row
        for own in partners.values():
            alone = [a for a in own if any(a != b and frozenset((a, b)) not in known for b in own)]
            if len(alone) == 2 and not self.sexes[alone[0]] == self.sexes[alone[1]] != UNKNOWN:
                for parent in alone:
                    if parents[own[parent]] < 0:
                        parents[own[parent]] = parent
        return parents

    def rivals(self, links: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Which links give an offspring two parents of one sex, or more than two parents."""
        known = parents >= 0
        children = np.where(known, links.sum(axis=1) - parents, 0)
        sexes = np.where(known, self.sexes[parents], UNKNOWN)
        counts = np.zeros((len(self.sexes), 3), dtype=int)
        np.add.at(counts, (children[known], sexes[known]), 1)
        same_sex = (sexes != UNKNOWN) & (counts[children, sexes] > 1)
        return known & (same_sex | (counts[children].sum(axis=1) > 2))
