"""A preconditioner for each output, on correlated columns or on a large category's levels.

The whole Hessian is too large to factorise, but each class's own block is not, and that holds the
columns' correlations.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from taut import parallel
from taut.arrays import Floats
from taut.matrices.base import cut
from taut.objectives.data import Data
from taut.objectives.rows import STEP_OVERHEAD, DataHessian, RowObjective
from taut.objectives.sums import Chosen
from taut.penalties import ElasticNet
from taut.shards.values import per_row, summed
from taut.solvers.base import Solve
from taut.solvers.families import families_of, family_curvature
from taut.solvers.leading import COUNT, Leading

_MOST_COLUMNS = 2500
_ROWS_PER_COLUMN = 6
# What eliminating the levels costs, beside a product with the Hessian.
_PRODUCTS_PER_ARROW = 3
# A step takes about so many products with whole blocks, and leading ones are kept for so many.
_FEW_PRODUCTS, _LEADING_LIFE = 5, 12


class ClassBlocks:
    """`age` counts the products since they were made. New ones are bought as those add up.

    On many dense columns they cover only the `Leading` directions, until the products that this
    wastes would have paid for whole ones.
    """

    def __init__(self) -> None:
        self.solve: Solve | None = None
        self.age = 0
        # None once the blocks are whole.
        self._few: _LeadingBlocks | None = _LeadingBlocks()

    def refresh(
        self, objective: RowObjective, hessian: DataHessian, w: Floats, penalty: ElasticNet
    ) -> None:
        (outputs, width), data = objective.start.shape, objective.data
        if outputs > 1 and data.matrix.is_mostly_levels:
            if not self.solve or self.age >= 4 * _PRODUCTS_PER_ARROW:
                self.solve, self.age = _by_levels(objective, hessian, penalty), 0
            return
        is_null = objective.loss.exclusive and data.offset is None and not w[:, 1:].any()
        price = 4 * outputs * (0.04 * width**3 + STEP_OVERHEAD) / objective.evaluation_cost
        # One output's whole block is the Hessian, which `CholeskyStep` has.
        may_be_whole = outputs > 1 and width <= min(_MOST_COLUMNS, data.count) and price <= 400
        # Under Huber's loss few rows curve, and they need not follow the columns' directions.
        if (
            self._few
            and not (may_be_whole and objective.has_straights)
            and Leading.suits(objective)
        ):
            self._few.count(self.age)
            self.age = 0
            if not (may_be_whole and self._few.waste >= price):
                self.solve = self._few.refreshed(objective, hessian, penalty, is_null)
                return
        if may_be_whole and (self._few or price <= self.age):
            self.solve = _from_samples(objective, hessian, penalty, is_null)
            self.age, self._few = 0, None


class _LeadingBlocks:
    """`waste` counts the products that whole blocks would have saved since these began."""

    def __init__(self) -> None:
        self.waste = self._age = self._last_step = 0
        self._leading: Leading | None = None
        self._along: Solve | None = None

    def count(self, products: int) -> None:
        self._age, self._last_step = self._age + products, products
        if self._leading:
            self.waste += max(products - _FEW_PRODUCTS, 0)

    def refreshed(
        self, objective: RowObjective, hessian: DataHessian, penalty: ElasticNet, is_null: bool
    ) -> Solve | None:
        """None while the diagonal alone does well enough."""
        curvatures = hessian.own.sum(axis=1)
        # They cost about so many products, and a few more steps like the last are to come.
        price = 1.5 * COUNT / (2 * len(curvatures) - 1)
        if self._leading is None and self._age + 3 * self._last_step < price:
            return None
        self._leading = leading = self._leading or Leading(objective, penalty, curvatures)
        if self._along is None or self._age >= _LEADING_LIFE:
            few = DataHessian(leading.objective, hessian.per_row)
            along = leading.penalty.at(penalty.alpha)
            self._along, self._age = _from_samples(leading.objective, few, along, is_null), 0
        return leading.widened(self._along, curvatures, penalty)


def _by_levels(objective: RowObjective, hessian: DataHessian, penalty: ElasticNet) -> Solve:
    from taut.solvers.elimination import eliminating  # Dense fits need not load Numba.

    each = [eliminating(objective, own).ridge_solver(penalty.l2[0]) for own in hessian.own]
    return lambda residual: np.array(
        [solve(row) for solve, row in zip(each, residual, strict=True)]
    )


def _from_samples(
    objective: RowObjective, hessian: DataHessian, penalty: ElasticNet, are_alike: bool
) -> Solve:
    """A block needs only the rows that are in doubt about its class, or its family of classes.

    If the classes `are_alike`, their curvatures differ only by a factor.
    """
    spread, data = objective.scaling.spread, objective.data
    chosen, curvatures = objective.chosen(np.arange(len(spread))), list(hessian.own)
    families, row_sizes = families_of(objective, hessian), objective.row_sizes
    curvatures += [
        per_row(family_curvature, *hessian.per_row, hessian.own, family) for family in families
    ]
    # Raising a family by one costs this much penalty, about, once the classes' mean is taken off.
    ridges = np.append(np.ones(len(objective.start)), families.sum(axis=1) / 2)
    roots = np.empty((len(ridges), len(spread), len(spread)), np.float32)
    scales = np.empty(roots.shape[:2])

    def per_curvature(k: int, total: float) -> Floats:
        needs = curvatures[k] * row_sizes
        step = needs.sum() / (_ROWS_PER_COLUMN * len(spread))
        (block,) = summed(_sampled_block, data.parts, needs, row_sizes, chosen, step)
        return np.asarray(block / (total or 1.0))

    shared = per_curvature(0, curvatures[0].sum()) if are_alike else None
    exact = np.outer(hessian.own.sum(axis=1), spread**2) if are_alike else hessian.exact_diagonal()

    # Offsets can decide a class wholly, and leave its intercept with no curvature.
    least = 1e-12 * hessian.own.sum() * objective.loss.exclusive

    def factor(k: int) -> None:
        total = curvatures[k].sum()
        block = total * (per_curvature(k, total) if shared is None else shared)
        lift = 1e-4 * block.diagonal() + (1e-4 * total + least) * spread**2 + (spread == 0)
        if k < len(exact):
            # The sample may have missed the few rows of a rare column.
            lift += (exact[k] - block.diagonal()) * (exact[k] > 2 * block.diagonal())
        block.flat[:: len(block) + 1] += ridges[k] * penalty.l2[0] + lift
        scales[k] = block.diagonal() ** -0.5
        block *= scales[k] * scales[k, :, None]
        roots[k] = lapack.strtri(_in_single(np.linalg.cholesky(block)).T, overwrite_c=True)[0].T

    # Small blocks are mostly Python, which threads would only take turns at.
    each = map if data.is_sharded or len(spread) < 200 else parallel.each
    list(each(factor, range(len(ridges))))

    def solve(residual: Floats) -> Floats:
        right = np.vstack([residual, families @ residual]) * scales
        largest = np.abs(right).max() or 1.0
        right = _in_single(right / largest)[..., None]
        # Both products read a few roots while they are in the cache.
        for some in cut(len(roots), roots.size >> 18):
            right[some] = roots[some].mT @ (roots[some] @ right[some])
        own, together = np.split(right[..., 0] * scales * largest, [len(residual)])
        return np.asarray(own + families.T @ together)

    return solve


def _in_single(values: Floats) -> NDArray[np.float32]:
    """Of size one at most. Products with denormal numbers are slow, and add nothing."""
    return np.multiply(values, np.abs(values) > 1e-12, dtype=np.float32)


def between_classes(precondition: Solve, l2: Floats) -> Solve:
    """Softmax is blind to what all classes share, so only the ridge term curves along that."""
    per_l2 = 1 / np.where(l2 > 0, l2, np.inf)

    def apart(residual: Floats) -> Floats:
        shared = residual.mean(axis=0)
        solved = precondition(residual - shared)
        solved += shared * per_l2 - solved.mean(axis=0)
        return solved

    return apart


def _sampled_block(
    data: Data, needs: Floats, sizes: Floats, chosen: Chosen, step: float
) -> tuple[Floats]:
    """A row `needs` its curvature times its size. One that needs a whole `step` counts as itself.

    The others are taken at even steps, and stand for all that they step over.
    """
    spread = chosen.scaling.spread
    chances = np.minimum(needs / (step or 1.0), 1)
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    roots = np.sqrt(np.maximum(needs[rows] / (step or 1.0), 1) / sizes[rows])
    at_unit_spread = replace(chosen.scaling, scale=chosen.scaling.scale * chosen.scaling.per_spread)
    block = np.zeros((len(spread), len(spread)))
    for some in cut(len(rows), len(rows) // 1000 + 1):
        piece = chosen._replace(scaling=at_unit_spread).written_out(data.matrix, rows[some])
        piece = np.multiply(piece, roots[some, None], dtype=np.float32)
        block += piece.T @ piece
    block *= np.outer(spread * step, spread)
    return (block,)
