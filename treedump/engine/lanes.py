"""Arithmetic on several float64 at once, for kernels whose inner loops are too short to be vectorised.

`load` and `spread` give a value of `WIDTH` numbers that lives in registers. It can be added to, subtracted
from and multiplied by another, or by a float. LLVM maps this onto whatever vectors the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from treedump.schema import Floats

WIDTH = 8

_FLAT = types.float64[::1]
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def aligned(size: int) -> Floats:
    """Scratch space that starts on a cache line, so that no vector lies across two."""
    padded = np.empty(size + 8)
    return padded[-padded.ctypes.data // 8 % 8 :][:size]


class _Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of such a value."""


_LANES = _Lanes("lanes")
extending.register_model(_Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LANES(_FLAT.copy(readonly=True), types.intp), emit


def _store(_: Any, array: Any, start: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(_FLAT, types.intp, _LANES), emit


def _spread(_: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda context, builder, signature, given: _as_vector(builder, given[0])


load: Callable[[Floats, int], Floats] = extending.intrinsic(_load)
"""`array[start : start + WIDTH]`, of a flat array. Bounds are not checked."""
store: Callable[[Floats, int, Floats], None] = extending.intrinsic(_store)
"""`array[start : start + WIDTH] = value`."""
spread: Callable[[float], Floats] = extending.intrinsic(_spread)
"""One number in every lane."""


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # "contract" lets a product and a sum fuse into one instruction.
        vectors = [_as_vector(builder, argument) for argument in arguments]
        return getattr(builder, instruction)(*vectors, flags=["contract"])

    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    extending.type_callable(operation)(lambda _: lambda a, b: _LANES if (a, b) in operands else None)
    for pair in operands:
        extending.lower_builtin(operation, *pair)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
