"""What a worker is asked to do in one task, and how it does it."""

import pickle
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from taut import parallel
from taut.errors import InputError
from taut.shards.steps import Step
from taut.shards.visits import Slot, added, visit

# A pickle, or a place among the task's dependencies.
type Packed = bytes | int


class Recipe(NamedTuple):
    """A step's function and then its arguments, with a token for each that is a step."""

    token: str
    keeps: Literal["memory", "disk"] | None
    parts: list[Packed | str]


class Order(NamedTuple):
    """Make the `wanted` steps for the shards at `indices`, which are among the worker's `own`.

    `recipes` come after their inputs. A leaf has its plain values by shard, and for each of the
    others a place among the dependencies. Values are sent back until they fill `room` bytes; if
    that is None, they are added up.
    """

    recipes: list[Recipe]
    leaves: dict[str, tuple[Packed, dict[int, int]]]
    wanted: list[str]
    indices: Sequence[int]
    own: Sequence[int]
    live: frozenset[str]
    room: float | None


class Reply(NamedTuple):
    """An `error` belongs to the shard after those that are `done`."""

    worker: str
    done: int
    values: list[Any]
    error: Exception | None


@dataclass(frozen=True)
class Parcel:
    """A large value that workers keep. Dask would look inside a bare list or dictionary."""

    value: Any
    size: int

    def __sizeof__(self) -> int:
        return self.size


def dumps(value: Any) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(value, 5))


def unpacked(data: bytes) -> Parcel:
    return Parcel(pickle.loads(data), len(data))


def home_maker() -> Callable[[], Any]:
    """A task whose result holds a worker's slots, so that Dask frees them with it."""

    # A nested function is pickled by value, and so runs on a worker that lacks taut.
    def taut_home() -> Any:
        try:
            from taut import __version__
        except ImportError:
            return SimpleNamespace(version=None)
        return SimpleNamespace(version=__version__, slots={})

    return taut_home


def taut_pass(data: bytes, home: Any, *dependencies: Any) -> bytes:
    """A pickled `Reply` to a pickled `Order`."""
    from distributed import Reschedule, get_worker

    worker, order = get_worker(), pickle.loads(data)
    task = worker.state.tasks[worker.get_current_task()]
    with np.errstate(all="ignore"), parallel.threads(worker.state.nthreads):
        shards = _visited(order, home.slots, dependencies)
        with closing(shards):
            outcome = _outcome(order, shards, lambda: task.state == "cancelled")
    if outcome is None:
        # The traceback will hold `home` until the next garbage collection.
        home.slots.clear()
        # Dask may want a cancelled task after all, and must then run it again.
        raise Reschedule
    return dumps(Reply(worker.address, *outcome))


def _outcome(
    order: Order, shards: Iterator[list[Any]], is_cancelled: Callable[[], bool]
) -> tuple[int, list[Any], Exception | None] | None:
    """An error is returned, since Dask would log one that was raised as a crash."""
    results: list[Any] = [None] * len(order.wanted) if order.room is None else []
    done = filled = 0
    try:
        for values in shards:
            if is_cancelled():
                return None
            if order.room is None:
                results = list(map(added, results, values, strict=True))
            else:
                results.append(dumps(values[0]))
                filled += len(results[-1])
            done += 1
            if order.room is not None and filled > order.room:
                break
    except Exception as error:  # noqa: BLE001  It is raised again in the fitting process.
        if not isinstance(error, InputError):
            error.add_note(f"On a worker:\n{traceback.format_exc()}")
        return done, results, error.with_traceback(None)
    return done, results, None


def _visited(
    order: Order, slots: dict[int, Slot], dependencies: Sequence[Any]
) -> Generator[list[Any]]:
    steps = {token: Step(None, token=token) for token in order.leaves}

    def opened(part: Packed | str) -> Any:
        if isinstance(part, str):
            return steps[part]
        return pickle.loads(part) if isinstance(part, bytes) else dependencies[part].value

    for token, keeps, parts in order.recipes:
        function, *arguments = map(opened, parts)
        steps[token] = Step(function, tuple(arguments), keeps, token=token)
    leaves = {
        token: opened(plain) | {index: dependencies[place] for index, place in places.items()}
        for token, (plain, places) in order.leaves.items()
    }
    for index in slots.keys() - order.own:
        del slots[index]
    for slot in slots.values():
        slot.forget_all_but(order.live)
    yield from visit(
        [steps[token] for token in order.wanted],
        [slots.setdefault(index, Slot()) for index in order.indices],
        [{token: values[index] for token, values in leaves.items()} for index in order.indices],
    )
