"""Standard errors of an unpenalised fit.

With `H` the mean Hessian and `M` the mean outer product of the rows' gradients, the covariance is
`dispersion * inv(H) / n`, or the sandwich `inv(H) M inv(H) / n`. Both are kept as products with a
root of `inv(H)`, which has half its range of sizes.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.linalg import block_diag, helmert, lapack

from taut.arrays import Floats, Integers
from taut.choosing import Choice
from taut.evidence import total_weight
from taut.finishing import Final
from taut.losses import probabilities
from taut.objectives.data import Data
from taut.objectives.rows import RowObjective
from taut.objectives.sums import Chosen
from taut.problem import Problem
from taut.records import MOST_FOR_LEAST_SQUARES, Errors, Posterior
from taut.settings import Settings
from taut.shards.values import per_row, summed
from taut.solvers.unpenalised import Unpenalised
from taut.solvers.user_rows import UserRows

# From stacked coefficients to those of the user's own terms, and what they add to the intercept.
type Shown = Callable[[Floats], tuple[Floats, Floats]]

MOST_COEFFICIENTS = 2000
# A fit is about one exact Gram pass, and the sandwich another. Up to this many multiplications,
# that is some hundredths of a second.
ROBUST_WORK = 2e9
# Up to this condition number a Gram matrix leaves six digits; up to these entries, QR is free.
_USABLE, _SMALL_ENTRIES = 1e10, 1 << 15
_SINGULAR = "the data do not determine every coefficient"


class _SingularError(Exception):
    """A Hessian has no inverse."""


class _Design:
    """Weighted Gram matrices of the live scaled columns times `basis`.

    If `orthogonal`, the basis comes from a QR factorisation of the rows, so that the columns'
    condition number is never squared.
    """

    def __init__(self, problem: Problem, objective: RowObjective, orthogonal: bool) -> None:
        self.objective, self.live = objective, objective.scaling.live()
        self._problem, self._orthogonal = problem, orthogonal
        self.basis = np.diag(objective.scaling.per_spread[self.live])
        if orthogonal:
            upper: Any = np.empty((0, len(self.live)))
            for rows in self.blocks():
                upper = np.linalg.qr(np.vstack([upper, self.read(rows)]), mode="r")
            if not lapack.dtrcon(upper)[0] > 1e-15:
                raise _SingularError
            self.basis = self.basis @ lapack.dtrtri(upper)[0]

    @cached_property
    def _rows(self) -> UserRows:
        return UserRows(self._problem, self.objective.scaling)

    def blocks(self) -> list[Integers]:
        return self._rows.blocks(max((1 << 19) // self.objective.start.size, 2 * len(self.live)))

    def read(self, rows: Integers) -> Floats:
        """Times the roots of the rows' weights."""
        return self._rows.written_out(rows, self.live) @ self.basis

    def gram(self, factors: Floats) -> Floats:
        """With each row's weight times its factor."""
        if self._orthogonal:
            pieces = (self.read(rows) * np.sqrt(factors[rows, None]) for rows in self.blocks())
            return np.asarray(sum(piece.T @ piece for piece in pieces))
        weights, columns = self.objective.data.weights, np.union1d(0, self.live)
        shares = per_row(_where_weighted, weights, weights * factors)
        first = len(columns) - len(self.live)
        return self.rescaled(self.objective.gram(shares, columns, 0, np.float64)[first:, first:])

    def rescaled(self, gram: Floats) -> Floats:
        return gram * np.outer(self.basis.diagonal(), self.basis.diagonal())


def standard_errors(
    problem: Problem, settings: Settings, choice: Choice, final: Final, shown: Shown | None
) -> tuple[Errors | None, Posterior | None]:
    """And for least squares, what the deviation of a prediction needs."""
    if settings.alpha != 0:
        return None, None
    if reason := _obstacle(problem, settings, choice, final):
        return Errors(reason=reason), None
    solver = choice.solver
    assert isinstance(solver, Unpenalised)
    entries = problem.data.count * solver.objective.start.shape[1]
    orthogonal = entries <= _SMALL_ENTRIES or solver.condition > _USABLE
    orthogonal &= not problem.data.is_sharded
    try:
        design = _Design(problem, solver.objective, orthogonal)
        if problem.loss.exclusive:
            return _of_softmax(problem, design, final, shown), None
        known = None if orthogonal else solver.last_hessian
        gram = None if known is None else design.rescaled(known)
        return _of_each_output(problem, settings, design, gram, final, shown)
    except _SingularError:
        return Errors(reason=_SINGULAR), None


def _obstacle(problem: Problem, settings: Settings, choice: Choice, final: Final) -> str | None:
    size = len(choice.solver.objective.scaling.live())
    coupled = len(final.coef) if problem.loss.exclusive else 1
    obstacles = {
        "this loss is not a likelihood for classes": not settings.has_errors,
        'they need the exact optimum of solver="auto"': settings.method or not final.converged,
        "a coefficient near a bound is not normally distributed": (
            problem.per_column.bounds is not None
        ),
        "they would mislead after a relaxed refit": settings.relax,
        "some columns are linearly dependent": final.dependent_columns,
        "they need more rows than coefficients, and a weight counts as that many rows": (
            total_weight(problem) <= size * (1 + 1e-12) or problem.data.count < size
        ),
        f"there are over {MOST_COEFFICIENTS:,} coefficients": size * coupled > MOST_COEFFICIENTS,
        _SINGULAR: not (size and isinstance(choice.solver, Unpenalised)),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _of_each_output(
    problem: Problem,
    settings: Settings,
    design: _Design,
    gram: Floats | None,
    final: Final,
    shown: Shown | None,
) -> tuple[Errors, Posterior | None]:
    """`gram` is the Hessian, if the solver had it."""
    data, loss, total = problem.data, design.objective.loss, total_weight(problem)
    outputs, size = len(data.targets), len(design.live)
    # Dividing by the degrees of freedom, and not by n, makes a sandwich HC1.
    freedom = total - size * loss.has_dispersion
    has_usual = loss.has_even_information or not loss.has_dispersion
    is_dear = has_usual and outputs * data.count * (size - 1) ** 2 > ROBUST_WORK
    with_sandwich = settings.robust_errors or not is_dear
    squares = np.array([2 * final.loss])
    if with_sandwich or outputs > 1 or not loss.quadratic:
        eta = _eta(design.objective, final)
        slopes = per_row(loss.terms, data.targets, eta).gradient
        slopes = per_row(_where_weighted, data.weights, slopes)
        curvatures = per_row(loss.damped(0.0).hessian, data.targets, eta).diagonal
        if outputs > 1 or not loss.quadratic:
            squares = np.square(slopes) @ data.weights

    def rooted(hessian: Floats) -> tuple[Floats, Floats]:
        root = _root(hessian)
        return root, _in_user_units(problem, design, design.basis @ root, shown)

    usual, robust = np.empty((2, outputs, final.coef.shape[1] + 1))
    if loss.has_even_information:
        # The gradient is then Pearson's residual.
        is_known = gram is not None and loss.quadratic
        root, moves = rooted(cast(Floats, gram) if is_known else design.gram(np.sign(data.weights)))
        usual[:] = np.outer(np.sqrt(squares / freedom), np.linalg.norm(moves, axis=0))
    for output in range(outputs if with_sandwich or not loss.has_dispersion else 0):
        if not loss.quadratic:
            root, moves = rooted(design.gram(curvatures[output]) if gram is None else gram)
        if not loss.has_dispersion:
            usual[output] = np.linalg.norm(moves, axis=0) / np.sqrt(total)
        if with_sandwich:
            meat = root.T @ design.gram(np.square(slopes[output])) @ root
            robust[output] = _sandwich(moves, meat / freedom)
    is_fixed = ~moves.any(axis=0)
    usual[:, is_fixed] = robust[:, is_fixed] = np.nan
    errors = Errors(
        usual if has_usual else None,
        robust if with_sandwich else None,
        freedom if loss.has_dispersion else None,
    )
    if not loss.quadratic or final.coef.shape[1] > MOST_FOR_LEAST_SQUARES:
        return errors, None
    return errors, _posterior(problem, design, design.basis @ root, squares * total / freedom)


def _of_softmax(problem: Problem, design: _Design, final: Final, shown: Shown | None) -> Errors:
    data, eta = problem.data, _eta(design.objective, final)
    classes = len(data.targets)
    if data.is_sharded:
        chosen = design.objective.chosen(np.union1d(0, design.live))
        hessian, meat = summed(_softmax_of_a_shard, data.parts, eta, chosen, design.basis)
    else:
        pieces = ((rows, design.read(rows)) for rows in design.blocks())
        hessian, meat = _softmax_sums(pieces, eta, data.targets)
    size = len(design.live)
    # The coefficients sum to zero across classes, and only there has the Hessian an inverse.
    contrasts = np.kron(helmert(classes).T, np.eye(size))
    root = contrasts @ _root(contrasts.T @ hessian @ contrasts) / np.sqrt(total_weight(problem))
    meat = root.T @ meat @ root * total_weight(problem)
    each = [
        _in_user_units(problem, design, design.basis @ r, shown) for r in np.split(root, classes)
    ]
    usual = np.array([np.linalg.norm(moves, axis=0) for moves in each])
    robust = np.array([_sandwich(moves, meat) for moves in each])
    return Errors(np.where(usual > 0, usual, np.nan), np.where(usual > 0, robust, np.nan))


def _softmax_sums(
    pieces: Iterable[tuple[Integers, Floats]], eta: Floats, targets: Floats
) -> tuple[Floats, Floats]:
    """`H` and `M`, from rows and what `_Design.read` gives for them."""
    hessian: Any = 0.0
    meat: Any = 0.0
    for rows, Z in pieces:
        shared = (probabilities(eta[:, rows]).T[:, :, None] * Z[:, None]).reshape(len(Z), -1)
        slopes = shared - (targets[:, rows].T[:, :, None] * Z[:, None]).reshape(len(Z), -1)
        hessian += block_diag(*np.split(shared.T @ Z, len(targets))) - shared.T @ shared
        meat += slopes.T @ slopes
    return hessian, meat


def _softmax_of_a_shard(
    data: Data, eta: Floats, chosen: Chosen, basis: Floats
) -> tuple[Floats, Floats]:
    def read(rows: Integers) -> Floats:
        Z = chosen.written_out(data.matrix, rows)[:, -len(basis) :]
        return np.asarray(np.sqrt(data.weights[rows, None]) * Z @ basis)

    blocks = np.array_split(data.weighted_rows, data.count // 1000 + 1)
    return _softmax_sums(((rows, read(rows)) for rows in blocks), eta, data.targets)


def _eta(objective: RowObjective, final: Final) -> Floats:
    data = objective.data
    if (known := objective.known_etas(final.raw)) is not None:
        return known
    raw = np.zeros((len(final.raw), data.matrix.shape[1] + 1))
    raw[:, final.columns] = final.raw
    return data.etas(raw)


def _where_weighted(weights: Floats, values: Floats) -> Floats:
    """A row without weight may hold anything."""
    return np.where(weights > 0, values, 0)


def _root(hessian: Floats) -> Floats:
    """`root @ root.T` is the inverse."""
    units = np.sqrt(hessian.diagonal())
    unit = hessian / np.outer(units, units)
    upper, failed = lapack.dpotrf(unit)
    if failed or not lapack.dpocon(upper, np.abs(unit).sum(axis=0).max())[0] > 1e-14:
        raise _SingularError
    return np.asarray(lapack.dtrtri(upper)[0] / units[:, None])


def _sandwich(moves: Floats, meat: Floats) -> Floats:
    return np.asarray(np.sqrt(np.maximum((moves * (meat @ moves)).sum(axis=0), 0)))


def _in_user_units(problem: Problem, design: _Design, root: Floats, shown: Shown | None) -> Floats:
    """A row for each column of `root`: its change to the intercept and the coefficients."""
    scaling = design.objective.scaling
    moves = np.zeros((root.shape[1], len(scaling.scale)))
    moves[:, design.live] = root.T * scaling.scale[design.live]
    moves[:, 0] -= moves[:, 1:] @ (scaling.shift[1:] + problem.rule.origin)
    if shown:
        moves[:, 1:], constants = shown(moves[:, 1:].copy())
        moves[:, 0] += constants
    return moves


def _posterior(problem: Problem, design: _Design, root: Floats, noise: Floats) -> Posterior:
    """Centred columns are orthogonal to the intercept, so its share stands apart."""
    scaling, total = design.objective.scaling, total_weight(problem)
    directions = np.zeros((len(root), len(scaling.scale)))
    directions[:, design.live] = root.T
    return Posterior(
        centre=scaling.shift[1:] + problem.rule.origin,
        scale=scaling.scale[1:].copy(),
        directions=directions[:, 1:].copy(),
        variances=np.full(len(root), 1 / total),
        elsewhere=0.0,
        at_centre=problem.rule.fit_intercept / total,
        noise=noise,
    )
