"""The rows of a Hessian that a search has made: those in use, and as many spare ones as fit."""

from collections.abc import Callable
from itertools import accumulate, pairwise, starmap

import numpy as np

from taut.arrays import Floats, Integers
from taut.matrices.base import cut

_SPARE_BYTES, _LEAST_SPARE = 4e7, 32
# BLAS takes a product of this many terms in place, and copies the factors of a much larger one.
_TILE_TERMS, _FEWEST_COLUMNS = 400_000, 200


class HeldRows:
    """`rows_of` makes rows, less `ridge`. Those in use share a table, so one product reads them."""

    def __init__(self, rows_of: Callable[[Integers], Floats], ridge: Floats) -> None:
        self._rows_of, self._ridge = rows_of, ridge
        # From the oldest on.
        self.spare: dict[int, Floats] = {}
        # By column: the slot of the table, and the place in the block among all that are held.
        self._slots, self._places = np.zeros((2, len(ridge)), np.intp)
        self._table, self._taken = np.empty((0, len(ridge))), set[int]()
        self._block, self._columns = np.empty((0, 0)), np.empty(0, np.intp)

    def make(self, columns: list[int], needed: list[int]) -> None:
        """Add spare rows, in place of the oldest that are not `needed`."""
        room = max(int(_SPARE_BYTES // self._ridge.nbytes), _LEAST_SPARE)
        excess = max(len(self.spare) - room, 0)
        if old := [j for j in self.spare if j not in needed][:excess]:
            kept = np.setdiff1d(self._columns, old, assume_unique=True)
            self._block, self._columns = self.block(kept), kept
            for column in old:
                del self.spare[column]
        rows = self._rows_of(np.array(columns))
        rows[np.arange(len(columns)), columns] += self._ridge[columns]
        self.spare.update(zip(columns, map(np.copy, rows), strict=True))
        count, self._columns = len(self._columns), np.append(self._columns, columns)
        self._places[self._columns] = np.arange(len(self._columns))
        if len(self._columns) > len(self._block):
            block = np.empty((len(self._columns) * 5 // 4 + 16,) * 2)
            block[:count, :count], self._block = self._block[:count, :count], block
        new, among = slice(count, len(self._columns)), rows.take(self._columns, axis=1)
        self._block[new, : new.stop], self._block[: new.stop, new] = among, among.T

    def use(self, column: int) -> None:
        """Its row takes the first empty slot, since a product reads those too."""
        slot = min(set(range(len(self._taken) + 1)) - self._taken)
        if slot == len(self._table):
            table = np.empty((3 * slot // 2 + 16, len(self._ridge)))
            table[:slot], self._table = self._table, table
        self._slots[column], self._table[slot] = slot, self.spare.pop(column)
        self._taken.add(slot)

    def set_aside(self, column: int) -> None:
        self.spare[column] = self._table[self._slots[column]].copy()
        self._taken.remove(self._slots[column])

    def block(self, columns: Integers) -> Floats:
        """Among any columns whose rows are held."""
        places = self._places[columns]
        return self._block.take(places, axis=0).take(places, axis=1)

    def entries(self, used: Integers, columns: Integers) -> Floats:
        return self._in_use.take(columns, axis=1)[self._slots[used]]

    def combined(self, *parts: tuple[Floats, Integers]) -> list[Floats]:
        """For each part, its multiples times the rows of its columns, which are in use."""
        table, width = self._in_use, len(self._ridge)
        edges = [0, *accumulate(len(multiples) for multiples, _ in parts)]
        spans = list(starmap(slice, pairwise(edges)))
        by_slot, sums = np.zeros((edges[-1], len(table))), np.empty((edges[-1], width))
        for span, (multiples, used) in zip(spans, parts, strict=True):
            by_slot[span, self._slots[used]] = multiples
        for tile in cut(width, min(by_slot.size * width // _TILE_TERMS, width // _FEWEST_COLUMNS)):
            np.matmul(by_slot, table[:, tile], out=sums[:, tile])
        return [sums[span] for span in spans]

    @property
    def _in_use(self) -> Floats:
        return self._table[: max(self._taken, default=-1) + 1]
