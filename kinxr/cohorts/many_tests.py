"""Judging one test at each of many loci."""

import numpy as np
from scipy.special import ndtri


def usual_spread(deviates: np.ndarray) -> np.ndarray:
    """The standard deviation that most loci show, or 1 if that is more."""
    return np.maximum(np.median(np.abs(deviates), axis=-1, keepdims=True) / ndtri(0.75), 1)


def discoveries(p: np.ndarray, level: float) -> np.ndarray:
    """Which tests Benjamini and Hochberg's rule rejects."""
    ranked = np.sort(p)
    return p <= ranked[ranked <= level * np.arange(1, len(p) + 1) / len(p)].max(initial=-1)
