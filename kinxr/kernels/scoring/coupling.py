"""The likelihood ratios of listed pairs whose members have their own frequencies.

What two samples share is the maximal coupling of their priors π and π'. With m = min(π, π') and
weights u, the ratio against sharing nothing is Σ m u u' + Σ (π - m) u · Σ (π' - m) u' / Σ (π - m).
The sums are over alleles for one shared copy, and over genotypes for two.

``Weights`` are those of ``sharing_weights``, in which each sample's lie together. ``columns`` is
(2, pairs): the two samples of each pair.
"""

import numpy as np

from kinxr.kernels.dense import dot
from kinxr.kernels.jit import jit
from kinxr.kernels.lanes import (
    LANES,
    add,
    divide,
    fma,
    fold,
    fold_product,
    least,
    load,
    multiply,
    spread,
    store,
    subtract,
    zeros,
)

Weights = tuple[np.ndarray, np.ndarray, np.ndarray, bool]

_TINY, _RANGE = 1e-100, 1e280


def _couple_states(
    states: np.ndarray, n_rows: int, across: bool, one: int, other: int, out: np.ndarray
) -> None:
    """Fill a pair's ratio at each locus."""
    size = states.shape[1] * n_rows * 2 * LANES
    here, there = one * size, other * size
    for step in range(states.shape[1]):
        joint = left = right = zeros()
        rest = spread(_TINY)
        for _ in range(n_rows):
            p, u = load(states, here), load(states, here + LANES)
            q, v = load(states, there), load(states, there + LANES)
            common = least(p, q)
            excess = subtract(p, common)
            joint, rest = fma(common, multiply(u, v), joint), add(rest, excess)
            left, right = fma(excess, u, left), fma(subtract(q, common), v, right)
            here, there = here + 2 * LANES, there + 2 * LANES
        if across:
            out[step] = fold(joint) + fold(left) * fold(right) / fold(rest)
        else:
            store(out, step * LANES, add(joint, divide(multiply(left, right), rest)))


_couple = jit(_couple_states, inline="always")


def _ratios_of_pair(
    weights: Weights, one: int, other: int, once: np.ndarray, twice: np.ndarray
) -> None:
    alleles, genotypes, calls, across = weights
    # A known number of states lets the compiler unroll a SNP's.
    if alleles.shape[2] == 2 and not across:
        _couple(alleles, 2, False, one, other, once)
    else:
        _couple(alleles, alleles.shape[2], across, one, other, once)
    if genotypes.shape[2] == 3:
        _couple(genotypes, 3, False, one, other, twice)
    elif genotypes.shape[2]:
        _couple(genotypes, genotypes.shape[2], across, one, other, twice)
    # Kin are likelier than strangers to be called together where there is a null allele.
    width, unit = calls.shape[2], spread(1.0)
    for at in range(0, width, LANES):
        here, there = 2 * one * width + at, 2 * other * width + at
        together = fma(load(calls, here), load(calls, there), unit)
        store(once, at, divide(load(once, at), together))
        if genotypes.shape[2]:
            unseen = least(load(calls, here + width), load(calls, there + width))
            store(twice, at, multiply(load(twice, at), subtract(unit, unseen)))


_fill_ratios = jit(_ratios_of_pair, inline="always")


@jit
def pair_ratios(weights: Weights, columns: np.ndarray, called: np.ndarray) -> np.ndarray:
    """The (3, loci, pairs) ratios for 0, 1 and 2 shared copies. They are 1 where not weighed."""
    n_loci = len(called)
    ratios = np.ones((3, n_loci, columns.shape[1]))
    once, twice = np.ones(n_loci + LANES), np.ones(n_loci + LANES)
    for pair in range(columns.shape[1]):
        one, other = columns[0, pair], columns[1, pair]
        _fill_ratios(weights, int(one), int(other), once, twice)
        for locus in range(n_loci):
            if called[locus, one] & called[locus, other]:
                ratios[1, locus, pair], ratios[2, locus, pair] = once[locus], twice[locus]
    return ratios


@jit
def add_pair_logs(
    logs: np.ndarray, weights: Weights, columns: np.ndarray, kappas: np.ndarray, n_loci: int
) -> None:
    """Add some loci to the (pairs, relationships) Λ against U, for (relationships, 3) kappas."""
    width = -(-n_loci // (4 * LANES)) * 4 * LANES
    once, twice = np.ones(width), np.ones(width)
    for pair in range(columns.shape[1]):
        _fill_ratios(weights, int(columns[0, pair]), int(columns[1, pair]), once, twice)
        for row in range(len(kappas)):
            k0, k1, k2 = spread(kappas[row, 0]), spread(kappas[row, 1]), spread(kappas[row, 2])
            a = b = c = d = spread(1.0)  # four products run side by side
            for i in range(0, width, 4 * LANES):
                j, k, m = i + LANES, i + 2 * LANES, i + 3 * LANES
                a = multiply(a, fma(k2, load(twice, i), fma(k1, load(once, i), k0)))
                b = multiply(b, fma(k2, load(twice, j), fma(k1, load(once, j), k0)))
                c = multiply(c, fma(k2, load(twice, k), fma(k1, load(once, k), k0)))
                d = multiply(d, fma(k2, load(twice, m), fma(k1, load(once, m), k0)))
            product = fold_product(multiply(multiply(a, b), multiply(c, d)))
            if 1 / _RANGE < product < _RANGE:
                logs[pair, row] += np.log(product)
                continue
            for i in range(n_loci):
                ratio = kappas[row, 0] + kappas[row, 1] * once[i] + kappas[row, 2] * twice[i]
                logs[pair, row] += np.log(ratio)


@jit
def add_pair_products(sums: np.ndarray, features: np.ndarray, columns: np.ndarray) -> None:
    """Add the product of each pair's rows of (samples, features)."""
    for pair in range(len(sums)):
        sums[pair] += dot(features[columns[0, pair]], features[columns[1, pair]])
