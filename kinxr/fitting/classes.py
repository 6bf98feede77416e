"""The rule that gives a pair its class: duplicates, PO or FS, FS or second degree, then third."""

from dataclasses import dataclass

import numpy as np

from kinxr.scoring.table import PairTable

CLASSES = ("MZ", "PO", "FS", "HS", "HAN")
"""HS stands for the second degree, and HAN for the third and beyond."""
MZ, PO, FS, HS, HAN, UNRELATED = range(len(CLASSES) + 1)
NAMES = np.array([*CLASSES, "U"], dtype=object)
TESTS = [f"{name}/U" for name in CLASSES]

_EXCLUDED = 1e9


def class_scores(table: PairTable) -> np.ndarray:
    """The (classes, pairs) Λ against U."""
    return np.array([table[f"{name}_U"] for name in CLASSES])


def finite(scores: np.ndarray) -> np.ndarray:
    """Λ with a finite stand-in for what is impossible, so that two can be subtracted."""
    return np.nan_to_num(scores, nan=-_EXCLUDED, neginf=-_EXCLUDED, posinf=_EXCLUDED)


@dataclass(frozen=True)
class ClassRule:
    """Each stage is a ratio of two neighbouring classes, so a pair ends in its likeliest one."""

    thresholds: np.ndarray
    """What each class's Λ against U must exceed. The third degree must pass as half sibs do."""
    third_degree: float = 0.0
    """What HS/HAN must exceed."""

    def ranking(self, scores: np.ndarray) -> np.ndarray:
        """From the (classes, pairs) Λ against U, values whose order ranks the classes and U."""
        ranking = np.vstack([finite(scores), np.zeros(scores.shape[1])])
        ranking[HAN] += self.third_degree
        return ranking

    def passes(self, scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
        tested = np.minimum(classes, HS)
        return finite(scores)[tested, np.arange(len(tested))] > self.thresholds[tested]

    def classes(self, scores: np.ndarray) -> np.ndarray:
        best = self.ranking(scores)[:UNRELATED].argmax(axis=0)
        return np.where(self.passes(scores, best), best, UNRELATED)

    def runners_up(self, scores: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best of the other classes, and the Λ of each pair's own class against it."""
        ranking, pairs = self.ranking(scores), np.arange(len(classes))
        ranking[classes, pairs] = -np.inf
        others = ranking.argmax(axis=0)
        scores = np.vstack([finite(scores), np.zeros(len(pairs))])
        return others, scores[classes, pairs] - scores[others, pairs]
