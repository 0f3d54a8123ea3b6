"""Checks of single parameters, and the one wording of their refusal."""

import math
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from taut.errors import InputError
from taut.text import listing, quote, suggestion


def refuse(name: str, needed: str, value: object, advice: str = "") -> NoReturn:
    raise InputError(f"{name} must be {needed}; got {quote(value)}.{advice}")


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not (isinstance(value, str) and value in choices):
        needed = quote(choices[0]) if len(choices) == 1 else f"one of {listing(choices)}"
        refuse(name, needed, value, suggestion(value, choices))


def is_integer(value: object) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def is_number(value: object) -> bool:
    return isinstance(value, float | Real) and not isinstance(value, bool) and math.isfinite(value)


def positive_integer(name: str, value: Any, needed: str = "a whole number, 1 or more") -> int:
    if not (is_integer(value) and value >= 1):
        refuse(name, needed, value)
    return int(value)


def flag(name: str, value: object, needed: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        refuse(name, needed, value)
    return bool(value)
