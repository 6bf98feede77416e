"""All pairs, counted by kind: by what their birth years allow, and by their information."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_STEP, _MOST_STEPS = 1.25, 12

FIRST, BOTH, SECOND = range(3)
IS_COMPARED = np.array([[False, True, True], [True, True, True], [True, True, False]])
"""Whether two samples count as a pair, by which of two groups each is in."""


@dataclass(frozen=True)
class Levels:
    """Samples in steps of information. A pair's is the product of its members'."""

    step: np.ndarray
    """Each sample's, from 0. A pair's *level* is the sum of its members' steps."""
    information: np.ndarray
    """That of a pair at each level."""

    @classmethod
    def of(cls, information: np.ndarray, members: np.ndarray) -> "Levels":
        """For the samples of a mask. The others are put at step 0."""
        own = np.maximum(information[members], 1e-9)
        steps = np.rint(np.log(own / np.median(own)) / np.log(_STEP)).clip(
            -_MOST_STEPS, _MOST_STEPS
        )
        step = np.zeros(len(members), int)
        step[members] = steps - steps.min()
        lowest = own.mean() / (_STEP ** step[members]).mean()  # rounding must not move the mean
        return cls(step, lowest**2 * _STEP ** np.arange(2 * step.max() + 1))


@dataclass(frozen=True)
class Census:
    """Samples of one birth year, one group and one step of information are of one kind."""

    kind: np.ndarray
    """Each sample's."""
    pattern: np.ndarray
    """(kinds, kinds): the row of ``possible`` and ``nameable``."""
    level: np.ndarray
    """(kinds, kinds): the place in ``information``."""
    possible: np.ndarray
    """(patterns, classes): whether the birth years allow a class."""
    nameable: np.ndarray
    """Whether they allow the relationship that it is named after."""
    information: np.ndarray
    compared: np.ndarray
    """A mask of the samples."""
    inside: np.ndarray
    """(kinds, kinds): whether such pairs count."""

    @classmethod
    def of(
        cls,
        levels: Levels,
        compared: np.ndarray,
        years: np.ndarray,
        allows: Callable[[np.ndarray], np.ndarray],
        groups: np.ndarray | int = BOTH,
    ) -> "Census":
        """``allows`` gives, for gaps in years, (gaps, 2, classes) ``possible`` and ``nameable``."""
        known, year = np.unique(years, return_inverse=True)
        keys = np.column_stack(np.broadcast_arrays(year, levels.step, groups))
        kinds, kind = np.unique(keys, axis=0, return_inverse=True)
        born, step, group = known[kinds[:, 0]], kinds[:, 1], kinds[:, 2]
        gaps, gap = np.unique(np.abs(born[:, None] - born).ravel(), return_inverse=True)
        patterns, pattern = np.unique(allows(gaps), axis=0, return_inverse=True)
        return cls(
            kind, pattern[gap].reshape(len(kinds), -1), step[:, None] + step, patterns[:, 0],
            patterns[:, 1], levels.information, compared, IS_COMPARED[group[:, None], group],
        )  # fmt: skip

    def pattern_of(self, pairs: np.ndarray) -> np.ndarray:
        return self.pattern[tuple(self.kind[pairs].T)]

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """(patterns, levels): the pairs that are compared."""
        sizes = np.bincount(self.kind[self.compared], minlength=len(self.pattern))
        counts = np.zeros((len(self.possible), len(self.information)))
        pairs = (np.outer(sizes, sizes) - np.diag(sizes)) / 2
        np.add.at(counts, (self.pattern, self.level), pairs * self.inside)
        return counts

    def totals(
        self, values: np.ndarray, stratum: np.ndarray, ends: tuple[np.ndarray, ...]
    ) -> np.ndarray:
        """(cells, classes): (patterns, levels, classes) values summed over the pairs of each cell.

        A cell lies between the two strata of its ``ends``. Stratum -1 is left out.
        """
        members = np.zeros((max(stratum.max(), ends[1].max()) + 1, len(self.pattern)))
        np.add.at(members, (stratum[stratum >= 0], self.kind[stratum >= 0]), 1)
        values = np.broadcast_to(values, (*self.counts.shape, values.shape[-1]))
        columns = []
        for own in np.moveaxis(values, -1, 0):
            between = own[self.pattern, self.level] * self.inside
            sums = members @ between @ members.T
            np.fill_diagonal(sums, (sums.diagonal() - members @ between.diagonal()) / 2)
            columns.append(sums[ends].clip(0))
        return np.column_stack(columns)
