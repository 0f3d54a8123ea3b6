"""What an embedding is: options that learn a `Map` from training rows.

A source is rows that can be sliced: an array, a CSR array, `Texts`, a table's `Mixed` columns, or
another map's output. A piece is some of a source's rows, in memory. `learn` and `explained` also
take `ShardedRows` of such pieces, and then the weights are `RowValues`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from taut.arrays import EVERY, Array2D, Booleans, Floats, Integers, Selection
from taut.errors import InputError

if TYPE_CHECKING:
    from taut.features.monomial_gram import MonomialGram
    from taut.features.ngram_counts import Hashing

type Source = Any
type Namer = Callable[[Integers], list[str]]
# A table's column of text, or None for text by itself, and how it is hashed.
type Reading = tuple[str | None, Hashing]

# The most that any one array of an embedding may take.
MOST_BYTES = 4e9
# Past this many columns, nothing is held for each of them.
MOST_COLUMNS = 2**24
# The entries of a dense block that is made at one time.
BLOCK_ENTRIES = 1 << 20
OVERFLOW = "The features of X overflow. Rescale X, or lower the degree."


@dataclass(frozen=True)
class Context:
    """What an embedding learns under.

    `weights` count each row's copies, and are zero for a held-out row, which must have no effect.
    `own_scale` marks the input's columns that are never standardised. `is_smooth` says that the
    penalty is ridge, and `is_counts` that `standardize="auto"` found the input mostly zeros.
    """

    weights: Floats
    seed: tuple[int, ...] = (0,)
    standardize: bool = True
    own_scale: Booleans | bool = False
    fit_intercept: bool = True
    is_smooth: bool = False
    is_counts: bool = False


class PicklesFields:
    """A dataclass that pickles alike whatever it has cached, as a checkpoint's digests need."""

    def __getstate__(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self)}  # type: ignore[arg-type]


class Map(PicklesFields, ABC):
    """A learnt embedding: a frozen dataclass of plain data, which is all that a model file saves.

    Fields are numbers, text, None, numeric arrays, other maps, or tuples of these. `__post_init__`
    raises ValueError for fields that do not fit together, as those of a damaged file may not.
    The products below are correct for any map, and one with structure overrides them.
    """

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns made."""

    @abstractmethod
    def apply(self, piece: Source, columns: Selection = EVERY) -> Array2D:
        """Some ascending or unordered `columns`, as float64: dense, or CSR in canonical form."""

    @abstractmethod
    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        """`inputs` names the input's columns."""

    def names_as_made(self, columns: Integers, inputs: Namer) -> list[str]:
        """Of the values that `apply` gives, which `in_user_units` has not converted."""
        return self.names(columns, inputs)

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        """Whether it suits an input of this many numbers, and these named columns of text."""
        return True

    @property
    def takes_text(self) -> bool:
        """Whether it suits an input that is text by itself."""
        return False

    def own_scale(self, columns: Integers) -> Booleans:
        """Which of these columns standardising passes over."""
        return np.ones(len(columns), bool)

    def entries(self, source: Source) -> float | None:
        """About how many entries the whole output stores if it is sparse; None if it is dense."""
        return None

    @property
    def is_dense(self) -> bool:
        """Whether `entries` is None, which this tells without any rows."""
        return True

    @property
    def is_fixed(self) -> bool:
        """Whether other training rows would have given the same map."""
        return False

    @property
    def shifts_inputs(self) -> bool:
        """Whether `in_user_units` changes anything."""
        return False

    def in_user_units(self, coef: Floats, columns: Integers) -> tuple[Floats, Floats]:
        """Coefficients for what `names` calls these columns, and what the intercepts gain."""
        return coef, np.zeros(len(coef))

    @property
    def row_cost(self) -> float:
        """Rough nanoseconds for one row of a product."""
        return float(self.width)

    def explained(self, source: Source, columns: Integers) -> Self:
        """The same map, with whatever it takes from the training rows to name these columns."""
        return self

    def times(self, piece: Source, W: Floats) -> Floats:
        """`W @ apply(piece).T`"""
        return np.hstack([(block @ W.T).T for _, block in self.blocks(piece)])

    def transposed_times(self, piece: Source, R: Floats, power: int = 1) -> Floats:
        """`R @ apply(piece)**power`, for a power of 1 or 2."""
        total = np.zeros((len(R), self.width))
        for rows, block in self.blocks(piece):
            total += R[:, rows] @ (block if power == 1 else block * block)
        return total

    def gram_shortcut(self, rows: int) -> MonomialGram | None:
        """Any faster way to the Gram matrix of so many rows than to multiply all pairs."""
        return None

    def kernel(self, left: Source, right: Source) -> Floats:
        """`apply(left) @ apply(right).T`"""
        total = np.zeros((left.shape[0], right.shape[0]))
        each = max(8 * BLOCK_ENTRIES // max(total.shape), 64)
        for columns in [EVERY] if self.entries(left) is not None else spans(self.width, each):
            total += self.apply(left, columns) @ self.apply(right, columns).T
        return total

    def blocks(self, piece: Source) -> Iterator[tuple[slice, Array2D]]:
        if self.entries(piece) is not None:
            yield EVERY, self.apply(piece)
            return
        for rows in spans(piece.shape[0], max(BLOCK_ENTRIES // self.width, 1)):
            yield rows, self.apply(piece[rows])


class EitherStorage(Map):
    """A map with a field that says whether its output is sparse."""

    is_sparse: bool

    @abstractmethod
    def _sparse_entries(self, source: Source) -> float: ...

    @property
    def is_dense(self) -> bool:
        return not self.is_sparse

    def entries(self, source: Source) -> float | None:
        return self._sparse_entries(source) if self.is_sparse else None


class Embedding(ABC):
    """A dataclass of the user's options, which are unchecked until `learn`."""

    @property
    def reads_text(self) -> bool:
        return False

    def readings(self) -> list[Reading]:
        return []

    @abstractmethod
    def learn(self, source: Source, context: Context) -> Map:
        """Check the options and the size, before allocating anything large, and learn."""


def spans(length: int, each: int) -> list[slice]:
    return [slice(start, min(start + each, length)) for start in range(0, length, each)]


def listed(columns: Selection, width: int) -> Integers:
    return np.arange(*columns.indices(width)) if isinstance(columns, slice) else columns


def require_room(what: str, size: float, advice: str) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{what} would take {size / 1e9:,.1f} GB, and the limit is {MOST_BYTES / 1e9:g} GB. "
            f"{advice}"
        )
