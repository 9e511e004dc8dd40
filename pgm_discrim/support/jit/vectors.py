"""Arithmetic on several numbers at a time, for kernels whose loops are too short for the compiler to vectorise.

``load`` gives a value that ``+`` and ``*`` work on, and that ``store`` writes back. Nothing checks bounds.

Each function here is a numba intrinsic. It is called with its arguments' types, and returns its signature and a
function that emits its LLVM code.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from pgm_discrim.support.jit.wide import WIDE

WIDTH = 4  # The floats in a narrow vector. Four fill a register of 256 bits.
_ALIGNMENT = 8  # Bytes. A vector may start at any float of an array.
_CACHE_LINE_BYTES = 64
_READ_DATA_SOON = (0, 3, 1)  # The options of llvm.prefetch: for reading, into the nearest cache, and data.


class _Vector(types.Type):  # type: ignore[misc]
    """numba's name for ``width`` floats in registers."""

    def __init__(self, width: int) -> None:
        super().__init__(f"pgm_discrim_vector_{width}")
        self.width = width


def _llvm_type(vector: _Vector) -> Any:
    return ir.VectorType(ir.DoubleType(), vector.width)


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _llvm_type(kind)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: _Vector) -> Any:
    """Emit a pointer to a vector. The first two arguments are an array or a pointer to floats, and a flat index."""
    floats = arguments[0]
    if isinstance(signature.args[0], types.Array):
        floats = context.make_array(signature.args[0])(context, builder, floats).data
    return builder.bitcast(builder.gep(floats, [arguments[1]]), _llvm_type(vector).as_pointer())


def _loader(vector: _Vector) -> Any:
    """The intrinsic that gives the floats of a contiguous array from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, vector), align=_ALIGNMENT)

    return intrinsic(lambda _, array, index: (vector(array, types.intp), emit))


def _repeater(vector: _Vector) -> Any:
    """The intrinsic that puts one float in every place."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = ir.Constant(_llvm_type(vector), None)
        for place in range(vector.width):
            result = builder.insert_element(result, arguments[0], ir.IntType(32)(place))
        return result

    return intrinsic(lambda _, number: (vector(types.float64), emit))


load = _loader(_Vector(WIDTH))
load_wide = _loader(_Vector(WIDE))
repeated = _repeater(_Vector(WIDTH))
repeated_wide = _repeater(_Vector(WIDE))


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a contiguous array, from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector), align=_ALIGNMENT)

    return types.void(array, types.intp, vector), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_wide(_: Any, floats: Any, index: Any) -> Any:
    """Ask for a wide vector to be brought into the processor's cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        byte_pointer = ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], function_type)
        first_byte = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), byte_pointer)
        for offset in range(0, _ALIGNMENT * WIDE, _CACHE_LINE_BYTES):
            builder.call(prefetch, [builder.gep(first_byte, [int32(offset)]), *map(int32, _READ_DATA_SOON)])

    return types.void(floats, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def larger(_: Any, left: Any, right: Any) -> Any:
    """In each place, the larger of the two numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, right), emit


@intrinsic  # type: ignore[untyped-decorator]
def least_positive(_: Any, least: Any, vector: Any) -> Any:
    """In each place, the vector's number if that is positive and under ``least``'s, and otherwise ``least``'s."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        least, vector = arguments
        zeros = ir.Constant(vector.type, None)
        is_positive = builder.fcmp_ordered(">", vector, zeros)
        is_less = builder.fcmp_ordered("<", vector, least)
        return builder.select(builder.and_(is_positive, is_less), vector, least)

    return least(least, vector), emit


@intrinsic  # type: ignore[untyped-decorator]
def count_ones(_: Any, bits: Any) -> Any:
    """The number of bits that are set in a word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


def _define(symbol: Any, instruction: str) -> None:
    """Make a Python operator on two vectors one LLVM instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), emit

    # numba requires these two signatures to be equal, annotations included.
    def on_vectors(left: Any, right: Any) -> Any:
        return apply(left, right)

    def implementation_for(left: Any, right: Any) -> Any:
        return on_vectors if isinstance(left, _Vector) and left == right else None

    overload(symbol)(implementation_for)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
