"""Running products of per-locus ratios over all pairs of two sets of samples.

A few targets against a strip of queries stay in registers for a *pass* of loci, which ends before
the product could leave its range. The powers of two are then moved to an integer. That is exact,
and loci are multiplied in order, so no result depends on where passes or blocks end.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from kinxr.kernels.jit import intrinsic, jit
from kinxr.kernels.scoring.vectors import ROW_BYTES, aligned_zeros

_TARGETS = 4
_INDEX = ir.IntType(64)


class PairProducts:
    """The product for every pair of a query and a target, laid out as in ``PairTotals``."""

    def __init__(self, n_queries: int, n_targets: int, dtype: type, triangle: bool) -> None:
        self.dtype: np.dtype = np.dtype(dtype)
        self.lanes = ROW_BYTES // self.dtype.itemsize
        self._triangle, self._n_targets = triangle, n_targets
        shape = (-(-n_queries // self.lanes), -(-n_targets // self.lanes) * self.lanes, self.lanes)
        self._mantissas = aligned_zeros(shape, self.dtype)
        self._mantissas += 1
        self._exponents = aligned_zeros(shape, np.dtype(f"i{self.dtype.itemsize}"))

    def multiply(
        self,
        queries: np.ndarray,
        targets: np.ndarray,
        starts: np.ndarray,
        constants: np.ndarray,
        floors: np.ndarray,
    ) -> None:
        """Take in some loci's (features, samples). No ratio is below its locus's floor."""
        rows = self._packed(queries)
        columns = rows if targets is queries else self._packed(targets)
        limit = np.finfo(self.dtype).maxexp - 4
        passes = _plan(rows[1], columns[1], starts, constants, floors, limit)
        _sweep(
            self._mantissas, self._exponents, rows[0], columns[0],
            starts, constants.astype(self.dtype), passes, self._triangle,
        )  # fmt: skip

    def _packed(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(strips, features, lanes) values, and the (2, features) least and greatest."""
        n_rows, n = features.shape
        padded = (
            np.pad(features, [(0, 0), (0, -n % self.lanes)], "edge") if n % self.lanes else features
        )
        packed = aligned_zeros((padded.shape[1] // self.lanes, n_rows, self.lanes), self.dtype)
        packed[:] = padded.reshape(n_rows, len(packed), self.lanes).swapaxes(0, 1)
        return packed, np.array([features.min(axis=1), features.max(axis=1)], dtype=float)

    def logs(self, strip: int) -> np.ndarray:
        """The (targets, lanes) logs of the products."""
        logs = np.log(2) * self._exponents[strip, : self._n_targets]
        with np.errstate(divide="ignore"):
            logs += np.log(self._mantissas[strip, : self._n_targets])
        return logs

    def ceiling(self, strip: int) -> float:
        """A log that no pair of a strip reaches."""
        powers = self._exponents[strip, : self._n_targets]
        if self._triangle:
            powers = powers[strip * self.lanes :].copy()
            powers[np.triu_indices(min(len(powers), self.lanes), m=self.lanes)] = -1
        return np.log(2) * (float(powers.max()) + 1)


@jit
def _plan(
    queries: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    constants: np.ndarray,
    floors: np.ndarray,
    limit: int,
) -> np.ndarray:
    """The first locus of each pass, whose loci all have the same number of features."""
    passes = np.empty(len(constants) + 1, dtype=np.int64)
    n_passes, width, rise, fall = 0, -1, 0.0, 0.0
    for locus in range(len(constants)):
        lowest = highest = constants[locus]
        for row in range(starts[locus], starts[locus + 1]):
            a, b, c, d = queries[0, row], queries[1, row], targets[0, row], targets[1, row]
            lowest += min(a * c, a * d, b * c, b * d)
            highest += max(a * c, b * d)
        up, down = np.log2(max(highest, 1.0)), -np.log2(min(max(lowest, floors[locus]), 1.0))
        rise, fall = rise + up, fall + down
        if starts[locus + 1] - starts[locus] != width or max(rise, fall) > limit:
            passes[n_passes] = locus
            n_passes, width, rise, fall = n_passes + 1, starts[locus + 1] - starts[locus], up, down
    passes[n_passes] = len(constants)
    return passes[: n_passes + 1]


class _Lanes:
    """Writes LLVM's portable vector code for rows of one floating-point type."""

    def __init__(self, builder: Any, bits: int) -> None:
        self.builder, self.count = builder, ROW_BYTES * 8 // bits
        self.floats = ir.VectorType(ir.FloatType() if bits == 32 else ir.DoubleType(), self.count)
        self.integers = ir.VectorType(ir.IntType(bits), self.count)
        self._format = np.finfo(f"f{bits // 8}")
        signature, name = ir.FunctionType(self.floats, [self.floats] * 3), f"v{self.count}f{bits}"
        self._fused = cgutils.get_or_insert_function(
            builder.module, signature, f"llvm.fmuladd.{name}"
        )

    def row(self, data: Any, offset: Any, kind: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(data, [offset]), kind.as_pointer())

    def spread(self, data: Any, offset: Any) -> Any:
        """One value in every lane."""
        builder, blank = self.builder, self.floats(ir.Undefined)
        first = builder.insert_element(blank, builder.load(builder.gep(data, [offset])), _INDEX(0))
        return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), self.count)(None))

    def add_product(self, cell: Any, left: Any, right: Any) -> None:
        total = self.builder.call(self._fused, [left, right, self.builder.load(cell)])
        self.builder.store(total, cell)

    def split(self, value: Any) -> tuple[Any, Any]:
        """A mantissa from 1 to 2, or 0 for 0, and its power of two."""
        builder, width, bias = self.builder, self._format.nmant, self._format.maxexp - 1
        bits = builder.bitcast(value, self.integers)
        power = builder.sub(builder.lshr(bits, self._all(width)), self._all(bias))
        mantissa = builder.bitcast(
            builder.sub(bits, builder.shl(power, self._all(width))), self.floats
        )
        is_positive = builder.fcmp_ordered(">", value, self.floats(None))
        return builder.select(is_positive, mantissa, self.floats(None)), power

    def _all(self, value: int) -> Any:
        return self.integers([int(value)] * self.count)


@intrinsic
def _multiply_pass(typing_context: Any, arrays: Any, offsets: Any, n_loci: Any, width: Any) -> Any:
    """Multiply ``_TARGETS`` rows of products by the ratios of loci with ``width`` features each.

    ``arrays`` are the mantissas, exponents, queries, targets and constants, read from ``offsets``.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _Lanes(builder, arrays[0].dtype.bitwidth)
        mantissas, exponents, queries, targets, constants = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
            for kind, array, offset in zip(
                arrays, *(cgutils.unpack_tuple(builder, own) for own in arguments[:2]), strict=True
            )
        )
        places = [_INDEX(target * lanes.count) for target in range(_TARGETS)]
        stored = [lanes.row(mantissas, place, lanes.floats) for place in places]
        products = [cgutils.alloca_once_value(builder, builder.load(row)) for row in stored]
        ratios = [cgutils.alloca_once(builder, lanes.floats) for _ in places]
        with cgutils.for_range(builder, arguments[2]) as locus:
            for ratio in ratios:
                builder.store(lanes.spread(constants, locus.index), ratio)
            with cgutils.for_range(builder, arguments[3]) as feature:
                row = builder.add(builder.mul(locus.index, arguments[3]), feature.index)
                offset = builder.mul(row, _INDEX(lanes.count))
                own = builder.load(lanes.row(queries, offset, lanes.floats))
                for target, ratio in enumerate(ratios):
                    other = lanes.spread(targets, builder.add(offset, _INDEX(target)))
                    lanes.add_product(ratio, own, other)
            for product, ratio in zip(products, ratios, strict=True):
                builder.store(builder.fmul(builder.load(product), builder.load(ratio)), product)
        for product, row, place in zip(products, stored, places, strict=True):
            mantissa, power = lanes.split(builder.load(product))
            powers = lanes.row(exponents, place, lanes.integers)
            builder.store(mantissa, row)
            builder.store(builder.add(builder.load(powers), power), powers)
        return context.get_dummy_value()

    return types.void(arrays, offsets, types.int64, types.int64), generate


@jit
def _sweep(
    mantissas: np.ndarray,
    exponents: np.ndarray,
    queries: np.ndarray,
    targets: np.ndarray,
    starts: np.ndarray,
    constants: np.ndarray,
    passes: np.ndarray,
    triangle: bool,
) -> None:
    (n_strips, n_targets, lanes), n_rows = mantissas.shape, queries.shape[1]
    arrays = (mantissas, exponents, queries, targets, constants)
    for strip in range(n_strips):
        for group in range(strip if triangle else 0, len(targets)):
            for current in range(len(passes) - 1):
                first, n_loci = passes[current], passes[current + 1] - passes[current]
                width = starts[first + 1] - starts[first]
                query_row = (strip * n_rows + starts[first]) * lanes
                target_row = (group * n_rows + starts[first]) * lanes
                for lane in range(0, lanes, _TARGETS):
                    cell = (strip * n_targets + group * lanes + lane) * lanes
                    offsets = (cell, cell, query_row, target_row + lane, first)
                    # A constant width lets the compiler keep every product in a register.
                    if width == 1:
                        _multiply_pass(arrays, offsets, n_loci, 1)
                    elif width == 2:
                        _multiply_pass(arrays, offsets, n_loci, 2)
                    else:
                        _multiply_pass(arrays, offsets, n_loci, width)
