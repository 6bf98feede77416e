"""Linkage disequilibrium between each locus and the loci kept before it."""

import numpy as np

from kinxr.kernels.jit import jit
from kinxr.kernels.lanes import single_dot

NEIGHBOURS = 32
"""How many of the loci last kept each locus is compared with."""
ANCHORS = 8
"""The first loci kept stay on, to show what r² is between loci that are far apart."""
REACH = 0.1
"""In Morgans. Loci farther apart are not neighbours."""
DISTANCES = REACH / 2 ** (np.arange(40, -1, -1) / 2)
"""The upper edges of the bins in which r² is averaged. One more bin holds the anchors."""


@jit
def centre(dosages: np.ndarray, called: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(loci, samples) dosages less their group's mean, or 0. ``members`` is (groups, samples)."""
    centred, counted = np.zeros(dosages.shape, np.float32), np.empty(dosages.shape[1], np.float32)
    for locus in range(len(dosages)):
        row, is_called, out = dosages[locus], called[locus], centred[locus]
        for member in members:
            for sample in range(len(row)):
                counted[sample] = member[sample] & is_called[sample]
            mean = np.float32(single_dot(row, counted) / max(single_dot(counted, counted), 1))
            for sample in range(len(row)):
                out[sample] += (row[sample] - mean) * counted[sample]
    return centred


@jit
def normalise(rows: np.ndarray) -> np.ndarray:
    """Give each row a length of 1, unless it has next to none. Return the squared lengths."""
    squares = np.empty(len(rows))
    for locus in range(len(rows)):
        row = rows[locus]
        squares[locus] = single_dot(row, row)
        factor = np.float32(1 / np.sqrt(max(squares[locus], 1e-6)))
        for sample in range(len(row)):
            row[sample] *= factor
    return squares


@jit
def count_heterozygotes(counts: np.ndarray, dosages: np.ndarray, called: np.ndarray) -> None:
    """Add to the (3, samples) calls, those whose dosage is near 1, and the number expected."""
    calls, hets, expected = counts[0], counts[1], counts[2]
    for locus in range(len(dosages)):
        row, is_called, n_called, sixteenths = dosages[locus], called[locus], 0, 0
        for sample in range(len(row)):  # whole numbers can be summed in vectors
            n_called += is_called[sample]
            sixteenths += int(16 * row[sample] + np.float32(0.5)) * is_called[sample]
        p = sixteenths / max(32 * n_called, 1)
        for sample in range(len(row)):
            calls[sample] += is_called[sample]
            hets[sample] += is_called[sample] & (abs(row[sample] - np.float32(1)) < 0.25)
            expected[sample] += is_called[sample] * 2 * p * (1 - p)


@jit
def prune_block(
    dosages: np.ndarray,
    loci: np.ndarray,
    first: int,
    limit: float,
    held: np.ndarray,
    holders: np.ndarray,
    decay: np.ndarray,
) -> None:
    """Keep each locus whose r² with the neighbours kept so far is at most ``limit``.

    ``dosages`` is (loci, samples), centred and of length 1, from locus ``first`` on. ``loci`` has
    a row for every locus: its position and variance, then the highest r² and its partner, which
    are filled in. ``held`` and ``holders`` carry the kept dosages and their loci between blocks.
    ``decay`` sums, by distance between kept loci, a weight, its square and the weighted r².
    """
    squares = np.zeros(len(held))
    for row in range(len(dosages)):
        locus = first + row
        position, variance = loci[locus, 0], loci[locus, 1]
        if variance == 0:
            continue
        for slot in range(len(held)):
            squares[slot] = -1.0
            if holders[slot] < 0:
                continue
            is_near = position - loci[holders[slot], 0] <= REACH
            if is_near == (slot < NEIGHBOURS):
                squares[slot] = min(single_dot(dosages[row], held[slot]) ** 2, 1.0)
            if slot < NEIGHBOURS and squares[slot] > loci[locus, 2]:
                loci[locus, 2], loci[locus, 3] = squares[slot], holders[slot]
        if loci[locus, 2] > limit:
            continue
        for slot in range(len(held)):
            if squares[slot] >= 0:
                distance, place = position - loci[holders[slot], 0], len(DISTANCES)
                while place > 0 and distance <= DISTANCES[place - 1]:
                    place -= 1
                weight = variance * loci[holders[slot], 1]
                decay[0, place] += weight
                decay[1, place] += weight * weight
                decay[2, place] += weight * squares[slot]
        for start, end in ((0, NEIGHBOURS), (NEIGHBOURS, len(held))):
            oldest = start + holders[start:end].argmin()
            if start == 0 or holders[oldest] < 0:
                holders[oldest] = locus
                for sample in range(dosages.shape[1]):
                    held[oldest, sample] = dosages[row, sample]


@jit
def space_out(positions: np.ndarray, order: np.ndarray, spacing: float) -> np.ndarray:
    """Which of some sorted positions are kept, when each in turn excludes those near it."""
    kept = np.ones(len(positions), dtype=np.bool_)
    for locus in order:
        for step in (-1, 1):
            other = locus + step
            while kept[locus] and 0 <= other < len(kept):
                if abs(positions[other] - positions[locus]) >= spacing:
                    break
                kept[other] = False
                other += step
    return kept
