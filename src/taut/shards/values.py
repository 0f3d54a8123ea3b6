"""Values that are spread over shards, and calls that treat them as they do values in memory.

Whatever is in memory is a single shard. So code that goes through `per_row`, `summed` and
`gathered` is written once, for one shard. Its functions must be a module's own, to reach a cluster.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from operator import getitem
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.shards.steps import Step, unchanged

if TYPE_CHECKING:
    from taut.shards.runner import Runner


class Shards:
    """A value for each shard, which is made whenever a pass needs it."""

    def __init__(self, runner: Runner, step: Step) -> None:
        self.runner, self.step = runner, step

    def kept(self, size: float = np.inf) -> Self:
        """Made only once. `size` is its bytes in all, if those are known."""
        return self._with(self.runner.keeping(self.step, size))

    def counted(self, share: float) -> Self:
        """A pass over these counts as this share of one over X."""
        return self._with(Step(unchanged, (self.step,), share=share))

    def each(self) -> Iterator[Any]:
        """In order, a few at a time, and with None for an empty shard."""
        return self.runner.each(self.step)

    def _with(self, step: Step) -> Self:
        other = copy.copy(self)
        other.step = step
        return other


def is_sharded(*values: Any) -> bool:
    return any(isinstance(value, Shards) for value in values)


def mapped(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, lazily for each shard if any argument is spread over them."""
    spread = [argument for argument in arguments if isinstance(argument, Shards)]
    if not spread:
        return function(*arguments)
    steps = tuple(each.step if isinstance(each, Shards) else each for each in arguments)
    share = max(each.step.share for each in spread)
    return Shards(spread[0].runner, Step(function, steps, share=share))


def summed(function: Callable[..., Sequence[Any] | None], *arguments: Any) -> Any:
    """A pass: its results added field by field. Each call must return arrays of its own."""
    terms = mapped(function, *arguments)
    return terms.runner.total(terms.step) if isinstance(terms, Shards) else terms


def gathered(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Its results in order, which must be small. Those that are None are left out."""
    results = mapped(function, *arguments)
    every = results.each() if isinstance(results, Shards) else [results]
    return [result for result in every if result is not None]


def per_row(function: Callable[..., Any], *arguments: Any, keep: bool = False) -> Any:
    """Numbers for each row, or a named tuple of such, from the same. `keep` makes them once."""
    made = mapped(function, *arguments)
    if not isinstance(made, Shards):
        return made
    edges = next(each.edges for each in arguments if isinstance(each, RowValues))
    with np.errstate(all="ignore"):
        like = function(*(each.like if isinstance(each, RowValues) else each for each in arguments))
    if keep:
        fields = like if isinstance(like, tuple) else [like]
        made = made.kept(edges[-1] * sum(one.nbytes for one in fields if one is not None))
    if not isinstance(like, tuple):
        return RowValues(made, edges, like)
    kind: Any = type(like)
    return kind(
        *(
            None if one is None else RowValues(mapped(getitem, made, place), edges, one)
            for place, one in enumerate(like)
        )
    )


class Rowwise(Shards):
    """Shard `i` has the rows from `edges[i]` to `edges[i + 1]`, and is None if those are none."""

    def __init__(self, shards: Shards, edges: Integers) -> None:
        super().__init__(shards.runner, shards.step)
        self.edges = edges

    def at_rows(
        self, rows: slice | Integers, function: Callable[..., Any], *arguments: Any
    ) -> list[Any]:
        """`function(shard, its own rows, *arguments)` where it has some of the ascending `rows`."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.edges[-1])
            ends = np.clip([[start], [stop]], self.edges[:-1], self.edges[1:]) - self.edges[:-1]
            own: list[Any] = [slice(a, b) if a < b else None for a, b in ends.T.tolist()]
        else:
            parts = np.split(rows, np.searchsorted(rows, self.edges[1:-1]))
            own = [p - edge if len(p) else None for p, edge in zip(parts, self.edges, strict=False)]
        results = mapped(function, self, self.runner.given(own), *arguments)
        indices = [index for index, some in enumerate(own) if some is not None]
        return list(self.runner.each(results.step, indices))

    def spread(self, values: NDArray[Any]) -> RowValues:
        """An array in memory, with its rows along the last axis, cut as these are."""
        pieces = np.split(values, self.edges[1:-1], axis=-1)
        given = self.runner.given([piece if piece.shape[-1] else None for piece in pieces])
        return RowValues(given, self.edges, np.zeros((*values.shape[:-1], 1), values.dtype))

    def _taken(self, rows: Any, take: Callable[..., Any], join: Callable[[list[Any]], Any]) -> Any:
        if isinstance(rows, slice) or (np.diff(rows) >= 0).all():
            return join(self.at_rows(rows, take))
        ascending, places = np.unique(rows, return_inverse=True)
        return take(join(self.at_rows(ascending, take)), places)


class RowValues(Rowwise, NDArrayOperatorsMixin):
    """An array with the rows along its last axis. `like` is the same for one made-up row.

    Arithmetic, and indexing of the leading axes, are lazy. Sums over the rows are passes. Indexing
    the rows brings those into memory.
    """

    def __init__(self, shards: Shards, edges: Integers, like: NDArray[Any]) -> None:
        super().__init__(shards, edges)
        self.like = like
        self.shape = (*like.shape[:-1], int(edges[-1]))

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("These values are spread over shards.")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc is np.matmul:
            return summed(_reduced, np.matmul, *inputs)[0]
        return per_row(ufunc, *inputs)

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        if sum(part is not None for part in key) < len(self.shape):
            return per_row(getitem, self, key)
        if len(key) > 1:
            assert key[0] == slice(None)
        return self._taken(
            key[-1], _columns, lambda got: np.concatenate([self.like[..., :0], *got], -1)
        )

    def sum(self, axis: int | None = None) -> Any:
        if axis == 0 and len(self.shape) > 1:
            return per_row(np.sum, self, 0)
        return summed(_reduced, np.sum, self, axis)[0]

    def max(self) -> Any:
        return np.max(gathered(np.max, self))

    def min(self) -> Any:
        return np.min(gathered(np.min, self))

    def any(self) -> bool:
        return bool((self != 0).sum())

    def all(self) -> bool:
        return not (self == 0).sum()


class _Even(RowValues):
    """One positive number for every row, so that its sums take no pass."""

    def sum(self, axis: int | None = None) -> Any:
        return self.like[0] * len(self)

    def any(self) -> bool:
        return True

    def all(self) -> bool:
        return True


def even(rows: Any, value: float) -> Any:
    """This positive `value` for each of the rows of X, or of a vector."""
    if not isinstance(rows, Rowwise):
        return np.full(rows.shape[0], value)
    sizes = rows.runner.given([size or None for size in np.diff(rows.edges).tolist()])
    return _Even(mapped(np.full, sizes, value), rows.edges, np.full(1, value))


def positives(weights: Any) -> int:
    return len(weights) if isinstance(weights, _Even) else int((weights > 0).sum())


class ShardedRows(Rowwise):
    """X, or what an embedding takes or makes. `locate` names a row's place in a file."""

    def __init__(
        self,
        shards: Shards,
        edges: Integers,
        width: int,
        locate: Callable[[int], str] | None = None,
        holds_text: bool = False,
    ) -> None:
        super().__init__(shards, edges)
        self.shape, self.locate, self.holds_text = (int(edges[-1]), width), locate, holds_text

    def __getitem__(self, rows: slice | Integers) -> Any:
        """These rows, in memory."""
        return self._taken(rows, getitem, stacked)


def stacked(pieces: Sequence[Any]) -> Any:
    """Rows of one kind, one under another."""
    if hasattr(pieces[0], "stacked"):
        return pieces[0].stacked(pieces)
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        return np.concatenate(pieces)
    from scipy import sparse

    return sparse.vstack([sparse.csr_array(piece) for piece in pieces], format="csr")


def rows_at(weights: Any, shares: Floats) -> Integers:
    """The rows at which the running total of `weights` reaches these ascending `shares` of it."""
    is_at_hand = not isinstance(weights, RowValues)
    if isinstance(weights, _Even) or (is_at_hand and not np.count_nonzero(weights != weights[0])):
        return np.maximum(np.ceil(shares * len(weights)).astype(np.intp) - 1, 0)
    if is_at_hand:
        running = np.cumsum(weights)
        return np.asarray(np.searchsorted(running, shares * running[-1]))
    totals = np.array([total or 0 for total in mapped(np.sum, weights).each()], np.float64)
    running = np.append(0, np.cumsum(totals))
    before, marks = running[:-1], shares * running[-1]
    parts = np.split(marks, np.searchsorted(marks, before[1:], side="right"))
    own = [
        (part - start, edge) if len(part) else None
        for part, start, edge in zip(parts, before, weights.edges, strict=False)
    ]
    return np.concatenate(gathered(_reaching, weights.runner.given(own), weights))


def spaced_rows(weights: Any, count: int) -> Integers:
    """Rows at even steps of weight, so that a weight picks what copies of its row would."""
    return rows_at(weights, (np.arange(count) + 0.5) / count)


def copies(rows: Any, count: int) -> Any:
    """How often each of `count` rows is among these. Those of shards are given in that form."""
    return rows if isinstance(rows, RowValues) else np.bincount(rows, minlength=count)


def drawn(weights: Any, most: int) -> Integers:
    """Ascending rows with weight, at random: even spacing would fall in step with any cycle."""
    count = positives(weights)
    ranks = np.arange(min(count, most))
    if count > most:
        ranks = np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))
    if count in (0, len(weights)):
        return ranks
    if not isinstance(weights, RowValues):
        return np.flatnonzero(weights)[ranks]
    return rows_at(weights > 0, (ranks + 0.5) / count)


def _reaching(own: tuple[Floats, int], weights: Floats) -> Integers:
    running = np.cumsum(weights)
    return np.asarray(own[1] + np.searchsorted(running, np.minimum(own[0], running[-1])))


def _columns(values: NDArray[Any], rows: slice | Integers) -> NDArray[Any]:
    return np.array(values[..., rows])


def _reduced(function: Callable[..., Any], *arguments: Any) -> tuple[Any]:
    return (function(*arguments),)
