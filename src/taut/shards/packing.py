"""Turning steps into orders, so that nothing large travels twice."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from taut.shards.orders import Packed, Recipe, dumps, unpacked
from taut.shards.steps import Step

# Bytes up to which repeating a value costs less than a task to hold it.
INLINE = 16_000


def is_future(value: Any) -> bool:
    from distributed import Future

    return isinstance(value, Future)


class Dependencies:
    """The futures that one task takes."""

    def __init__(self) -> None:
        self.futures: list[Any] = []
        self._places: dict[Any, int] = {}

    def place(self, future: Any) -> int:
        if future.key not in self._places:
            self._places[future.key] = len(self.futures)
            self.futures.append(future)
        return self._places[future.key]

    def refer(self, part: Any) -> Any:
        return part if isinstance(part, bytes | str) else self.place(part)


class Packer:
    """A large value becomes a task, which Dask can run again, for as long as its step lives.

    `submit(function, data, worker)` returns a future.
    """

    def __init__(
        self, submit: Callable[[Any, bytes, str], Any], leaves: Mapping[Step, Sequence[Any]]
    ) -> None:
        self._submit, self._leaves = submit, leaves
        self._parts: WeakKeyDictionary[Step, list[Any]] = WeakKeyDictionary()
        self._shares: WeakKeyDictionary[Step, dict[str, Any]] = WeakKeyDictionary()
        # By content, since an array may have changed in place between two steps that take it.
        self._parcels: WeakValueDictionary[bytes, Any] = WeakValueDictionary()

    def recipe(self, step: Step, worker: str, needed: Dependencies) -> Recipe:
        if step not in self._parts:
            self._parts[step] = [
                part.token if isinstance(part, Step) else self._packed(part, worker)
                for part in (step.function, *step.arguments)
            ]
        return Recipe(step.token, step.keeps, list(map(needed.refer, self._parts[step])))

    def leaf(
        self,
        step: Step,
        worker: str,
        own: Sequence[int],
        asked: Iterable[int],
        needed: Dependencies,
    ) -> tuple[Packed, dict[int, int]]:
        values, shares = self._leaves[step], self._shares.setdefault(step, {})
        if worker not in shares or shares[worker][0] != own:
            plain = {index: values[index] for index in own if not is_future(values[index])}
            shares[worker] = own, self._packed(plain, worker)
        places = {index: needed.place(values[index]) for index in asked if is_future(values[index])}
        return needed.refer(shares[worker][1]), places

    def _packed(self, value: Any, worker: str) -> Any:
        data = dumps(value)
        if len(data) <= INLINE:
            return data
        key = hashlib.sha256(data).digest()
        future = self._parcels.get(key)
        if future is None:
            future = self._parcels[key] = self._submit(unpacked, data, worker)
        return future
