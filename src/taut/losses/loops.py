"""A loss's `entry`, compiled for kernels to call: on one row, or on a run of them."""

import hashlib
import marshal
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from taut.arrays import Floats
from taut.compiled import Callback, call_on_run, callback, kernel, plain, run_callback
from taut.losses import series
from taut.losses.base import Loss


class Run(NamedTuple):
    """Rows of one output. `loop` makes each one's multiple, `weight * slope`, from its eta."""

    loop: Callback
    parameter: float
    y: Floats
    weights: Floats

    @classmethod
    def of(cls, loss: Loss, y: Floats, weights: Floats) -> Run:
        return cls(_loop(loss.entry), float(loss.parameters(1)[0]), plain(y), plain(weights))


def slope_of(loss: Loss) -> Callback:
    """The gradient, from y, eta and the parameter."""
    return _slope(loss.entry)


def weighted_terms(run: Run, eta: Floats) -> tuple[Floats, Floats]:
    """For each model, the weighted sums of the losses and of `pearson`; and the multiples."""
    flat = plain(eta).reshape(-1, len(run.y))
    totals, multiples = np.zeros((len(flat), 2)), np.empty(flat.shape)
    _each_model(run, flat, multiples, totals)
    return totals, multiples.reshape(eta.shape)


@kernel
def _each_model(run: Run, eta: Floats, multiples: Floats, totals: Floats) -> None:
    for k in range(len(eta)):
        call_on_run(run.loop, run.parameter, run.y, run.weights, eta[k], multiples[k], totals[k])


@cache
def _registered(entry: Callable[..., Any]) -> str:
    """A name that changes with its code."""
    register_jitable(**series.STRICT)(entry)
    code = entry.__code__
    written = marshal.dumps((code.co_code, code.co_consts, code.co_names), 2)
    return f"{entry.__qualname__}_{hashlib.sha256(written).hexdigest()[:12]}"


def _named(closure: Callable[..., Any], entry: Callable[..., Any]) -> Callable[..., Any]:
    """Closures of one name share their cache files, which two first runs at once could mix up."""
    closure.__qualname__ = f"{_registered(entry)}.{closure.__name__}"
    return closure


@cache
def _slope(entry: Callable[..., Any]) -> Callback:
    def slope(y: float, eta: float, parameter: float) -> float:
        return float(entry(y, eta, parameter)[1])

    return callback(_named(slope, entry))


@cache
def _loop(entry: Callable[..., Any]) -> Callback:
    def loop(
        count: int,
        wanted: int,
        parameter: float,
        y: Any,
        weights: Any,
        eta: Any,
        out: Any,
        sums: Any,
    ) -> None:
        if not wanted:
            for i in range(count):
                out[i] = weights[i] * entry(y[i], eta[i], parameter)[1]
            return
        values = pearsons = 0.0
        for i in range(count):
            value, slope, pearson = entry(y[i], eta[i], parameter)
            out[i] = weights[i] * slope
            values, pearsons = values + weights[i] * value, pearsons + weights[i] * pearson
        sums[0] += values
        sums[1] += pearsons

    return run_callback(_named(loop, entry))
