"""Vectors of floats inside compiled code, for sums that are both fast and in a fixed order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from kinxr.kernels.jit import intrinsic, jit

LANES = 4


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _Lanes()
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


@intrinsic
def zeros(typing_context: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR([0.0] * LANES)


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """``array[start : start + LANES]`` of a contiguous row of floats, in double precision."""
    if array.layout != "C" or not isinstance(array.dtype, types.Float):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        stored = ir.VectorType(context.get_value_type(array.dtype), LANES)
        place = builder.bitcast(builder.gep(data, [arguments[1]]), stored.as_pointer())
        return builder.fpext(builder.load(place, align=array.dtype.bitwidth // 8), _VECTOR)

    return _LANES(array, types.int64), generate


@intrinsic
def store(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    """``array[start : start + LANES] = vector``, for contiguous doubles."""
    if array.layout != "C" or array.dtype != types.float64:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())
        builder.store(arguments[2], place, align=8)
        return context.get_dummy_value()

    return types.void(array, types.int64, _LANES), generate


@intrinsic
def spread(typing_context: Any, value: Any) -> Any:
    """One value in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blank, index = _VECTOR(ir.Undefined), ir.IntType(32)
        first = builder.insert_element(blank, arguments[0], index(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(index, LANES)(None))

    return _LANES(types.float64), generate


@intrinsic
def add(typing_context: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, _, pair: builder.fadd(*pair)


@intrinsic
def multiply(typing_context: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, _, pair: builder.fmul(*pair)


@intrinsic
def subtract(typing_context: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, _, pair: builder.fsub(*pair)


@intrinsic
def divide(typing_context: Any, left: Any, right: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda context, builder, _, pair: builder.fdiv(*pair)


@intrinsic
def least(typing_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *pair), *pair)

    return _LANES(_LANES, _LANES), generate


@intrinsic
def fma(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend`` of vectors or of numbers, fused if the processor can."""
    kind, name = (_LANES, f"v{LANES}f64") if left == _LANES else (types.float64, "f64")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        form = ir.FunctionType(arguments[0].type, [arguments[0].type] * 3)
        function = cgutils.get_or_insert_function(builder.module, form, f"llvm.fmuladd.{name}")
        return builder.call(function, arguments)

    return kind(kind, kind, kind), generate


def _folding(operation: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = (
            builder.extract_element(arguments[0], ir.IntType(32)(n)) for n in range(LANES)
        )
        join = getattr(builder, operation)
        return join(join(a, c), join(b, d))

    return types.float64(_LANES), generate


@intrinsic
def fold(typing_context: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""
    return _folding("fadd")


@intrinsic
def fold_product(typing_context: Any, vector: Any) -> Any:
    """The product of a vector's lanes."""
    return _folding("fmul")


_SINGLES = 64


@intrinsic
def _add_single_products(typing_context: Any, left: Any, right: Any, end: Any) -> Any:
    """The sum of the products of two contiguous rows of float32, up to a multiple of 64."""
    if any(own.layout != "C" or own.dtype != types.float32 for own in (left, right)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, index = ir.VectorType(ir.FloatType(), _SINGLES), ir.IntType(32)
        rows = [
            builder.bitcast(context.make_array(own)(context, builder, row).data, kind.as_pointer())
            for own, row in zip((left, right), arguments, strict=False)
        ]
        sums = cgutils.alloca_once(builder, kind)
        builder.store(kind([0.0] * _SINGLES), sums)
        with cgutils.for_range(
            builder, builder.sdiv(arguments[2], arguments[2].type(_SINGLES))
        ) as loop:
            product = builder.fmul(
                *(builder.load(builder.gep(own, [loop.index]), align=4) for own in rows)
            )
            builder.store(builder.fadd(builder.load(sums), product), sums)
        total = builder.load(sums)
        while (half := total.type.count // 2) > 0:
            masks = (ir.VectorType(index, half)(list(range(at, at + half))) for at in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, mask) for mask in masks))
        return builder.extract_element(total, index(0))

    return types.float32(left, right, types.int64), generate


@jit
def single_dot(left: np.ndarray, right: np.ndarray) -> float:
    """In single precision, which is three times as fast and ample for a correlation."""
    total = np.float64(_add_single_products(left, right, len(left)))
    for at in range(len(left) // _SINGLES * _SINGLES, len(left)):
        total += left[at] * right[at]
    return total
