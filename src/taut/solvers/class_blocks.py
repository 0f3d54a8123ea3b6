"""A preconditioner for many classes, on a few hundred columns or on a large category's levels.

The whole Hessian is too large to factorise, but each class's own block is not, and that holds the
columns' correlations.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from taut import parallel
from taut.arrays import Floats
from taut.objectives.data import Data
from taut.objectives.rows import STEP_OVERHEAD, DataHessian, RowObjective
from taut.objectives.sums import Chosen
from taut.penalties import ElasticNet
from taut.shards.values import spaced_rows, summed

_MOST_COLUMNS = 2500
_ROWS_PER_COLUMN = 6
# What eliminating the levels costs, beside a product with the Hessian.
_PRODUCTS_PER_ARROW = 3

type Solve = Callable[[Floats], Floats]


class ClassBlocks:
    """`age` counts the products since they were made. New ones are bought as those add up."""

    def __init__(self) -> None:
        self.solve: Solve | None = None
        self.age = np.inf

    def refresh(self, objective: RowObjective, hessian: DataHessian, penalty: ElasticNet) -> None:
        outputs, width = objective.start.shape
        cost = outputs * (0.04 * width**3 + STEP_OVERHEAD) / objective.evaluation_cost
        if objective.data.matrix.is_mostly_levels:
            if self.age >= 4 * _PRODUCTS_PER_ARROW:
                self.solve, self.age = _by_levels(objective, hessian, penalty), 0
        elif width <= min(_MOST_COLUMNS, objective.data.count) and 4 * cost <= min(400, self.age):
            self.solve, self.age = _from_samples(objective, hessian, penalty), 0


def _by_levels(objective: RowObjective, hessian: DataHessian, penalty: ElasticNet) -> Solve:
    from taut.solvers.elimination import eliminating  # Dense fits need not load Numba.

    each = [eliminating(objective, own).ridge_solver(penalty.l2[0]) for own in hessian.own]
    return lambda residual: np.array(
        [solve(row) for solve, row in zip(each, residual, strict=True)]
    )


def _from_samples(objective: RowObjective, hessian: DataHessian, penalty: ElasticNet) -> Solve:
    """A block needs only the rows that are in doubt about its class."""
    spread = objective.scaling.spread
    chosen, data = objective.chosen(np.arange(len(spread))), objective.data

    def factor(curvatures: Floats) -> Floats:
        total = curvatures.sum()
        step = total / (_ROWS_PER_COLUMN * len(spread))
        (block,) = summed(_sampled_block, data.parts, curvatures, chosen, step)
        lift = 1e-4 * block.diagonal() + 1e-4 * total * spread**2 + (spread == 0)
        block.flat[:: len(block) + 1] += penalty.l2[0] + lift
        return np.asarray(lapack.dtrtri(np.linalg.cholesky(block).T)[0].T, np.float64)

    # Small blocks are mostly Python, which threads would only take turns at.
    each = map if data.is_sharded or len(spread) < 200 else parallel.each
    roots = np.array(list(each(factor, list(hessian.own))))
    return lambda residual: ((roots @ residual[..., None]).swapaxes(1, 2) @ roots)[:, 0]


def between_classes(precondition: Solve, l2: Floats) -> Solve:
    """Softmax is blind to what all classes share, so only the ridge term curves along that."""
    per_l2 = 1 / np.where(l2 > 0, l2, np.inf)

    def apart(residual: Floats) -> Floats:
        shared = residual.mean(axis=0)
        solved = precondition(residual - shared)
        solved += shared * per_l2 - solved.mean(axis=0)
        return solved

    return apart


def _sampled_block(data: Data, curvatures: Floats, chosen: Chosen, step: float) -> tuple[Floats]:
    """Rows are taken at about even steps of curvature, and stand for all that they step over."""
    total, spread = curvatures.sum(), chosen.scaling.spread
    count = max(round(total / step), 1) if step else 1
    rows, copies = np.unique(spaced_rows(curvatures, count), return_counts=True)
    block = np.zeros((len(spread), len(spread)))
    for some in np.array_split(np.arange(len(rows)), len(rows) // 1000 + 1):
        piece = chosen.written_out(data.matrix, rows[some])
        piece *= chosen.scaling.per_spread
        piece = np.multiply(piece, np.sqrt(copies[some, None]), dtype=np.float32)
        block += piece.T @ piece
    block *= np.outer(spread * (total / count), spread)
    return (block,)
