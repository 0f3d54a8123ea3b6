"""Names for the array types that the parts exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.intp]
type Booleans = NDArray[np.bool_]
# A two-dimensional NumPy or SciPy sparse array, of any real type.
type Array2D = Any
# Some rows or columns. All of them are this very object, which `is` can tell.
type Selection = slice | Integers
EVERY = slice(None)
