"""What `composition` learns: maps side by side, in sequence, and on chosen columns."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np

from taut.arrays import EVERY, Array2D, Booleans, Floats, Integers, Selection
from taut.features.base import EitherStorage, Map, Namer, Source, listed
from taut.features.numbers import dense, is_sparse
from taut.features.sources import Lazy, Mixed, derived_rows


@dataclass(frozen=True, eq=False)
class Unchanged(EitherStorage):
    keeps_scale: Booleans
    is_sparse: bool

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        return self.keeps_scale.shape == (width,) and not texts

    @property
    def width(self) -> int:
        return len(self.keeps_scale)

    @property
    def is_fixed(self) -> bool:
        return True

    def apply(self, piece: Source, columns: Selection = EVERY) -> Array2D:
        return _stored(piece[:, columns], self.is_sparse)

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        return inputs(columns)

    def own_scale(self, columns: Integers) -> Booleans:
        return self.keeps_scale[columns]

    def _sparse_entries(self, source: Source) -> float:
        return float(source.nnz if is_sparse(source) else np.count_nonzero(source))


@dataclass(frozen=True, eq=False)
class _Prefaced(Map):
    """`last`, on something made from the piece."""

    last: Map

    @abstractmethod
    def _input(self, piece: Source) -> Source: ...

    @property
    def width(self) -> int:
        return self.last.width

    @property
    def is_dense(self) -> bool:
        return self.last.is_dense

    def apply(self, piece: Source, columns: Selection = EVERY) -> Array2D:
        return self.last.apply(self._input(piece), columns)

    def own_scale(self, columns: Integers) -> Booleans:
        return self.last.own_scale(columns)

    def times(self, piece: Source, W: Floats) -> Floats:
        return self.last.times(self._input(piece), W)

    def transposed_times(self, piece: Source, R: Floats, power: int = 1) -> Floats:
        return self.last.transposed_times(self._input(piece), R, power)

    def kernel(self, left: Source, right: Source) -> Floats:
        return self.last.kernel(self._input(left), self._input(right))

    @property
    def shifts_inputs(self) -> bool:
        return self.last.shifts_inputs

    def in_user_units(self, coef: Floats, columns: Integers) -> tuple[Floats, Floats]:
        return self.last.in_user_units(coef, columns)


@dataclass(frozen=True, eq=False)
class ChainMap(_Prefaced):
    first: Map

    def __post_init__(self) -> None:
        # A stage that read only some columns would leave the first stage's size without a bound.
        if _chooses(self.last) or not self.last.takes(self.first.width, frozenset()):
            raise ValueError("a chain's stages do not fit together")

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        return self.first.takes(width, texts)

    @property
    def takes_text(self) -> bool:
        return self.first.takes_text

    def _input(self, piece: Source) -> Source:
        return self.first.apply(piece)

    @property
    def is_fixed(self) -> bool:
        return self.first.is_fixed and self.last.is_fixed

    @property
    def row_cost(self) -> float:
        return self.first.row_cost + self.last.row_cost

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        return self.last.names(columns, lambda made: self.first.names_as_made(made, inputs))

    def names_as_made(self, columns: Integers, inputs: Namer) -> list[str]:
        return self.last.names_as_made(columns, lambda made: self.first.names_as_made(made, inputs))

    def explained(self, source: Source, columns: Integers) -> Self:
        mentioned = [columns[:0]]

        def note(made: Integers) -> list[str]:
            mentioned.append(made)
            return [""] * len(made)

        self.last.names(columns, note)
        return replace(self, first=self.first.explained(source, np.unique(np.hstack(mentioned))))

    def entries(self, source: Source) -> float | None:
        is_dense = self.first.entries(source) is None
        return self.last.entries(Lazy(self.first, source) if is_dense else self._input(source))


@dataclass(frozen=True, eq=False)
class ChosenMap(_Prefaced):
    columns: Integers
    text: str | None

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        if self.text is not None:
            return self.text in texts and self.last.takes_text
        columns = self.columns
        is_inside = columns.ndim == 1 and bool(((columns >= 0) & (columns < width)).all())
        return is_inside and self.last.takes(len(columns), frozenset())

    def _input(self, piece: Source) -> Source:
        return _chosen(piece, self.columns, self.text)

    @property
    def is_fixed(self) -> bool:
        return self.last.is_fixed

    @property
    def row_cost(self) -> float:
        return self.last.row_cost

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        return self.last.names(columns, self._namer(inputs))

    def names_as_made(self, columns: Integers, inputs: Namer) -> list[str]:
        return self.last.names_as_made(columns, self._namer(inputs))

    def _namer(self, inputs: Namer) -> Namer:
        if (text := self.text) is not None:
            return lambda own: [text] * len(own)
        return lambda own: inputs(self.columns[own])

    def entries(self, source: Source) -> float | None:
        return self.last.entries(self._input(source))

    def explained(self, source: Source, columns: Integers) -> Self:
        chosen = chosen_rows(source, self.columns, self.text)
        return replace(self, last=self.last.explained(chosen, columns))


@dataclass(frozen=True, eq=False)
class Stack(EitherStorage):
    parts: tuple[Map, ...]
    is_sparse: bool

    def __post_init__(self) -> None:
        if not (self.parts and all(part.width for part in self.parts)):
            raise ValueError("a stack needs parts, each with columns")

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        return all(part.takes(width, texts) for part in self.parts)

    @property
    def takes_text(self) -> bool:
        return all(part.takes_text for part in self.parts)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(part.width for part in self.parts)]

    def _shared_out(self, columns: Integers) -> Iterator[tuple[Map, Integers, Integers]]:
        """Each part, the places among `columns` that are its own, and its numbers for them."""
        for part, start in zip(self.parts, self._starts, strict=False):
            places = np.flatnonzero((columns >= start) & (columns < start + part.width))
            yield part, places, columns[places] - start

    @property
    def width(self) -> int:
        return self._starts[-1]

    @property
    def is_fixed(self) -> bool:
        return all(part.is_fixed for part in self.parts)

    @property
    def row_cost(self) -> float:
        return sum(part.row_cost for part in self.parts)

    def _sparse_entries(self, source: Source) -> float:
        counts = ((part.entries(source), part.width) for part in self.parts)
        return float(sum(source.shape[0] * width if n is None else n for n, width in counts))

    def apply(self, piece: Source, columns: Selection = EVERY) -> Array2D:
        if self.is_sparse:
            from scipy.sparse import hstack

            whole = hstack([_stored(part.apply(piece), True) for part in self.parts], format="csr")
            return whole if columns is EVERY else whole[:, columns]
        if columns is EVERY:
            return np.hstack([dense(part.apply(piece)) for part in self.parts])
        columns = listed(columns, self.width)
        block = np.empty((piece.shape[0], len(columns)))
        for part, places, own in self._shared_out(columns):
            if len(own):
                block[:, places] = dense(part.apply(piece, own))
        return block

    def _asked(self, columns: Integers, kind: type, ask: Callable[[Map, Integers], Any]) -> Any:
        answers: Any = np.empty(len(columns), kind)
        for part, places, own in self._shared_out(columns):
            answers[places] = ask(part, own)
        return answers

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        return list(self._asked(columns, object, lambda part, own: part.names(own, inputs)))

    def names_as_made(self, columns: Integers, inputs: Namer) -> list[str]:
        return list(self._asked(columns, object, lambda part, own: part.names_as_made(own, inputs)))

    def own_scale(self, columns: Integers) -> Booleans:
        return np.asarray(self._asked(columns, bool, lambda part, own: part.own_scale(own)))

    def explained(self, source: Source, columns: Integers) -> Self:
        parts = (part.explained(source, own) for part, _, own in self._shared_out(columns))
        return replace(self, parts=tuple(parts))

    def times(self, piece: Source, W: Floats) -> Floats:
        shares = zip(self.parts, np.split(W, self._starts[1:-1], axis=1), strict=True)
        return np.asarray(sum(part.times(piece, share) for part, share in shares))

    def transposed_times(self, piece: Source, R: Floats, power: int = 1) -> Floats:
        return np.hstack([part.transposed_times(piece, R, power) for part in self.parts])

    def kernel(self, left: Source, right: Source) -> Floats:
        return np.asarray(sum(part.kernel(left, right) for part in self.parts))

    @property
    def shifts_inputs(self) -> bool:
        return any(part.shifts_inputs for part in self.parts)

    def in_user_units(self, coef: Floats, columns: Integers) -> tuple[Floats, Floats]:
        plain, constant = np.empty_like(coef), np.zeros(len(coef))
        for part, places, own in self._shared_out(columns):
            plain[:, places], more = part.in_user_units(coef[:, places], own)
            constant += more
        return plain, constant


def _chooses(stage: Map) -> bool:
    """Whether any part of it takes only some of its input's columns."""
    if isinstance(stage, Stack):
        return any(map(_chooses, stage.parts))
    return _chooses(stage.first) if isinstance(stage, ChainMap) else isinstance(stage, ChosenMap)


def chosen_rows(source: Source, columns: Integers, text: str | None) -> Source:
    is_text = text is not None
    width = 1 if is_text else len(columns)
    return derived_rows(_chosen, source, width, columns, text, holds_text=is_text)


def _chosen(piece: Source, columns: Integers, text: str | None) -> Source:
    if text is not None:
        return piece.texts[text]
    return (piece.numbers if isinstance(piece, Mixed) else piece)[:, columns]


def _stored(block: Array2D, as_sparse: bool) -> Array2D:
    if not as_sparse:
        return dense(block)
    from scipy.sparse import csr_array

    return csr_array(block, dtype=np.float64)
