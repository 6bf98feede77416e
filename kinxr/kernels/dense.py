"""Arithmetic on a few long rows, in loops that compile to vector instructions.

BLAS is slow on matrices this thin, and the C library's exp and log take one number at a time.
"""

import math
from typing import Any

import numpy as np
from numba import types

from kinxr.kernels.jit import jit, simd_jit
from kinxr.kernels.vectors import intrinsic

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12))
_STRIP = 512
_ALIASED = 1e-11


@intrinsic
def _reinterpret(typing_context: Any, value: Any) -> Any:
    """The bits of a float64 as an int64, or the reverse."""
    other = types.int64 if value == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(other))

    return other(value), generate


def _exp(x: float) -> float:
    """exp(x) to 13 digits, with x held between -700 and 700."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    power = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - power * _LOG_2
    c, r2 = _EXP_SERIES, r * r
    r4 = r2 * r2
    low = c[0] + c[1] * r + (c[2] + c[3] * r) * r2
    middle = c[4] + c[5] * r + (c[6] + c[7] * r) * r2
    high = c[8] + c[9] * r + (c[10] + c[11] * r) * r2
    # Adding 2**52 leaves the biased exponent in the lowest bits.
    scale = _reinterpret(_reinterpret(power + (2.0**52 + 1023)) << 52)
    return (low + (middle + high * r4) * r4) * scale


exp = jit(_exp, inline="always")


@simd_jit
def sum_logs(values: np.ndarray) -> float:
    """The sum of the logs of positive numbers, with one log per strip of them."""
    total = 0.0
    for start in range(0, len(values), _STRIP):
        strip = values[start : start + _STRIP]
        product, exponents = 1.0, 0
        for i in range(len(strip)):
            bits = _reinterpret(strip[i])
            exponents += (bits >> 52) - 1023
            product *= _reinterpret((bits & (2**52 - 1)) | (1023 << 52))
        total += math.log(product) + exponents * _LOG_2
    return total


@simd_jit
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@simd_jit
def add_scaled(target: np.ndarray, factor: float, row: np.ndarray) -> None:
    """``target += factor * row``."""
    for i in range(len(target)):
        target[i] += factor * row[i]


@simd_jit
def add_combination(target: np.ndarray, factors: np.ndarray, rows: np.ndarray) -> None:
    """``target += factors[: len(rows)] @ rows``."""
    fours = len(rows) // 4 * 4
    for j in range(0, fours, 4):
        a, b, c, d = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
        for i in range(len(target)):
            target[i] += (
                a * rows[j, i] + b * rows[j + 1, i] + c * rows[j + 2, i] + d * rows[j + 3, i]
            )
    for j in range(fours, len(rows)):
        add_scaled(target, factors[j], rows[j])


@simd_jit
def project(rows: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """``out[: len(rows)] = rows @ vector``."""
    fours = len(rows) // 4 * 4
    for j in range(0, fours, 4):
        a = b = c = d = 0.0
        for i in range(len(vector)):
            a += rows[j, i] * vector[i]
            b += rows[j + 1, i] * vector[i]
            c += rows[j + 2, i] * vector[i]
            d += rows[j + 3, i] * vector[i]
        out[j], out[j + 1], out[j + 2], out[j + 3] = a, b, c, d
    for j in range(fours, len(rows)):
        out[j] = dot(rows[j], vector)


@simd_jit
def weighted_gram(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Fill the lower triangle of ``out`` with that of ``(rows * weights) @ rows.T``."""
    last = len(rows) - 1
    for top in range(0, last + 1, 3):
        for left in range(0, top + 1, 3):
            # Tiles of three by three stay in registers. Those at the edge repeat the last row.
            j0, j1, j2 = top, min(top + 1, last), min(top + 2, last)
            k0, k1, k2 = left, min(left + 1, last), min(left + 2, last)
            a0, a1, a2, b0, b1, b2 = rows[j0], rows[j1], rows[j2], rows[k0], rows[k1], rows[k2]
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for i in range(len(weights)):
                w0, w1, w2 = a0[i] * weights[i], a1[i] * weights[i], a2[i] * weights[i]
                s00, s01, s02 = s00 + w0 * b0[i], s01 + w0 * b1[i], s02 + w0 * b2[i]
                s10, s11, s12 = s10 + w1 * b0[i], s11 + w1 * b1[i], s12 + w1 * b2[i]
                s20, s21, s22 = s20 + w2 * b0[i], s21 + w2 * b1[i], s22 + w2 * b2[i]
            out[j0, k0], out[j0, k1], out[j0, k2] = s00, s01, s02
            out[j1, k0], out[j1, k1], out[j1, k2] = s10, s11, s12
            out[j2, k0], out[j2, k1], out[j2, k2] = s20, s21, s22


@jit
def cholesky(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """The factor of a lower triangle, and whether the matrix curves nowhere downwards.

    A column that the earlier ones determine is left zero, and ``solve`` passes over it.
    """
    factor = np.zeros(matrix.shape)
    convex = True
    for j in range(len(matrix)):
        pivot = matrix[j, j] - dot(factor[j, :j], factor[j, :j])
        if not pivot > _ALIASED * abs(matrix[j, j]):
            convex = convex and pivot >= -1e-9 * max(abs(matrix[j, j]), 1e-3)
            continue
        factor[j, j] = math.sqrt(pivot)
        for k in range(j + 1, len(matrix)):
            factor[k, j] = (matrix[k, j] - dot(factor[k, :j], factor[j, :j])) / factor[j, j]
    return factor, convex


@jit
def solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The x for which ``factor @ factor.T @ x`` is ``right``."""
    size = len(factor)
    x = np.zeros(size)
    for j in range(size):
        if factor[j, j] > 0:
            x[j] = (right[j] - dot(factor[j, :j], x[:j])) / factor[j, j]
    for j in range(size - 1, -1, -1):
        if factor[j, j] > 0:
            x[j] /= factor[j, j]
            add_scaled(x[:j], -x[j], factor[j, :j])
    return x


@jit
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """``target[: len(source)] = source``, which numba takes seconds to compile as a slice."""
    for i in range(len(source)):
        target[i] = source[i]
