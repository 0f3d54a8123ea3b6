"""How the innermost loops are compiled.

Numba checks only a kernel's own file for changes, so kernels that call each other share a file.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorise; unlike full fastmath, it keeps NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Kernels allocate nothing, so they need not count references to every row that they view.
    "_nrt": False,
}


def kernel(function: Function) -> Function:
    """Compile on first use, and cache on disk where some folder can be written."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**_OPTIONS)(function))


def callback(function: Callable[[float, float], float]) -> Any:
    """A function of two numbers that a kernel can take as an argument and still be cached."""
    try:
        return numba.cfunc("float64(float64, float64)", cache=True)(function)
    except RuntimeError:
        return numba.cfunc("float64(float64, float64)")(function)


def inlined(function: Function) -> Function:
    """A piece of a kernel, which is pasted into its callers so that it costs no call."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


@cache
def _announce() -> None:
    logging.getLogger("taut").warning("taut: compiling for this machine; this happens only once.")


class _Notice(event.Listener):  # type: ignore[misc]
    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("taut."):
            _announce()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Notice())
