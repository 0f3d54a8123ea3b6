"""From --penalty-factor, --lower, --upper and --feature-group to the per-column parameters."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from taut.checks import refuse
from taut.errors import InputError
from taut.parameters import Parameters
from taut.text import quote

# Turns what the user wrote for some columns into the keys that the library takes.
type Keys = Callable[[str], Sequence[str | int]]


def split_names(items: Sequence[str], known: Collection[str]) -> list[str]:
    """A comma separates names, unless it is part of one that was given by itself."""
    parts = ([item] if item in known else map(str.strip, item.split(",")) for item in items)
    return [name for names in parts for name in names if name]


@dataclass(frozen=True)
class Values:
    """What one flag says: a number for `every` column, and others for `named` ones."""

    flag: str
    every: float | None
    named: dict[str, float]

    @classmethod
    def parsed(cls, flag: str, items: Sequence[str] | None) -> Self:
        """An item is VALUE, A=VALUE, A,B=VALUE or A=VALUE,B=VALUE."""
        every, named = None, {}
        for item in items or ():
            if not math.isnan(value := _number(item)):
                every = value
                continue
            pending: list[str] = []
            for part in item.split(","):
                pending.append(part)
                # A level's name holds an equals sign too, so the value follows the last.
                names, _, last = ",".join(pending).rpartition("=")
                if names and not math.isnan(value := _number(last)):
                    named[names], pending = value, []
            if pending:
                refuse(flag, "a number or NAME=NUMBER, such as age=0", item)
        return cls(flag, every, named)

    def __bool__(self) -> bool:
        return self.every is not None or bool(self.named)

    def parameter(self, keys: Keys, columns: Sequence[str] | int | None, default: float) -> Any:
        """`columns` are a table's names or a matrix's width; None if they become features."""
        named = {key: value for names, value in self.named.items() for key in keys(names)}
        if named and isinstance(columns, int):
            # A summary would print a dict's positions, which are not the file's indices.
            values = np.full(columns, default if self.every is None else self.every)
            values[np.array(list(named), np.intp)] = list(named.values())
            return values
        if self.every is None or not named:
            return named or self.every
        if not isinstance(columns, Sequence):
            raise InputError(
                f"With features, give {self.flag} either one number for all, or numbers by name."
            )
        # Named ones come last, so that a level's value overrides its column's.
        return {name: self.every for name in columns if name not in named} | named


@dataclass(frozen=True)
class ColumnOptions:
    factors: Values
    lower: Values
    upper: Values
    groups: Sequence[str]

    def for_table(self, parameters: Parameters, columns: Sequence[str]) -> Parameters:
        """A name that is no column's may be a coefficient's, which the fit checks."""
        known = set(columns)
        plain = columns if parameters.features is None else None
        return self._applied(parameters, lambda text: split_names([text], known), plain)

    def for_libsvm(self, parameters: Parameters, base: int, width: int) -> Parameters:
        """Columns are named by their indices in the file."""

        def keys(text: str) -> list[int]:
            if parameters.features is not None:
                raise InputError(
                    "Features of a libsvm file cannot be named. Give one number for them all."
                )
            return [_position(name, base, width) for name in split_names([text], ())]

        return self._applied(parameters, keys, width)

    def _applied(
        self, parameters: Parameters, keys: Keys, columns: Sequence[str] | int | None
    ) -> Parameters:
        groups: dict[str | int, int] = {}
        for number, names in enumerate(self.groups):
            for key in keys(names):
                if groups.setdefault(key, number) != number:
                    raise InputError(
                        f"--feature-group {quote(names)} shares a column with "
                        f"{quote(self.groups[groups[key]])}. Groups cannot overlap."
                    )
        bounds = (
            self.lower.parameter(keys, columns, -np.inf),
            self.upper.parameter(keys, columns, np.inf),
        )
        return replace(
            parameters,
            penalty_factor=self.factors.parameter(keys, columns, 1.0),
            bounds=bounds if self.lower or self.upper else None,
            feature_groups=groups or None,
        )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _position(name: str, base: int, width: int) -> int:
    if not (name.isdecimal() and len(name) < 19 and base <= int(name) < base + width):
        needed = f"named by its index, from {base} to {base + width - 1}"
        refuse("A column of this libsvm file", needed, name)
    return int(name) - base
