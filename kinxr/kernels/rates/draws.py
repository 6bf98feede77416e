"""Drawing the outcomes of simulated pairs, with an exponential tilt.

Random numbers are SplitMix64 of a counter, so a draw depends only on its seed, locus and place.
"""

import numpy as np

from kinxr.kernels.jit import jit
from kinxr.kernels.rates.chains import fill_transition

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_HALF, _LOW_HALF = np.uint64(32), np.uint64(0xFFFFFFFF)


@jit
def _fill_random(bits: np.ndarray, seed: np.uint64, row: int) -> None:
    counter = seed + _GOLDEN * np.uint64(row * len(bits))
    for place in range(len(bits)):
        counter += _GOLDEN
        mixed = (counter ^ counter >> np.uint64(30)) * _MIX_1
        mixed = (mixed ^ mixed >> np.uint64(27)) * _MIX_2
        bits[place] = mixed ^ mixed >> np.uint64(31)


@jit
def _fill_alias(table: np.ndarray, weights: np.ndarray, queue: np.ndarray) -> None:
    """Vose's alias table: each entry holds its alias, and the 32-bit chance of being kept."""
    size = len(weights)
    weights *= size / max(weights.sum(), 1e-305)
    n_small, first_large = 0, size
    for item in range(size):
        table[item] = np.uint64(item) << _HALF
        if weights[item] < 1:
            queue[n_small] = item
            n_small += 1
        else:
            first_large -= 1
            queue[first_large] = item
    while n_small > 0 and first_large < size:
        small, large = queue[n_small - 1], queue[first_large]
        table[small] = np.uint64(large) << _HALF | np.uint64(weights[small] * 2.0**32)
        weights[large] = max(weights[large] - (1 - weights[small]), 0.0)
        if weights[large] < 1:
            queue[n_small - 1] = large
            first_large += 1
        else:
            n_small -= 1


@jit
def _move(states: np.ndarray, bits: np.ndarray, transition: np.ndarray, ahead: np.ndarray) -> None:
    """Advance each draw's state, by a transition that leans towards the weight ahead."""
    n_states = len(ahead)
    reach, stay = np.empty((n_states, n_states)), np.empty(n_states)
    for state in range(n_states):
        total = stay[state] = transition[state, state] * ahead[state]
        for target in range(n_states):
            total += transition[state, target] * ahead[target] if target != state else 0.0
            reach[state, target] = total
        stay[state] *= 2.0**53 / total
    for draw in range(len(states)):
        state, uniform = states[draw], np.int64(bits[draw] >> np.uint64(11))
        if uniform >= stay[state]:
            goal, passed = uniform * 2.0**-53 * reach[state, n_states - 1], 0
            for target in range(n_states - 1):
                passed += reach[state, target] <= goal
            states[draw] = passed


@jit
def draw_outcomes(
    outcomes: np.ndarray,
    states: np.ndarray,
    first_locus: int,
    seed: np.uint64,
    starts: np.ndarray,
    chances: np.ndarray,
    log_tilts: np.ndarray,
    ibd_state: np.ndarray,
    modes: np.ndarray,
    decay: np.ndarray,
    ahead: np.ndarray,
    called: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Fill (loci, draws) with outcomes from ``first_locus`` on, carrying each draw's state.

    Draws from ``bounds[p]`` to ``bounds[p + 1]`` have pattern ``p``. Where it lacks a locus, the
    outcome is ``starts[-1]``, one past the last.
    """
    widest = np.diff(starts[first_locus : first_locus + len(outcomes) + 1]).max()
    table = np.empty(chances.shape[1] * widest, dtype=np.uint64)
    tilted, weights, queue = np.empty(widest), np.empty(widest), np.empty(widest, dtype=np.int64)
    transition, bits = (
        np.empty((len(ibd_state), len(ibd_state))),
        np.empty(len(states), dtype=np.uint64),
    )
    offsets = np.empty(len(ibd_state), dtype=np.uint64)
    for locus in range(first_locus, first_locus + len(outcomes)):
        first, size = starts[locus], starts[locus + 1] - starts[locus]
        peak = log_tilts[first : first + size].max()
        for item in range(size):
            tilted[item] = np.exp(max(log_tilts[first + item] - peak, -700.0))
        for kind in range(chances.shape[1]):
            for item in range(size):
                weights[item] = tilted[item] * chances[first + item, kind]
            _fill_alias(table[kind * size :], weights[:size], queue)
        for state in range(len(ibd_state)):
            offsets[state] = ibd_state[state] * size
        if len(ibd_state) > 1:
            fill_transition(transition, modes, decay[locus])
            _fill_random(bits, seed, 2 * locus + 1)
            for pattern in range(len(called)):
                own = slice(bounds[pattern], bounds[pattern + 1])
                _move(states[own], bits[own], transition, ahead[pattern, locus])
        _fill_random(bits, seed, 2 * locus)
        out = outcomes[locus - first_locus]
        for draw in range(len(states)):
            item = (bits[draw] >> _HALF) * np.uint64(size) >> _HALF
            entry = table[offsets[states[draw]] + item]
            # Arithmetic in place of a branch, which would be mispredicted half the time.
            replaced = np.uint64((bits[draw] & _LOW_HALF) >= (entry & _LOW_HALF))
            out[draw] = np.uint64(first) + item + replaced * ((entry >> _HALF) - item)
        for pattern in range(len(called)):
            if not called[pattern, locus]:
                out[bounds[pattern] : bounds[pattern + 1]] = starts[-1]


@jit
def add_scores(sums: np.ndarray, scores: np.ndarray, outcomes: np.ndarray) -> None:
    """Add the (terms, outcomes) scores of (loci, draws) outcomes to (terms, draws) sums."""
    for term in range(len(sums)):
        out, values = sums[term], scores[term]
        for row in outcomes:
            for draw in range(len(out)):
                out[draw] += values[row[draw]]
