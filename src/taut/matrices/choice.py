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
    if eagerness * plain.stored >= WORTH_LOADING and plain.suits_kernels:
        from taut.matrices.compiled_dense import LEAST_COLUMNS, CompiledDense

        if plain.shape[1] >= LEAST_COLUMNS:
            return CompiledDense(plain)
    # On a few long columns the loss is most of a pass. A lone fit needs many rows to repay it.
    plain.compiles_loss = eagerness**2 * plain.shape[0] >= WORTH_LOADING
    return plain
