"""The memory that a scan takes, from the sizes of its arrays, and blocks that fit the budget."""

from dataclasses import dataclass

import numpy as np

from kinxr.association.phenotypes import Covariates
from kinxr.cohorts.footprint import label_bytes
from kinxr.execution.budget import Footprint, task_memory
from kinxr.messages import counted

_OVERVIEW_BYTES = 40
_MOST_FIT_BYTES = 2**27


def count_terms(covariates: Covariates) -> int:
    """The most columns that a design can have."""
    columns = (own[covariates.complete] for own in covariates.columns.values())
    levels = [len(set(own)) - 1 if own.dtype == object else 1 for own in columns]
    # More categories than this are refused for what they are.
    return sum(n for n in levels if n < max(covariates.complete.sum() // 2, 2))


@dataclass(frozen=True)
class ScanSize:
    """All that decides a scan's memory."""

    variants: int
    samples: int
    states: int
    effects: int
    terms: int
    traits: int = 1
    groups: int = 1
    """The number of distinct sets of usable samples, each of which has a design of its own."""

    @property
    def _parameters(self) -> int:
        return self.terms + self.effects + 4  # the intercept, sigma and two terms of curvature

    @property
    def _design_bytes(self) -> int:
        return 8 * self.samples * (self.terms + 3)

    @property
    def fit_bytes(self) -> int:
        """What one variant's fits and columns take, until its block is finished."""
        square = 8 * self._parameters**2
        per_trait = 4 * square + 64 * (self._parameters + 2 * self.states) + 1000
        return self.traits * per_trait + 5 * square + 48 * self.states * self._parameters

    def footprint(self, curved: int = 0) -> Footprint:
        """``curved`` traits have a second null model, which has a design of its own."""
        labels = label_bytes(self.variants, self.samples)
        designs = (2 * self.groups + 2 + curved) * self._design_bytes
        nulls = (self.traits + curved) * (80 * self.samples + 16 * self._parameters**2)
        overview = _OVERVIEW_BYTES * self.variants * self.traits
        fitting = 4 * self._design_bytes + 8 * self.samples * (8 * self.states + 3 * self.effects)
        sizes = [(self.traits, "trait"), (self.terms, "covariate"), (self.states, "state")]
        return Footprint(
            f"A scan of {counted(self.variants, 'variant')} in {counted(self.samples, 'sample')} "
            f"({', '.join(counted(*size) for size in sizes)})",
            "scan fewer traits or variants at once",
            labels + designs + nulls + overview,
            fitting + self.fit_bytes,
        )

    def cut(self, blocks: list[np.ndarray]) -> list[np.ndarray]:
        """Blocks whose evidence fits, cut further where their fits would not."""
        # The evidence may take all of a task's share only while it is read, and then a third.
        room = task_memory(2 * _MOST_FIT_BYTES) // 2
        most = max(room // self.fit_bytes, 1)
        return [part for own in blocks for part in np.array_split(own, -(-len(own) // most))]
