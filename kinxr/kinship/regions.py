"""Sets of pairs that are described by their samples, and never listed."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Region:
    """Every query against every target, or with ``triangle`` each two of one set of samples."""

    population: int
    queries: np.ndarray
    targets: np.ndarray
    triangle: bool = False

    @property
    def n_pairs(self) -> int:
        n = len(self.queries)
        return n * (n - 1) // 2 if self.triangle else n * len(self.targets)


def by_population(regions: list[Region]) -> dict[int, list[Region]]:
    """The regions of each population that has any, in the order of the populations."""
    numbers = sorted({region.population for region in regions})
    return {number: [own for own in regions if own.population == number] for number in numbers}


def count_pairs(regions: list[Region]) -> int:
    return sum(region.n_pairs for region in regions)
