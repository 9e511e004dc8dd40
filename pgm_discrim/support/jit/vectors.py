"""Arithmetic on four numbers at a time, for kernels whose loops are too short for the compiler to vectorise.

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

WIDTH = 4  # The floats in a vector. Four fill a register of 256 bits.
_ALIGNMENT = 8  # Bytes. A vector may start at any float of an array.
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    """numba's name for ``WIDTH`` floats in one register."""


_VECTOR = _Vector("pgm_discrim_vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to the vector that starts at a flat index. The first two arguments are the array and the index."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    first_float = builder.gep(array.data, [arguments[1]])
    return builder.bitcast(first_float, _LLVM_VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """The floats of a contiguous array from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=_ALIGNMENT)

    return _VECTOR(array, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a contiguous array, from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=_ALIGNMENT)

    return types.void(array, types.intp, _VECTOR), emit


@intrinsic  # type: ignore[untyped-decorator]
def repeated(_: Any, number: Any) -> Any:
    """One float in every place."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(_LLVM_VECTOR, None)
        for place in range(WIDTH):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(place))
        return vector

    return _VECTOR(types.float64), emit


@intrinsic  # type: ignore[untyped-decorator]
def least_positive(_: Any, least: Any, vector: Any) -> Any:
    """In each place, the vector's number if that is positive and under ``least``'s, and otherwise ``least``'s."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        least, vector = arguments
        zeros = ir.Constant(_LLVM_VECTOR, None)
        is_positive = builder.fcmp_ordered(">", vector, zeros)
        is_less = builder.fcmp_ordered("<", vector, least)
        return builder.select(builder.and_(is_positive, is_less), vector, least)

    return _VECTOR(_VECTOR, _VECTOR), emit


def _define(symbol: Any, instruction: str) -> None:
    """Make a Python operator on two vectors one LLVM instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _VECTOR(_VECTOR, _VECTOR), emit

    # numba requires these two signatures to be equal, annotations included.
    def on_vectors(left: Any, right: Any) -> Any:
        return apply(left, right)

    def implementation_for(left: Any, right: Any) -> Any:
        return on_vectors if left == right == _VECTOR else None

    overload(symbol)(implementation_for)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
