"""Tail probabilities from a cumulant generating function, and from a characteristic function."""

import numpy as np

from kinxr.kernels.jit import jit


@jit
def find_saddles(tilts: np.ndarray, curves: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The tilt at which each mean reaches its target, then K, K'' and K''' there, as (4, targets).

    ``curves[target]`` holds K, K' and K'' at each of the tilts, and is interpolated by quintics.
    A target out of reach gets the first or last tilt.
    """
    found = np.empty((4, len(targets)))
    for row in range(len(targets)):
        values, slopes, bends = curves[row, 0], curves[row, 1], curves[row, 2]
        node = min(max(np.searchsorted(slopes, targets[row]) - 1, 0), len(tilts) - 2)
        width = tilts[node + 1] - tilts[node]
        a1, a2 = slopes[node] * width, bends[node] * width**2 / 2
        rise = values[node + 1] - values[node] - a1 - a2
        turn = slopes[node + 1] * width - a1 - 2 * a2
        bend = bends[node + 1] * width**2 - 2 * a2
        a3 = 10 * rise - 4 * turn + bend / 2
        a4 = -15 * rise + 7 * turn - bend
        a5 = 6 * rise - 3 * turn + bend / 2
        x, half = 0.5, 0.25
        for _ in range(50):
            slope = a1 + x * (2 * a2 + x * (3 * a3 + x * (4 * a4 + x * 5 * a5)))
            x += half if slope < targets[row] * width else -half
            half /= 2
        variance = (2 * a2 + x * (6 * a3 + x * (12 * a4 + x * 20 * a5))) / width**2
        found[0, row] = tilts[node] + x * width
        found[1, row] = values[node] + x * (a1 + x * (a2 + x * (a3 + x * (a4 + x * a5))))
        found[2, row] = max(variance, min(bends[node], bends[node + 1]) / 2, 1e-12)
        found[3, row] = (6 * a3 + x * (24 * a4 + x * 60 * a5)) / width**3
    return found


@jit
def integrate_tail(
    spectrum: np.ndarray, spacing: float, tilt: float, edges: np.ndarray
) -> np.ndarray:
    """The integral of exp(-tilt × x) × density(edge + x), for x from 0 to half a period.

    The density is the Fourier series of a characteristic function sampled at this spacing.
    """
    period = 2 * np.pi / spacing
    terms = np.empty(len(spectrum), dtype=np.complex128)
    far = np.exp(-tilt * period / 2)
    terms[0] = -np.expm1(-tilt * period / 2) / tilt / 2 if tilt > 0 else period / 4
    for n in range(1, len(spectrum)):
        terms[n] = spectrum[n] * (1 - (-1) ** n * far) / (tilt + 1j * n * spacing)
    integrals = np.empty(len(edges))
    for row in range(len(edges)):
        turn, total = np.exp(-1j * spacing * edges[row]), 0j
        for term in terms[::-1]:
            total = total * turn + term
        integrals[row] = 2 * total.real / period
    return integrals
