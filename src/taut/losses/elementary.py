"""NumPy's functions, under names for which a kernel has versions that vectorise."""

from typing import Any

import numpy as np


def exp(x: Any) -> Any:
    return np.exp(x)


def expm1(x: Any) -> Any:
    return np.expm1(x)


def log(x: Any) -> Any:
    return np.log(x)


def log1p(x: Any) -> Any:
    return np.log1p(x)
