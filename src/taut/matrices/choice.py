"""BLAS or our own kernels, for a NumPy array."""

from taut.arrays import Array2D, Floats
from taut.matrices.dense import Dense

# Over this many entries, a search's passes soon repay loading the kernels.
WORTH_LOADING = 1 << 20


def as_dense(
    array: Array2D, weights: Floats | None, origin: Floats | None = None, eagerness: float = 1.0
) -> Dense:
    """`eagerness` is above one where Numba is needed anyway, and below where passes are few."""
    plain = Dense(array, weights, origin)
    if eagerness * plain.stored < WORTH_LOADING or not plain.suits_kernels:
        return plain
    from taut.matrices.compiled_dense import CompiledDense

    return CompiledDense(plain)
