"""Recipes that are followed once for each shard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import uuid4


@dataclass(frozen=True, eq=False)
class Step:
    """`function(*arguments)`, where an argument that is a step stands for the shard's value of it.

    A step with no function is a leaf, whose values the runner holds. None stands for a shard with
    nothing to give: any step that takes it is None too. A step that `keeps` is followed only once
    for each shard, when it is first needed. `share` is how much of X a pass over the step reads.
    """

    function: Callable[..., Any] | None
    arguments: tuple[Any, ...] = ()
    keeps: Literal["memory", "disk"] | None = None
    share: float = 0.0
    token: str = field(default_factory=lambda: uuid4().hex)

    @property
    def inputs(self) -> list[Step]:
        return [argument for argument in self.arguments if isinstance(argument, Step)]


def inputs_first(steps: Sequence[Step]) -> list[Step]:
    ordered: dict[Step, None] = {}
    waiting = list(steps)
    while waiting:
        if missing := [step for step in waiting[-1].inputs if step not in ordered]:
            waiting += missing
        else:
            ordered[waiting.pop()] = None
    return list(ordered)


def unchanged(value: Any) -> Any:
    return value
