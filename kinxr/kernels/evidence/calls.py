"""From allele indices to genotype states, and tallies of calls.

Genotypes are numbered as in VCF: alleles j <= k make genotype k(k+1)/2 + j. A call's *state* is
its genotype plus one, and state 0 is a call that cannot be scored.
"""

import numpy as np

from kinxr.kernels.jit import jit

CALL_KINDS = ("complete", "missing", "half", "haploid")


@jit
def calls_of_counts(counts: np.ndarray) -> np.ndarray:
    """(loci, samples, 2) calls, from the copies of allele 1. A negative count is a missing call."""
    flat, calls = counts.ravel(), np.empty(2 * counts.size, np.int8)
    for at in range(len(flat)):
        count = max(flat[at], np.int8(-2))
        calls[2 * at], calls[2 * at + 1] = count >> 1, (count + 1) >> 1
    return calls.reshape(*counts.shape, 2)


@jit
def encode_states(calls: np.ndarray, n_alleles: int) -> np.ndarray:
    """The states of (loci, samples, 2) calls: 0 if incomplete, or beyond so many alleles."""
    n_loci, n_samples, _ = calls.shape
    copies, limit = calls.reshape(n_loci, 2 * n_samples), np.int16(n_alleles)
    states = np.empty((n_loci, n_samples), np.uint16)
    for locus in range(n_loci):
        row, out = copies[locus], states[locus]
        for sample in range(n_samples):
            first, second = np.int16(row[2 * sample]), np.int16(row[2 * sample + 1])
            low, high = min(first, second), max(first, second)
            state = np.uint16(np.uint16(high * (high + 1)) >> 1) + np.uint16(low + 1)
            out[sample] = state if (low >= 0) & (high < limit) else 0
    return states


@jit
def renumber_states(states: np.ndarray, allele_map: np.ndarray) -> None:
    """Give the states of each locus its alleles' new numbers. A call with a -1 gets state 0."""
    for locus in range(len(states)):
        renumbered, row, n_same, n_kept = allele_map[locus], states[locus], 0, 0
        for allele in range(len(renumbered)):
            n_same += renumbered[allele] == n_same == allele
            n_kept += renumbered[allele] >= 0
        if n_kept > n_same:
            new_state = _renumbered_states(renumbered)
            for sample in range(len(row)):
                row[sample] = new_state[min(row[sample], len(new_state) - 1)]
        elif n_same < max(len(renumbered), 2):
            highest = np.uint16(n_same * (n_same + 1) // 2)
            for sample in range(len(row)):
                row[sample] = row[sample] if row[sample] <= highest else 0


@jit
def _renumbered_states(renumbered: np.ndarray) -> np.ndarray:
    n_alleles = len(renumbered)
    new_state = np.zeros(2 + n_alleles * (n_alleles + 1) // 2, dtype=np.uint16)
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


@jit
def snp_copies(states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The copies of each SNP's commoner allele, and which calls are heterozygous, and made."""
    dosages = np.empty(states.shape, np.float32)
    hets, called = np.empty(states.shape, np.bool_), np.empty(states.shape, np.bool_)
    for locus in range(len(states)):
        row, excess = states[locus], np.int32(0)
        for sample in range(len(row)):
            excess = np.int32(excess + (row[sample] == 3) - (row[sample] == 1))
        twice = np.uint16(3 if excess > 0 else 1)
        dosage, is_het, is_called = dosages[locus], hets[locus], called[locus]
        for sample in range(len(row)):
            state = row[sample]
            dosage[sample] = np.float32(2) if state == twice else np.float32(state == 2)
            is_het[sample], is_called[sample] = state == 2, state > 0
    return dosages, hets, called
