"""Gradient descent on any smooth function plus a penalty."""

from collections.abc import Callable, Iterator

import numpy as np

from taut import parallel
from taut.arrays import Floats
from taut.methods import GD
from taut.objectives.base import Evaluation
from taut.penalties import ElasticNet
from taut.solvers.first_order.readings import Reading, Run

type Evaluate = Callable[[Floats], Evaluation]


def name_of(method: GD) -> str:
    return "gradient descent" if method.step else "accelerated gradient descent"


def descend(
    evaluate: Evaluate,
    penalty: ElasticNet,
    at: Evaluation,
    method: GD,
    rates: Floats | float,
    read: Callable[[Evaluation], Reading],
    run: Run,
) -> Run:
    """From `at`. Without a step, `rates` are the coordinates' steps, up to a common factor."""
    if method.step:
        iterates = _fixed_steps(evaluate, penalty, at, method.step)
    else:
        iterates = _accelerated(evaluate, penalty, at, rates)
    while not run.is_over:
        parallel.stop_if_cancelled()
        reading = read(next(iterates))
        if method.gradient_tol is not None:
            slope = penalty.least_subgradient(reading.at.w, reading.at.gradient)
            reading = reading._replace(
                certified=float(np.linalg.norm(slope)) <= method.gradient_tol
            )
        run.add(reading)
    return run


def _fixed_steps(
    evaluate: Evaluate, penalty: ElasticNet, at: Evaluation, step: float
) -> Iterator[Evaluation]:
    while True:
        at = evaluate(penalty.stepped(at.w, at.gradient, step))
        yield at


def _accelerated(
    evaluate: Evaluate, penalty: ElasticNet, at: Evaluation, rates: Floats | float
) -> Iterator[Evaluation]:
    """Nesterov's momentum, dropped whenever it points uphill (O'Donoghue and Candes, 2015)."""
    length, speed, ahead = 1.0, 1.0, at
    while True:
        new, found = _line_search(evaluate, penalty, ahead, rates, 1.2 * length)
        move = new.w - at.w
        rise = new.value + penalty.value(new.w) - at.value - penalty.value(at.w)
        if ahead is not at and not rise <= _blur(at):
            # The length that suited the overshoot may be far too short back here.
            speed, ahead = 1.0, at
            continue
        length = found
        yield new
        if np.vdot(_per(ahead.w - new.w, rates), move) > 0:
            speed = 1.0
        faster = (1 + np.sqrt(1 + 4 * speed**2)) / 2
        ahead = evaluate(new.w + (speed - 1) / faster * move) if speed > 1 else new
        at, speed = new, faster
        if not np.isfinite(ahead.value):
            speed, ahead = 1.0, at


def _line_search(
    evaluate: Evaluate, penalty: ElasticNet, at: Evaluation, rates: Floats | float, length: float
) -> tuple[Evaluation, float]:
    """Shorten the step until the function curves no more than its length assumes."""
    for trial in range(200):
        new = evaluate(penalty.stepped(at.w, at.gradient, length * rates))
        move = new.w - at.w
        if not move.any():
            # A first trial that is lost in rounding was too short.
            return at, length / 1.2 if trial else min(4 * length, 1e100)
        allowed = float(np.vdot(_per(move, rates) / length, move))
        curved = 2 * float(new.value - at.value - np.vdot(at.gradient, move))
        if abs(curved) <= 100 * _blur(at):
            # Values have run out of digits, and gradients have not.
            curved = float(np.vdot(new.gradient - at.gradient, move))
        curved += float(np.vdot(penalty.l2 * move, move))
        if curved <= allowed < np.inf:
            return new, length * (4 if curved < allowed / 100 else 1)
        is_finite = np.isfinite(curved + allowed)
        length *= min(max(allowed / curved, 0.05), 0.6) if is_finite else 0.25
    return at, length


def _per(move: Floats, rates: Floats | float) -> Floats:
    return np.asarray(move / np.where(rates, rates, np.inf))


def _blur(at: Evaluation) -> float:
    return 1e-14 * abs(float(at.value))


def sharpest_curvature(times: Callable[[Floats], Floats], like: Floats, rounds: int = 20) -> float:
    """The largest eigenvalue of a Hessian, from below, by powers of a fixed random direction."""
    direction, size = np.random.default_rng(0).standard_normal(like.shape), 0.0
    for _ in range(rounds):
        direction = times(direction / (np.linalg.norm(direction) or 1.0))
        size = float(np.linalg.norm(direction))
    return size
