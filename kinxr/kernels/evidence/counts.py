"""Counts of genotypes by locus and by sample, and the exact test of Hardy-Weinberg proportions."""

import numpy as np

from kinxr.kernels.jit import jit

SAMPLE_FIELDS = 8


@jit
def count_states(counts: np.ndarray, states: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Add (loci, samples) states to the counts of all loci, and return each sample's calls."""
    n_called = np.zeros(states.shape[1], dtype=np.int32)
    for locus in range(len(states)):
        row, own = states[locus], counts[starts[locus] : starts[locus + 1]]
        for sample in range(len(row)):
            n_called[sample] += row[sample] > 0
        if len(own) > 8:
            for state in row:
                own[state] += 1
            continue
        own[0] += len(row)
        for state in range(1, len(own)):  # a vectorised sweep for each of a few states is faster
            total = np.int32(0)
            for sample in range(len(row)):
                total = np.int32(total + (row[sample] == np.uint16(state)))
            own[state] += total
            own[0] -= total
    return n_called


@jit
def add_state_values(
    sums: np.ndarray, states: np.ndarray, values: np.ndarray, starts: np.ndarray
) -> None:
    """Add to each sample's ``SAMPLE_FIELDS`` sums the row of values for each of its states."""
    for first in range(0, len(sums), 256):  # so that the sums stay in the cache
        part = sums[first : first + 256]
        for locus in range(len(states)):
            row, own = states[locus, first : first + 256], values[starts[locus] :]
            for sample in range(len(row)):
                state = row[sample]
                for field in range(SAMPLE_FIELDS):
                    part[sample, field] += own[state, field]


@jit
def hardy_weinberg_exact(n_called: np.ndarray, copies: np.ndarray, hets: np.ndarray) -> np.ndarray:
    """The chance of a count of heterozygotes no likelier than that seen, given two alleles' counts.

    This is the test of Wigginton, Cutler and Abecasis (2005). ``copies`` counts either allele.
    """
    p = np.ones(len(hets))
    for locus in range(len(hets)):
        n, rare = n_called[locus], min(copies[locus], 2 * n_called[locus] - copies[locus])
        if rare < 2:
            continue
        mode = rare * (2 * n - rare) // (2 * n)
        mode += (rare - mode) % 2
        weights = np.zeros(rare // 2 + 1)
        weights[mode // 2] = 1.0
        for step in (2, -2):
            h, weight = mode, 1.0
            while 0 <= h + step <= rare and weight > 1e-290:
                low = min(h, h + step)
                homozygotes = (rare - low) // 2
                rise = 4.0 * homozygotes * (n - low - homozygotes) / ((low + 1.0) * (low + 2.0))
                weight = weight * rise if step > 0 else weight / rise
                h += step
                weights[h // 2] = weight
        seen, total, tail = weights[hets[locus] // 2] * (1 + 1e-9), 0.0, 0.0
        for weight in weights:
            total += weight
            tail += weight if weight <= seen else 0.0
        p[locus] = tail / total
    return p
