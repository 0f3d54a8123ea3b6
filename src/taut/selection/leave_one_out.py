"""Ridge's leave-one-out error from the fit on all rows: a residual over one less its leverage.

Scales, and the penalty's weight against a single row, stay at their all-row values.
"""

import numpy as np

from taut.arrays import EVERY, Floats, Selection
from taut.objectives.data import Data
from taut.shards.values import summed
from taut.solvers.spectral import ColumnSpectrum, RowSpectrum

# A row that alone decides a direction has leverage one, to within this, as alpha vanishes.
_LEAST_FREEDOM = 1e-14


def mean_and_error(
    spectrum: ColumnSpectrum | RowSpectrum, data: Data, alphas: Floats
) -> tuple[Floats, Floats]:
    """The held-out loss, and its standard error over the rows."""
    # Losses are squares already: squaring them again in their own units could overflow.
    unit = spectrum.objective.null_value or 1.0
    if isinstance(spectrum, ColumnSpectrum):
        mean, square = _from_columns(spectrum, data, alphas, unit)
    else:
        mean, square = _from_rows(spectrum, data, alphas, unit)
    rows = data.count
    return unit * mean, unit * np.sqrt(np.maximum(square - mean**2, 0) / max(rows - 1, 1))


def _sums(squares: Floats, freedom: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From squared residuals and one less the leverages, both rows by alphas."""
    held_out = squares / freedom**2
    return weights @ held_out / 2, weights @ held_out**2 / 4


def _from_columns(
    spectrum: ColumnSpectrum, data: Data, alphas: Floats, unit: float
) -> list[Floats]:
    objective, live = spectrum.objective, spectrum.live
    basis = np.zeros((len(live), objective.start.shape[1]))
    basis[:, live] = spectrum.vectors.T
    basis = objective.scaling.raw(basis)
    shrinkage = 1 / (spectrum.values[:, None] + alphas)
    along = -objective.slope[:, live] @ spectrum.vectors
    null = objective.start[:, :1], objective.scaling.scale[0], unit
    return list(summed(_held_out_sums, data.parts, basis, shrinkage, along, *null))


def _held_out_sums(
    data: Data,
    basis: Floats,
    shrinkage: Floats,
    along: Floats,
    means: Floats,
    has_intercept: float,
    unit: float,
) -> list[Floats]:
    slopes, count = np.ascontiguousarray(basis[:, 1:].T), shrinkage.shape[1]

    def sums(rows: Selection) -> tuple[Floats, Floats]:
        rotated, weights = data.matrix.read(rows, EVERY) @ slopes, data.weights[rows]
        rotated += basis[:, 0]
        squares = np.zeros((len(rotated), count))
        for target, pull in zip(data.targets[:, rows] - means, along, strict=True):
            residual = rotated @ (pull[:, None] * shrinkage)
            residual -= target[:, None]
            squares += np.square(residual, out=residual)
        squares /= unit
        leverage = np.square(rotated, out=rotated) @ shrinkage
        leverage += has_intercept
        leverage *= weights[:, None]
        return _sums(squares, np.maximum(1 - leverage, _LEAST_FREEDOM), weights)

    return data.total_of_pieces(sums, len(slopes), 2 * max(len(slopes), count))


def _from_rows(
    spectrum: RowSpectrum, data: Data, alphas: Floats, unit: float
) -> tuple[Floats, Floats]:
    values, vectors = spectrum.eigen
    kept = len(values) - spectrum.lifted
    values, vectors = values[:kept], vectors[:, :kept]
    left = alphas / (values[:, None] + alphas)
    squares = sum((vectors @ (pull[:, None] * left)) ** 2 for pull in spectrum.residuals @ vectors)
    # Both are proportional to alpha as it vanishes, and lose no digits on the way.
    weights = data.weights[spectrum.rows]
    return _sums(squares / unit / weights[:, None], vectors**2 @ left, weights)
