"""The rule that lists a pair, and gives it a class."""

from dataclasses import dataclass, field

import numpy as np

from kinxr.fitting.mixture.components import DEGREES

MZ, PO, FS, HS, HAN, UNRELATED = range(6)
CLASSES = DEGREES[:UNRELATED]
"""Those that are listed. HS stands for the second degree, and HAN for the third."""
NAMES = np.array([*CLASSES, "U"], dtype=object)
TESTS = [f"{name}/U" for name in CLASSES]


def listed_chances(chances: np.ndarray) -> np.ndarray:
    """The (pairs, ``NAMES``) probabilities, in which all that is more distant counts as U."""
    return np.column_stack([chances[:, :UNRELATED], chances[:, UNRELATED:].sum(axis=1)])


@dataclass(frozen=True)
class ClassRule:
    """A pair is of its most probable class, and is listed if it passes that one's test."""

    thresholds: np.ndarray
    """What each class's Λ against U must exceed. The third degree must pass as half sibs do."""
    third_degree: float | None = None
    """If given, HS/HAN decides between those two, and must exceed this."""
    least: np.ndarray = field(default_factory=lambda: np.zeros(UNRELATED))
    """The probability that a pair of each class needs."""

    def classes(self, scores: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """From the (classes, pairs) Λ against U, and the (pairs, ``DEGREES``) probabilities."""
        best, rows = chances[:, :UNRELATED].argmax(axis=1), np.arange(len(chances))
        if self.third_degree is not None:
            is_second = scores[HS] - scores[HAN] > self.third_degree
            best = np.where(best < HS, best, np.where(is_second, HS, HAN))
        tested = np.minimum(best, HS)
        passes = scores[tested, rows] > self.thresholds[tested]
        passes &= (chances[rows, best] >= self.least[best]) & is_close(chances)
        return np.where(passes, best, UNRELATED)


def is_close(chances: np.ndarray) -> np.ndarray:
    """Which pairs are more likely than not to be of the third degree or closer."""
    return chances[:, :UNRELATED].sum(axis=1) > chances[:, UNRELATED:].sum(axis=1)


def least_chances(classes: np.ndarray, chances: np.ndarray, false_share: float) -> np.ndarray:
    """For each class, the cut that leaves the longest list with at most this share expected false.

    It lies midway between the last pair that stays and the first that goes.
    """
    least = np.zeros(UNRELATED)
    for number in range(UNRELATED):
        own = np.sort(chances[classes == number, number])[::-1]
        n_kept = int((np.cumsum(1 - own) <= false_share * np.arange(1, len(own) + 1)).sum())
        if n_kept < len(own):
            last = own[n_kept - 1] if n_kept else 1 - false_share
            least[number] = max((last + own[n_kept]) / 2, np.nextafter(own[n_kept], 2))
    return least
