"""The loop over SGD's epochs, for several models (lanes) that share them."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from taut.arrays import Floats, Integers
from taut.objectives.base import Evaluation
from taut.penalties import ElasticNet
from taut.solvers.first_order.readings import Reading, Run
from taut.solvers.newton import best_on_secants

# Row positions, or the `Pools` that stand for those of shards.
type Order = Any


class Stepper(Protocol):
    def epoch(self, order: Order, lanes: Integers) -> Floats:
        """Visit the rows in `order`, and return the models of these lanes."""

    def observe(self, lane: int, reading: Reading) -> None:
        """Learn how a lane's last model did."""


def orders(rows: Integers, shuffle: bool, seed: int | Sequence[int]) -> Iterator[Integers]:
    """Very many rows are shuffled in short runs, which memory delivers far faster."""
    random, run = np.random.default_rng(seed), min(len(rows) // 100_000 + 1, 16)
    while not shuffle:
        yield rows
    while True:
        first = int(random.integers(len(rows) % run + 1))
        last = first + len(rows) // run * run
        runs = rows[first:last].reshape(-1, run).take(random.permutation(len(rows) // run), axis=0)
        yield np.concatenate([rows[:first], runs.ravel(), rows[last:]])


def train(
    stepper: Stepper,
    order: Iterator[Order],
    read: Callable[[Floats, Integers], Sequence[Reading]],
    runs: Sequence[Run],
) -> None:
    while len(lanes := np.flatnonzero([not run.is_over for run in runs])):
        readings = read(stepper.epoch(next(order), lanes), lanes)
        for lane, reading in zip(lanes.tolist(), readings, strict=True):
            runs[lane].add(reading)
            stepper.observe(lane, reading)


class Anchor:
    """Variance reduction's state between epochs: the best model so far, with its full gradient.

    An epoch that did harm is undone, and the steps halved. The next starts from the best point in
    the span of the last few, which carries it along directions too flat for steps on single rows.
    """

    def __init__(self, penalty: ElasticNet, first: Reading) -> None:
        self._penalty, self._best = penalty, first
        self._past: deque[Evaluation] = deque(maxlen=min(max(2**22 // first.at.w.size, 2), 8))
        self.start, self.pace = first.at.w, 1.0

    @property
    def at(self) -> Evaluation:
        return self._best.at

    def observe(self, reading: Reading) -> None:
        if not reading.objective <= self._best.objective + 1e-14 * abs(self._best.objective):
            self.pace /= 2 if self.start is self.at.w else 1
            self.start = self.at.w
            self._past.clear()
            return
        self._past.append(self.at._replace(eta=None))
        self._best, self.pace = reading, min(1.1 * self.pace, 1.0)
        w, penalty = self.at.w, self._penalty
        slope = penalty.least_subgradient(w, self.at.gradient)
        best = best_on_secants(self.at, slope, self._past, penalty)[0]
        self.start = penalty.kept_on_side(best, w)
