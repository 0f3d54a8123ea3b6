"""Eight numbers in one register, for kernels.

Left to itself, the compiler vectorises a sparse loop along its entries, with slow gathers.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

LANES = 8
_REGISTER = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(numba.types.Type):  # type: ignore[misc]
    """The type of the register."""


_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _REGISTER))


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _REGISTER.as_pointer()), [row])


def _zeros(context: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_REGISTER, [0.0] * LANES)


def _load(context: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous array with `LANES` columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=8)

    return _LANES(array, numba.uintp), emit


def _store(context: Any, array: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=8)

    return numba.void(array, numba.uintp, _LANES), emit


def _plus(context: Any, total: Any, multiple: Any, lanes: Any) -> Any:
    """`total + multiple * lanes`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, multiple, lanes = arguments
        copies = ir.Constant(_REGISTER, None)
        for lane in range(LANES):
            copies = builder.insert_element(copies, multiple, ir.IntType(32)(lane))
        return builder.fadd(total, builder.fmul(copies, lanes))

    return _LANES(_LANES, numba.float64, _LANES), emit


zeros: Callable[[], Any] = intrinsic(_zeros)
load: Callable[[Any, Any], Any] = intrinsic(_load)
store: Callable[[Any, Any, Any], None] = intrinsic(_store)
plus: Callable[[Any, float, Any], Any] = intrinsic(_plus)
