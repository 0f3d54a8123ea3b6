"""A preconditioner for many classes on a few hundred dense columns.

The whole Hessian is too large to factorise, but each class's own block is not, and that holds the
columns' correlations. A block needs only the rows that are in doubt about its class.
"""

import numpy as np
from scipy.linalg import lapack

from taut import parallel
from taut.arrays import Floats
from taut.objectives.data import Data
from taut.objectives.rows import DataHessian, RowObjective
from taut.objectives.sums import Chosen
from taut.penalties import ElasticNet
from taut.shards.values import spaced_rows, summed

MOST_COLUMNS = 2500
_ROWS_PER_COLUMN = 6


class ClassBlocks:
    def __init__(self, objective: RowObjective, hessian: DataHessian, penalty: ElasticNet) -> None:
        self._is_exclusive, self._l2 = objective.loss.exclusive, penalty.l2[0]
        spread = objective.scaling.spread
        chosen, data = objective.chosen(np.arange(len(spread))), objective.data

        def factor(curvatures: Floats) -> Floats:
            total = curvatures.sum()
            step = total / (_ROWS_PER_COLUMN * len(spread))
            (block,) = summed(_sampled_block, data.parts, curvatures, chosen, step)
            lift = 1e-4 * block.diagonal() + 1e-4 * total * spread**2 + (spread == 0)
            block.flat[:: len(block) + 1] += self._l2 + lift
            return np.asarray(lapack.dtrtri(np.linalg.cholesky(block).T)[0].T, np.float64)

        # Small blocks are mostly Python, which threads would only take turns at.
        each = map if data.is_sharded or len(spread) < 200 else parallel.each
        self._roots = np.array(list(each(factor, list(hessian.own))))

    def __call__(self, residual: Floats) -> Floats:
        """Softmax is blind to what all classes share, so under ridge that stays as it is: zero."""
        apart = self._apart(residual)
        solved = ((self._roots @ apart[..., None]).swapaxes(1, 2) @ self._roots)[:, 0]
        return self._apart(solved) + (residual - apart) / np.where(self._l2 > 0, self._l2, np.inf)

    def _apart(self, w: Floats) -> Floats:
        return w - w.mean(axis=0) if self._is_exclusive else w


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
