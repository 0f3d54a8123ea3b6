"""Passes over shards that stay on a Dask cluster's workers: one task for each worker."""

import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import taut
from taut.shards.connection import Link, connected, require_version
from taut.shards.orders import Order, Reply, dumps, home_maker, taut_pass
from taut.shards.packing import INLINE, Dependencies, Packer, is_future
from taut.shards.runner import Runner
from taut.shards.steps import Step, inputs_first
from taut.shards.visits import added

__all__ = ["Cluster", "connected"]

# Seconds between looks for new workers.
_ROLL_CALL = 1.0
# The share of the budget for values that have arrived before the caller wants them.
_AHEAD_SHARE = 1 / 16

_log = logging.getLogger("taut")


class Cluster(Runner):
    """A leaf's values may be futures. `sent` and `received` leave out Dask's own framing."""

    latency = 2e7

    def __init__(
        self, client: Any, count: int, memory: float, check: Callable[[], None] | None = None
    ) -> None:
        super().__init__(count, memory, check)
        self.client, self.link = client, Link(client)
        self.sent = self.received = self.rounds = 0
        self._packer = Packer(self._send, self.leaves)
        self._owned: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._homes: dict[str, Any] = {}
        self._groups: dict[str, list[int]] = {}
        self._recent: list[Any] = []
        self._next_roll_call = 0.0
        # A task that queued behind another would be stolen by a worker without its rows.
        self._one_round = threading.Lock()
        self.link.workers()

    def own(self, future: Any) -> Any:
        """It is released at `close`, even if a traceback still refers to it."""
        self._owned[id(future)] = future
        return future

    def close(self) -> None:
        for future in list(self._owned.values()):
            future.release()
        _log.debug(
            "cluster: %d rounds, %d bytes sent, %d received", self.rounds, self.sent, self.received
        )

    def _terms(self, steps: Sequence[Step], first: int) -> Iterator[tuple[int, Sequence[Any]]]:
        def choose(own: list[int]) -> list[int]:
            return [index for index in own if index >= first]

        replies = self._round(steps, choose, None)
        errors = {asked[reply.done]: reply.error for asked, reply in replies if reply.error}
        if errors:
            raise errors[min(errors)]
        by_step = zip(*(reply.values for _, reply in replies), strict=True)
        yield self.count, [reduce(added, terms) for terms in by_step]

    def _values(self, step: Step, indices: Sequence[int]) -> Iterator[Any]:
        unasked, most = {index: turn for turn, index in enumerate(indices)}, len(indices)
        arrived: dict[int, bytes | Exception] = {}

        def choose(own: list[int]) -> list[int]:
            coming = sorted(unasked.keys() & own, key=unasked.__getitem__)[:most]
            return coming if index in coming or arrived.keys().isdisjoint(own) else []

        for index in indices:
            if index not in arrived:
                for asked, reply in self._round([step], choose, _AHEAD_SHARE * self.memory):
                    outcomes = [*reply.values, reply.error] if reply.error else reply.values
                    if len(outcomes) < len(asked):
                        # A worker works ahead, and what does not fit its reply is wasted.
                        most = len(outcomes)
                    for done, outcome in zip(asked, outcomes, strict=False):
                        arrived[done] = outcome
                        del unasked[done]
            outcome = arrived.pop(index)
            if isinstance(outcome, Exception):
                raise outcome
            yield pickle.loads(outcome)

    def _round(
        self, steps: Sequence[Step], choose: Callable[[list[int]], list[int]], room: float | None
    ) -> list[tuple[list[int], Reply]]:
        """Each worker visits the shards that `choose` picks from its own."""
        every, wanted = inputs_first(steps), [step.token for step in steps]
        with self._one_round:
            if time.monotonic() > self._next_roll_call:
                self._regroup()
            asked = {w: some for w, own in self._groups.items() if (some := choose(own))}
            share = None if room is None else room / len(self._groups)
            tasks, used = [], []
            try:
                for worker, some in asked.items():
                    order, needed = self._order(every, wanted, worker, some, share)
                    home = self._homes[worker]
                    tasks.append(self._send(taut_pass, dumps(order), worker, home, *needed))
                    used += needed
                # The next pass's steps may be new, and yet take the same large arguments.
                self._recent = used
                answers = self.link.results(tasks)
            finally:
                for task in tasks:
                    task.release()
            self.rounds += 1
            self.received += sum(map(len, answers))
            replies: list[Reply] = [pickle.loads(answer) for answer in answers]
            if [reply.worker for reply in replies] != list(asked):
                self._next_roll_call = 0.0
        return list(zip(asked.values(), replies, strict=True))

    def _order(
        self, every: list[Step], wanted: list[str], worker: str, some: list[int], room: float | None
    ) -> tuple[Order, list[Any]]:
        own, needed, packer = self._groups[worker], Dependencies(), self._packer
        recipes = [packer.recipe(step, worker, needed) for step in every if step.function]
        leaves = {
            step.token: packer.leaf(step, worker, own, some, needed)
            for step in every
            if step.function is None
        }
        live = frozenset(self.live.copy())
        return Order(recipes, leaves, wanted, some, own, live, room), needed.futures

    def _send(self, function: Callable[..., Any], data: bytes, worker: str, *futures: Any) -> Any:
        import dask

        self.sent += len(data)
        # Dask would advise scattering it, which loses it with its worker.
        unwarned = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
        with dask.config.set(unwarned) if len(data) > INLINE else nullcontext():
            return self.submit(function, data, *futures, worker=worker)

    def submit(self, function: Callable[..., Any], *arguments: Any, worker: str = "") -> Any:
        """On this `worker`, for as long as it lives."""
        self.link.require_open()
        where = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self.own(self.client.submit(function, *arguments, pure=False, **where))

    def _regroup(self) -> None:
        threads = self.link.workers()
        if threads.keys() != self._groups.keys():
            holders = self._holders()
            for worker, own in self._groups.items():
                for index in own:
                    holders[index] = [worker, *holders[index]]
            new = {w: self.submit(home_maker(), worker=w) for w in threads if w not in self._homes}
            for worker, home in zip(new, self.link.results(list(new.values())), strict=True):
                require_version(worker, home.version, taut.__version__)
            self._homes = {worker: (self._homes | new)[worker] for worker in threads}
            self._groups = dealt(holders, threads)
        self._next_roll_call = time.monotonic() + _ROLL_CALL

    def _holders(self) -> list[Sequence[str]]:
        """Of the first leaf that is on the cluster, which is X if X is."""
        for values in list(self.leaves.values()):
            if all(map(is_future, values)):
                return self.link.holders(values)
        return [()] * self.count


def dealt(holders: Sequence[Sequence[str]], threads: Mapping[str, int]) -> dict[str, list[int]]:
    """Each worker's shards. One stays with its first holder that has less than a fair share.

    The rest are dealt in turn, so that all workers have a part in any run of rows.
    """
    groups: dict[str, list[int]] = {worker: [] for worker in threads}
    spare: list[int] = []
    fair = len(holders) / sum(threads.values())

    def load(worker: str) -> float:
        return len(groups[worker]) / threads[worker]

    for index, held in enumerate(holders):
        keeper = next((worker for worker in held if worker in groups and load(worker) < fair), None)
        (spare if keeper is None else groups[keeper]).append(index)
    for index in spare:
        groups[min(groups, key=load)].append(index)
    return {worker: sorted(own) for worker, own in groups.items()}
