"""Probabilities that are stored as whole numbers."""

import numpy as np

from kinxr.kernels.jit import jit


@jit
def decode_diploids(stored: np.ndarray, flags: np.ndarray, whole: int, out: np.ndarray) -> None:
    """Fill (samples, states) from BGEN's two values for each. A flag's top bit marks no call."""
    for i in range(len(out)):
        if flags[i] < 128:
            none, one = np.int64(stored[2 * i]), np.int64(stored[2 * i + 1])
            out[i, 0], out[i, 1], out[i, 2] = (
                none / whole,
                one / whole,
                (whole - none - one) / whole,
            )
