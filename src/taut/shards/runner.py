"""Passes over the shards of one fit or prediction."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary, finalize

import numpy as np

from taut import parallel, progress
from taut.arrays import Floats, Integers
from taut.shards.lockstep import Lockstep
from taut.shards.steps import Step, inputs_first, unchanged
from taut.shards.values import Shards
from taut.shards.visits import SHARDS_AT_ONCE, Slot, Sums, added, visit

if TYPE_CHECKING:
    from taut.shards.checkpoint import Checkpoint

# The share of the budget for copies that would otherwise go to the block cache.
_KEPT_SHARE = 0.3
# Each task that shares passes takes a thread, and a few open files for the block cache.
_MOST_TOGETHER = 24

_lockstep: ContextVar[Lockstep[Step, Sums] | None] = ContextVar("lockstep", default=None)


class Runner(ABC):
    """`memory` is the budget of each process, in bytes. `check` raises if the input has changed.

    `edges` are where the shards' rows start and end, once they have been counted.
    """

    # Nanoseconds that a pass takes however little it does.
    latency = 0.0
    # The most shards that this process has open.
    at_once = SHARDS_AT_ONCE

    def __init__(self, count: int, memory: float, check: Callable[[], None] | None = None) -> None:
        self.count, self.memory, self._check = count, memory, check or (lambda: None)
        self.edges: Integers | None = None
        self.passes: list[float] = []
        self.checkpoint: Checkpoint | None = None
        self.leaves: WeakKeyDictionary[Step, Sequence[Any]] = WeakKeyDictionary()
        self.names: WeakKeyDictionary[Step, str] = WeakKeyDictionary()
        # The bytes that each step that keeps, and is still in use, holds in memory.
        self.live: dict[str, float] = {}
        self._keeping = threading.Lock()

    @abstractmethod
    def _values(self, step: Step, indices: Sequence[int]) -> Iterator[Any]:
        """Of some shards, in order."""

    @abstractmethod
    def _terms(self, steps: Sequence[Step], first: int) -> Iterator[tuple[int, Sequence[Any]]]:
        """From shard `first` on: how many shards are done, and what each step's sums gain."""

    @abstractmethod
    def close(self) -> None:
        """Free what the shards hold."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def given(self, values: Sequence[Any], name: str | None = None) -> Shards:
        """A value for each shard. The user's data has a `name`, by which a checkpoint knows it."""
        assert len(values) == self.count
        step = Step(None)
        self.leaves[step] = values
        if name:
            self.names[step] = name
        return Shards(self, step)

    def keeping(self, step: Step, size: float) -> Step:
        """In memory, if its `size` in all fits what is left of the budget; otherwise on disk."""
        with self._keeping:
            fits = size + sum(self.live.copy().values()) <= _KEPT_SHARE * self.memory
            kept = Step(unchanged, (step,), "memory" if fits else "disk")
            self.live[kept.token] = size if fits else 0.0
        finalize(kept, self.live.pop, kept.token)
        return kept

    def each(self, step: Step, indices: Sequence[int] | None = None) -> Iterator[Any]:
        self._check()
        yield from self._values(step, range(self.count) if indices is None else indices)
        self._check()

    def total(self, step: Step) -> Sums:
        lockstep = _lockstep.get()
        return lockstep.ask(step) if lockstep else self._pass([step])[0]

    def together(self, tasks: Sequence[Callable[[], Any]], bytes_each: float = 0.0) -> list[Any]:
        """Run as many `tasks` at a time as the budget allows, with their totals in one pass."""
        threads, outcomes = parallel.count(), {}
        members = int(min(self.memory // (bytes_each + 1), len(tasks), _MOST_TOGETHER))
        if members <= 1 or _lockstep.get():
            return [task() for task in tasks]

        def serve(steps: list[Step]) -> list[Sums]:
            with parallel.threads(threads):
                return self._pass(steps)

        lockstep = Lockstep(serve, members)

        def work(member: int) -> None:
            _lockstep.set(lockstep)
            for index in range(member, len(tasks), members):
                outcomes[index] = tasks[index]()
            lockstep.leave()

        with parallel.threads(members):
            parallel.each(work, range(members))
        return [outcomes[index] for index in range(len(tasks))]

    def remembered(self, work: Callable[[], Floats], *depends_on: Any) -> Floats:
        """`work()`, unless the checkpoint has it."""
        if self.checkpoint is None:
            return work()
        key = self.checkpoint.key(depends_on)
        _, sums = self.checkpoint.recall(key)
        if sums is None:
            sums = [work()]
            self.checkpoint.record(key, self.count, sums)
        return np.asarray(sums[0])

    def _pass(self, steps: Sequence[Step]) -> list[Sums]:
        checkpoint = self.checkpoint
        keys = [checkpoint.key(step) if checkpoint else b"" for step in steps]
        starts = [checkpoint.recall(key) if checkpoint else (0, None) for key in keys]
        sums = [known for _, known in starts]
        for first in sorted({first for first, _ in starts} - {self.count}):
            some = [place for place, (start, _) in enumerate(starts) if start == first]
            share = max(steps[place].share for place in some)
            self._check()
            for done, terms in self._terms([steps[place] for place in some], first):
                for place, term in zip(some, terms, strict=True):
                    sums[place] = added(sums[place], term)
                if done == self.count or (checkpoint and checkpoint.is_due):
                    self._check()
                    if checkpoint:
                        for place in some:
                            checkpoint.record(keys[place], done, sums[place])
                if share:
                    self.report(done)
            self.passes.append(share * (1 - first / self.count))
        return sums

    def report(self, done: int) -> None:
        if self.edges is not None:
            rows = int(self.edges[done]), int(self.edges[-1])
            progress.note(rows=rows, passes=int(sum(self.passes)) + 1)


class Threads(Runner):
    """In this process. Sums are added in the shards' order, whatever the number of threads."""

    def __init__(self, count: int, memory: float, check: Callable[[], None] | None = None) -> None:
        super().__init__(count, memory, check)
        self._slots = [Slot() for _ in range(count)]

    def _values(self, step: Step, indices: Sequence[int]) -> Iterator[Any]:
        return (value for (value,) in self._visit([step], indices))

    def _terms(self, steps: Sequence[Step], first: int) -> Iterator[tuple[int, Sequence[Any]]]:
        return enumerate(self._visit(steps, range(first, self.count)), start=first + 1)

    def _visit(self, steps: Sequence[Step], indices: Sequence[int]) -> Iterator[list[Any]]:
        slots = [self._slots[index] for index in indices]
        for slot in slots:
            slot.forget_all_but(self.live)
        leaves = {s.token: self.leaves[s] for s in inputs_first(steps) if s.function is None}
        own = [{token: values[index] for token, values in leaves.items()} for index in indices]
        return visit(steps, slots, own, self.at_once)

    def close(self) -> None:
        for slot in self._slots:
            slot.kept.clear()


def runner_for(count: int, memory: float, check: Callable[[], None], client: Any = None) -> Runner:
    """On a Dask `client`'s cluster, or in this process."""
    if client is None:
        return Threads(count, memory, check)
    from taut.shards.cluster import Cluster

    return Cluster(client, count, memory, check)
