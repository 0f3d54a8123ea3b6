"""From the user's arrays to objectives that solvers take, and from their answers back."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from taut import losses
from taut.arrays import Array2D, Booleans, Floats, Integers
from taut.errors import InputError
from taut.features.sources import Lazy
from taut.inputs.finite import require_finite_cells
from taut.inputs.matrix import mostly_zero
from taut.matrices import as_matrix
from taut.matrices.base import origin_of, typical_rows
from taut.matrices.sharded import Sharded
from taut.objectives.base import Objective
from taut.objectives.data import Data, Tally
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import ScalingRule
from taut.objectives.summary import Summary
from taut.settings import VANISHING, PerColumn, Settings
from taut.shards.values import drawn, even
from taut.solvers.base import Solutions
from taut.solvers.pilot import huber_thresholds

# Squares, and sums of them, must stay within double precision.
_SMALLEST, _LARGEST = 1e-120, 1e120


@dataclass(frozen=True)
class Derived:
    """What the engine must know of an X that taut made from a table or by an embedding.

    `relearn` makes X again from one fold's training rows; it is None if X would be the same.
    `stands_for` counts the columns of which X holds only the span.
    """

    own_scale: Booleans | bool
    relearn: Relearn | None
    stands_for: int | None = None


type Relearn = Callable[[Integers], tuple[Array2D, Derived]]


@dataclass(frozen=True)
class Problem:
    """`data.targets` are the user's less `target_origin`, as the matrix is less its own origin."""

    X: Array2D
    data: Data
    loss: losses.Loss
    rule: ScalingRule
    target_origin: Floats
    derived: Derived
    per_column: PerColumn
    # As the user gave them, less a squared loss's offset.
    given_targets: Floats
    given_weights: Floats | None
    # As in `as_dense`.
    eagerness: float

    @classmethod
    def of(
        cls,
        X: Array2D,
        targets: Floats,
        given_weights: Floats | None,
        settings: Settings,
        derived: Derived | None = None,
        offset: Floats | None = None,
    ) -> Problem:
        weights = even(X, 1 / X.shape[0])
        if given_weights is not None:
            weights = given_weights / given_weights.max()
            weights = weights / weights.sum()
        if not weights.all() and not isinstance(X, Lazy):
            require_finite_cells(X)
        loss = losses.named(settings.loss, len(targets))
        if settings.threshold is not None:
            loss = losses.Huber(np.full(len(targets), settings.threshold, np.float64))
        if offset is not None and loss.has_units:
            if settings.scoring in ("accuracy", "auc"):
                raise InputError(
                    f"With squared loss and an offset, scoring cannot be {settings.scoring!r}."
                )
            targets, offset = targets - offset, None
        if (size := np.abs(targets).max()) > _LARGEST or 0 < size < _SMALLEST:
            raise InputError(_out_of_range("y", size))
        eagerness = _eagerness(settings, loss, X.shape)
        matrix = as_matrix(X, weights, eagerness)
        standardized = settings.standardize
        if standardized == "auto":
            standardized = derived is not None or not mostly_zero(X, weights)
        derived = derived or Derived(False, None)
        literal = bool(settings.method and settings.method.step and not standardized)
        stretch, per_column = _stretched(settings)
        groups = per_column.groups
        if groups is not None and len(targets) == 1 and groups.max() + 1 == len(groups):
            # Groups of one are a lasso.
            per_column = replace(per_column, groups=None)
        rule = ScalingRule(
            matrix.origin, standardized, settings.fit_intercept, derived.own_scale, literal, stretch
        )
        if per_column.bounds is not None:
            per_column = replace(per_column, held=_held(per_column.bounds, rule))
        origin = np.zeros(len(targets))
        if loss.has_units and settings.fit_intercept and not literal:
            origin = origin_of(targets[:, typical_rows(weights, len(targets))].T)
        tally = Tally(matrix.runner.passes) if isinstance(matrix, Sharded) else Tally()
        data = Data(matrix, targets - origin[:, None], weights, tally, offset)
        return cls(
            X, data, loss, rule, origin, derived, per_column, targets, given_weights, eagerness
        )

    def as_learnt_from(self, rows: Integers) -> Problem:
        """The problem as a fold with these training rows would have encoded it."""
        if self.derived.relearn is None:
            return self
        X, derived = self.derived.relearn(rows)
        data = replace(self.data, matrix=as_matrix(X, self.data.weights, self.eagerness))
        rule = replace(self.rule, origin=data.matrix.origin, own_scale=derived.own_scale)
        return replace(self, X=X, data=data, rule=rule, derived=derived)

    def weighted(self, weights: Floats) -> Data:
        return replace(self.data, weights=weights)

    def summary(self, data: Data, keep_sparse: bool = False) -> Summary:
        summary = Summary.of(data, keep_sparse)
        self._check(*summary.moments(), data)
        return summary

    def row_objective(self, data: Data) -> RowObjective:
        mean, mean_square, _ = data.moments
        self._check(mean, mean_square, data)
        loss = self.loss
        if isinstance(loss, losses.Huber) and loss.thresholds is None:
            alike = replace(
                self.rule, standardized=True, own_scale=False, literal=False, stretch=None
            )
            thresholds = huber_thresholds(data, alike.learn(mean, mean_square))
            loss = replace(loss, thresholds=thresholds)
        return RowObjective(loss, data, self.rule.learn(mean, mean_square))

    def _check(self, mean: Floats, mean_square: Floats, data: Data) -> None:
        """A NaN or infinity reaches its column's moments, so X needs no scan of its own."""
        too_small = (mean_square < _SMALLEST**2) & (mean != 0)
        bad = ~(mean_square <= _LARGEST**2) | too_small
        if bad.any():
            if not isinstance(self.X, Lazy):
                require_finite_cells(self.X)
            column = int(bad.argmax())
            # A row without weight can overflow too.
            rows = drawn(data.weights + float(not too_small[column]), 1 << 20)
            values = data.matrix.read(rows, np.array([column]))
            raise InputError(_out_of_range(f"Column {column} of X", abs(values).max()))

    def in_user_units(self, objective: Objective, batch: Solutions) -> tuple[Floats, Floats]:
        """A batch's coefficients, on its own columns after the first, and intercepts."""
        raw = objective.scaling.on(batch.columns).raw(batch.w)
        coefs = raw[..., 1:]
        if (bounds := self.per_column.bounds) is not None:
            # Past rounding, only a constant column can be outside. The intercept makes up for it.
            own = np.append(bounds[:, :1], bounds, axis=1)[:, batch.columns][:, 1:]
            inside = np.clip(coefs, *own)
            raw[..., 0] -= (inside - coefs) @ objective.scaling.shift[batch.columns][1:]
            coefs = inside
        if self.loss.exclusive and (factors := self.per_column.factors) is not None:
            # Nothing else settles what a free column adds to every class alike.
            is_free = (factors == 0) & (bounds is None or np.isinf(bounds).all(axis=0))
            coefs = (
                coefs
                - coefs.mean(axis=-2, keepdims=True) * np.append(0, is_free)[batch.columns][1:]
            )
        if not self.rule.fit_intercept:
            return coefs, np.zeros(raw.shape[:-1])
        intercepts = raw[..., 0].copy()
        if np.count_nonzero(self.rule.origin):
            intercepts -= coefs @ np.append(0, self.rule.origin)[batch.columns][1:]
        if self.loss.exclusive:
            intercepts -= intercepts.mean(axis=-1, keepdims=True)
        return coefs, intercepts + self.target_origin


def _eagerness(settings: Settings, loss: losses.Loss, shape: tuple[int, ...]) -> float:
    """L1 and large problems load Numba anyway. Squared loss makes few passes, and searches many."""
    if any(settings.mixings) or min(shape) > 500:
        return 8.0
    return 0.125 if loss.quadratic else 4.0 if settings.needs_choosing else 1.0


def _stretched(settings: Settings) -> tuple[Floats | None, PerColumn]:
    """An infinite factor leaves its column out.

    Ridge with factors is plain ridge on columns shrunk by their roots, and has its closed forms.
    """
    given = settings.per_column
    if given.factors is None:
        return None, given
    factors = np.where(np.isinf(given.factors), 1.0, given.factors)
    stretch = np.isfinite(given.factors).astype(np.float64)
    if settings.is_ridge and not settings.method:
        stretch, factors = stretch / np.sqrt(factors + (factors == 0)), np.sign(factors)
    return stretch, replace(given, factors=None if (factors == 1).all() else factors)


def _held(bounds: Floats, rule: ScalingRule) -> Floats:
    """A constant column rests as near zero as its bounds allow. Standardised, it costs nothing."""
    nearest: Floats = np.clip(0, *bounds)
    if rule.standardized:
        nearest = np.where(rule.own_scale, nearest, VANISHING * np.sign(nearest))
    return nearest if rule.stretch is None else nearest / np.where(nearest, rule.stretch, 1)


def _out_of_range(name: str, size: float) -> str:
    return (
        f"{name} has values of size {size:.0e}, whose squares cannot be summed; sizes from "
        f"{_SMALLEST:.0e} to {_LARGEST:.0e} can. Rescale it."
    )
