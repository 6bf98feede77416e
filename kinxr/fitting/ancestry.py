"""Components of ancestry among the reference samples, told from families by their homozygosity."""

from collections.abc import Iterator

import numpy as np

from kinxr.fitting.residuals import Residuals
from kinxr.models.settings import STANDARD_ERRORS

MOST_COMPONENTS = 64
_FIRST_TRIED, _POWER_STEPS = 12, 6


def principal_components(
    kinship: np.ndarray, weights: np.ndarray, n_components: int | None, seed: int
) -> np.ndarray:
    """(samples, components) whose products are kinships: so many, or all that stand out of noise."""
    roots = np.sqrt(weights, dtype="f4")
    matrix, most = kinship * roots * roots[:, None], min(MOST_COMPONENTS, len(roots) - 1)
    tried = min(n_components or _FIRST_TRIED, most)
    while True:
        values, vectors = _largest_eigenvalues(matrix, tried, seed)
        kept = n_components or _clear_of_noise(matrix, values, vectors)
        if kept < tried or tried == most or n_components:
            break
        tried = min(3 * tried, most)
    values, vectors = (own[..., :kept][..., values[:kept] > 0] for own in (values, vectors))
    return kinship @ (vectors * roots[:, None]) / np.sqrt(values)


def _largest_eigenvalues(matrix: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """By block Lanczos, which is exact for those that stand apart and quick for the rest."""
    rng = np.random.default_rng(seed)
    blocks = [rng.standard_normal((len(matrix), k + 4), np.float32)]
    for _ in range(_POWER_STEPS):
        blocks.append(np.linalg.qr(matrix @ blocks[-1]).Q)
    basis = np.linalg.qr(np.hstack(blocks[1:]).astype(float)).Q.astype(np.float32)
    values, vectors = np.linalg.eigh(basis.T @ (matrix @ basis))
    vectors = basis @ vectors[:, ::-1][:, :k]
    return values[::-1][:k], vectors * np.sign((vectors**3).sum(axis=0) + 1e-30)


def _clear_of_noise(matrix: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> int:
    """How many leading components are more signal than noise, by the theory of spiked matrices."""
    left = np.square(matrix).sum(axis=1)[:, None] - np.cumsum((vectors * values) ** 2, axis=1)
    noise = 4 * (left**2).sum(axis=0) / np.maximum(left.sum(axis=0), 1e-30)
    gap = np.maximum(2 * values - noise, 1e-12)
    signal = (gap + np.sqrt(np.maximum(gap**2 - 4 * noise, 0))) / 2
    is_clear = 2 * (1 - noise / signal**2) > 1 + noise / signal
    return int(np.flatnonzero(is_clear).max(initial=-1)) + 1


def homozygosity_slope(
    residuals: Residuals, weights: np.ndarray, component: np.ndarray
) -> tuple[float, float]:
    """The homozygosity that goes with a component over what ancestry would give, and its error.

    Ancestry makes a member homozygous just where the other members' frequencies differ.
    """
    members = np.flatnonzero(component)
    chosen = slice(None) if len(members) == len(component) else members
    mean_square = np.average(component**2, weights=weights)
    spread = np.average((component**2 - mean_square) ** 2, weights=weights)
    chance = min(2 * mean_square**2 / max(spread, 1e-300), 1)
    total = weights.sum()
    every_share = (weights / total).astype(np.float32)
    x, quality = component[members], residuals.quality[members]
    weights, copies = weights[members], residuals.copies[:, chosen]
    locus, sensitivity, pairing = residuals.locus, residuals.sensitivity, residuals.pairing[:, chosen]
    pulls = (weights * x / ((weights * quality) @ x**2)).astype(np.float32)
    stakes = (weights * quality**2 * ((1 - chance) * x**2 + chance * mean_square)).astype(np.float32)
    usual = (pairing.sum(axis=0) / sensitivity.sum()).astype(np.float32)
    centred = (pairing - np.outer(sensitivity.astype(np.float32), usual))[locus]
    loadings, shares = copies @ pulls, (weights / total).astype(np.float32)
    # A locus that lacks heterozygotes has large loadings on anything, so they are standardised.
    spread = np.bincount(locus, residuals.copies**2 @ every_share)
    spread = np.maximum(spread, spread.mean() / 2)
    scale = 2 * spread * np.maximum(residuals.sureness[np.searchsorted(locus, np.unique(locus))], 1e-3)
    squares = np.bincount(locus, loadings**2) / scale
    # Each member's pairing, times the standardised square without that member.
    by_row = loadings**2 * (centred @ stakes)
    centred *= copies
    by_row -= 2 * loadings * (centred @ (stakes * pulls))
    centred *= copies
    by_row += centred @ (stakes * pulls**2)
    by_locus = np.bincount(locus, by_row) / scale
    by_locus += squares / spread * np.bincount(locus, centred @ (stakes * shares))
    mean = np.average(squares, weights=sensitivity)
    spread = sensitivity @ (squares - mean) ** 2 / max(mean, 1) ** 2
    expected = spread * (stakes @ (x * (1 - pulls * x * quality)) ** 2)
    return by_locus.sum() / expected, by_locus.std() * len(by_locus) ** 0.5 / expected
