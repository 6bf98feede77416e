"""Each relationship's likelihood for a list of pairs, by the forward algorithm."""

from collections.abc import Sequence

import numpy as np

from kinxr.execution.progress import steps
from kinxr.kernels.scoring.forward import advance
from kinxr.kernels.scoring.sharing import pack_called
from kinxr.models.likelihoods import STRIP_LOCI
from kinxr.models.ratios import Term, differences, related_names
from kinxr.rates.distribution import IBDChain
from kinxr.scoring.pair_sets import PairBatch
from kinxr.scoring.scorer import PairScorer

_PAIRS_AT_ONCE = 2048  # so that their weights fit in a cache


class Forward:
    """The forward weights of some pairs under one relationship."""

    def __init__(self, chain: IBDChain, n_pairs: int) -> None:
        self._chain = chain
        self._weights = np.repeat(chain.start[:, None], n_pairs, axis=1)
        self._exponents = np.zeros(n_pairs, dtype=np.int64)

    def add(self, emissions: np.ndarray, loci: slice, period: int) -> None:
        states, modes, decay = self._chain.ibd_state, self._chain.modes, self._chain.decay[loci]
        advance(self._weights, self._exponents, emissions, states, modes, decay, period)

    def log_ratio(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._weights.sum(axis=0)) + np.log(2) * self._exponents


def linked_sums(
    scorer: PairScorer, batch: PairBatch, terms: Sequence[Term]
) -> tuple[np.ndarray, np.ndarray]:
    """The (terms, pairs) linked Λ, and how many loci each pair shares."""
    chains = {name: scorer.chains[name] for name in related_names(terms)}
    copies = sorted({state for own in chains.values() for state in own.ibd_state.tolist()} - {0})
    cuts = range(_PAIRS_AT_ONCE, len(batch), _PAIRS_AT_ONCE)
    parts = list(map(np.ascontiguousarray, np.split(batch.columns, cuts, axis=1)))
    forwards = [{n: Forward(own, part.shape[1]) for n, own in chains.items()} for part in parts]
    buffer = np.ones((3, STRIP_LOCI, _PAIRS_AT_ONCE))
    counts = [np.zeros(part.shape[1], dtype=np.int32) for part in parts]
    for block in steps(scorer.blocks):
        for strip in scorer.emissions(batch.population, block, batch.samples, copies):
            called = pack_called(strip.called)[0]
            for columns, own, shared in zip(parts, forwards, counts, strict=True):
                shared += np.bitwise_count(called[columns[0]] & called[columns[1]])
                strip.fill(buffer, columns)
                for forward in own.values():
                    forward.add(buffer, strip.loci, strip.period)
    logs = {name: np.concatenate([own[name].log_ratio() for own in forwards]) for name in chains}
    n_loci = np.concatenate(counts)
    return np.where(n_loci > 0, differences(logs, terms, (len(batch),)), np.nan), n_loci
