"""Fits with no penalty on a few columns: the model that a path starts from, and relaxed ones."""

from dataclasses import replace

import numpy as np

from taut.arrays import EVERY, Floats, Integers
from taut.errors import InputError
from taut.matrices import as_matrix
from taut.objectives.base import Evaluation, Objective
from taut.objectives.data import Tally
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.penalties import ElasticNet
from taut.solvers.base import Limits
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.unpenalised import Unpenalised, margin_range

# The share of the refit in each relaxed model.
RELAXATIONS = np.array([0.0, 0.25, 0.5, 0.75, 1.0])
_MOST_ENTRIES, _MEMORY = 3e7, 4e8
# Up to this many sparse columns are quicker written out.
_FEW_COLUMNS = 30
# Ridge terms, beside the loss's curvature: one that only settles dependent columns, and one that
# keeps classes that a few chosen columns separate from sending coefficients to infinity.
_TRACE, SEPARATION_GUARD = 1e-13, 1e-6


def restricted(objective: Objective, columns: Integers) -> Objective:
    """On ascending `columns`, the intercept first, with the others held at zero."""
    if isinstance(objective, Quadratic):
        return objective.on(columns)
    assert isinstance(objective, RowObjective)
    data, scaling = objective.data, objective.scaling.on(columns)
    if data.is_sharded:
        return objective.narrowed(columns)
    if data.matrix.is_sparse and len(columns) > _FEW_COLUMNS:
        piece = data.matrix.read(EVERY, objective.chosen(columns).places)
        if piece.nnz < 0.1 * np.prod(piece.shape):
            data = replace(data, matrix=as_matrix(piece, None), tally=Tally())
            return RowObjective(objective.loss, data, scaling, like=objective)
    if len(data.weights) * len(columns) > _MOST_ENTRIES:
        return objective.on(columns)
    # Kernels that are loaded already repay at any size.
    eagerness = np.inf if data.matrix.compiles_loss and len(columns) > 1 else 1.0
    piece = np.ascontiguousarray(objective.written_out(EVERY, columns)[:, 1:])
    matrix = as_matrix(piece, None, eagerness)
    own = Scaling(0 * scaling.shift, np.sign(scaling.scale), scaling.spread)
    data = replace(data, matrix=matrix, tally=Tally())
    return RowObjective(objective.loss, data, own, like=objective)


def refit(
    part: Objective, box: Floats | None, w: Floats, guard: float = _TRACE, l2: Floats | float = 0.0
) -> tuple[Floats, float]:
    """A `restricted` objective's optimum and loss, from `w`, with the ridge strengths `l2`."""
    factors = np.append(0, part.scaling.spread[1:] ** 2) * (guard * part.curvature) + l2
    solver = NewtonPath(part, ElasticNet(1.0, 0.0, factors, box), _MEMORY)
    solver.restart(1.0, w)
    (found,) = solver.solve(np.ones(1), Limits(0.0, 200))
    return found.w[0], float(found.loss[0])


def base_model(objective: Objective, penalty: ElasticNet) -> Evaluation:
    """The optimum at infinite alpha: penalised columns are as near zero as their bounds allow."""
    w = penalty.feasible(objective.start)
    if len(penalty.free) == 1 and not w[:, 1:].any():
        return objective.at_start
    w, columns = w.copy(), np.union1d(penalty.free, np.flatnonzero(w.any(axis=0)))
    box = penalty.box
    if box is not None:
        box = np.where(penalty.factors[columns] > 0, w[0, columns], box[:, columns])
    w[:, columns] = refit(restricted(objective, columns), box, w[:, columns])[0]
    return objective.evaluate(w)


class Relaxer:
    """Blends of a sparse model with the refit on its columns, which shrinks none of them."""

    def __init__(self, objective: Objective, penalty: ElasticNet, rows: int) -> None:
        self._objective, self._penalty, self._rows = objective, penalty, rows
        self._last: tuple[Integers, Floats] = np.empty(0, np.intp), objective.start

    def blends(self, columns: Integers, w: Floats) -> Floats:
        """One for each of `RELAXATIONS`, on the `columns` that `w` is on."""
        places = np.flatnonzero(w.any(axis=0) | (columns == 0))
        places = places[np.argsort(columns[places])]
        used, refitted = columns[places], w.copy()
        # With a column for each row, a refit would only interpolate.
        if len(used) < self._rows:
            if not np.array_equal(used, self._last[0]):
                objective, box = self._objective, self._penalty.on(used).box
                ridge = SEPARATION_GUARD if objective.may_diverge else _TRACE
                # Where classes nearly separate, the last refit is far closer than `w` is.
                start, (known, last) = w[:, places], self._last
                start[:, np.isin(used, known)] = last[:, np.flatnonzero(np.isin(known, used))]
                self._last = used, refit(restricted(objective, used), box, start, ridge)[0]
            refitted[:, places] = self._last[1]
        return np.asarray(w + RELAXATIONS[:, None, None] * (refitted - w))


def require_an_optimum(objective: Objective, penalty: ElasticNet, w: Floats) -> None:
    """Refuse columns that nothing holds back, if by themselves they lower the loss without end."""
    if not objective.may_diverge or len(penalty.free) == 1:
        return
    assert isinstance(objective, RowObjective)
    free, data = penalty.factors == 0, objective.data
    box = np.array([[-np.inf], [np.inf]]) if penalty.box is None else penalty.box
    part = restricted(objective, np.flatnonzero(free & np.isinf(box).all(axis=0)))
    assert isinstance(part, RowObjective)
    next(Unpenalised(part, _MEMORY).solve(np.zeros(1), Limits(1e-4, 200)))
    running = w * (free & np.isinf(np.where(w > 0, box[1], box[0])))
    least, most = margin_range(objective.loss, data, data.predictions(objective.raw(running)))
    if least >= 0 and most > 0.1:
        raise InputError(objective.loss.unbounded)
