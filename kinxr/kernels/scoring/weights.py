"""What a sample's evidence at a locus says of each allele and genotype that it might share.

A state's *weight* is P(evidence | state) / P(evidence), under the sample's own frequencies, dropout
and inbreeding. A null allele is one more allele, and comes last. A call that is missing, or that
the model rules out, has weights of 1.

``evidence`` is (loci, genotypes, samples) likelihoods, (loci, samples) flags of what is called,
(loci, alleles, samples) frequencies among visible alleles, and each locus's null frequency.
``faults`` is each sample's dropout and inbreeding.
"""

import numpy as np

from kinxr.kernels.jit import jit
from kinxr.kernels.lanes import LANES

Evidence = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Faults = tuple[np.ndarray, np.ndarray]
Inherited = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Each has samples first and loci last: the chance that a gamete has each allele; the (2, alleles)
and the (2, genotypes) priors and weights; and, if there are null alleles, the chance of two."""

MANY_ALLELES = 8
"""From so many alleles, a vector holds states of one locus, and not one state of several loci."""
_SAMPLES = 256  # so that a locus's rows stay in a cache


@jit
def _weigh_alleles(
    evidence: Evidence, faults: Faults, locus: int, first: int, rows: np.ndarray, scales: np.ndarray
) -> None:
    """Fill (2, alleles + 1, samples) priors and weights, and 1 / P(evidence), or 0 for none."""
    likelihoods, called, frequencies, nulls = evidence
    n_alleles, null, n = frequencies.shape[1], nulls[locus], len(scales)
    dropout, inbreeding = faults[0][first : first + n], faults[1][first : first + n]
    priors, weights, own = rows[0], rows[1], likelihoods[locus]
    of_null = weights[n_alleles]
    for i in range(n):
        of_null[i] = scales[i] = 0.0
        priors[n_alleles, i] = null
    for a in range(n_alleles):
        p, u, visible = priors[a], weights[a], frequencies[locus, a, first:]
        alike = own[a * (a + 3) // 2, first:]
        for i in range(n):
            p[i] = visible[i] * (1 - null)
            u[i] = (p[i] + null) * alike[i]
            of_null[i] += p[i] * alike[i]
        for b in range(a):
            q, v = priors[b], weights[b]
            unlike, other = own[a * (a + 1) // 2 + b, first:], own[b * (b + 3) // 2, first:]
            for i in range(n):
                value = (1 - dropout[i]) * unlike[i] + dropout[i] * 0.5 * (alike[i] + other[i])
                u[i] += q[i] * value
                v[i] += p[i] * value
    for a in range(n_alleles):
        p, u, alike = priors[a], weights[a], own[a * (a + 3) // 2, first:]
        for i in range(n):
            u[i] = inbreeding[i] * alike[i] + (1 - inbreeding[i]) * u[i]
            scales[i] += p[i] * u[i]
    is_called = called[locus, first:]
    for i in range(n):
        of_null[i] *= 1 - inbreeding[i]
        total = scales[i] + null * of_null[i]
        scales[i] = 1 / total if is_called[i] & (total > 0) else 0.0
    for a in range(n_alleles + 1):
        u = weights[a]
        for i in range(n):
            u[i] = u[i] * scales[i] if scales[i] > 0 else 1.0
    if frequencies[locus, :, first].sum() == 0:  # a locus without frequencies
        priors[0].fill(1 - null)


@jit
def _weigh_genotypes(
    likelihoods: np.ndarray,
    faults: Faults,
    first: int,
    alleles: np.ndarray,
    scales: np.ndarray,
    rows: np.ndarray,
) -> None:
    """The same for a locus's genotypes, given the priors of its ``alleles``."""
    n, null = len(scales), len(alleles) - 1
    dropout, inbreeding = faults[0][first : first + n], faults[1][first : first + n]
    for a in range(null + 1):
        for b in range(a + 1):
            genotype = a * (a + 1) // 2 + b
            if genotype == rows.shape[1]:
                return
            prior, weight, p, q = rows[0, genotype], rows[1, genotype], alleles[a], alleles[b]
            orders, is_alike = (1.0, 1.0) if a == b else (2.0, 0.0)
            for i in range(n):
                prior[i] = p[i] * ((1 - inbreeding[i]) * orders * q[i] + inbreeding[i] * is_alike)
            low = min(b, null - 1)
            high, is_seen = low if a == null else a, 0.0 if b == null else 1.0
            own = likelihoods[high * (high + 1) // 2 + low, first:]
            one = likelihoods[high * (high + 3) // 2, first:]
            other = likelihoods[low * (low + 3) // 2, first:]
            for i in range(n):
                value = (1 - dropout[i]) * own[i] + dropout[i] * 0.5 * (one[i] + other[i])
                weight[i] = value * is_seen * scales[i] if scales[i] > 0 else 1.0


@jit
def _chances_of_a_call(null: float, inbreeding: float) -> tuple[float, float]:
    """The relative spread of the chance of a call given one copy, and the chance of no call."""
    unseen = inbreeding + (1 - inbreeding) * null  # given that one copy is null
    return np.sqrt(null * (1 - null)) * unseen / (1 - null * unseen), null * unseen


@jit
def _lay_out(rows: np.ndarray, n_states: int, locus: int, across: bool, out: np.ndarray) -> None:
    """Copy a locus's rows into (samples, steps, rows, 2, lanes)."""
    for i in range(len(out)):
        for state in range(n_states):
            step, row, lane = locus // LANES, state, locus % LANES
            if across:
                step, row, lane = locus, state // LANES, state % LANES
            at = np.uint64(step), np.uint64(row), np.uint64(lane)
            out[i, at[0], at[1], 0, at[2]] = rows[0, state, i]
            out[i, at[0], at[1], 1, at[2]] = rows[1, state, i]


@jit
def _blank(n_samples: int, n_loci: int, n_states: int, across: bool) -> np.ndarray:
    """Room for some loci, in which those that only fill a vector have a ratio of 1."""
    steps = n_loci if across else -(-n_loci // LANES)
    out = np.zeros((n_samples, steps, -(-n_states // LANES) if across else n_states, 2, LANES))
    if not across and n_states:
        for i in range(n_samples):
            for lane in range(LANES):
                out[i, steps - 1, 0, 0, lane] = out[i, steps - 1, 0, 1, lane] = 1.0
    return out


@jit
def sharing_weights(
    evidence: Evidence, faults: Faults, both_copies: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Each sample's alleles, genotypes and chances of a call, as ``coupling`` takes them."""
    n_loci, n_visible, n_samples = evidence[2].shape
    has_null, across = evidence[3].max() > 0, n_visible >= MANY_ALLELES
    n_alleles = n_visible + has_null
    n_genotypes = n_alleles * (n_alleles + 1) // 2 if both_copies else 0
    alleles = _blank(n_samples, n_loci, n_alleles, across)
    genotypes = _blank(n_samples, n_loci, n_genotypes, across)
    calls = np.zeros((n_samples, 2, -(-n_loci // LANES) * LANES if has_null else 0))
    rows, more = np.empty((2, n_visible + 1, _SAMPLES)), np.empty((2, n_genotypes, _SAMPLES))
    for first in range(0, n_samples, _SAMPLES):
        end = min(first + _SAMPLES, n_samples)
        scales = np.empty(end - first)
        for locus in range(n_loci):
            _weigh_alleles(evidence, faults, locus, first, rows, scales)
            _lay_out(rows, n_alleles, locus, across, alleles[first:end])
            if both_copies:
                _weigh_genotypes(evidence[0][locus], faults, first, rows[0], scales, more)
                _lay_out(more, n_genotypes, locus, across, genotypes[first:end])
            null = evidence[3][locus]
            for i in range(first, end if null > 0 else 0):
                if scales[i - first] > 0:
                    calls[i, 0, locus], calls[i, 1, locus] = _chances_of_a_call(null, faults[1][i])
    return alleles, genotypes, calls, across


@jit
def _turn(rows: np.ndarray, out: np.ndarray, start: int) -> None:
    """Copy (loci, 2, states, samples) into (samples, 2, states, loci), from a locus on."""
    for i in range(len(out)):
        for half in range(2):
            for state in range(out.shape[2]):
                for at in range(len(rows)):
                    out[i, half, state, np.uint64(start + at)] = rows[at, half, state, i]


@jit
def inheritance_weights(evidence: Evidence, faults: Faults) -> Inherited:
    """What each sample may pass on and may have been given, as ``trios`` takes it."""
    n_loci, n_visible, n_samples = evidence[2].shape
    has_null = evidence[3].max() > 0
    n_alleles = n_visible + has_null
    n_genotypes = n_alleles * (n_alleles + 1) // 2
    alleles = np.empty((n_samples, 2, n_alleles, n_loci))
    genotypes = np.empty((n_samples, 2, n_genotypes, n_loci))
    unseen = np.zeros((n_samples, n_loci * has_null))
    # A few loci are weighed and then copied together, since each sample's lie far from the next's.
    rows = np.empty((LANES, 2, n_visible + 1, _SAMPLES))
    more = np.empty((min(LANES, n_loci), 2, n_genotypes, _SAMPLES))
    for first in range(0, n_samples, _SAMPLES):
        scales = np.empty(min(_SAMPLES, n_samples - first))
        for start in range(0, n_loci, LANES):
            width = min(LANES, n_loci - start)
            for at in range(width):
                locus = start + at
                _weigh_alleles(evidence, faults, locus, first, rows[at], scales)
                _weigh_genotypes(evidence[0][locus], faults, first, rows[at, 0], scales, more[at])
                for i in range(len(scales) * has_null):
                    chance = _chances_of_a_call(evidence[3][locus], faults[1][first + i])[1]
                    unseen[first + i, locus] = chance if scales[i] > 0 else 0.0
            _turn(rows[:width], alleles[first : first + _SAMPLES], start)
            _turn(more[:width], genotypes[first : first + _SAMPLES], start)
    return alleles[:, 0] * alleles[:, 1], alleles, genotypes, unseen


@jit
def weighted_states(
    evidence: Evidence,
    faults: Faults,
    kappas: np.ndarray,
    n_alleles: int,
    n_genotypes: int,
    out: np.ndarray,
) -> None:
    """Fill (loci, states, samples) with weights times the root of each state's chance to be shared.

    Where there are null alleles, all samples must be equally inbred.
    """
    n_loci, n_visible, n_samples = evidence[2].shape
    rows, more = np.empty((2, n_visible + 1, _SAMPLES)), np.empty((2, n_genotypes, _SAMPLES))
    for first in range(0, n_samples, _SAMPLES):
        scales = np.empty(min(_SAMPLES, n_samples - first))
        for locus in range(n_loci):
            _weigh_alleles(evidence, faults, locus, first, rows, scales)
            _weigh_genotypes(evidence[0][locus], faults, first, rows[0], scales, more)
            spread, uncalled = _chances_of_a_call(evidence[3][locus], faults[1][0])
            once, twice = kappas[locus, 1] / (1 + spread**2), kappas[locus, 2] * (1 - uncalled)
            for state in range(n_alleles + n_genotypes):
                is_allele, own = state < n_alleles, out[locus, state, first:]
                source, row = (rows, state) if is_allele else (more, state - n_alleles)
                root = np.sqrt((once if is_allele else twice) * source[0, row, 0])
                weights = source[1, row]
                for i in range(len(scales)):
                    own[i] = root * weights[i]


@jit
def residuals(evidence: Evidence, faults: Faults, out: np.ndarray) -> None:
    """Fill (loci, features, samples) with how far each visible allele's weight is from their mean.

    Two samples' residuals multiply to what one shared copy adds to their ratio, if their
    frequencies are equal. Two alleles need only one feature.
    """
    n_loci, n_alleles, n_samples = evidence[2].shape
    rows, means = np.empty((2, n_alleles + 1, _SAMPLES)), np.empty(_SAMPLES)
    for first in range(0, n_samples, _SAMPLES):
        scales = np.empty(min(_SAMPLES, n_samples - first))
        for locus in range(n_loci):
            _weigh_alleles(evidence, faults, locus, first, rows, scales)
            visible, n = 1 / (1 - evidence[3][locus]), len(scales)
            if n_alleles == 2:
                own, p, q, u, v = (
                    out[locus, 0, first:],
                    rows[0, 0],
                    rows[0, 1],
                    rows[1, 0],
                    rows[1, 1],
                )
                for i in range(n):
                    own[i] = np.sqrt(p[i] * q[i] * visible) * (v[i] - u[i])
                continue
            means.fill(0.0)
            for a in range(n_alleles):
                p, u = rows[0, a], rows[1, a]
                for i in range(n):
                    means[i] += p[i] * u[i] * visible
            for a in range(n_alleles):
                own, p, u = out[locus, a, first:], rows[0, a], rows[1, a]
                for i in range(n):
                    own[i] = np.sqrt(p[i]) * (u[i] - means[i]) if scales[i] > 0 else 0.0
