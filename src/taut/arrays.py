"""Names for the array types that the parts exchange."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]
Booleans: TypeAlias = NDArray[np.bool_]
# A two-dimensional NumPy or SciPy sparse array, of any real type.
Array2D: TypeAlias = Any
# Some rows or columns. All of them are this very object, which `is` can tell.
Selection: TypeAlias = slice | Integers
EVERY = slice(None)
