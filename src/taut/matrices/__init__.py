"""Matrices: the only code that knows how X is stored."""

from typing import cast

from scipy.sparse import issparse

from taut.arrays import Array2D, Floats
from taut.features.sources import Lazy
from taut.matrices.base import Matrix
from taut.matrices.choice import as_dense
from taut.matrices.implicit import Implicit
from taut.matrices.sharded import Sharded
from taut.shards.values import ShardedRows


def as_matrix(X: Array2D, weights: Floats | None, eagerness: float = 1.0) -> Matrix:
    """Wrap a user's array. `weights` only guide the choice of origin; None leaves it at zero."""
    if isinstance(X, ShardedRows):
        # Its products are taken a shard at a time, through `Data.parts`.
        return cast(Matrix, Sharded.of(X, weights))
    if isinstance(X, Lazy):
        return Implicit(X, weights)
    if not issparse(X):
        return as_dense(X, weights, None, eagerness)
    from taut.matrices.sparse import Sparse  # Dense fits need not load Numba.

    return Sparse(X, weights)
