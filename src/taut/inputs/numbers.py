"""Dense arrays of real numbers: X, a numeric y and the weights all pass through here."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats
from taut.errors import InputError
from taut.text import count, quote


class NotANumberError(InputError, TypeError):
    """A cell holds something else. scikit-learn's callers expect a TypeError for this."""


_first_row = ContextVar("first_row", default=0)


@contextmanager
def rows_from(first: int) -> Iterator[None]:
    """While a shard is checked, errors count its rows from here."""
    token = _first_row.set(first)
    try:
        yield
    finally:
        _first_row.reset(token)


def position(name: str, index: tuple[Any, ...]) -> str:
    if not index:
        return name
    return f"{name}[{', '.join(map(str, (index[0] + _first_row.get(), *index[1:])))}]"


def as_array(values: Any, name: str) -> NDArray[Any]:
    """`np.asarray`, refusing what it would drop silently or explain badly."""
    if type(values) is np.ndarray:
        return values
    if np.ma.is_masked(values):
        first = tuple(np.argwhere(values.mask)[0])
        raise InputError(f"{position(name, first)} is masked. Fill it in or leave out its row.")
    if hasattr(values, "toarray"):
        raise InputError(f"{name} must be dense; got a sparse array. Pass {name}.toarray().")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must have rows of equal length ({error})") from None


def as_real(values: Any, name: str) -> NDArray[Any]:
    """An array of a real type. One that is real already is not copied."""
    array = as_array(values, name)
    if array.dtype.kind in "biuf":
        return array
    require_not_complex(array, name)
    if array.dtype.kind in "mMV":
        raise InputError(f"{name} must hold numbers; got {array.dtype}. Convert it to numbers.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        index = next(i for i, cell in np.ndenumerate(array) if not _converts(cell))
        raise NotANumberError(
            f"{name} must hold numbers, but {position(name, index)} is "
            f"{quote(array.item(index))} ({error}). Convert it to a number."
        ) from None


def _converts(cell: Any) -> bool:
    try:
        np.empty(1)[0] = cell
    except TypeError, ValueError, OverflowError:
        return False
    return True


def require_not_complex(array: Any, name: str) -> None:
    if array.dtype.kind == "c":
        raise InputError(
            f"Complex data not supported: {name} must hold real numbers; got {array.dtype}."
        )


def not_finite(where: str, value: float) -> InputError:
    return InputError(
        f"{where} is {'NaN' if np.isnan(value) else 'infinity'}, but every value must be a "
        "finite number. Fill it in or leave out its row."
    )


def require_finite(array: NDArray[Any], name: str) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        first = np.unravel_index(finite.argmin(), array.shape)
        raise not_finite(position(name, first), float(array[first]))


def require_length(array: Sized, name: str, rows: int) -> None:
    if len(array) != rows:
        raise InputError(
            f"X has {count(rows, 'row')} but {name} has {len(array):,}. "
            f"Give {name} one value for each row."
        )


def require_vector(array: NDArray[Any], name: str, rows: int) -> None:
    if array.ndim != 1:
        raise InputError(f"{name} must have one value per row; got shape {array.shape}.")
    require_length(array, name, rows)


def as_weights(sample_weight: Any, rows: int) -> Floats | None:
    """Finite, non-negative weights with a positive sum, or None."""
    if sample_weight is None:
        return None
    return with_a_sum(checked_weights(sample_weight, rows))


def checked_weights(sample_weight: Any, rows: int) -> Floats:
    given = as_real(sample_weight, "sample_weight")
    if given.ndim == 0:
        given = np.full(rows, given)
    require_vector(given, "sample_weight", rows)
    weights = given.astype(np.float64)
    require_finite(weights, "sample_weight")
    if weights.min() < 0:
        first = int((weights < 0).argmax())
        raise InputError(
            f"{position('sample_weight', (first,))} is {weights[first]:g}, but a weight cannot be "
            "negative. Use 0 to leave a row out."
        )
    return weights


def with_a_sum(weights: Floats) -> Floats:
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == 0:
        raise InputError("Every sample_weight is zero. At least one row needs a positive weight.")
    if np.isinf(total):
        raise InputError("The sum of sample_weight overflows. Divide it by its largest value.")
    return weights
