"""Tuples of vector registers, for kernels.

Left to itself, the compiler vectorises a sparse loop along its entries, with slow gathers, and ends
each dense loop a number at a time. Places count a contiguous array's items, and are not checked.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

# A cache that serves any machine is made with no features, and must not depend on this one's.
_CHOSEN = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN
BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# The doubles in a cache line, and where each of its registers starts.
LANES = 8
LINE = tuple(range(0, LANES, BYTES // 8))


class _Register(numba.types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * BYTES // dtype.bitwidth
        super().__init__(f"Register({self.count} x {dtype})")


@register_model(_Register)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Register) -> None:
        item = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.count))


def _like(array: Any, starts: Any) -> Any:
    return numba.types.UniTuple(_Register(array.dtype), len(starts))


def _addresses(context: Any, builder: Any, kinds: Any, values: Any, count: int) -> list[Any]:
    """Of `count` items each, from the arguments `array, starts, at`."""
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    vector = ir.VectorType(context.get_value_type(kinds[0].dtype), count).as_pointer()
    starts = cgutils.unpack_tuple(builder, values[1])
    return [builder.bitcast(builder.gep(data, [builder.add(s, values[2])]), vector) for s in starts]


def _zeros(context: Any, like: Any, starts: Any) -> Any:
    """A register of `like`'s type for each of `starts`."""
    kind = _like(like, starts)
    return kind(like, starts), lambda context, *_: context.get_constant_null(kind)


def _load(context: Any, array: Any, starts: Any, at: Any, like: Any) -> Any:
    """From `at` past each of `starts`, widened to `like`'s type."""
    kind = _like(like, starts)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = _addresses(context, builder, signature.args, arguments, kind.dtype.count)
        loaded = [builder.load(place, align=2) for place in places]
        if array.dtype != like.dtype:
            widen = builder.fpext if isinstance(array.dtype, numba.types.Float) else builder.sitofp
            loaded = [widen(one, context.get_value_type(kind.dtype)) for one in loaded]
        return context.make_tuple(builder, kind, loaded)

    return kind(array, starts, numba.intp, like), emit


def _add_to(context: Any, array: Any, starts: Any, at: Any, registers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        places = _addresses(context, builder, signature.args, arguments, registers.dtype.count)
        for place, one in zip(places, cgutils.unpack_tuple(builder, arguments[3]), strict=True):
            builder.store(builder.fadd(builder.load(place, align=4), one), place, align=4)

    return numba.void(array, starts, numba.intp, registers), emit


def _store(context: Any, array: Any, at: Any, register: Any) -> Any:
    """One register, rounded to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        vector = ir.VectorType(context.get_value_type(array.dtype), register.count)
        value = arguments[2]
        if array.dtype != register.dtype:
            value = builder.fptrunc(value, vector)
        place = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        builder.store(value, place, align=4)

    return numba.void(array, numba.intp, register), emit


def _plus(context: Any, totals: Any, multiple: Any, registers: Any) -> Any:
    """`totals + multiple * registers`, where `multiple` is a number or one register."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor, count = arguments[1], totals.dtype.count
        if not isinstance(multiple, _Register):
            blank = ir.Constant(context.get_value_type(totals.dtype), None)
            first = builder.insert_element(blank, factor, ir.IntType(32)(0))
            everywhere = ir.Constant(ir.VectorType(ir.IntType(32), count), None)
            factor = builder.shuffle_vector(first, blank, everywhere)
        pairs = zip(*(cgutils.unpack_tuple(builder, arguments[i]) for i in (0, 2)), strict=True)
        sums = [builder.fadd(total, builder.fmul(factor, one)) for total, one in pairs]
        return context.make_tuple(builder, totals, sums)

    return totals(totals, multiple, registers), emit


def _total(context: Any, register: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (left,), count = arguments, register.count
        while count := count // 2:
            halves = (list(range(start, start + count)) for start in (0, count))
            picks = [ir.Constant(ir.VectorType(ir.IntType(32), count), half) for half in halves]
            left = builder.fadd(*(builder.shuffle_vector(left, left, pick) for pick in picks))
        return builder.extract_element(left, ir.IntType(32)(0))

    return register.dtype(register), emit


def _count(context: Any, like: Any) -> Any:
    """Of `like`'s items in a register."""
    count = _Register(like.dtype).count
    return numba.intp(like), lambda context, *_: context.get_constant(numba.intp, count)


zeros: Callable[[Any, Any], Any] = intrinsic(_zeros)
load: Callable[[Any, Any, Any, Any], Any] = intrinsic(_load)
add_to: Callable[[Any, Any, Any, Any], None] = intrinsic(_add_to)
store: Callable[[Any, Any, Any], None] = intrinsic(_store)
plus: Callable[[Any, Any, Any], Any] = intrinsic(_plus)
total: Callable[[Any], float] = intrinsic(_total)
count: Callable[[Any], int] = intrinsic(_count)
