"""How the sharing of all pairs is spread. After a screen, some samples stand for all strangers."""

from dataclasses import dataclass

import numpy as np

from kinxr.kernels.scoring.best import add_to_histogram
from kinxr.scoring.reducers import Bins, Candidates

BINS = Bins(0.02, 300)
"""Of sharing, to beyond that of duplicates."""


@dataclass(frozen=True)
class Binned:
    """Each population's histogram of the pairs among some samples."""

    samples: np.ndarray
    """A mask."""
    counts: dict[int, np.ndarray]


def completed(
    binned: Binned, passed: list[Candidates], samples: np.ndarray, population: np.ndarray
) -> dict[int, np.ndarray]:
    """For the samples of a mask: the pairs that passed, and the rest in the binned proportions."""
    counts = {number: np.zeros((2, BINS.size), np.int64) for number in binned.counts}
    for piece in (piece for own in passed for piece in own.pieces()):
        for number, both in counts.items():
            for own, mask in zip(both, (samples, binned.samples), strict=True):
                is_counted = (mask & (population == number))[piece["pair"]].all(axis=1)
                add_to_histogram(own, piece["score"][is_counted, None], BINS.width)
    found = {}
    for number, (of_all, of_binned) in counts.items():
        n = int(samples[population == number].sum())
        rest = (binned.counts[number] - of_binned).clip(0).cumsum()
        rest = np.rint(rest / max(rest[-1], 1) * (n * (n - 1) // 2 - of_all.sum()))
        found[number] = of_all + np.diff(rest, prepend=0).astype(np.int64)
    return found
