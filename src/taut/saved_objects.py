"""Parameters and learnt embeddings as plain data. Loading builds only the classes listed here."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from numbers import Real
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Booleans, Floats, Integers
from taut.errors import InputError

_HOMES = {
    "taut.methods": ("GD", "SGD"),
    "taut.features.composed": ("ChainMap", "ChosenMap", "Stack", "Unchanged"),
    "taut.features.composition": ("Chain",),
    "taut.features.learnt": ("Features", "KernelMap"),
    "taut.features.ngrams": ("Ngrams", "NgramMap"),
    "taut.features.patches": ("Patches", "PatchMap"),
    "taut.features.polynomial": ("Polynomial", "PolynomialMap"),
    "taut.features.random": ("RandomFeatures", "RandomMap"),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
_ARRAY_TYPES: dict[Any, tuple[type, ...]] = {
    Floats: (np.float64, np.float32),
    Integers: (np.int64, np.int32),
    Booleans: (np.bool_,),
}


def to_entry(value: Any) -> Any:
    """Data is kept. Another's object, such as a splitter, leaves only the name of its type."""
    if value is None or isinstance(value, str | int | np.integer | np.bool_):
        return value
    if isinstance(value, Real):
        return float(value)
    for kind in type(value).__mro__:
        if _HOME_OF.get(kind.__name__) == kind.__module__:
            return {kind.__name__: {f.name: _field(value, f.name) for f in fields(kind)}}
    if isinstance(value, tuple):
        return {"tuple": [to_entry(item) for item in value]}
    if isinstance(value, Mapping):
        return {"dict": [[to_entry(key), to_entry(item)] for key, item in value.items()]}
    if isinstance(value, list | range | set):
        return [to_entry(item) for item in value]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        is_tensor = array.dtype.kind in "biuf" and array.itemsize <= 8
        return array if is_tensor else to_entry(list(array))
    return f"<{type(value).__name__}, not saved>"


def _field(owner: Any, name: str) -> Any:
    value = getattr(owner, name)
    if callable(value):
        raise InputError(
            f"This model cannot be saved: its {name} is your function "
            f"{getattr(value, '__name__', type(value).__name__)}, and a model file holds data, "
            "never code. Use one of the named choices, or pickle the estimator."
        )
    return to_entry(value)


def from_entry(entry: Any) -> Any:
    if isinstance(entry, list):
        return [from_entry(item) for item in entry]
    if not isinstance(entry, dict):
        return entry
    ((kind, content),) = entry.items()
    if kind == "tuple":
        return tuple(from_entry(content))
    if kind == "dict":
        return dict(from_entry(content))
    options = {name: from_entry(item) for name, item in content.items()}
    made = getattr(import_module(_HOME_OF[kind]), kind)
    # What was learnt is frozen. The user's options are not, and are checked when they are used.
    return built(made, options) if made.__dataclass_params__.frozen else made(**options)


def is_unsaved(value: Any) -> bool:
    """Whether it is the text that `to_entry` left in an object's place."""
    return isinstance(value, str) and value.endswith(", not saved>")


def built[Record](kind: type[Record], values: Mapping[str, Any]) -> Record:
    """A dataclass from a file's values, which must have the types that its fields declare."""
    values = dict(values)
    for field in fields(kind):  # type: ignore[arg-type]
        if type(values.get(field.name)) is int and field.type in (float, float | None):
            # JSON has one type of number.
            values[field.name] = float(values[field.name])
        if field.name in values and not has_type(values[field.name], field.type):
            raise TypeError(f"{kind.__name__}.{field.name} has the wrong type")
    return kind(**values)


def has_type(value: Any, hint: Any) -> bool:
    """Every `int` that a model holds is a count or a position, which NumPy must be able to take."""
    origin, parts = get_origin(hint), get_args(hint)
    if hint in _ARRAY_TYPES:
        return isinstance(value, np.ndarray) and value.dtype in _ARRAY_TYPES[hint]
    if isinstance(hint, TypeAliasType):
        return has_type(value, hint.__value__)
    if origin is NDArray:
        return isinstance(value, np.ndarray)
    if origin is Union:
        return any(has_type(value, part) for part in parts)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin is tuple and isinstance(value, tuple):
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(value) == len(parts) and all(map(has_type, value, parts, strict=True))
    if hint is int:
        return type(value) is int and 0 <= value < 2**63
    return hint is Any or isinstance(value, origin or hint)
