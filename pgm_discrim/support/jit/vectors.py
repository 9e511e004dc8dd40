"""Arithmetic on four numbers at a time, for kernels whose loops are too short for the compiler to vectorise.

``load`` gives a value that ``+`` and ``*`` work on, and that ``store`` writes back. Nothing checks bounds.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 4
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    """numba's name for ``WIDTH`` floats in one register."""


_VECTOR = _Vector("pgm_discrim_vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _LLVM_VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, index: Any) -> Any:
    """The floats of a contiguous array from a flat index on."""
    return _VECTOR(array, types.intp), lambda *given: given[1].load(_address(*given), align=8)


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The inverse of ``load``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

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
        positive = builder.fcmp_ordered(">", vector, ir.Constant(_LLVM_VECTOR, None))
        return builder.select(builder.and_(positive, builder.fcmp_ordered("<", vector, least)), vector, least)

    return _VECTOR(_VECTOR, _VECTOR), emit


def _define(symbol: Any, instruction: str) -> None:
    """Make a Python operator on two vectors one LLVM instruction."""

    @intrinsic  # type: ignore[untyped-decorator]
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _VECTOR(_VECTOR, _VECTOR), lambda _, builder, __, arguments: getattr(builder, instruction)(*arguments)

    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _VECTOR else None)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
