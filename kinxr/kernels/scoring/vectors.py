"""Whole-row vector additions for the look-up kernel.

They are written in LLVM's portable vector types, which it lowers to SSE2, AVX2, AVX-512 or NEON.
Left to itself, numba keeps these sums in memory rather than in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from kinxr.kernels.jit import intrinsic

ROW_BYTES = 64
"""One row of a look-up table fills one cache line."""
ROW_WORDS = ROW_BYTES // 8
"""A code counts words of eight bytes, which an address can be scaled by at no cost."""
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


def _add(builder: Any, array_type: Any, left: Any, right: Any) -> Any:
    """Unsigned lanes stop at their highest value."""
    if array_type.dtype.signed:
        return builder.add(left, right)
    kind = left.type
    name = f"llvm.uadd.sat.v{kind.count}i{kind.element.width}"
    form = ir.FunctionType(kind, [kind, kind])
    return builder.call(cgutils.get_or_insert_function(builder.module, form, name), [left, right])


@intrinsic
def add_rows(
    typing_context: Any, rows: Any, target: Any, left: Any, others: Any, right: Any
) -> Any:
    """``rows[target] = rows[left] + others[right]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ROW_BYTES * 8 // rows.dtype.bitwidth
        table = _as_vectors(context, builder, rows, arguments[0], lanes)
        other = _load(
            builder, _as_vectors(context, builder, others, arguments[3], lanes), arguments[4]
        )
        total = _add(builder, rows, _load(builder, table, arguments[2]), other)
        builder.store(total, builder.gep(table, [arguments[1]]), align=ROW_BYTES)
        return context.get_dummy_value()

    return types.void(rows, types.int64, types.int64, others, types.int64), generate


@intrinsic
def add_lookups(typing_context: Any, totals: Any, rows: Any, codes: Any, sample: Any) -> Any:
    """``totals[sample] += rows[codes[sample] // ROW_WORDS].sum(0)``, widening only that sum."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ROW_BYTES * 8 // rows.dtype.bitwidth
        running = _as_vectors(context, builder, totals, arguments[0], lanes)
        table = _as_vectors(context, builder, rows, arguments[1], lanes)
        code_data = context.make_array(codes)(context, builder, arguments[2]).data
        own_codes = builder.gep(code_data, [builder.mul(arguments[3], _INDEX(GROUPS_PER_PASS))])
        total, words = None, builder.bitcast(table, _INDEX.as_pointer())
        for group in range(GROUPS_PER_PASS):
            code = builder.load(builder.gep(own_codes, [_INDEX(group)]))
            place = builder.gep(words, [builder.zext(code, _INDEX)])
            row = builder.load(builder.bitcast(place, table.type), align=ROW_BYTES)
            total = row if total is None else _add(builder, rows, total, row)
        before = _load(builder, running, arguments[3])
        widen = builder.sext if rows.dtype.signed else builder.zext
        after = _add(builder, totals, before, widen(total, before.type))
        builder.store(after, builder.gep(running, [arguments[3]]), align=ROW_BYTES)
        return context.get_dummy_value()

    return types.void(totals, rows, codes, types.int64), generate
