"""Class and group labels, as distinct values and a code for each row."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Integers
from taut.errors import InputError
from taut.inputs.numbers import as_array, position, require_finite, require_not_complex
from taut.text import quote


def as_labels(values: Any, name: str) -> NDArray[Any]:
    labels = as_array(values, name)
    if labels.dtype.kind == "U" and isinstance(values, list | tuple):
        # NumPy would turn a NaN among strings into the label 'nan'.
        return np.array(values, dtype=object)
    require_not_complex(labels, name)
    return labels.astype(object) if labels.dtype.kind == "T" else labels


def encode(labels: NDArray[Any], name: str) -> tuple[NDArray[Any], Integers]:
    """The sorted distinct labels, and each row's position among them."""
    if labels.dtype == object:
        return _encode_objects(labels.tolist(), name)
    if labels.dtype.kind == "f":
        require_finite(labels, name)
    # Two classes need no sorting.
    is_other = labels != labels[:1]
    if others := np.count_nonzero(is_other):
        pair = labels[[0, is_other.argmax()]]
        if np.count_nonzero(labels == pair[1]) == others:
            is_ascending = bool(pair[0] < pair[1])
            return pair if is_ascending else pair[::-1].copy(), (is_other == is_ascending).astype(
                np.intp
            )
    distinct = np.unique(labels)
    return distinct, np.searchsorted(distinct, labels)


def _encode_objects(labels: list[Any], name: str) -> tuple[NDArray[Any], Integers]:
    """Hash the labels: sorting millions of Python objects is slow."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        numbers = np.array(labels)
        if numbers.dtype != object:
            return encode(numbers, name)
    if not all(issubclass(kind, str) for kind in kinds):
        expected = str if any(issubclass(kind, str) for kind in kinds) else int | float
        first = next((i for i, label in enumerate(labels) if not isinstance(label, expected)), 0)
        raise InputError(
            f"Unknown label type: {name} must be all text or all numbers, with none missing, but "
            f"{position(name, (first,))} is {quote(labels[first])}. Correct it or leave out its "
            "row."
        )
    codes = {label: code for code, label in enumerate(sorted(set(labels)))}
    distinct = np.array(list(codes), dtype=object)
    return distinct, np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels))
