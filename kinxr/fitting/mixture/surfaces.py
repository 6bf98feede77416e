"""A pair's likelihood over what it really shares, which varies about what its class expects.

A pair has two *sides*, such as the mothers' and the fathers'. If it shares fractions m and f of the
genome through them, it has k0 = (1 - m)(1 - f) and k2 = m f, and its *sharing* is m + f.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kinxr.models.settings import LEAST_SD

SIDE = np.append(np.arange(0, 0.95, 0.02), 1.0)
"""The fractions that one side may share."""
LARGER, SMALLER = np.tril_indices(len(SIDE))
"""The points of the grid, as places in ``SIDE``. The first is that of unrelated pairs."""

_N_NODES, _PAIRS_AT_ONCE = (34, 8, 1), 256
# The sides of MZ, PO, FS, HS and HAN.
_OF_CLASSES = np.array([[1, 1, 0.5, 0.5, 0.25], [1, 0, 0.5, 0, 0]])


def _kappas(m: np.ndarray, f: np.ndarray) -> np.ndarray:
    return np.column_stack([(1 - m) * (1 - f), m + f - 2 * m * f, m * f])


def _interpolation(points: np.ndarray, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The kappas of a few of some points, and the weights that carry their logs to the grid.

    Any log likelihood is a sum of log(k0 + k1 R1 + k2 R2), and these functions nearly lie in a
    small space. Each node is the point that the earlier ones predict worst. Ratios near 1 are
    summed most often, so they count for most.
    """
    logs = np.sinh(np.linspace(-2.9, 2.7, 23))
    one, two = (own.ravel() for own in np.meshgrid(logs, logs))
    functions = np.log(np.exp(np.column_stack([0 * one, one, two])) @ GRID_KAPPAS[points].T)
    functions /= (1 + one**2 + (two - 2 * one) ** 2 / 4)[:, None]
    left, nodes = functions.copy(), []
    for _ in range(n_nodes):
        nodes.append(int(np.einsum("ij,ij->j", left, left).argmax()))
        worst = left[:, nodes[-1]] / np.linalg.norm(left[:, nodes[-1]])
        left -= np.outer(worst, worst @ left)
    weights = np.zeros((n_nodes, len(GRID_KAPPAS)))
    weights[:, points] = np.linalg.lstsq(functions[:, nodes], functions)[0]
    return GRID_KAPPAS[points][nodes], weights


def _nodes() -> tuple[np.ndarray, np.ndarray]:
    """One exclusion can make a log infinite where k0 is 0, so those points have their own nodes."""
    zeros = (np.cumsum(GRID_KAPPAS, axis=1) == 0).sum(axis=1)
    parts = [_interpolation(np.flatnonzero(zeros == n), size) for n, size in enumerate(_N_NODES)]
    return np.vstack([own for own, _ in parts]), np.vstack([own for _, own in parts])


GRID_KAPPAS = _kappas(SIDE[LARGER], SIDE[SMALLER])
_NODES, _WEIGHTS = _nodes()
KAPPAS = np.vstack([_kappas(*_OF_CLASSES), _NODES])
"""Where pairs are scored: at each class's own kappas, and then at the nodes."""
_N_CLASSES = _OF_CLASSES.shape[1]
# These keep single precision clear of infinities, and of numbers so small that it is slow.
_IMPOSSIBLE, _LOWEST_LOG, _LEAST_PRIOR = -1e9, -50, 1e-15


def tempering(information: np.ndarray, scale: float) -> np.ndarray:
    """How many loci are worth one independent one, where the null has a scale."""
    return np.maximum(scale**2, information * LEAST_SD**2)


def lift(logs: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """What a bias in each pair's sharing adds to its (pairs, ``KAPPAS``) logs.

    The slope of a log likelihood rises by the bias times its curvature, which three of the logs
    give. Only what a pair does not share can be biased, so that fades towards duplicates.
    """
    curvature = (2 * logs[:, _N_CLASSES - 1] - logs[:, _N_CLASSES - 2]) * 16
    sharing = KAPPAS[: logs.shape[1]] @ [0, 1, 2]
    return np.outer(bias * curvature, sharing - sharing**2 / 4)


@dataclass(frozen=True)
class Surfaces:
    """Those of some pairs."""

    logs: np.ndarray
    """(pairs, ``KAPPAS``) Λ against U. Those of the classes alone serve for all but ``grids``."""
    tempering: np.ndarray
    bias: np.ndarray

    def __len__(self) -> int:
        return len(self.logs)

    def only(self, rows: np.ndarray | slice) -> "Surfaces":
        return replace(
            self, logs=self.logs[rows], tempering=self.tempering[rows], bias=self.bias[rows]
        )

    @property
    def scores(self) -> np.ndarray:
        """The (classes, pairs) Λ against U."""
        return self.logs[:, :_N_CLASSES].T

    def corrected(self) -> np.ndarray:
        """The logs, without the bias and tempered."""
        logs = np.fmax(self.logs, _IMPOSSIBLE)
        return (logs - lift(logs, self.bias)) / self.tempering[:, None]

    @property
    def support(self) -> np.ndarray:
        """The corrected Λ of each pair's likeliest class."""
        return replace(self, logs=self.logs[:, :_N_CLASSES]).corrected().max(axis=1)

    def grids(self) -> Iterator[tuple[slice, np.ndarray]]:
        """A few pairs at a time, their (pairs, points) likelihoods over each one's highest."""
        for first in range(0, len(self), _PAIRS_AT_ONCE):
            rows = slice(first, first + _PAIRS_AT_ONCE)
            grid = (self.only(rows).corrected()[:, _N_CLASSES:] @ _WEIGHTS).astype(np.float32)
            grid -= grid.max(axis=1, keepdims=True)
            yield rows, np.exp(np.maximum(grid, _LOWEST_LOG, out=grid), out=grid)

    def averaged(self, priors: np.ndarray) -> np.ndarray:
        """The (pairs, priors) likelihoods under (points, priors) weights, over each pair's best."""
        priors = np.where(priors > _LEAST_PRIOR, priors, 0).astype(np.float32)
        averages = np.empty((len(self), priors.shape[1]))
        for rows, grid in self.grids():
            averages[rows] = grid @ priors
        return averages / averages.max(axis=1, keepdims=True)
