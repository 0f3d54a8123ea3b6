"""Certify what quicker methods propose, and let Newton mend any model that falls short."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from taut.arrays import EVERY, Floats
from taut.matrices.base import cut
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, Solutions
from taut.solvers.certificate import certify_many
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.spectral import RowSpectrum


class Proposer(Protocol):
    name: str

    def propose(self, alphas: Floats) -> Floats:
        """Models that are optimal, unless rounding has spoilt them. With too few, it gives up."""


class DirectPath:
    """Each of `makers` takes over where the one before it gives up, and at last the `mender`."""

    def __init__(
        self, makers: Sequence[Callable[[], Proposer]], mender: NewtonPath, penalty: ElasticNet
    ) -> None:
        self._makers, self._mender, self._penalty = list(makers), mender, penalty
        self._proposer: Proposer | None = None
        self.objective, self.name = mender.objective, mender.name
        self._restarted = False
        # The last lone model, if it was proposed to within rounding error.
        self._exact: Solutions | None = None

    def restart(self, alpha: float, w: Floats) -> None:
        self._mender.restart(alpha, w)
        self._restarted = alpha < np.inf

    def release(self, keep: float) -> None:
        self._mender.release(keep)
        if keep == 0:
            self._proposer = None

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        if self._exact and alphas.tolist() == self._exact.alphas.tolist():
            yield self._exact._replace(steps=np.zeros(1, np.intp))
            return
        # A batch is held several times over while it is certified.
        at_once = max(self._mender.memory / 80, 700_000)
        for span in cut(len(alphas), math.ceil(len(alphas) * self.objective.start.size / at_once)):
            left = alphas[span]
            while len(left) and self._makers and not self._restarted:
                proposer = self._proposer = self._proposer or self._makers[0]()
                W, self.name = proposer.propose(left), proposer.name
                if len(W):
                    yield from self._mended(self._certified(left[: len(W)], W, limits), limits)
                if len(left := left[len(W) :]):
                    self._makers, self._proposer = self._makers[1:], None
            if len(left):
                yield from self._mender.solve(left, limits)
            if not self._makers:
                self.name = self._mender.name

    def _certified(self, alphas: Floats, W: Floats, limits: Limits) -> Solutions:
        objective, steps = self.objective, np.ones(len(W), np.intp)
        will_do = np.full(len(W), limits.is_rough and getattr(self._proposer, "has_settled", False))
        if will_do[0] and not limits.needs_gap:
            unknown = np.full(len(W), np.nan)
            return Solutions(alphas, EVERY, W, unknown, unknown, unknown, will_do, steps)
        if isinstance(self._proposer, RowSpectrum) and (found := self._proposer.measured(alphas)):
            is_close = found[2] <= limits.tol / 100 * objective.null_value
            if is_close.all():
                return Solutions(alphas, EVERY, W, *found, is_close, steps)
        at, penalty = objective.evaluate(W), self._penalty.at(alphas)
        proof = certify_many(at, penalty, objective.scaling, objective.null_value, limits)
        will_do |= proof.shortfall <= 1
        batch = Solutions(alphas, EVERY, W, at.value, proof.objective, proof.gap, will_do, steps)
        self._exact = batch if len(W) == 1 and proof.noise[0] <= 1 else None
        return batch

    def _mended(self, batch: Solutions, limits: Limits) -> Iterator[Solutions]:
        if batch.converged.all():
            self._mender.restart(batch.alphas[-1], batch.w[-1].copy())
            yield batch
            return
        for i, alpha in enumerate(batch.alphas):
            if batch.objective[i] <= self.objective.null_value:
                self._mender.restart(alpha, batch.w[i])
            one = batch.at(slice(i, i + 1))
            yield from [one] if batch.converged[i] else self._mender.solve(one.alphas, limits)
