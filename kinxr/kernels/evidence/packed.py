"""SNP calls in PLINK's two bits: two other alleles, missing, one of each, two reference alleles."""

import functools
from typing import Any

import numpy as np
from numba import types

from kinxr.kernels.jit import intrinsic, jit

CALLS = tuple(
    np.array([[1, 1], [-1, -1], [0, 1], [0, 0]], np.int8).view(np.uint16).ravel().tolist()
)
STATES = (3, 0, 2, 1)


def unpack(
    packed: np.ndarray, columns: np.ndarray, out: np.ndarray, values: tuple[int, ...]
) -> None:
    """Fill 16 bits with the ``CALLS`` or the ``STATES`` of some samples of (loci, bytes)."""
    is_run = not (np.diff(columns) != 1).any()
    _unpack(packed, columns.astype(np.uint64), is_run, _of_bytes(values), out)


@functools.cache
def _of_bytes(values: tuple[int, ...]) -> np.ndarray:
    codes = np.arange(256)[:, None] >> [0, 2, 4, 6] & 3
    return np.array(values, np.uint16)[codes].view(np.uint64).ravel()


@jit
def _unpack(
    packed: np.ndarray, columns: np.ndarray, is_run: bool, table: np.ndarray, out: np.ndarray
) -> None:
    first, end = int(columns[0]) // 4, int(columns[-1]) // 4 + 1
    fours, two, three = (
        np.empty(end - first if is_run else 0, np.uint64),
        np.uint64(2),
        np.uint64(3),
    )
    run, each = fours.view(np.uint16)[int(columns[0]) % 4 :], table.view(np.uint16)
    for locus in range(len(packed)):
        row, found = packed[locus], out[locus]
        if is_run:
            row = row[first:end]
            for byte in range(len(row)):
                fours[byte] = table[row[byte]]
            for at in range(len(found)):
                found[at] = run[at]
        else:
            for at in range(len(found)):
                found[at] = each[np.uint64(row[columns[at] >> two]) << two | columns[at] & three]


@intrinsic
def _count_bits(typing_context: Any, byte: Any) -> Any:
    return types.uint8(types.uint8), lambda context, builder, _, own: builder.ctpop(own[0])


@jit
def count_packed(
    packed: np.ndarray, masks: np.ndarray, counts: np.ndarray, n_missing: np.ndarray
) -> None:
    """Fill the (groups, loci, states) counts, and add to the (4, bytes) samples' missing calls.

    ``masks`` are (groups, bytes), with the lower of each member's two bits set.
    """
    for group in range(len(masks)):
        mask, size = masks[group], 0
        for byte in range(len(mask)):
            size += _count_bits(mask[byte])
        for locus in range(len(packed)):
            row = packed[locus]
            low = high = both = np.int32(0)
            for byte in range(len(mask)):
                lower, upper = row[byte] & mask[byte], row[byte] >> 1 & mask[byte]
                low = np.int32(low + _count_bits(np.uint8(lower)))
                high = np.int32(high + _count_bits(np.uint8(upper)))
                both = np.int32(both + _count_bits(np.uint8(lower & upper)))
            out = counts[group, locus]
            out[0], out[1], out[2], out[3] = low - both, both, high - both, size - low - high + both
    recent = np.zeros(n_missing.shape, np.uint8)
    a, b, c, d = recent[0], recent[1], recent[2], recent[3]
    for locus in range(len(packed)):
        row = packed[locus]
        for byte in range(len(row)):
            missing = np.uint8(row[byte] & ~(row[byte] >> 1))
            a[byte], b[byte] = a[byte] + (missing & 1), b[byte] + (missing >> 2 & 1)
            c[byte], d[byte] = c[byte] + (missing >> 4 & 1), d[byte] + (missing >> 6 & 1)
        if locus % 255 == 254 or locus == len(packed) - 1:
            for place in range(4):
                for byte in range(len(row)):
                    n_missing[place, byte] += recent[place, byte]
                    recent[place, byte] = 0


@jit
def pack(calls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (loci, bytes) of (loci, samples, 2) calls, and the loci at which two bits lose a call.

    Those have a third allele, or a call that is haploid or half missing. Phase is not kept.
    """
    n_loci, n, _ = calls.shape
    packed, is_odd = np.empty((n_loci, (n + 3) // 4), np.uint8), np.empty(n_loci, np.bool_)
    copies, codes = calls.reshape(n_loci, 2 * n), np.zeros(4 * packed.shape[1], np.uint8)
    words = codes.view(np.uint32)
    for locus in range(n_loci):
        row, out, odd = copies[locus], packed[locus], np.uint8(0)
        for sample in range(n):
            a, b = np.uint8(row[2 * sample]), np.uint8(row[2 * sample + 1])
            is_missing = np.uint8(a & b) == 255
            odd = np.uint8(odd | np.uint8(0 if is_missing else np.uint8(a | b) >> 1))
            codes[sample] = 1 if is_missing else np.uint8(3 - (a | b) - 2 * (a & b))
        for byte in range(len(out)):
            word = words[byte]
            out[byte] = np.uint8(word | word >> 6 | word >> 12 | word >> 18)
        is_odd[locus] = odd > 0
    return packed, is_odd
