"""The likelihood of pairs along the genome, and the posterior of the copies they share.

``emissions`` is (3, loci, pairs): the chance of a pair's data at a locus given 0, 1 and 2 shared
copies, over its chance given none. The chain is as ``kernels.rates.chains`` describes it.
"""

import numpy as np

from kinxr.kernels.jit import jit
from kinxr.kernels.rates.chains import fill_transition

_PAIRS_IN_CACHE = 512


@jit
def look_up_pairs(
    out: np.ndarray,
    table: np.ndarray,
    n_states: np.ndarray,
    states: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Fill (loci, pairs) from square tables laid end to end, for (loci, samples) states."""
    first, second = columns[0], columns[1]
    start = 0
    for locus in range(len(out)):
        size, row, own = np.uint64(n_states[locus]), states[locus], out[locus]
        cells = table[start:]
        for pair in range(len(first)):
            own[pair] = cells[row[first[pair]] * size + row[second[pair]]]
        start += n_states[locus] ** 2


@jit
def _step(
    after: np.ndarray, before: np.ndarray, chances: np.ndarray, emitted: np.ndarray, start: int
) -> None:
    """One state's weights at a locus, from the (states, pairs) weights at the one before."""
    width, emitted = len(after), emitted[start:]
    if len(chances) == 2:  # half sibs and grandparents need only one sweep
        one, other, from_one, from_other = before[0], before[1], chances[0], chances[1]
        for pair in range(width):
            after[pair] = (from_one * one[pair] + from_other * other[pair]) * emitted[pair]
        return
    after.fill(0.0)
    for source in range(len(chances)):
        row, chance = before[source], chances[source]
        for pair in range(width):
            after[pair] += chance * row[pair]
    for pair in range(width):
        after[pair] *= emitted[pair]


@jit
def _rescale(weights: np.ndarray, exponents: np.ndarray, scales: np.ndarray) -> None:
    """Move powers of two into ``exponents``. That is exact, so it can be done at any locus."""
    scales.fill(0.0)
    for state in range(len(weights)):
        row = weights[state]
        for pair in range(len(exponents)):
            scales[pair] += row[pair]
    bits = scales.view(np.int64)
    for pair in range(len(exponents)):
        exponent = (bits[pair] >> 52) - 1023
        exponents[pair] += exponent
        bits[pair] = (1023 - exponent) << 52
    for state in range(len(weights)):
        row = weights[state]
        for pair in range(len(exponents)):
            row[pair] *= scales[pair]


@jit
def advance(
    weights: np.ndarray,
    exponents: np.ndarray,
    emissions: np.ndarray,
    ibd_state: np.ndarray,
    modes: np.ndarray,
    decay: np.ndarray,
    period: int,
) -> None:
    """Carry (states, pairs) forward weights, times 2 ** exponents, across some loci.

    They are rescaled every ``period`` loci, which must not take them out of range.
    """
    n_states = len(ibd_state)
    transitions = np.empty((len(decay), n_states, n_states))
    for locus in range(len(decay)):
        fill_transition(transitions[locus], modes, decay[locus])
    before, after = np.empty((n_states, _PAIRS_IN_CACHE)), np.empty((n_states, _PAIRS_IN_CACHE))
    scales = np.empty(_PAIRS_IN_CACHE)
    for start in range(0, len(exponents), _PAIRS_IN_CACHE):
        width = min(_PAIRS_IN_CACHE, len(exponents) - start)
        for state in range(n_states):
            for pair in range(width):
                before[state, pair] = weights[state, start + pair]
        for locus in range(len(decay)):
            for state in range(n_states):
                emitted = emissions[ibd_state[state], locus]
                _step(after[state, :width], before, transitions[locus, :, state], emitted, start)
            before, after = after, before
            if (locus + 1) % period == 0 or locus + 1 == len(decay):
                _rescale(before, exponents[start : start + width], scales)
        for state in range(n_states):
            for pair in range(width):
                weights[state, start + pair] = before[state, pair]


@jit
def posterior_copies(
    emissions: np.ndarray, ibd_state: np.ndarray, modes: np.ndarray, decay: np.ndarray
) -> np.ndarray:
    """(pairs, loci, 3) posteriors over whole chromosomes, NaN where the data rule the chain out."""
    (_, n_loci, n_pairs), n_states = emissions.shape, len(ibd_state)
    posterior = np.zeros((n_pairs, n_loci, 3))
    forward, transition = np.empty((n_loci, n_states)), np.empty((n_states, n_states))
    carried, moved = np.empty(n_states), np.empty(n_states)
    for pair in range(n_pairs):
        carried.fill(1.0)
        for locus in range(n_loci):
            fill_transition(transition, modes, decay[locus])
            for state in range(n_states):
                moved[state] = 0.0
                for source in range(n_states):
                    moved[state] += transition[source, state] * carried[source]
                moved[state] *= emissions[ibd_state[state], locus, pair]
            total = moved.sum()
            for state in range(n_states):
                forward[locus, state] = carried[state] = moved[state] / total
        carried.fill(1.0)
        for locus in range(n_loci - 1, -1, -1):
            total = 0.0
            for state in range(n_states):
                total += forward[locus, state] * carried[state]
            for state in range(n_states):
                weight = carried[state] / total
                posterior[pair, locus, ibd_state[state]] += forward[locus, state] * weight
                moved[state] = weight * emissions[ibd_state[state], locus, pair]
            if total != total:
                posterior[pair, locus] = np.nan
            fill_transition(transition, modes, decay[locus])
            for state in range(n_states):
                carried[state] = 0.0
                for target in range(n_states):
                    carried[state] += transition[state, target] * moved[target]
    return posterior
