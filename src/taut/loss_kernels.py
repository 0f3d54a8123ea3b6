"""The slopes of the one-output losses, compiled for loops that visit a row at a time."""

import math

from taut.compiled import callback


@callback
def squared(y: float, eta: float) -> float:
    return eta - y


@callback
def logistic(y: float, eta: float) -> float:
    return 1 / (1 + math.exp(min(-eta, 600.0))) - y
