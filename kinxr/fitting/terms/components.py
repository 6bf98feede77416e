"""The principal components of a matrix of kinships, and how many stand out of its noise."""

import numpy as np

MOST_COMPONENTS = 128
_FIRST_TRIED, _LANCZOS_STEPS = 8, 6


def principal_components(
    kinship: np.ndarray, weights: np.ndarray, noise: np.ndarray, n_components: int | None, seed: int
) -> np.ndarray:
    """(samples, components) whose products are kinships: so many, or all that are clear.

    The product of two samples' ``noise`` is the standard error of their kinship in theory.
    """
    roots = np.sqrt(weights, dtype="f4")
    matrix, most = kinship * roots * roots[:, None], min(MOST_COMPONENTS, len(roots) - 1)
    tried, squares = min(n_components or _FIRST_TRIED, most), weights * noise**2
    while True:
        values, vectors = _largest_eigenvalues(matrix, tried, seed)
        if n_components or tried == most or not _are_clear(values[-1], squares @ squares):
            break
        tried = min(4 * tried, most)
    # What the leading ones leave counts as noise, since linkage and remote kin add to theory's.
    left = np.square(matrix).sum(axis=1)[:, None] - np.cumsum((vectors * values) ** 2, axis=1)
    are_clear = _are_clear(values, (left**2).sum(axis=0) / np.maximum(left.sum(axis=0), 1e-30))
    kept = n_components or int(np.flatnonzero(are_clear).max(initial=-1)) + 1
    used = np.flatnonzero(values[:kept] > 0)
    return kinship @ (vectors[:, used] * roots[:, None]) / np.sqrt(values[used])


def _largest_eigenvalues(matrix: np.ndarray, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """By block Lanczos, which is exact for those that stand apart and quick for the rest."""
    blocks = [np.random.default_rng(seed).standard_normal((len(matrix), k + 4), np.float32)]
    for _ in range(_LANCZOS_STEPS):
        blocks.append(np.linalg.qr(matrix @ blocks[-1]).Q)
    basis = np.linalg.qr(np.hstack(blocks[1:]).astype(float)).Q.astype(np.float32)
    values, vectors = np.linalg.eigh(basis.T @ (matrix @ basis))
    vectors = basis @ vectors[:, ::-1][:, :k]
    return values[::-1][:k], vectors * np.sign((vectors**3).sum(axis=0) + 1e-30)


def _are_clear(values: np.ndarray, row_squares: np.ndarray) -> np.ndarray:
    """Whether components are more signal than noise, by the theory of spiked matrices."""
    noise = 4 * row_squares
    gap = np.maximum(2 * values - noise, 1e-6)
    signal = (gap + np.sqrt(np.maximum(gap**2 - 4 * noise, 0))) / 2
    return 2 * (1 - noise / signal**2) > 1 + noise / signal
