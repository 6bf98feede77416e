"""From allele indices to genotype states, and tallies of calls.

Genotypes are numbered as in VCF: alleles j <= k make genotype k(k+1)/2 + j. A call's *state* is
its genotype plus one, and state 0 is a call that cannot be scored.
"""

import numpy as np

from kinxr.kernels.jit import jit

CALL_KINDS = ("complete", "missing", "half", "haploid")


@jit
def decode_bed(packed: np.ndarray, byte_calls: np.ndarray) -> np.ndarray:
    """Expand each byte of a PLINK block into the 64 bits that hold its four calls."""
    calls = np.empty(packed.shape, dtype=np.uint64)
    for variant in range(packed.shape[0]):
        for byte in range(packed.shape[1]):
            calls[variant, byte] = byte_calls[packed[variant, byte]]
    return calls


@jit
def encode_states(calls: np.ndarray, allele_map: np.ndarray, states: np.ndarray) -> None:
    """Write the states of (loci, samples, 2) calls, renumbering alleles by ``allele_map``.

    Calls that are incomplete, or have an allele that the map gives as -1, get state 0.
    """
    n_loci, n_samples, _ = calls.shape
    copies = calls.reshape(n_loci, 2 * n_samples)
    for locus in range(n_loci):
        renumbered, row, out = allele_map[locus], copies[locus], states[locus]
        n_alleles = len(renumbered)
        while n_alleles > 0 and renumbered[n_alleles - 1] < 0:
            n_alleles -= 1
        limit = np.int16(n_alleles)
        for sample in range(n_samples):
            first, second = np.int16(row[2 * sample]), np.int16(row[2 * sample + 1])
            low, high = min(first, second), max(first, second)
            state = np.uint16(np.uint16(high * (high + 1)) >> 1) + np.uint16(low + 1)
            out[sample] = state if (low >= 0) & (high < limit) else 0
        if (renumbered[:n_alleles] != np.arange(n_alleles)).any():
            new_state = _renumbered_states(renumbered[:n_alleles])
            for sample in range(n_samples):
                out[sample] = new_state[out[sample]]


@jit
def _renumbered_states(renumbered: np.ndarray) -> np.ndarray:
    n_alleles = len(renumbered)
    new_state = np.zeros(1 + n_alleles * (n_alleles + 1) // 2, dtype=np.uint16)
    for k in range(n_alleles):
        for j in range(k + 1):
            low, high = min(renumbered[j], renumbered[k]), max(renumbered[j], renumbered[k])
            if low >= 0:
                new_state[1 + k * (k + 1) // 2 + j] = 1 + high * (high + 1) // 2 + low
    return new_state


@jit
def count_call_kinds(calls: np.ndarray) -> np.ndarray:
    """How many of (loci, samples, 2) calls are of each of ``CALL_KINDS``."""
    n_loci, n_samples, _ = calls.shape
    copies = calls.reshape(n_loci, 2 * n_samples)
    counts = np.zeros(4, dtype=np.int64)
    for locus in range(n_loci):
        row = copies[locus]
        complete = missing = haploid = np.int32(0)
        for sample in range(n_samples):
            first, second = row[2 * sample], row[2 * sample + 1]
            complete = np.int32(complete + ((first | second) >= 0))
            missing = np.int32(missing + ((first & second) < 0))
            haploid = np.int32(haploid + ((first >= 0) & (second == -2)))
        counts[0] += complete
        counts[1] += missing
        counts[2] += n_samples - complete - missing - haploid
        counts[3] += haploid
    return counts
