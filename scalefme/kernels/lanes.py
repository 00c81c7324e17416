"""Runs of numbers in vector registers, for numba kernels.

The solvers' rows are about ten numbers long. Compilers leave loops that short as scalar code, which
is several times slower. LLVM lowers these operations to whatever vectors the processor has.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import models, register_model

# numba's own annotation counts the typing context as an argument.
intrinsic: Any = extending.intrinsic

NARROW = 16
# What numba compiles for: this processor, unless it has been told otherwise.
_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else get_host_cpu_features()  # type: ignore[attr-defined]
HAS_WIDE_VECTORS = "+avx512f" in _FEATURES
HAS_BYTE_PRODUCTS = "+avx512vnni" in _FEATURES
HAS_WORD_PRODUCTS = "+avx2" in _FEATURES and not HAS_WIDE_VECTORS  # where they beat float32's
# Six runs of this size fill three quarters of the vector registers.
WIDE_BYTES = 256 if HAS_WIDE_VECTORS else 64
_INT, _BYTE = ir.IntType(32), ir.IntType(8)


class _Lanes(types.Type):
    def __init__(self, dtype: Any, width: int, overlaps: bool = False) -> None:
        self.dtype, self.width, self.overlaps = dtype, width, overlaps
        self.suffix = f"v{width}{dtype.name[0]}{dtype.bitwidth}"
        super().__init__(f"Lanes({self.suffix}, {overlaps})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def splat(builder: ir.IRBuilder, value: ir.Value, width: int) -> ir.Value:
    empty = ir.VectorType(value.type, width)(None)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, width)(None))


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def address_of(
    context: BaseContext, builder: ir.IRBuilder, matrix_type: types.Array, args: Sequence[ir.Value]
) -> tuple:
    """That of matrix[row, column], and the entries that its row has from there."""
    matrix, (row, column) = context.make_array(matrix_type)(context, builder, args[0]), args[1:3]
    length = builder.extract_value(matrix.shape, 1)
    address = builder.gep(matrix.data, [builder.add(builder.mul(row, length), column)])
    return address, builder.trunc(builder.sub(length, column), _INT)


def _access(
    context: BaseContext,
    builder: ir.IRBuilder,
    lanes: _Lanes,
    matrix_type: types.Array,
    args: Sequence[ir.Value],
    masked: Callable,
    in_halves: Callable,
) -> None:
    """Call `masked(address, mask)` or `in_halves(two addresses)` for matrix[row, column]."""
    assert matrix_type.layout == "C" and matrix_type.dtype == lanes.dtype
    address, count = address_of(context, builder, matrix_type, args)
    kind, half = context.get_value_type(lanes), _INT(lanes.width // 2)
    has_half = builder.icmp_signed(">=", count, half) if lanes.overlaps else cgutils.false_bit
    with builder.if_else(has_half) as (if_half, otherwise):
        with if_half:
            is_short = builder.icmp_signed("<", count, _INT(lanes.width))
            second = builder.gep(
                address, [builder.select(is_short, builder.sub(count, half), half)]
            )
            pointer = ir.VectorType(kind.element, lanes.width // 2).as_pointer()
            in_halves(builder.bitcast(address, pointer), builder.bitcast(second, pointer))
        with otherwise:
            left = splat(builder, count, lanes.width)
            mask = builder.icmp_signed("<", left.type(list(range(lanes.width))), left)
            masked(builder.bitcast(address, kind.as_pointer()), mask)


def pick(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, start: int, count: int
) -> ir.Value:
    """Of the two vectors' lanes, taken together."""
    return builder.shuffle_vector(
        first, second, ir.VectorType(_INT, count)(list(range(start, start + count)))
    )


def _generate_zeros(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return context.get_value_type(signature.return_type)(None)


@intrinsic
def narrow_zeros(_: object, like: types.Array) -> tuple:
    """NARROW lanes, of the type of the array `like`, for matrices that are equally wide.

    Without AVX-512 a masked store is slow. So a short row lies in two halves that overlap.
    """
    return _Lanes(like.dtype, NARROW, not HAS_WIDE_VECTORS)(like), _generate_zeros


@intrinsic
def wide_zeros(_: object, like: Any) -> tuple:
    """As many lanes as take WIDE_BYTES. Rows of int32 must hold a whole number of them."""
    width = 8 * WIDE_BYTES // like.dtype.bitwidth
    spares_mask = HAS_WORD_PRODUCTS and like.dtype == types.int32  # whose sums need its registers
    return _Lanes(like.dtype, width, spares_mask)(like), _generate_zeros


@intrinsic
def load(
    _: object, zero: _Lanes, matrix: types.Array, row: types.Number, column: types.Number
) -> tuple:
    """Lanes like `zero`, from matrix[row, column] to the row's end at most. They may be wider."""
    stored = _Lanes(matrix.dtype, zero.width, zero.overlaps)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        kind, name = context.get_value_type(stored), f"llvm.masked.load.{stored.suffix}.p0"
        result = cgutils.alloca_once(builder, kind)

        def masked(address: ir.Value, mask: ir.Value) -> None:
            builder.store(call(builder, name, kind, address, _INT(1), mask, kind(None)), result)

        def in_halves(*addresses: ir.Value) -> None:
            first, second = (builder.load(address, align=1) for address in addresses)
            builder.store(pick(builder, first, second, 0, zero.width), result)

        _access(context, builder, stored, matrix, args[1:], masked, in_halves)
        return builder.fpext(builder.load(result), args[0].type)  # nothing, if the types are equal

    return zero(zero, matrix, types.intp, types.intp), generate


@intrinsic
def store(
    _: object, matrix: types.Array, row: types.Number, column: types.Number, lanes: _Lanes
) -> tuple:
    """The inverse of `load`."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        name, values, half = f"llvm.masked.store.{lanes.suffix}.p0", args[3], lanes.width // 2

        def masked(address: ir.Value, mask: ir.Value) -> None:
            call(builder, name, ir.VoidType(), values, address, _INT(1), mask)

        def in_halves(*addresses: ir.Value) -> None:
            for start, address in zip((0, half), addresses, strict=True):
                builder.store(pick(builder, values, values, start, half), address, align=1)

        _access(context, builder, lanes, matrix, args, masked, in_halves)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp, lanes), generate


@intrinsic
def prefetch(_: object, matrix: types.Array, row: types.Number, column: types.Number) -> tuple:
    """Start to fetch matrix[row, column]. Any address is safe."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        address = builder.bitcast(address_of(context, builder, matrix, args)[0], _BYTE.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))
        return context.get_dummy_value()

    return types.none(matrix, types.intp, types.intp), generate


def _add_packed_products(
    builder: ir.IRBuilder, total: ir.Value, first: ir.Value, second: ir.Value
) -> ir.Value:
    parts, step = [], 16 if HAS_BYTE_PRODUCTS else 8
    for start in range(0, total.type.count, step):
        own, *factors = (pick(builder, v, v, start, step) for v in (total, first, second))
        if HAS_BYTE_PRODUCTS:
            parts.append(call(builder, "llvm.x86.avx512.vpdpbusd.512", own.type, own, *factors))
        else:
            words = (builder.bitcast(v, ir.VectorType(ir.IntType(16), 16)) for v in factors)
            parts.append(
                builder.add(own, call(builder, "llvm.x86.avx2.pmadd.wd", own.type, *words))
            )
    while len(parts) > 1:
        parts = [
            pick(builder, a, b, 0, 2 * a.type.count)
            for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


@intrinsic
def add(_: object, first: _Lanes, second: _Lanes) -> tuple:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return (builder.add if first.dtype == types.int32 else builder.fadd)(*args)

    return first(first, first), generate


@intrinsic
def add_multiple(_: object, total: _Lanes, lanes: _Lanes, factor: types.Number) -> tuple:
    """total + factor * lanes.

    The product of two int32 is the dot product of their parts. With HAS_BYTE_PRODUCTS those are
    four bytes, unsigned in `factor` and signed in `lanes`. With HAS_WORD_PRODUCTS, two int16.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        factors = splat(builder, args[2], total.width)
        if total.dtype == types.int32:
            return _add_packed_products(builder, args[0], factors, args[1])
        return call(
            builder, f"llvm.fmuladd.{total.suffix}", factors.type, args[1], factors, args[0]
        )

    return total(total, total, total.dtype), generate
