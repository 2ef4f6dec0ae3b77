"""Vector registers for Numba kernels, whose compiler will not keep a tile of sums in them unasked.

`load` and `store` take a flat position in a C-contiguous array, and check no bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from fitline.core.arrays import Array

# Numba keys its cache by the features that it compiles for, which need not be this processor's.
# The width is baked into each kernel, so it must follow from those alone.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES.split(",") else 32
DOUBLES = REGISTER_BYTES // 8
WORDS = REGISTER_BYTES // 4


def aligned_zeros(count: int, dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line, so that no register's load straddles two."""
    buffer = np.zeros(count + 16, dtype)
    return buffer[-buffer.ctypes.data % 64 // buffer.itemsize :][:count]


class Vector(types.Type):  # type: ignore[misc]
    """One register full of numbers."""

    def __init__(self, element: Any) -> None:
        self.element, self.lanes = element, REGISTER_BYTES * 8 // element.bitwidth
        super().__init__(f"Vector({element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [position])


def _loading(array: Any, vector: Vector) -> Any:
    """The signature and the code of a load into this kind of register."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), vector.lanes).as_pointer()
        address = builder.bitcast(_address(context, builder, array, *args), stored)
        values = builder.load(address, align=1)
        if array.dtype == vector.element:
            return values
        return builder.fpext(values, context.get_value_type(vector))

    return vector(array, types.intp), emit


@intrinsic
def doubles_at(_: Any, address: Any) -> Any:
    """A pointer for `numba.carray`. The caller keeps the array at that address alive."""
    pointer = types.CPointer(types.float64)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.intp), emit


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The register's worth of values that starts at a position."""
    return _loading(array, Vector(array.dtype))


@intrinsic
def load_doubles(_: Any, array: Any, position: Any) -> Any:
    """A register of float64 from an array of either precision."""
    return _loading(array, Vector(types.float64))


@intrinsic
def spread(_: Any, array: Any, position: Any) -> Any:
    """The value at a position, in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, array, *args))
        empty = ir.Constant(ir.VectorType(value.type, vector.lanes), ir.Undefined)
        first = builder.insert_element(empty, value, ir.IntType(32)(0))
        mask = ir.VectorType(ir.IntType(32), vector.lanes)(None)
        return builder.shuffle_vector(first, empty, mask)

    return vector(array, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start fetching a cache line. The position may lie outside the array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        word = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(2), word(1)])  # to read, into L2, as data

    return types.void(array, types.intp), emit


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """Zeros of the array's element type."""
    vector = Vector(array.dtype)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, *args[:2])
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda _, builder, __, args: builder.fadd(*args)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda _, builder, __, args: builder.fsub(*args)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return a(a, b), lambda _, builder, __, args: builder.fmul(*args)


@intrinsic
def product_error(_: Any, a: Any, b: Any, product: Any) -> Any:
    """a * b - product, rounded only once."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _call_llvm(builder, "fma", a, [*args[:2], builder.fneg(args[2])])

    return a(a, b, product), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        sums, lanes = args[0], vector.lanes
        while lanes > 1:
            lanes //= 2
            mask = ir.VectorType(ir.IntType(32), lanes)
            halves = (
                builder.shuffle_vector(sums, sums, mask(list(range(i, i + lanes))))
                for i in (0, lanes)
            )
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.element(vector), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _call_llvm(builder, "fmuladd", a, args)

    return a(a, b, c), emit


@intrinsic
def add_pair_products(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Each int32 lane of a and b holds two int16. Add their two products to c's lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        word = ir.IntType(32)
        short, wide = (ir.VectorType(kind, 2 * a.lanes) for kind in (ir.IntType(16), word))
        products = builder.mul(*(builder.sext(builder.bitcast(v, short), wide) for v in args[:2]))
        even, odd = (
            builder.shuffle_vector(products, products, args[2].type(list(range(i, wide.count, 2))))
            for i in (0, 1)
        )
        return builder.add(builder.add(even, odd), args[2])

    return a(a, b, c), emit


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    """Of integers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.icmp_signed("<", *args), *args)

    return a(a, b), emit


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _call_llvm(builder, "fabs", a, args)

    return a(a), emit


@intrinsic
def not_above(_: Any, a: Any, b: Any) -> Any:
    """One bit for each lane, set where a <= b."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if a.element == types.float64 else builder.icmp_signed
        bits = builder.bitcast(compare("<=", *args), ir.IntType(a.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), emit


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    return mask(mask), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


def _call_llvm(builder: Any, function: str, vector: Vector, args: Any) -> Any:
    name = f"llvm.{function}.v{vector.lanes}f{vector.element.bitwidth}"
    signature = ir.FunctionType(args[0].type, [args[0].type] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)
