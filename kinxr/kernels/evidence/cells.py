"""Numbering the cells of a genotype table, and the alleles of its loci."""

import numpy as np

from kinxr.kernels.jit import jit

SAME, DIFFERENT, FIRST_LINE = range(3)
"""What ``number_alleles`` tallies for each allele: its homozygotes, its other calls, and the line
on which it first stands."""
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@jit
def number_cells(data: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Give equal codes to equal cells, each ended by a zero byte, in order of appearance.

    Returns the (start, end) of each distinct cell.
    """
    bits = 4
    while 2**bits < 2 * len(codes):
        bits += 1
    # Unsigned positions spare numba its check for negative ones.
    one, mask, shift = np.uint64(1), np.uint64(2**bits - 1), np.uint64(64 - bits)
    table = np.zeros(2**bits, dtype=np.uint32)  # open addressing; holds a code plus one
    keys = np.empty(len(codes) + 1, dtype=np.uint64)
    spans = np.empty((len(codes) + 1, 2), dtype=np.uint64)
    n_distinct, end = 0, np.uint64(0)
    for cell in range(len(codes)):
        start, key = end, np.uint64(0)
        while data[end] != 0:
            key = key * np.uint64(257) + data[end]
            end += one
        place = key * _GOLDEN_RATIO >> shift
        entry = table[place]
        while entry != 0:
            other, length = spans[entry, 0], spans[entry, 1] - spans[entry, 0]
            alike = keys[entry] == key and length == end - start
            # Up to seven bytes, the key is the cell itself.
            if alike and (length < 8 or _are_equal(data[start:end], data[other:])):
                break
            place = (place + one) & mask
            entry = table[place]
        if entry == 0:
            n_distinct += 1
            keys[n_distinct], table[place] = key, n_distinct
            spans[n_distinct, 0], spans[n_distinct, 1] = start, end
        codes[cell] = table[place] - 1
        end += one
    return spans[1 : n_distinct + 1]


@jit
def _are_equal(cell: np.ndarray, other: np.ndarray) -> bool:
    differences = 0
    for byte in range(len(cell)):
        differences += cell[byte] != other[byte]
    return differences == 0


@jit
def number_alleles(
    labels: np.ndarray,
    loci: np.ndarray,
    lines: np.ndarray,
    known: np.ndarray,
    tallies: np.ndarray,
    slots: np.ndarray,
    start: int,
) -> int:
    """Find the slot of each of (rows, calls, 2) labels in its locus's row of ``known``.

    ``loci`` is (rows, calls), and ``slots`` (calls, rows, 2). A new label takes the first slot that
    holds -1. Returns the flat position of a call whose locus has no room, from which to start
    again, or -1 when all are done.
    """
    n_rows, n_calls, _ = labels.shape
    width = known.shape[1]
    for row in range(start // n_calls, n_rows):
        for call in range(max(start - row * n_calls, 0), n_calls):
            locus = np.uint32(loci[row, call])
            for copy in range(2):
                # A search without branches: which allele comes next cannot be predicted.
                label, slot = labels[row, call, copy], np.int32(-1)
                for other in range(width):
                    slot = np.int32(other) if known[locus, other] == label else slot
                if slot < 0:
                    slot = np.int32(0)
                    for other in range(width):
                        slot += np.int32(known[locus, other] >= 0)
                    if slot == width:
                        return row * n_calls + call
                    known[locus, slot] = label
                    tallies[locus, slot, FIRST_LINE] = lines[row]
                slots[call, row, copy] = slot
            first, second = slots[call, row, 0], slots[call, row, 1]
            differ = np.uint8(first != second)
            tallies[locus, first, differ] += 1
            tallies[locus, second, DIFFERENT] += differ
    return -1
