"""What each state adds to a sample's mean, per unit of effect."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kinxr.association.scales import Scale
from kinxr.messages import KinxrError

Coding: TypeAlias = str | Sequence[float]

_LEAST_SAMPLES_PER_MEAN = 0.5
_UNITS = {
    "additive": ["copy of the effect allele", "copy gained"],
    "dominant": ["any copy of the effect allele", "any loss or gain"],
    "recessive": ["two copies of the effect allele", "two copies lost or gained"],
    "genotypic": ["state against the reference"] * 2,
    "deletion": ["copy lost"] * 2,
    "duplication": ["copy gained"] * 2,
    "u-shaped": ["copy of the effect allele", "copy lost or gained"],
}


def is_genotypic(coding: Coding) -> bool:
    return isinstance(coding, str) and coding == "genotypic"


def coding_matrices(coding: Coding, n_states: int) -> np.ndarray:
    """(``Scale``, effects, states). One mean per state gives an effect to each but the first."""
    if not isinstance(coding, str):
        values = np.asarray(coding, dtype=np.float64)
        if values.shape != (n_states,) or not np.isfinite(values).all():
            raise KinxrError(f"A coding needs a number for each of the {n_states} states.")
        return np.tile(values, (len(Scale), 1, 1))
    if is_genotypic(coding):
        return np.tile(np.eye(n_states)[1:], (len(Scale), 1, 1))
    return np.array([[_codes(coding, scale, np.arange(n_states))] for scale in Scale], np.float64)


def _codes(coding: str, scale: Scale, states: np.ndarray) -> np.ndarray:
    is_total = scale >= Scale.TOTAL
    gained = states - scale.reference if is_total else states * scale.direction
    copies = gained * scale.direction if is_total and scale.direction else states
    changes = np.abs(gained) if scale == Scale.TOTAL else copies
    return {
        "additive": copies,
        "dominant": changes >= 1,
        "recessive": changes >= 2,
        "deletion": np.maximum(-gained, 0),
        "duplication": np.maximum(gained, 0),
        "u-shaped": np.abs(changes),
    }[coding]


def effect_units(coding: Coding) -> np.ndarray:
    """What one unit of the effect is, on each ``Scale``."""
    of_allele, of_total = _UNITS.get(coding if isinstance(coding, str) else "", ["stated code"] * 2)
    return np.array([of_total if own == Scale.TOTAL else of_allele for own in Scale], object)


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
