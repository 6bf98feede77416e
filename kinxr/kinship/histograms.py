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
    counts = {number: np.zeros(BINS.size, np.int64) for number in binned.counts}
    n_binned = dict.fromkeys(counts, 0)
    for piece in (piece for own in passed for piece in own.pieces()):
        for number, own in counts.items():
            is_own = population[piece["pair"][:, 0]] == number
            is_counted = is_own & samples[piece["pair"]].all(axis=1)
            add_to_histogram(own, piece["score"][is_counted, None], BINS.width)
            n_binned[number] += int((is_own & binned.samples[piece["pair"]].all(axis=1)).sum())
    for number, own in counts.items():
        n, rest = int(samples[population == number].sum()), binned.counts[number].cumsum()
        # The binned pairs that passed are the highest, though rounding may have moved their bins.
        rest = np.minimum(rest, max(rest[-1] - n_binned[number], 0))
        rest = np.rint(rest / max(rest[-1], 1) * (n * (n - 1) // 2 - own.sum()))
        own += np.diff(rest, prepend=0).astype(np.int64)
    return counts
