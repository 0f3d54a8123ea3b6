"""What a score needs of some rows, in a form that adds up over shards."""

from dataclasses import astuple, dataclass, replace
from operator import add

import numpy as np

from taut.arrays import Floats, Integers
from taut.losses import named
from taut.model import Model, predicted_codes


@dataclass(frozen=True)
class Codes:
    """Each row's place among the model's classes, which is negative for a label it never saw."""

    places: Integers

    def __len__(self) -> int:
        return len(self.places)


@dataclass(frozen=True)
class Hits:
    """The weight of all rows and of the `right` ones. `unknown` counts labels that are no class."""

    weight: float
    right: float
    unknown: int
    loss: float

    def __add__(self, other: Hits) -> Hits:
        return Hits(*map(add, astuple(self), astuple(other), strict=True))

    @property
    def accuracy(self) -> float:
        return self.right / self.weight


def hits_of(model: Model, y: Codes, eta: Floats, weights: Floats, with_loss: bool) -> Hits:
    codes = y.places
    unknown, loss = int(np.count_nonzero(codes < 0)), np.nan
    if with_loss and model.has_probabilities and not unknown:
        loss = -float((weights * model.log_probabilities(eta)[np.arange(len(codes)), codes]).sum())
    right = weights[predicted_codes(eta) == codes].sum()
    return Hits(float(weights.sum()), float(right), unknown, loss)


@dataclass(frozen=True)
class Errors:
    """For each target, the weighted norms of its `error` and of its `spread` about its mean.

    Norms do not overflow where sums of squares would. The mean is `origin + shift`, where the
    origin is one of the values, so that a target far from zero loses no digits.
    """

    rows: int
    weight: float
    origin: Floats
    shift: Floats
    spread: Floats
    error: Floats
    loss: float

    def __add__(self, other: Errors) -> Errors:
        rows, weight = self.rows + other.rows, self.weight + other.weight
        if not (self.weight and other.weight):
            return replace(self if self.weight else other, rows=rows)
        share = other.weight / weight
        apart = (other.origin - self.origin) + (other.shift - self.shift)
        between = apart * np.sqrt(self.weight * share)
        return Errors(
            rows,
            weight,
            self.origin,
            self.shift + share * apart,
            np.hypot(np.hypot(self.spread, other.spread), between),
            np.hypot(self.error, other.error),
            self.loss + other.loss,
        )

    @property
    def r2(self) -> float:
        """As scikit-learn has it: a constant target scores 1 if it is met, and otherwise 0."""
        if self.rows < 2:
            return np.nan
        with np.errstate(all="ignore"):
            each = np.where(self.spread > 0, 1 - (self.error / self.spread) ** 2, self.error == 0)
        return float(each.mean())


def errors_of(model: Model, y: Floats, eta: Floats, weights: Floats, with_loss: bool) -> Errors:
    """y is targets by rows."""
    predicted = model.predictions(eta).reshape(eta.shape).T
    weight, roots, origin, loss = (
        float(weights.sum()),
        np.sqrt(weights),
        y[:, weights.argmax()],
        0.0,
    )
    with np.errstate(all="ignore"):
        moved = y - origin[:, None]
        shift = (moved * (weights / weight)).sum(axis=1)
        spread, error = _norms((moved - shift[:, None]) * roots), _norms((y - predicted) * roots)
        if with_loss:
            loss = (named(model.parameters.loss).terms(y, eta.T).value * weights).sum()
    return Errors(len(eta), weight, origin.copy(), shift, spread, error, float(loss))


def _norms(values: Floats) -> Floats:
    largest = np.abs(values).max(axis=1)
    scaled = values / np.where(largest > 0, largest, 1)[:, None]
    return np.asarray(largest * np.sqrt(np.square(scaled).sum(axis=1)))
