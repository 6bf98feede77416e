"""How a quantity is distributed over many samples or loci, each of which shows it only roughly."""

import numpy as np

_STEPS, _MOST_ROWS = 150, 4096


def mixing_distribution(likelihoods: np.ndarray) -> np.ndarray:
    """Kiefer and Wolfowitz's likeliest shares of a grid's values, from (rows, grid) likelihoods.

    One imagined row is spread over the grid, so that no value is ruled out.
    """
    some, shares = likelihoods[:: len(likelihoods) // _MOST_ROWS + 1], np.ones(likelihoods.shape[1])
    for _ in range(_STEPS):
        shares = shares * (1 / (some @ shares) @ some) + 1 / len(shares)
    return shares / shares.sum()


def expectations(likelihoods: np.ndarray, shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each row's posterior mean of a function of the grid."""
    return likelihoods @ (shares * values) / (likelihoods @ shares)
