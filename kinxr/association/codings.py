"""What each state adds to a sample's mean, per unit of effect."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kinxr.messages import KinxrError

Coding: TypeAlias = str | Sequence[float]

_LEAST_SAMPLES_PER_MEAN = 0.5


def is_genotypic(coding: Coding) -> bool:
    return isinstance(coding, str) and coding == "genotypic"


def coding_matrix(coding: Coding, n_states: int) -> np.ndarray:
    """(effects, states). One mean per state gives an effect to each state but the first."""
    copies = np.arange(n_states)
    if not isinstance(coding, str):
        values = np.asarray(coding, dtype=np.float64)
        if values.shape != (n_states,) or not np.isfinite(values).all():
            raise KinxrError(f"A coding needs a number for each of the {n_states} states.")
        return values[None]
    rows = {"additive": [copies], "dominant": [copies >= 1], "recessive": [copies >= 2]}
    return np.array(rows.get(coding, np.eye(n_states)[1:]), dtype=np.float64)


def supported_states(totals: np.ndarray) -> np.ndarray:
    """Which states hold enough weight to have a mean of their own, given (variants, states)."""
    return totals >= np.minimum(_LEAST_SAMPLES_PER_MEAN, totals.max(axis=1, keepdims=True))


def free_means(totals: np.ndarray, free_intercept: bool) -> np.ndarray:
    """(variants, effects, states) indicators of the supported states, the rarest first.

    The commonest is the reference, unless a fixed intercept makes it state 0. Any other state
    shares the mean of the nearest supported one. Unused effects are rows of zeros.
    """
    n_states = totals.shape[1]
    states = np.arange(n_states)
    supported, rank = supported_states(totals), totals.copy()
    if not free_intercept:
        supported[:, 0], rank[:, 0] = True, np.inf
    distance = np.where(supported[:, None], np.abs(states[:, None] - states), n_states)
    owners = distance.argmin(axis=2)
    order = np.argsort(rank, axis=1, kind="stable")[:, :-1]
    return (order[:, :, None] == owners[:, None]).astype(np.float64)
