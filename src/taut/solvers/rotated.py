"""Ridge is the same in any orthonormal basis, and wide rows span one of few dimensions."""

from functools import partial

import numpy as np

from taut.arrays import Floats
from taut.matrices import as_matrix
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, joined
from taut.solvers.direct_path import DirectPath
from taut.solvers.side_by_side import SideBySide
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.spectral import RowSpectrum, from_rows


class RotatedProposer:
    name = "Newton in the span of the rows"

    def __init__(self, whole: RowObjective, limits: Limits, memory: float) -> None:
        spectrum = RowSpectrum(whole)
        values, vectors = spectrum.eigen
        kept = np.flatnonzero(values[:-1] if spectrum.lift else values)
        lengths = np.sqrt(values[kept])
        self._whole, self._rows = whole, spectrum.rows
        self._limits = limits._replace(tol=limits.tol / 2)

        weights, ones = whole.data.weights[spectrum.rows], whole.scaling.scale[0]
        self._rotated = np.multiply(vectors[:, kept], lengths / spectrum.roots[:, None], order="C")
        self._values = values[kept]
        matrix = as_matrix(self._rotated, weights, 4.0 if whole.data.matrix.is_compiled else 1.0)
        data = whole.data.on_rows(spectrum.rows, matrix)
        scaling = Scaling(
            np.append(0, -matrix.origin), np.append(ones, lengths > 0), np.append(ones, lengths)
        )
        ridge = ElasticNet(1.0, 0.0, np.append(0.0, lengths > 0))
        rotated = RowObjective(whole.loss, data, scaling)
        makers = [partial(SideBySide, rotated, ridge, self._limits)]
        suits = SideBySide.suits(rotated, is_orthogonal=True)
        self._path = DirectPath(makers * suits, NewtonPath(rotated, ridge, memory), ridge)

    def propose(self, alphas: Floats) -> Floats:
        W = joined(list(self._path.solve(alphas, self._limits))).w
        data = self._whole.data
        multiples = np.zeros((*W.shape[:-1], len(data.weights)))
        along = np.concatenate(W[..., 1:] / self._values) @ self._rotated.T
        multiples[..., self._rows] = along.reshape(*W.shape[:-1], -1)
        return from_rows(self._whole, multiples * data.weights, W[..., 0])
