"""The principal components of a matrix of kinships, and how many stand out of its noise."""

import numpy as np

MOST_COMPONENTS = 64
_FIRST_TRIED, _LANCZOS_STEPS = 12, 6


def principal_components(
    kinship: np.ndarray, weights: np.ndarray, n_components: int | None, seed: int
) -> np.ndarray:
    """(samples, components) whose products are kinships: so many, or all that are clear."""
    roots = np.sqrt(weights, dtype="f4")
    matrix, most = kinship * roots * roots[:, None], min(MOST_COMPONENTS, len(roots) - 1)
    tried = min(n_components or _FIRST_TRIED, most)
    while True:
        values, vectors = _largest_eigenvalues(matrix, tried, seed)
        kept = n_components or _clear_of_noise(matrix, values, vectors)
        if n_components or kept < tried or tried == most:
            break
        tried = min(3 * tried, most)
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


def _clear_of_noise(matrix: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> int:
    """How many leading components are more signal than noise, by the theory of spiked matrices."""
    left = np.square(matrix).sum(axis=1)[:, None] - np.cumsum((vectors * values) ** 2, axis=1)
    noise = 4 * (left**2).sum(axis=0) / np.maximum(left.sum(axis=0), 1e-30)
    gap = np.maximum(2 * values - noise, 1e-12)
    signal = (gap + np.sqrt(np.maximum(gap**2 - 4 * noise, 0))) / 2
    is_clear = 2 * (1 - noise / signal**2) > 1 + noise / signal
    return int(np.flatnonzero(is_clear).max(initial=-1)) + 1
