"""Following steps over the shards that this process holds."""

import threading
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from taut import parallel
from taut.shards.cache import Shelf, Stored
from taut.shards.steps import Step

# None if no shard gave any.
type Sums = list[Any] | None

# More threads than this share the work within each shard, so that memory does not grow with them.
SHARDS_AT_ONCE = 4

_shelves: WeakValueDictionary[str, Shelf] = WeakValueDictionary()
_shelving = threading.Lock()


class Slot:
    """What one shard has kept, by token. It is only a cache, and a copy of it starts empty."""

    def __init__(self) -> None:
        self.kept: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Slot, ()

    def forget_all_but(self, live: Container[str]) -> None:
        for token in list(self.kept):
            if token not in live:
                self.kept.pop(token, None)


class _Visit:
    """Steps that share an input make it once. `loaded` gathers the tokens read from the cache."""

    def __init__(self, slot: Slot, leaves: Mapping[str, Any], loaded: set[str]) -> None:
        self._kept, self._made, self._loaded = slot.kept, dict(leaves), loaded

    def value(self, step: Step) -> Any:
        if step.token not in self._made:
            self._made[step.token] = self._from_cache(step) if step.keeps else self._follow(step)
        return self._made[step.token]

    def _follow(self, step: Step) -> Any:
        assert step.function is not None
        arguments = list(step.arguments)
        for place, argument in enumerate(arguments):
            if isinstance(argument, Step):
                arguments[place] = self.value(argument)
                if arguments[place] is None:
                    return None
        return step.function(*arguments)

    def _from_cache(self, step: Step) -> Any:
        if step.token not in self._kept:
            value = self._follow(step)
            if step.keeps == "disk" and value is not None:
                with _shelving:
                    shelf = _shelves[step.token] = _shelves.get(step.token) or Shelf()
                value = shelf.put(value)
            self._kept[step.token] = value
        value = self._kept[step.token]
        if not isinstance(value, Stored):
            return value
        self._loaded.add(step.token)
        return value.load()


def visit(
    steps: Sequence[Step],
    slots: Sequence[Slot],
    leaves: Sequence[Mapping[str, Any]],
    most_at_once: int = SHARDS_AT_ONCE,
) -> Iterator[list[Any]]:
    """The steps' values for each shard in turn. The disk reads later shards meanwhile."""
    loaded: set[str] = set()
    at_once = min(parallel.count(), most_at_once)

    def values(index: int) -> list[Any]:
        for later in slots[index + at_once :][:1]:
            for token in tuple(loaded):
                if isinstance(stored := later.kept.get(token), Stored):
                    stored.read_ahead()
        return list(map(_Visit(slots[index], leaves[index], loaded).value, steps))

    return parallel.in_order(values, range(len(slots)), at_once)


def added(sums: Sums, more: Sequence[Any] | None) -> Sums:
    """Field by field, and in place: each shard must return arrays of its own."""
    if sums is None or more is None:
        return sums if more is None else list(more)
    for field, value in enumerate(more):
        sums[field] += value
    return sums
