"""Newton steps on a loss with straight parts, where the Hessian cannot see the next bend."""

from collections.abc import Callable
from typing import NamedTuple

_LEAST = 1e-6
# A search ends where this share of the first slope is left.
_FLAT = 0.3


class Point[Model](NamedTuple):
    """A model on the line of a step, with the objective and its slope along that line."""

    model: Model
    value: float
    slope: float


class Damping:
    """As in `Loss.damped`. It falls after a whole step, and rises by as much as one overshot."""

    def __init__(self) -> None:
        self.value = 1.0

    def descend[Model](
        self, start: Point[Model], probe: Callable[[float], Point[Model]], blur: float
    ) -> Model | None:
        """A model near the line's minimum, from lengths up to 1; None if none is lower.

        Mere backtracking would leap across a narrow valley, and leap back at the next step.
        """
        low = high = start
        near, far, length, best = 0.0, 1.0, 1.0, None
        for _ in range(30):
            here = probe(length)
            is_lower = here.value <= start.value + blur
            is_falling = is_lower and here.slope < 0
            if is_lower:
                best = here.model
                if abs(here.slope) <= _FLAT * abs(start.slope) or (is_falling and length == 1):
                    break
            if is_falling:
                low, near = here, length
            else:
                high, far = here, length
            # Where the two tangents cross: the floor of a V, or the middle of a parabola's span.
            span = far - near
            turn = (high.slope - low.slope) * span
            share = (low.value - high.value + high.slope * span) / turn if turn > 0 else 0.5
            length = near + span * min(max(share, 1e-3), 0.9)
        self.value = max(self.value / 10, _LEAST) if length == 1 else min(self.value / length, 1.0)
        return best
