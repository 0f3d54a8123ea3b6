"""How the innermost loops are compiled.

Numba checks only a kernel's own file for changes, so its name in the cache also stands for the
modules that the file imports.
"""

import logging
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NewType, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic
from numpy.typing import NDArray

# An address. Numba would take a tenth of a millisecond to type a function at each call.
Callback = NewType("Callback", int)

# Reassociation lets sums vectorise; unlike full fastmath, it keeps NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Kernels allocate nothing, so they need not count references to every row that they view.
    "_nrt": False,
}
# An address does not keep its code alive.
_callbacks: list[Any] = []
_uncached: set[Callable[..., Any]] = set()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, and cache on disk where some folder can be written."""
    return cast(Function, _cached(partial(numba.njit, **_OPTIONS), function))


@cache
def callback(function: Callable[[float, float, float], float]) -> Callback:
    """A function of three numbers that a kernel can `call`, and still be cached."""
    return _for_c(function, "float64(float64, float64, float64)")


def run_callback(function: Callable[..., None]) -> Callback:
    """The same for `call_on_run`, which passes a number and five arrays.

    Before them come the lengths of the third array and of the last.
    """
    return _for_c(function, f"void(intp, intp, float64{', CPointer(float64)' * 5})")


def _for_c(function: Callable[..., Any], signature: str) -> Callback:
    options = {name: _OPTIONS[name] for name in ("fastmath", "error_model")}
    _callbacks.append(_cached(partial(numba.cfunc, signature, **options), function))
    return Callback(_callbacks[-1].address)


def _cached(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Numba tries the install and the home folder, and in a container neither may be writable."""
    function.__qualname__ += _digest_of_imports(function.__module__)
    with suppress(RuntimeError):
        return compiler(cache=True)(function)
    if folder := _spare_folder():
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            with suppress(RuntimeError):
                return compiler(cache=True)(function)
        finally:
            numba.config.CACHE_DIR = usual
    _uncached.add(function)
    return compiler()(function)


@cache
def _digest_of_imports(module: str) -> str:
    names = {
        value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        for value in vars(sys.modules[module]).values()
    }
    ours: list[Any] = [sys.modules[name] for name in sorted(names) if name.startswith("taut.")]
    return f"_{zlib.crc32(b''.join(one.__loader__.get_data(one.__file__) for one in ours)):x}"


def _spare_folder() -> str | None:
    """Among the temporary files. A cache is code, so nobody else may be able to write to it."""
    if sys.platform == "win32":
        return None
    try:
        folder = Path(tempfile.gettempdir(), f"taut-compiled-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return None
    is_private = found.st_uid == os.getuid() and not found.st_mode & 0o077
    return str(folder) if is_private and stat.S_ISDIR(found.st_mode) else None


def plain(array: NDArray[Any]) -> NDArray[Any]:
    """Contiguous and writable. Numba compiles afresh for each layout, and a copy is cheaper."""
    return array if array.flags.carray else array.copy()


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A piece of a kernel, which is pasted into its callers so that it costs no call."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def specialised[Function: Callable[..., Any]](function: Function) -> Function:
    """The same, but compiled first for its arguments' types, so that a test for None is free."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of an array's item `index`, in memory order. No index is unsafe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, to keep in every level of cache, and as data.
        builder.call(call, [address, word(0), word(3), word(1)])

    return numba.void(array, numba.intp), emit


def _call(context: Any, address: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba.float64(numba.intp, *[numba.float64] * 3), emit


def _call_on_run(
    context: Any, address: Any, number: Any, a: Any, b: Any, c: Any, d: Any, e: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pairs = zip(signature.args[2:], arguments[2:], strict=True)
        arrays = [context.make_array(kind)(context, builder, value) for kind, value in pairs]
        passed = [arrays[2].nitems, arrays[4].nitems, arguments[1], *(one.data for one in arrays)]
        kind = ir.FunctionType(ir.VoidType(), [one.type for one in passed])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), passed)

    return numba.void(numba.intp, numba.float64, *[numba.float64[::1]] * 5), emit


call_on_run: Callable[..., None] = intrinsic(_call_on_run)
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
call: Callable[[Callback, float, float, float], float] = intrinsic(_call)


@cache
def _announce() -> None:
    outlook = "this happens only once"
    if _uncached:
        outlook = "to keep the result, set NUMBA_CACHE_DIR to a folder that can be written"
    logging.getLogger("taut").warning("taut: compiling for this machine; %s.", outlook)


class _Notice(event.Listener):  # type: ignore[misc]
    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("taut."):
            _announce()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Notice())
