"""Short sorted lists in vector registers, for numba kernels.

A search offers each row about a hundred candidates. With branches, each would cost several wrong
guesses of the processor, and so far more than the product that gave its distance.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from scalefme.kernels.lanes import address_of, call, intrinsic, pick, splat

BLOCK = 64  # the values that `below` compares
_RUN, _LINE_BYTES = 8, 64


def _aligned(shape: tuple[int, int], filler: np.generic) -> np.ndarray:
    """A run that straddled two cache lines would be slow to read back just after it was written."""
    size = shape[0] * shape[1]
    spare = np.full(size + _LINE_BYTES, filler)
    return spare[-spare.ctypes.data % _LINE_BYTES // spare.itemsize :][:size].reshape(shape)


def empty_lists(count: int, length: int, dtype: np.dtype | type, filler: np.integer) -> tuple:
    """Values and ids for `insert`. Only the first `length` columns are meant."""
    shape = count, -(-length // _RUN) * _RUN
    return _aligned(shape, np.dtype(dtype).type(np.inf)), _aligned(shape, filler)


def _vector_at(builder: ir.IRBuilder, address: ir.Value, offset: ir.Value, width: int) -> ir.Value:
    kind = ir.VectorType(address.type.pointee, width)
    return builder.bitcast(builder.gep(address, [offset]), kind.as_pointer())


@intrinsic
def below(_: object, values: types.Array, start: types.Number, limits: types.Type) -> tuple:
    """A bit for each of BLOCK values from `start`: is it under its limit, or under the only one?"""
    is_each = isinstance(limits, types.Array)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        def block(at: int) -> ir.Value:
            data = context.make_array(signature.args[at])(context, builder, args[at]).data
            return builder.load(_vector_at(builder, data, args[1], BLOCK), align=1)

        bounds = block(2) if is_each else splat(builder, args[2], BLOCK)
        return builder.bitcast(builder.fcmp_ordered("<", block(0), bounds), ir.IntType(BLOCK))

    return types.uint64(values, types.intp, limits if is_each else values.dtype), generate


@intrinsic
def lowest_bit(_: object, bits: types.Integer) -> tuple:
    """Its place. At least one must be set."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@intrinsic
def insert(
    _: object, lists: types.Tuple, row: types.Number, value: types.Number, id: types.Number
) -> tuple:
    """Put `value` and `id` into that row of `empty_lists`, behind its equals. It is not NaN."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        arrays, zero = cgutils.unpack_tuple(builder, args[0]), args[1].type(0)
        starts, lengths = zip(
            *(
                address_of(context, builder, kind, (array, args[1], zero))
                for kind, array in zip(lists, arrays, strict=True)
            ),
            strict=True,
        )
        new = [splat(builder, arg, _RUN) for arg in args[2:]]
        earlier = [cgutils.alloca_once_value(builder, vector) for vector in new]
        length, bits = lengths[0], lists[0].dtype.bitwidth
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(_RUN)) as (at, _):
            runs = [_vector_at(builder, start, at, _RUN) for start in starts]
            held = [builder.load(run, align=1) for run in runs]
            shifted = [
                pick(builder, builder.load(before), own, _RUN - 1, _RUN)
                for before, own in zip(earlier, held, strict=True)
            ]
            moves, follows = (builder.fcmp_ordered("<", new[0], v[0]) for v in (held, shifted))
            value, id = (builder.select(follows, *pair) for pair in zip(shifted, new, strict=True))
            # LLVM would turn a selection into a masked store, which is slow on AMD's processors.
            least = call(builder, f"llvm.minnum.v{_RUN}f{bits}", value.type, value, held[0])
            least.fastmath.add("nnan")
            builder.store(least, runs[0], align=1)
            builder.store(builder.select(moves, id, held[1]), runs[1], align=1)
            for own, before in zip(held, earlier, strict=True):
                builder.store(own, before)
        return context.get_dummy_value()

    return types.none(lists, types.intp, lists[0].dtype, lists[1].dtype), generate
