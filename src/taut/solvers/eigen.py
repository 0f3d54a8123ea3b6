"""Factorisations that spare memory, and leave Ctrl-C live."""

import ctypes
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack, lapack

from taut import parallel
from taut.arrays import Floats

# From this order on, NumPy's routine takes too much memory: four squares, where this takes two.
LEAN_ORDER = 1500
# BLAS's threads spin after their work, which slows ours by more than a smaller factor would gain.
_SHARED_ORDER = 1500


def upper_factor(system: Floats) -> Floats | None:
    """Cholesky's, or None if there is none. `system` may be overwritten."""
    # SciPy's copies less than NumPy's, but keeps other threads waiting.
    if len(system) < parallel.LARGE_ORDER:
        upper, failed = lapack.dpotrf(system.T, overwrite_a=True)
        return None if failed or not np.isfinite(upper.trace()) else upper
    try:
        if len(system) < _SHARED_ORDER:
            return np.asarray(np.linalg.cholesky(system.T).T, np.float64)
        return np.asarray(parallel.factorise(np.linalg.cholesky, system.T).T)
    except np.linalg.LinAlgError:
        return None


def eigen(square: Floats, lean_order: int, overwrite: bool = False) -> tuple[Floats, Floats]:
    """Of a symmetric matrix: ascending values, and vectors as columns.

    From `lean_order` on it spares memory, but is slow if many values are equal.
    """
    if len(square) < lean_order:
        return parallel.factorise(np.linalg.eigh, square)
    return parallel.factorise(_lean, square if overwrite else square.copy())


def _lean(square: Floats) -> tuple[Floats, Floats]:
    """LAPACK's dsyevr. SciPy's wrapper holds the interpreter throughout; ctypes does not."""
    from numba.extending import get_cython_function_address

    address = get_cython_function_address(cython_lapack.__name__, "dsyevr")
    order = len(square)
    values, vectors, real = np.empty(order), np.empty((order, order), order="F"), np.zeros(1)
    size, found, status, reals, whole = (
        np.array([n], np.intc) for n in (order, 0, 0, 100 * order, 10 * order)
    )
    options = [np.frombuffer(letter, np.uint8) for letter in (b"V", b"A", b"L")]
    arguments: list[Any] = [
        *(*options, size, np.ascontiguousarray(square), size, real, real, size, size, real),
        *(found, values, vectors, size, np.empty(2 * order, np.intc)),
        *(np.empty(100 * order), reals, np.empty(10 * order, np.intc), whole, status),
    ]
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address)
    routine(*(argument.ctypes.data for argument in arguments))
    if status[0]:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return values, vectors


def damped_factor(square: Floats, ridge: Floats, lift: Floats, least: float = 1e-14) -> Floats:
    """`upper_factor` with `ridge` on the diagonal, and as small a share of `lift` as will do."""
    for damping in (least, 1e-11, 1e-8, 1e-5, 1e-2, 10.0):
        system = square.copy()
        system.flat[:: len(system) + 1] += ridge + damping * lift
        if (upper := upper_factor(system)) is not None:
            return upper
    raise FloatingPointError("The Hessian is not finite.")
