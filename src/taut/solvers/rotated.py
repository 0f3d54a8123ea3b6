"""Ridge is the same in any orthonormal basis, and wide rows span one of few dimensions."""

from functools import partial

import numpy as np

from taut.arrays import Floats, Integers
from taut.matrices import as_matrix
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, joined
from taut.solvers.direct_path import DirectPath
from taut.solvers.side_by_side import SideBySide
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.spectral import RowSpectrum


class RotatedProposer:
    name = "Newton in the span of the rows"

    def __init__(self, whole: RowObjective, free: Integers, limits: Limits, memory: float) -> None:
        self._spectrum = spectrum = RowSpectrum(whole, free)
        values, vectors = spectrum.eigen
        kept = np.flatnonzero(values[: len(values) - spectrum.lifted])
        lengths = np.append(np.sqrt(values[kept]), np.ones(spectrum.beside.shape[1]))
        self._limits, self._values = limits._replace(tol=limits.tol / 2), values[kept]

        weights, ones = whole.data.weights[spectrum.rows], whole.scaling.scale[0]
        self._rotated = np.ascontiguousarray(np.hstack([vectors[:, kept], spectrum.beside]))
        self._rotated *= lengths / spectrum.roots[:, None]
        spectrum.release()
        matrix = as_matrix(self._rotated, weights, 4.0 if whole.data.matrix.is_compiled else 1.0)
        data = whole.data.on_rows(spectrum.rows, matrix)
        scaling = Scaling(
            np.append(0, -matrix.origin), np.append(ones, lengths > 0), np.append(ones, lengths)
        )
        ridge = ElasticNet(1.0, 0.0, np.append(0.0, np.arange(len(lengths)) < len(kept)))
        rotated = RowObjective(whole.loss, data, scaling)
        makers = [partial(SideBySide, rotated, ridge, self._limits)]
        suits = SideBySide.suits(rotated, is_orthogonal=True)
        self._path = DirectPath(makers * suits, NewtonPath(rotated, ridge, memory), ridge)

    def propose(self, alphas: Floats) -> Floats:
        W = joined(list(self._path.solve(alphas, self._limits))).w
        intercepts, along, beside = np.split(W, [1, 1 + len(self._values)], axis=-1)
        duals = np.concatenate(along / self._values) @ self._rotated[:, : len(self._values)].T
        duals = duals.reshape(*W.shape[:-1], -1) * self._spectrum.roots
        return self._spectrum.models(duals, intercepts[..., 0], beside)
