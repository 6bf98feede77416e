"""Genotype likelihoods, as (loci, genotypes, samples): frequencies from them, and their weights.

A call's *weights* are P(evidence | genotype) / P(evidence) under Hardy-Weinberg equilibrium.
``called`` is 1 where the evidence favours some genotype; elsewhere likelihoods and weights are 1.
"""

import numpy as np

from kinxr.kernels.dense import add_up, dot
from kinxr.kernels.genotypes import SUM_TOLERANCE
from kinxr.kernels.jit import jit

FLAT = 2e-3
"""Likelihoods this close to one another, relatively, are those of a call without reads."""
SET_ASIDE = ("haploid_calls", "calls_without_frequency")
BLANK, USABLE, FAULTY = range(3)
_IMPLAUSIBLE = 1e-3
_CONVERGED, _ABSENT = 1e-9, 1e-7


@jit
def judge_calls(values: np.ndarray, sum_to_one: bool) -> np.ndarray:
    """For (loci, samples, states) values, whether each call is blank, usable or faulty.

    It is blank with no positive value, and faulty with a negative one or the wrong sum.
    """
    n_loci, n, width = values.shape
    flat, verdicts = values.reshape(n_loci * n * width), np.empty(n_loci * n, dtype=np.uint8)
    reach = SUM_TOLERANCE if sum_to_one else np.inf
    if width == 3:  # a known stride lets the compiler use vectors
        for i in range(len(verdicts)):
            a, b, c = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
            total = (a if a > 0 else 0.0) + (b if b > 0 else 0.0) + (c if c > 0 else 0.0)
            verdicts[i] = _verdict(total, (a < 0) | (b < 0) | (c < 0), reach)
    else:
        for i in range(len(verdicts)):
            total, is_negative = 0.0, False
            for place in range(i * width, (i + 1) * width):
                total += flat[place] if flat[place] > 0 else 0.0
                is_negative |= flat[place] < 0
            verdicts[i] = _verdict(total, is_negative, reach)
    return verdicts.reshape(n_loci, n)


@jit
def _verdict(total: float, is_negative: bool, reach: float) -> int:
    is_faulty = is_negative | ((total > 0) & (abs(total - 1) > reach))
    return FAULTY if is_faulty else USABLE if total > 0 else BLANK


@jit
def _gather_snp(source: np.ndarray, out: np.ndarray, called: np.ndarray) -> int:
    """``gather_likelihoods`` in one sweep, for three states that are in the model's order."""
    first, second, third, partial = out[0], out[1], out[2], 0
    for i in range(len(called)):
        a, b, c = float(source[3 * i]), float(source[3 * i + 1]), float(source[3 * i + 2])
        is_whole = (a >= 0) & (b >= 0) & (c >= 0)
        partial += ((a > 0) | (b > 0) | (c > 0)) & (not is_whole)
        higher, lower = (a if a > b else b), (a if a < b else b)
        highest, lowest = (higher if higher > c else c), (lower if lower < c else c)
        informative, scale = is_whole & (lowest < highest * (1 - FLAT)), 1 / highest
        called[i] = informative
        first[i] = a * scale if informative else 1.0
        second[i] = b * scale if informative else 1.0
        third[i] = c * scale if informative else 1.0
    return partial


@jit
def gather_likelihoods(
    values: np.ndarray,
    genotype_map: np.ndarray,
    n_listed: np.ndarray,
    out: np.ndarray,
    called: np.ndarray,
    set_aside: np.ndarray,
) -> None:
    """Renumber (loci, samples, states) values by ``genotype_map``, and scale each call's best to 1.

    A locus lists ``n_listed`` states, and a call that lacks some of them is not diploid.
    """
    n_loci, n, width = values.shape
    flat = values.reshape(n_loci, n * width)
    rows, highest, lowest = np.empty((width, n)), np.empty(n), np.empty(n)
    for locus in range(n_loci):
        source, informative = flat[locus], called[locus]
        in_order = width == n_listed[locus] == out.shape[1] == 3
        if in_order and genotype_map[locus, 0] == 0 and genotype_map[locus, 2] == 2:
            set_aside[0] += _gather_snp(source, out[locus], informative)
            continue
        for i in range(n):
            for state in range(width):
                rows[state, i] = source[i * width + state]
        highest.fill(0.0)
        lowest.fill(np.inf)
        for state in range(n_listed[locus]):
            row = rows[state]
            for i in range(n):
                value = row[i] if row[i] >= 0 else -1.0
                highest[i] = value if value > highest[i] else highest[i]
                lowest[i] = value if value < lowest[i] else lowest[i]
        partial = 0
        for i in range(n):
            partial += (lowest[i] < 0) & (highest[i] > 0)
            informative[i] = (lowest[i] >= 0) & (lowest[i] < highest[i] * (1 - FLAT))
            highest[i] = 1 / highest[i]
        set_aside[0] += partial
        for genotype in range(out.shape[1]):
            row, own, is_listed = rows[0], out[locus, genotype], False
            for state in range(n_listed[locus]):
                if genotype_map[locus, state] == genotype:
                    row, is_listed = rows[state], True
            for i in range(n):
                own[i] = (row[i] * highest[i] if is_listed else 0.0) if informative[i] else 1.0


@jit
def _count_copies(
    likelihoods: np.ndarray, called: np.ndarray, frequencies: np.ndarray, scratch: np.ndarray
) -> np.ndarray:
    """One step of EM: the expected number of copies of each allele."""
    counts, shares = np.zeros(len(frequencies)), scratch[0]
    if len(frequencies) == 2:  # one sweep does for a SNP
        q, p, others = frequencies[0], frequencies[1], scratch[1]
        none, one, two = likelihoods[0], likelihoods[1], likelihoods[2]
        for i in range(len(called)):
            own, other = q * (q * none[i] + p * one[i]), p * (q * one[i] + p * two[i])
            share = called[i] / (own + other + 1e-300)
            shares[i], others[i] = own * share, other * share
        counts[0], counts[1] = 2 * add_up(shares), 2 * add_up(others)
        return counts
    shares.fill(1e-300)
    for sweep in range(2):
        for high in range(len(frequencies)):
            for low in range(high + 1):
                row = likelihoods[high * (high + 1) // 2 + low]
                prior = frequencies[low] * frequencies[high] * (1 if low == high else 2)
                if sweep == 0:
                    for i in range(len(row)):
                        shares[i] += prior * row[i]
                    continue
                total = dot(row, shares)
                counts[low] += prior * total
                counts[high] += prior * total
        if sweep == 0:
            for i in range(len(shares)):
                shares[i] = called[i] / shares[i]
    return counts


@jit
def fit_allele_counts(
    likelihoods: np.ndarray, called: np.ndarray, n_alleles: np.ndarray, counts: np.ndarray
) -> None:
    """Fill (loci, alleles) expected counts, by EM with Varadhan and Roland's extrapolation."""
    scratch = np.empty((2, likelihoods.shape[2]))
    for locus in range(len(likelihoods)):
        size, copies = n_alleles[locus], 2.0 * called[locus].sum()
        steps = np.full((3, size), 1 / size)
        for _ in range(1000 if copies else 0):
            for step in range(2):
                found = _count_copies(likelihoods[locus], called[locus], steps[step], scratch)
                for allele in range(size):
                    steps[step + 1, allele] = found[allele] / copies
            moved = bent = 0.0
            for start, once, twice in zip(steps[0], steps[1], steps[2]):  # noqa: B905
                moved += (once - start) ** 2
                bent += (twice - 2 * once + start) ** 2
            if moved < _CONVERGED**2:
                break
            stride, total = min(max(np.sqrt(moved / (bent + 1e-300)), 1.0), 100.0), 0.0
            for allele in range(size):
                start, once, twice = steps[0, allele], steps[1, allele], steps[2, allele]
                leap = start + 2 * stride * (once - start) + stride**2 * (twice - 2 * once + start)
                steps[0, allele] = max(leap, twice / 4)
                total += steps[0, allele]
            for allele in range(size):
                steps[0, allele] /= total
        for allele in range(size):
            counts[locus, allele] = steps[2, allele] * copies * (steps[2, allele] > _ABSENT)


@jit
def weigh(
    likelihoods: np.ndarray,
    called: np.ndarray,
    priors: np.ndarray,
    n_genotypes: np.ndarray,
    errors: np.ndarray,
    set_aside: np.ndarray,
) -> None:
    """Turn likelihoods into weights, in place. ``errors`` holds the loci's error matrices.

    No call is left surer than a hard call: one whose best genotype has higher posterior odds than
    a hard call's gets the rest of that doubt. One that only impossible genotypes fit is set aside.
    """
    n = likelihoods.shape[2]
    best, floors, totals = np.empty(n), np.empty(n), np.empty(n)
    is_special, special, start = np.empty(n, dtype=np.bool_), np.empty(n, dtype=np.int64), 0
    for locus in range(len(likelihoods)):
        size, own, prior = n_genotypes[locus], likelihoods[locus], priors[locus]
        matrix = errors[start : start + size * size].reshape(size, size)
        start += size * size
        best.fill(0.0)
        totals.fill(0.0)
        floors.fill(0.0)
        # P(evidence) for a hard call of each genotype, with that genotype's likelihood as 1.
        hard_totals = np.zeros(size)
        for genotype in range(size):
            row, chance = own[genotype], prior[genotype]
            if chance > 0:
                for other in range(size):
                    ratio = matrix[other, genotype] / matrix[genotype, genotype]
                    hard_totals[genotype] += prior[other] * ratio
                for i in range(n):
                    best[i] = row[i] if row[i] > best[i] else best[i]
                    totals[i] += chance * row[i]
        for genotype in range(size):
            row, hard = own[genotype], hard_totals[genotype]
            for i in range(n):
                floors[i] += hard if row[i] == best[i] else 0.0
        informative = called[locus]
        for i in range(n):
            is_too_sure = (totals[i] < best[i] * floors[i]) & (informative[i] > 0)
            is_special[i] = is_too_sure | (best[i] < _IMPLAUSIBLE)
        n_special = 0
        for i in range(n):
            special[n_special] = i
            n_special += is_special[i]
        for i in special[:n_special]:
            if best[i] < _IMPLAUSIBLE or not informative[i]:
                set_aside[1] += informative[i]
                informative[i] = 0
                own[:, i] = 1.0
                continue
            call = 0
            while own[call, i] != best[i] or prior[call] == 0:
                call += 1
            lacking = best[i] * hard_totals[call] - totals[i]
            if lacking > 0:
                totals[i] += lacking
                share = lacking / (hard_totals[call] - prior[call]) / matrix[call, call]
                for genotype in range(size):
                    if genotype != call:
                        own[genotype, i] += share * matrix[genotype, call]
        for i in range(n):
            totals[i] = 1 / totals[i] if informative[i] else 1.0
        for genotype in range(size):
            row = own[genotype]
            for i in range(n):
                row[i] *= totals[i]


@jit
def split_into_classes(features: np.ndarray, members: np.ndarray, n_classes: int) -> np.ndarray:
    """The class of each member, given (features, samples): the widest class is halved in turn."""
    classes = np.zeros(len(members), dtype=np.int64)
    for new in range(1, n_classes):
        widest, victim, axis, cut = 1e-9, -1, 0, 0.0
        for feature in range(len(features)):
            moments, row = np.zeros((new, 3)), features[feature]
            for place in range(len(members)):
                value, own = row[members[place]], classes[place]
                moments[own, 0] += 1
                moments[own, 1] += value
                moments[own, 2] += value * value
            for own in range(new):
                mean = moments[own, 1] / moments[own, 0]
                spread = moments[own, 2] * (1 - 1e-9) - mean * moments[own, 1]
                if spread > widest:
                    widest, victim, axis, cut = spread, own, feature, mean
        if victim < 0:
            break
        for place in range(len(members)):
            if classes[place] == victim and features[axis, members[place]] > cut:
                classes[place] = new
    return classes


@jit
def tabulate_classes(
    weights: np.ndarray,
    called: np.ndarray,
    features: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill (loci, genotypes, classes) with the chance of each class of evidence, given a genotype.

    Calls are alike if their features are, and a locus has the rows from one start to the next.
    """
    n_genotypes, n_classes = out.shape[1:]
    for locus in range(len(weights)):
        members = np.flatnonzero(called[locus])
        classes = split_into_classes(
            features[starts[locus] : starts[locus + 1]], members, n_classes
        )
        for genotype in range(n_genotypes):
            own, total = out[locus, genotype], 0.0
            for place in range(len(members) if genotype < weights.shape[1] else 0):
                own[classes[place]] += weights[locus, genotype, members[place]]
                total += weights[locus, genotype, members[place]]
            for number in range(n_classes):
                own[number] = own[number] / total if total > 0 else number == 0
