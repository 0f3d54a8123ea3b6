"""Squared loss from sums of products: after one pass, nothing touches the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.arrays import Floats, Integers
from taut.matrices import products
from taut.matrices.base import EVERY, Selection
from taut.objectives.base import Evaluation
from taut.objectives.data import Data
from taut.objectives.rows import STEP_OVERHEAD
from taut.objectives.scaling import Scaling, ScalingRule


class Quadratic:
    """`sum(at_zero + slope . w + w' gram w / 2)` over the outputs. It is its own Hessian."""

    quadratic = True

    def __init__(self, gram: Floats, slope: Floats, at_zero: Floats, scaling: Scaling) -> None:
        self.gram, self.slope, self._at_zero, self.scaling = gram, slope, at_zero, scaling
        self.start = np.zeros_like(slope)
        self.start[:, 0] = -slope[:, 0]
        self.null_value = max(float((at_zero - slope[:, 0] ** 2 / 2).sum()), 0.0)

    @property
    def evaluation_cost(self) -> float:
        return 0.2 * self.gram.size + STEP_OVERHEAD

    def block_cost(self, coordinates: int) -> float:
        return 0.006 * coordinates**3

    def output(self, index: int) -> "Quadratic":
        one = slice(index, index + 1)
        return Quadratic(self.gram, self.slope[one], self._at_zero[one], self.scaling)

    def evaluate(self, w: Floats) -> Evaluation:
        gradient = self.slope + self.times(w)
        value = self._at_zero.sum() + np.einsum("...kp,...kp->...", self.slope + gradient, w) / 2
        value = np.maximum(value, 0)
        return Evaluation(w, value, gradient, value)

    @property
    def at_start(self) -> Evaluation:
        return self.evaluate(self.start)

    def hessian(self, at: Evaluation) -> "Quadratic":
        return self

    def times(self, direction: Floats) -> Floats:
        return (direction.reshape(-1, len(self.gram)) @ self.gram).reshape(direction.shape)

    def diagonal(self) -> Floats:
        return np.broadcast_to(self.gram.diagonal(), self.slope.shape)

    def block(self, coordinates: Integers, dtype: Any = np.float64) -> Floats:
        outputs, columns = np.divmod(coordinates, len(self.gram))
        return np.asarray(self.gram[np.ix_(columns, columns)] * (outputs[:, None] == outputs))


@dataclass(frozen=True)
class Summary:
    """Weighted sums of the products of `[1, X]` and `y`. Those of disjoint rows add."""

    gram: Floats
    cross: Floats
    squares: Floats

    @classmethod
    def of(cls, data: Data) -> "Summary":
        def sums(rows: Selection) -> tuple[Floats, ...]:
            piece, weights, y = (
                data.matrix.read(rows, EVERY),
                data.weights[rows],
                data.targets[:, rows],
            )
            inner = products.gram(piece, weights)
            both = np.vstack([weights, weights * y])
            return inner, both.sum(axis=1), both @ piece, (y * y) @ weights

        columns = data.matrix.shape[1]
        inner, totals, cross, squares = data.total_of_pieces(sums, columns)
        first = np.column_stack([totals, cross])
        gram = np.empty((columns + 1, columns + 1))
        gram[0], gram[:, 0], gram[1:, 1:] = first[0], first[0], inner
        return cls(gram, first[1:], squares)

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.gram + other.gram, self.cross + other.cross, self.squares + other.squares
        )

    @property
    def weight(self) -> float:
        return float(self.gram[0, 0])

    def moments(self) -> tuple[Floats, Floats]:
        return self.gram[0, 1:] / self.weight, self.gram.diagonal()[1:] / self.weight

    def objective(self, rule: ScalingRule) -> Quadratic:
        scaling = rule.learn(*self.moments())
        gram = scaling.scaled_gram(self.gram / self.weight, self.gram[0] / self.weight)
        slope = scaling.scaled_sums(self.cross / -self.weight)
        return Quadratic(gram, slope, self.squares / (2 * self.weight), scaling)

    def mean_loss(self, columns: Selection, raw: Floats) -> Floats:
        """Of each model in a stack of coefficients on some `columns` of `[1, X]`."""
        gram = self.gram if isinstance(columns, slice) else self.gram[np.ix_(columns, columns)]
        fitted = (raw.reshape(-1, len(gram)) @ gram).reshape(raw.shape)
        change = ((fitted - 2 * self.cross[:, columns]) * raw).sum(axis=(1, 2))
        return np.asarray(np.maximum(self.squares.sum() + change, 0) / (2 * self.weight))
