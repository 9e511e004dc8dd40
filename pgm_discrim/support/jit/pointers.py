"""Arrays as bare pointers inside a kernel, which are indexed with no allowance for negative indices.

numba passes an array as seven words, and tests the sign of every index. In loops of a few steps over many small
arrays, that takes a large part of the time, and of the time to compile.
"""

from __future__ import annotations

import operator
from typing import Any

from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model


class _Items(types.CPointer):  # type: ignore[misc]
    """A pointer whose items may be records too. numba's own would copy a record, and not refer to it."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"items of {dtype}"


register_model(_Items)(models.PointerModel)


@lower_builtin(operator.getitem, _Items, types.Integer)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the code of ``items[index]``."""
    items, index = arguments
    return context.unpack_value(builder, signature.args[0].dtype, builder.gep(items, [index]))


@lower_builtin(operator.setitem, _Items, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Emit the code of ``items[index] = value``."""
    items, index, value = arguments
    context.pack_value(builder, signature.args[0].dtype, value, builder.gep(items, [index]))


@intrinsic  # type: ignore[untyped-decorator]
def as_pointers(_: Any, arrays: Any) -> Any:
    """In compiled code, turn a named tuple of contiguous arrays into one of pointers to their items."""
    result_type = types.NamedTuple([_Items(array_type.dtype) for array_type in arrays], arrays.instance_class)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values = [builder.extract_value(arguments[0], i) for i in range(len(arrays))]
        pointers = []
        for array_type, value in zip(arrays, values, strict=True):
            array = context.make_array(array_type)(context, builder, value)
            pointers.append(array.data)
        return context.make_tuple(builder, result_type, pointers)

    return result_type(arrays), emit
