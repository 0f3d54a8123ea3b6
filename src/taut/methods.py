"""`taut.GD` and `taut.SGD`: what a user asks of a first-order solver."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from taut.checks import flag, is_number, positive_integer, refuse, require_choice
from taut.inputs.numbers import as_real, require_finite

_HELD_OUT_SHARE = 0.1


@dataclass(repr=False, eq=False)
class _Method:
    """`get_params` and `set_params` let scikit-learn search over `solver__step` and the like."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(vars(self))

    def set_params(self, **values: Any) -> Self:
        for name in values:
            require_choice(f"A parameter of {type(self).__name__}", name, tuple(vars(self)))
        vars(self).update(values)
        return self

    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(mine, vars(other)[name]) for name, mine in vars(self).items()
        )

    def __repr__(self) -> str:
        given = (f for f in fields(self) if getattr(self, f.name) is not f.default)
        shown = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in given)
        return f"{type(self).__name__}({shown})"


@dataclass(repr=False, eq=False)
class GD(_Method):
    """Gradient descent: `w -= step * gradient`, then a proximal step for any L1 term.

    Parameters
    ----------
    step : a fixed step, or None for a line search with acceleration
    iterations : how many to run, or None to go on until the fit is certified
    gradient_tol : stop once the norm of the gradient is this small
    start : the first coefficients, shaped as `coef_`; zeros by default
    """

    step: float | None = None
    iterations: int | None = None
    gradient_tol: float | None = None
    start: Any = None

    @property
    def rounds(self) -> int | None:
        return self.iterations

    def checked(self) -> GD:
        tol = self.gradient_tol
        if not (tol is None or (is_number(tol) and tol >= 0)):
            refuse("gradient_tol", "a finite number that is 0 or more, or None", tol)
        return GD(
            _step(self.step),
            _count("iterations", self.iterations),
            None if tol is None else float(tol),
            _start(self.start),
        )


@dataclass(repr=False, eq=False)
class SGD(_Method):
    """Stochastic gradient descent, which sets its own steps unless it is given one.

    Parameters
    ----------
    epochs : passes over the rows, or None to go on until the fit is certified or stops improving
    batch_size : rows for each update; one by default
    step : a fixed step for the textbook method, with no decay and no averaging
    shuffle : whether each epoch takes the rows in a new random order
    start : the first coefficients, shaped as `coef_`; zeros by default
    early_stopping : True to hold out a tenth of the rows, or the share to hold out, and keep the
        epoch with the least loss on them
    """

    epochs: int | None = None
    batch_size: int | None = None
    step: float | None = None
    shuffle: bool = True
    start: Any = None
    early_stopping: bool | float = False

    @property
    def rounds(self) -> int | None:
        return self.epochs

    def checked(self) -> SGD:
        """With `early_stopping` as the share of rows to hold out."""
        share = self.early_stopping
        if not (is_number(share) and 0 < share <= 0.5):
            needed = "True, False or the share of rows to hold out, up to 0.5"
            share = _HELD_OUT_SHARE * flag("early_stopping", share, needed)
        return SGD(
            _count("epochs", self.epochs),
            _count("batch_size", self.batch_size),
            _step(self.step),
            flag("shuffle", self.shuffle, "True or False"),
            _start(self.start),
            float(share),
        )


MOST_ROUNDS: dict[type, int] = {GD: 100_000, SGD: 10_000}


def _step(value: Any) -> float | None:
    if not (value is None or (is_number(value) and value > 0)):
        refuse("step", "a positive, finite number, or None to let taut choose", value)
    return None if value is None else float(value)


def _count(name: str, value: Any) -> int | None:
    return None if value is None else positive_integer(name, value)


def _start(value: Any) -> Any:
    if value is None:
        return None
    start = np.array(as_real(value, "start"), np.float64, ndmin=1)
    require_finite(start, "start")
    return start
