"""Each sample's best partners, and a histogram, from strips of scores."""

import numpy as np

from kinxr.kernels.jit import jit

NOBODY = np.iinfo(np.int64).max


def no_partners(n_samples: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Empty (samples, k) lists of scores and of partners, which are kept best first."""
    return np.full((n_samples, k), -np.inf), np.full((n_samples, k), NOBODY)


@jit
def _offer(
    scores: np.ndarray, partners: np.ndarray, owner: int, score: float, partner: int
) -> None:
    """Ties go to the earlier partner, so the order of offers does not matter."""
    place = scores.shape[1]
    while place > 0 and (
        score > scores[owner, place - 1]
        or (score == scores[owner, place - 1] and partner < partners[owner, place - 1])
    ):
        place -= 1
        if place + 1 < scores.shape[1]:
            scores[owner, place + 1] = scores[owner, place]
            partners[owner, place + 1] = partners[owner, place]
    if place < scores.shape[1]:
        scores[owner, place], partners[owner, place] = score, partner


@jit
def offer_strip(
    scores: np.ndarray,
    partners: np.ndarray,
    values: np.ndarray,
    samples: np.ndarray,
    first_query: int,
    first_target: int,
) -> None:
    """Offer (targets, queries) values to both members' lists, which are those of ``samples``."""
    for row in range(values.shape[0]):
        target = first_target + row
        for lane in range(values.shape[1]):
            value, query = values[row, lane], first_query + lane
            if value >= scores[target, -1]:
                _offer(scores, partners, target, value, samples[query])
            if value >= scores[query, -1]:
                _offer(scores, partners, query, value, samples[target])


@jit
def merge_best(
    scores: np.ndarray,
    partners: np.ndarray,
    samples: np.ndarray,
    new_scores: np.ndarray,
    new_partners: np.ndarray,
) -> None:
    """Offer the lists of some samples to the lists of all."""
    for row in range(len(samples)):
        for rank in range(new_scores.shape[1]):
            _offer(scores, partners, samples[row], new_scores[row, rank], new_partners[row, rank])


@jit
def add_to_histogram(counts: np.ndarray, values: np.ndarray, width: float) -> None:
    """Count values in bins closed on the right, with an edge at 0 in the middle. NaN is skipped."""
    middle = len(counts) // 2
    for value in values.ravel():
        if value == value:
            place = min(max(np.ceil(value / width) + (middle - 1), 0.0), len(counts) - 1.0)
            counts[int(place)] += 1
