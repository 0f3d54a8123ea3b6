"""X as the user gave it, cut into shards."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Integers
from taut.errors import InputError
from taut.inputs.numbers import require_length
from taut.shards.values import Shards

if TYPE_CHECKING:
    from taut.shards.runner import Runner

DEFAULT_MEMORY = 2e9
# A shard of numbers takes about this share of the budget. Data that takes no more than the second
# is simply read whole.
SHARD_SHARE, WHOLE_SHARE = 1 / 64, 1 / 8


@dataclass(frozen=True)
class Opened:
    """Each of `rows` is an array, a CSR array, `Texts` or a `Table`, or None if it has no rows.

    They have been counted into `edges`. `width` is that of every shard, and `columns` names a
    table's. A libsvm file brings its own `labels`, each a `Table` of one column, and `index_base`.
    `locate` turns a row's position into words, such as "images-3.npy, row 12".
    """

    rows: Any
    edges: Integers
    width: int
    columns: tuple[str, ...] | None = None
    labels: Any = None
    index_base: int | None = None
    locate: Callable[[int], str] | None = None
    holds_text: bool = False


class Scanned(ABC):
    """Rows that need not fit in memory. `memory` is the budget of those that can be `recut`."""

    memory: float = DEFAULT_MEMORY

    @abstractmethod
    def opened(self) -> AbstractContextManager[Opened]:
        """With a runner of its own, which is closed afterwards."""

    def whole(self) -> Opened | None:
        """With all its rows in memory, in place of shards, if they are few and not on a cluster."""
        return None

    def recut(self, shards: int) -> Scanned | None:
        """With the budget that makes about this many shards; None if it cannot be read again."""
        return None

    def aligned(self, runner: Runner, edges: Integers, name: str) -> Shards:
        """As `name`, which has a value for each of another input's rows: cut at those `edges`."""
        values = self.values()
        require_length(values, name, int(edges[-1]))
        pieces = np.split(values, edges[1:-1])
        return runner.given([piece if len(piece) else None for piece in pieces], name)

    def values(self) -> NDArray[Any]:
        """As one array, which may be a memmap."""
        raise InputError("Values for each row must be an array, a column's name or .npy files.")
