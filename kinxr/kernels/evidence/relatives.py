"""The pairs of a matrix of kinships that stand clear of ancestry and noise."""

import numpy as np

from kinxr.kernels.jit import jit


@jit
def keep_clear(
    kinship: np.ndarray, hidden: float, slack: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Kinships above a ``hidden`` floor, or 0 where the products of the other two reach them."""
    links = np.empty_like(kinship)
    floor, scale = np.float32(hidden), np.float32(1 / (1 - hidden))
    for row in range(len(kinship)):
        values, out, own_slack, own_noise = kinship[row], links[row], slack[row], noise[row]
        for column in range(len(values)):
            above = values[column] - floor
            is_clear = above > own_slack * slack[column] + own_noise * noise[column]
            out[column] = above * scale if is_clear else np.float32(0)
        out[row] = 0
    return links
