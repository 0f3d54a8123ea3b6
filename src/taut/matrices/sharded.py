"""A matrix that is not in memory: its outline, and an ordinary matrix for each shard."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from taut.arrays import EVERY, Array2D, Floats, Integers, Selection
from taut.features.sources import Lazy
from taut.matrices import implicit
from taut.matrices.base import Matrix, origin_of, typical_rows
from taut.matrices.choice import as_dense
from taut.shards.values import ShardedRows, Shards, gathered, mapped, stacked


class _Size(NamedTuple):
    sparse_shards: int
    implicit_shards: int
    stored: int
    nbytes: int
    product_cost: float


class Sharded:
    """`parts` take every product: only `read` brings rows to this process."""

    has_round_trip = is_mostly_levels = False

    def __init__(self, X: ShardedRows, size: _Size, origin: Floats, share: float = 1.0) -> None:
        """The rows of `X` still hold `origin`. A pass over them is this `share` of a full one."""
        self.shape, self.origin, self.runner = X.shape, origin, X.runner
        self.is_sparse, self.is_implicit = bool(size.sparse_shards), bool(size.implicit_shards)
        self.stored, self.nbytes, self.product_cost = size[2:]
        moved = np.flatnonzero(origin)
        pieces = mapped(_as_csr, X) if self.is_sparse else X
        if self.is_sparse and len(moved):
            pieces = mapped(_less_origin, pieces, origin).kept(self.nbytes)
            moved = moved[:0]
        parts = mapped(_part, pieces, moved, origin[moved]).counted(share)
        self.parts = ShardedRows(parts, X.edges, X.shape[1])

    @classmethod
    def of(cls, X: ShardedRows, weights: Floats | None) -> Sharded:
        size = _Size(*map(sum, zip(*gathered(_size, X), strict=True)))
        origin = np.zeros(X.shape[1])
        if weights is not None:
            sample = X[typical_rows(weights, 1 if size.sparse_shards else X.shape[1])]
            origin = _origin(sample, size)
        return cls(X, size, origin)

    def read(self, rows: Selection, columns: Selection) -> Array2D:
        """Ascending `rows`."""
        return stacked(self.parts.at_rows(rows, _read, columns))

    def narrowed(self, columns: Selection, width: int, stored: int) -> Sharded:
        """A copy of `width` columns, which the first pass over it makes."""
        return self._copy(EVERY, columns, self.parts.edges, width, stored)

    def on_rows(self, picks: Shards, edges: Integers) -> Sharded:
        """The same for each shard's own `picks`, which make these `edges`."""
        stored = self.stored * int(edges[-1]) // self.shape[0]
        return self._copy(picks, EVERY, edges, self.shape[1], stored)

    def _copy(
        self, rows: Any, columns: Selection, edges: Integers, width: int, stored: int
    ) -> Sharded:
        nbytes = stored * (12 if self.is_sparse else 8)
        cost = stored * (0.6 if self.is_sparse else 0.15) + 2.0 * edges[-1]
        X = ShardedRows(mapped(_copied, self.parts, rows, columns).kept(nbytes), edges, width)
        size = _Size(self.is_sparse, 0, stored, nbytes, cost)
        return Sharded(X, size, np.zeros(width), stored / max(self.stored, 1))


def _size(piece: Any) -> _Size:
    matrix = _part(_as_csr(piece) if sparse.issparse(piece) else piece, *np.empty((2, 0), np.intp))
    kinds = matrix.is_sparse, matrix.is_implicit
    return _Size(*kinds, matrix.stored, matrix.nbytes, matrix.product_cost)


def _origin(sample: Array2D, size: _Size) -> Floats:
    if size.sparse_shards:
        from taut.matrices.sparse import sparse_origin

        return sparse_origin(_as_csr(sample))
    sample = np.asarray(sample, np.float64)
    return implicit.far_origin(sample) if size.implicit_shards else origin_of(sample)


def _part(piece: Any, moved: Integers, values: Floats) -> Matrix:
    if sparse.issparse(piece):
        from taut.matrices.sparse import Transient

        return Transient(piece)
    origin = np.zeros(piece.shape[1])
    origin[moved] = values
    if isinstance(piece, Lazy):
        return implicit.Implicit(piece, None, origin)
    return as_dense(piece, None, origin)


def _as_csr(piece: Array2D) -> Array2D:
    from taut.matrices.sparse import canonical

    is_ready = isinstance(piece, sparse.csr_array) and piece.dtype == np.float64
    return piece if is_ready and piece.has_canonical_format else canonical(piece)


def _less_origin(piece: Array2D, origin: Floats) -> Array2D:
    from taut.matrices.sparse import less_origin

    return _as_csr(less_origin(piece, origin))


def _read(matrix: Matrix, rows: Selection, columns: Selection) -> Array2D:
    return matrix.read(rows, columns)


def _copied(matrix: Matrix, rows: Selection, columns: Selection) -> Array2D:
    piece = matrix.read(rows, columns)
    return _as_csr(piece) if matrix.is_sparse else np.ascontiguousarray(piece)
