"""The `elementary` functions in kernels: series with no branch or call, good to a bit or two.

The C library's take one number at a time, and would be most of a pass over narrow rows.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from taut.losses import elementary

# Reassociation would undo the splitting of numbers into a large part and a small one.
STRICT: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
# Any exponent times the first part is exact.
_LOG_2, _REST_OF_LOG_2 = 0.693145751953125, 1.4286068203094173e-06
# Adding this rounds a number to a whole one, and leaves that in the last bits.
_ROUNDER = 1.5 * 2.0**52
_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP = tuple(1 / math.factorial(power) for power in range(13, 1, -1))
_ATANH = tuple(2 / power for power in range(21, 1, -2))


@register_jitable(**STRICT)  # type: ignore[untyped-decorator]
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """In two interleaved halves, which do not wait for each other."""
    odd, even, square = coefficients[0], coefficients[1], x * x
    for i in range(2, len(coefficients), 2):
        odd, even = odd * square + coefficients[i], even * square + coefficients[i + 1]
    return odd * x + even


@register_jitable(**STRICT)  # type: ignore[untyped-decorator]
def _power_and_rest(x: float) -> tuple[Any, Any]:
    """`exp(x) = power * (1 + rest)`, for a power of two."""
    x = np.minimum(np.maximum(x, -709.0), 710.0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG_2 - (rounded - _ROUNDER) * _REST_OF_LOG_2
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return power, r + r * r * _polynomial(_EXP, r)


@overload(elementary.exp, jit_options=STRICT)  # type: ignore[untyped-decorator]
def _exp(x: Any) -> Any:
    def series(x: Any) -> Any:
        power, rest = _power_and_rest(x)
        return power * (1 + rest)

    return series


@overload(elementary.expm1, jit_options=STRICT)  # type: ignore[untyped-decorator]
def _expm1(x: Any) -> Any:
    def series(x: Any) -> Any:
        power, rest = _power_and_rest(x)
        return power * rest + (power - 1)

    return series


@overload(elementary.log, jit_options=STRICT)  # type: ignore[untyped-decorator]
def _log(x: Any) -> Any:
    def series(x: Any) -> Any:
        """For positive `x`, which is a power of two times a number near one."""
        is_denormal = x < 1e-300
        bits = np.float64(x * 2.0**60 if is_denormal else x).view(np.int64)
        shift = (bits - _ROOT_OF_HALF) >> 52
        near = np.int64(bits - (shift << 52)).view(np.float64)
        power, ratio = np.float64(np.int32(shift - 60 * is_denormal)), (near - 1) / (near + 1)
        rest = ratio * (2 + ratio * ratio * _polynomial(_ATANH, ratio * ratio))
        # The last term passes on a NaN.
        return power * _LOG_2 + (rest + power * _REST_OF_LOG_2) + (x - x)

    return series


@overload(elementary.log1p, jit_options=STRICT)  # type: ignore[untyped-decorator]
def _log1p(x: Any) -> Any:
    def series(x: Any) -> Any:
        whole = 1 + x
        return elementary.log(whole) + (x - (whole - 1)) / whole

    return series
