"""The cosine of many numbers. In double precision, NumPy takes them one at a time."""

import math

import numpy as np

from taut.arrays import Floats
from taut.compiled import kernel

# Taylor's series of `cos(pi * t)` in `t**2`, highest first. Up to a half, the next term is 2e-17.
_SERIES = tuple((-(math.pi**2)) ** k / math.factorial(2 * k) for k in range(10, -1, -1))


@kernel
def overwrite(z: Floats) -> None:
    """Each is off by about as much as rounding its angle would make it."""
    for i in range(len(z)):
        half_turns = z[i] * (1 / math.pi)
        whole = np.rint(half_turns)
        square, total = (half_turns - whole) ** 2, 0.0
        for coefficient in _SERIES:
            total = total * square + coefficient
        z[i] = total if whole == 2 * np.rint(whole / 2) else -total
