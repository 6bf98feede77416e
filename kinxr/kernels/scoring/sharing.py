"""Which pairs have no called locus in common."""

import numpy as np

from kinxr.kernels.jit import jit


class Strangers:
    """Tracks, block by block, the pairs of a target and a query that share no locus yet.

    Nearly always one block settles it for every pair, and later blocks cost nothing.
    """

    def __init__(self) -> None:
        self.pairs: np.ndarray | None = None
        """A (targets, queries) mask, or None when there are no such pairs."""
        self._settled = False

    def add(self, queries: np.ndarray, targets: np.ndarray) -> None:
        """Take a block of (loci, samples) states into account."""
        if self._settled:
            return
        query_bits, target_bits = _called_bits(queries), _called_bits(targets)
        fewest = sum(np.bitwise_count(bits).sum(axis=1).min() for bits in (query_bits, target_bits))
        if fewest <= len(queries):
            if self.pairs is None:
                self.pairs = np.ones((len(target_bits), len(query_bits)), dtype=bool)
            _clear_sharing(self.pairs, target_bits, query_bits)
            if self.pairs.any():
                return
        self.pairs, self._settled = None, True


def _called_bits(states: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pack_called(states).T)


@jit
def pack_called(states: np.ndarray) -> np.ndarray:
    """(words, samples) bits, set for the (loci, samples) states that are not 0."""
    n_loci, n_samples = states.shape
    bits = np.zeros(((n_loci + 31) // 32, n_samples), dtype=np.uint32)
    for locus in range(n_loci):
        words, row, bit = bits[locus // 32], states[locus], np.uint32(1 << locus % 32)
        for sample in range(n_samples):
            words[sample] |= bit if row[sample] else np.uint32(0)
    return bits


@jit
def _clear_sharing(strangers: np.ndarray, row_bits: np.ndarray, column_bits: np.ndarray) -> None:
    for row in range(len(row_bits)):
        for column in range(len(column_bits)):
            word = 0
            while strangers[row, column] and word < row_bits.shape[1]:
                strangers[row, column] = row_bits[row, word] & column_bits[column, word] == 0
                word += 1
