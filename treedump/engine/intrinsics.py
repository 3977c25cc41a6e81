"""The compiled forms of the operations in `simd.py`. LLVM maps them onto the vectors that the machine has.

With NUMBA_BOUNDSCHECK=1 they check their bounds, as Numba's own indexing then does.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from treedump.engine.simd import BLOCK_LANES, COMPARED, MASK_BITS, WIDTH

index = np.uint64
each = range
everywhere = bool


class _Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of a vector."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"lanes({item})")


extending.register_model(_Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(
        manager, kind, ir.VectorType(manager[kind.item].get_value_type(), WIDTH)
    )
)


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any, width: int = WIDTH) -> Any:
    """A pointer to the vector `array[start : start + width]`."""
    flat = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for position in (start, builder.add(start, start.type(width - 1))):
            cgutils.do_boundscheck(context, builder, position, flat.nitems)
    vector = ir.VectorType(context.get_value_type(kind.dtype), width)
    return builder.bitcast(builder.gep(flat.data, [start]), vector.as_pointer())


def _as_vector(builder: Any, value: Any, width: int = WIDTH) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


@extending.intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature.args[0], *arguments), align=4)

    return _Lanes(array.dtype)(types.Array(array.dtype, 1, "C", readonly=True), types.intp), emit


@extending.intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature.args[0], *arguments[:2]), align=4)

    return types.void(array.dtype[::1], types.intp, _Lanes(array.dtype)), emit


@extending.intrinsic
def spread(_: Any, value: Any) -> Any:
    return _Lanes(value)(value), lambda context, builder, signature, given: _as_vector(builder, given[0])


@extending.register_jitable(_nrt=False, forceinline=True)
def lane_vectors(count: int) -> range:
    return range(0, count, WIDTH)


def _lanes_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    at = cgutils.unpack_tuple(builder, arguments[1])
    shape = [*cgutils.unpack_tuple(builder, array.shape)[:-1], cgutils.intp_t(BLOCK_LANES)]
    first = cgutils.get_item_pointer2(
        context, builder, array.data, shape, None, "C", at, boundscheck=context.enable_boundscheck
    )
    return builder.bitcast(first, context.get_value_type(_Lanes(types.float64)).as_pointer())


@extending.intrinsic
def load_lanes(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_lanes_address(context, builder, signature, arguments), align=8)

    block = types.Array(types.float64, len(at), "C")
    return _Lanes(types.float64)(block, types.UniTuple(types.intp, len(at))), emit


@extending.intrinsic
def store_lanes(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _lanes_address(context, builder, signature, arguments)
        builder.store(_as_vector(builder, arguments[2]), address, align=8)

    block = types.Array(types.float64, len(at), "C")
    return types.void(block, types.UniTuple(types.intp, len(at)), vector), emit


@extending.intrinsic
def zero_lanes(_: Any) -> Any:
    return _Lanes(types.float64)(), lambda *_: ir.VectorType(ir.DoubleType(), WIDTH)(None)


@extending.intrinsic
def above(_: Any, values: Any, cut: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.icmp_signed(">", arguments[0], _as_vector(builder, arguments[1]))
        return builder.bitcast(flags, ir.IntType(WIDTH))

    return types.uint8(values, values.item), emit


@extending.intrinsic
def same_bits(_: Any, number: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(like.dtype))

    return like.dtype(number, like), emit


@extending.intrinsic
def below(_: Any, items: Any, start: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limits = _as_vector(builder, arguments[2], COMPARED)
        address = _address(context, builder, items, arguments[0], arguments[1], COMPARED)
        flags = builder.icmp_signed("<", builder.load(address, align=4), limits)
        return builder.bitcast(flags, ir.IntType(COMPARED))

    return types.uint16(items, types.intp, items.dtype), emit


@extending.intrinsic(prefer_literal=True)
def look_up(_: Any, table: Any, size: Any, positions: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, count = ir.VectorType(ir.DoubleType(), WIDTH), size.literal_value
        whole = _address(context, builder, table, arguments[0], cgutils.intp_t(0), count or 1)
        narrow = _address(context, builder, positions, *arguments[2:])
        if count and "+avx512f" in context.codegen().magic_tuple()[2]:
            wide = builder.zext(builder.load(narrow, align=2), ir.VectorType(ir.IntType(64), WIDTH))
            return _permuted(builder, builder.bitcast(whole, kind.as_pointer()), count, wide)
        first, found = builder.bitcast(narrow, ir.IntType(16).as_pointer()), kind(ir.Undefined)
        for lane in map(cgutils.int32_t, range(WIDTH)):
            at = builder.zext(builder.load(builder.gep(first, [lane])), cgutils.intp_t)
            item = builder.bitcast(
                _address(context, builder, table, arguments[0], at, 1), kind.element.as_pointer()
            )
            found = builder.insert_element(found, builder.load(item), lane)
        return found

    return _Lanes(types.float64)(table, size, types.uint16[::1], types.intp), emit


def _permuted(builder: Any, table: Any, size: int, positions: Any) -> Any:
    """`look_up` with AVX-512, whose one instruction picks from 16 floats. Higher bits choose among those."""
    vectors = [builder.load(builder.gep(table, [cgutils.int32_t(at)]), align=8) for at in range(size // 8)]
    for vector in vectors:  # This lets LLVM read the table once, before a loop that writes to other arrays.
        vector.set_metadata("invariant.load", builder.module.add_metadata([]))
    kind = ir.FunctionType(vectors[0].type, [vectors[0].type, positions.type, vectors[0].type])
    pick = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.pd.512")
    found = [builder.call(pick, [vectors[at], positions, vectors[at + 1]]) for at in range(0, size // 8, 2)]
    while len(found) > 1:
        bit = positions.type(size // len(found))
        is_high = builder.icmp_unsigned("==", builder.and_(positions, bit), bit)
        found = [builder.select(is_high, found[at + 1], found[at]) for at in range(0, len(found), 2)]
    return found[0]


@extending.intrinsic
def add_where(_: Any, sums: Any, bits: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(arguments[1], ir.VectorType(ir.IntType(1), WIDTH))
        added = builder.fadd(arguments[0], _as_vector(builder, arguments[2]))
        return builder.select(flags, added, arguments[0])

    return sums(sums, types.uint8, sums.item), emit


@extending.intrinsic
def disjoint(_: Any, words: Any, start: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(arguments[2].type, MASK_BITS)
        address = _address(context, builder, words, arguments[0], arguments[1], MASK_BITS)
        shared = builder.and_(builder.load(address, align=4), _as_vector(builder, arguments[2], MASK_BITS))
        return builder.bitcast(builder.icmp_unsigned("==", shared, kind(None)), ir.IntType(MASK_BITS))

    return types.int64(words, types.intp, words.dtype), emit


@extending.intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, given: builder.ctpop(given[0])


@extending.intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@extending.intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(
            builder.gep(first, [arguments[1]]), cgutils.voidptr_t
        )  # It may lie outside.
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[read.type] * 3])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(fetch, [address, read, keep, data])

    return types.void(array, types.intp), emit


@extending.intrinsic
def select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    result = typing.unify_types(if_true, if_false)
    return result(types.boolean, result, result), lambda context, builder, _, given: builder.select(*given)


@extending.register_jitable(_nrt=False, forceinline=True)
def append_if(condition: bool, item: Any, items: Any, count: Any) -> Any:
    items[count] = item  # It is overwritten if it is not kept, which spares a branch.
    return count + index(condition)


@extending.intrinsic
def bare(_: Any, fields: Any) -> Any:
    is_array = [isinstance(kind, types.Array) for kind in fields]
    pairs = list(zip(fields, is_array, strict=True))
    assert all((kind.ndim, kind.layout) == (1, "C") for kind, flag in pairs if flag)
    result = types.BaseTuple.from_types(
        [types.CPointer(kind.dtype) if flag else kind for kind, flag in pairs]
    )

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data if flag else value
            for (kind, flag), value in zip(pairs, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        ]
        return context.make_tuple(builder, result, values)

    return result(fields), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str, item: Any, **options: Any) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(_as_vector(builder, one) for one in arguments), **options)

    lanes = _Lanes(item)
    operands = [(lanes, lanes), (lanes, item), (item, lanes)]
    extending.type_callable(operation)(lambda _: lambda a, b: lanes if (a, b) in operands else None)
    for pair in operands:
        extending.lower_builtin(operation, *pair)(emit)


for _operation, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    # "contract" lets a product and a sum fuse into one instruction.
    _define(_operation, _instruction, types.float64, flags=["contract"])
for _operation, _instruction in ((operator.and_, "and_"), (operator.or_, "or_"), (operator.xor, "xor")):
    _define(_operation, _instruction, types.uint64)
for _operation, _instruction in ((operator.lshift, "shl"), (operator.rshift, "lshr")):
    _define(_operation, _instruction, types.uint64)
