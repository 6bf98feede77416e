"""Each relationship's likelihood for a list of pairs, by the forward algorithm."""

from collections.abc import Sequence

import numpy as np

from kinxr.execution.progress import steps
from kinxr.kernels.forward import advance
from kinxr.kernels.sharing import pack_called
from kinxr.kinship.emissions import strips_of
from kinxr.kinship.panel import Panel
from kinxr.kinship.uncertain import differences, related_names
from kinxr.models.likelihoods import STRIP_LOCI
from kinxr.rates.sums import Walk

_PAIRS_AT_ONCE = 2048


class Forward:
    """The forward weights of some pairs under one relationship."""

    def __init__(self, walk: Walk, n_pairs: int) -> None:
        self._walk = walk
        self._weights = np.repeat(walk.start[:, None], n_pairs, axis=1)
        self._exponents = np.zeros(n_pairs, dtype=np.int64)

    def add(self, emissions: np.ndarray, loci: slice, period: int) -> None:
        walk = self._walk
        memory = walk.memory[loci]
        advance(self._weights, self._exponents, emissions, walk.kinds, walk.modes, memory, period)

    def log_ratio(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._weights.sum(axis=0)) + np.log(2) * self._exponents


def linked_sums(
    panel: Panel, population: int, pairs: np.ndarray, terms: Sequence[tuple[str, str]]
) -> tuple[np.ndarray, np.ndarray]:
    """The (terms, pairs) linked Λ of (pairs, 2) samples, and how many loci each pair shares."""
    names = related_names(terms)
    walks = {name: panel.walks[name] for name in names}
    copies = sorted({kind for walk in walks.values() for kind in walk.kinds.tolist()} - {0})
    samples, parts = _in_parts(pairs)
    forwards = [{n: Forward(walks[n], part.shape[1]) for n in names} for part in parts]
    buffer = np.ones((3, STRIP_LOCI, _PAIRS_AT_ONCE))
    counts = [np.zeros(part.shape[1], dtype=np.int32) for part in parts]
    for block in steps(panel.blocks):
        for strip in strips_of(panel, population, block, samples, copies):
            called = pack_called(strip.called)[0]
            for columns, own, shared in zip(parts, forwards, counts, strict=True):
                shared += np.bitwise_count(called[columns[0]] & called[columns[1]])
                strip.fill(buffer, columns)
                for forward in own.values():
                    forward.add(buffer, strip.loci, strip.period)
    logs = {name: np.concatenate([own[name].log_ratio() for own in forwards]) for name in names}
    sums = differences(logs, terms, (len(pairs),))
    n_loci = np.concatenate(counts)
    return np.where(n_loci > 0, sums, np.nan), n_loci


def _in_parts(pairs: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The samples of some pairs, and their (2, pairs) columns in parts that fit in a cache."""
    samples, columns = np.unique(pairs.T, return_inverse=True)
    cuts = range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE)
    return samples, [np.ascontiguousarray(own, np.uint32) for own in np.split(columns, cuts, 1)]
