"""Whole-row vector additions for the look-up kernel.

They are written in LLVM's portable vector types, which it lowers to SSE2, AVX2, AVX-512 or NEON.
Left to itself, numba keeps these sums in memory rather than in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from kinxr.kernels.jit import intrinsic

ROW_BYTES = 64
"""One row of a look-up table fills one cache line."""
GROUPS_PER_PASS = 16
"""How many rows are summed in registers before the running totals are touched."""

_INDEX = ir.IntType(64)


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.zeros(size + ROW_BYTES, dtype=np.uint8)
    start = -memory.ctypes.data % ROW_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


def _as_vectors(context: Any, builder: Any, array_type: Any, array: Any, lanes: int) -> Any:
    """The data of a contiguous array, as a pointer to vectors of ``lanes`` items."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(ir.IntType(array_type.dtype.bitwidth), lanes)
    return builder.bitcast(data, vector.as_pointer())


def _load(builder: Any, vectors: Any, index: Any) -> Any:
    return builder.load(builder.gep(vectors, [index]), align=ROW_BYTES)


@intrinsic
def add_rows(typing_context: Any, rows: Any, target: Any, left: Any, right: Any) -> Any:
    """``rows[target] = rows[left] + rows[right]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ROW_BYTES * 8 // rows.dtype.bitwidth
        table = _as_vectors(context, builder, rows, arguments[0], lanes)
        total = builder.add(*(_load(builder, table, index) for index in arguments[2:]))
        builder.store(total, builder.gep(table, [arguments[1]]), align=ROW_BYTES)
        return context.get_dummy_value()

    return types.void(rows, types.int64, types.int64, types.int64), generate


@intrinsic
def add_lookups(typing_context: Any, totals: Any, rows: Any, codes: Any, sample: Any) -> Any:
    """``totals[sample] += rows[codes[sample]].sum(axis=0)``, widening only the finished sum."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ROW_BYTES * 8 // rows.dtype.bitwidth
        running = _as_vectors(context, builder, totals, arguments[0], lanes)
        table = _as_vectors(context, builder, rows, arguments[1], lanes)
        code_data = context.make_array(codes)(context, builder, arguments[2]).data
        own_codes = builder.gep(code_data, [builder.mul(arguments[3], _INDEX(GROUPS_PER_PASS))])
        total = None
        for group in range(GROUPS_PER_PASS):
            code = builder.load(builder.gep(own_codes, [_INDEX(group)]))
            row = _load(builder, table, builder.zext(code, _INDEX))
            total = row if total is None else builder.add(total, row)
        before = _load(builder, running, arguments[3])
        after = builder.add(before, builder.sext(total, before.type))
        builder.store(after, builder.gep(running, [arguments[3]]), align=ROW_BYTES)
        return context.get_dummy_value()

    return types.void(totals, rows, codes, types.int64), generate
