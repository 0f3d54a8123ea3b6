"""The model that `taut fit` was asked for, before the target has settled its task."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from taut.checks import require_choice
from taut.cli.column_options import ColumnOptions
from taut.cli.feature_options import FeatureOptions
from taut.errors import InputError
from taut.parameters import CRITERIA, LOSSES, Parameters, Task
from taut.tables.sharded import AnyTable
from taut.tables.targets import read_target, require_in_range


@dataclass(frozen=True)
class Request:
    """`stated_task` is that of --task, and `options` are the model's parameters."""

    stated_task: str | None
    options: dict[str, Any]
    features: FeatureOptions
    columns: ColumnOptions
    robust: bool
    checkpoint: Path | None = None

    def parameters(self, task: Task, features: Any = None) -> Parameters:
        loss = self.options["loss"] or LOSSES[task][0]
        return replace(Parameters(**self.options), loss=loss, features=features)

    @property
    def tasks(self) -> list[Task]:
        """Those that --task and --loss leave open."""
        if self.stated_task is not None:
            return [task for task in LOSSES if task == self.stated_task]
        return [task for task, losses in LOSSES.items() if self.options["loss"] in (None, *losses)]

    def check(self) -> None:
        """A mistyped option should not wait for a large file to be read."""
        if self.stated_task is not None:
            require_choice("--task", self.stated_task, get_args(Task.__value__))
        if (loss := self.options["loss"]) is not None:
            known = dict.fromkeys(name for names in LOSSES.values() for name in names)
            require_choice("--loss", loss, tuple(known))
        if self.columns.groups and self.options["penalty"] != "group":
            raise InputError("--feature-group needs --penalty group.")
        for_l0 = {
            "--n-nonzero": self.options["n_nonzero"] is not None,
            "--l2": self.options["l2"] is not None,
            f"--cv {self.options['cv']}": self.options["cv"] in CRITERIA,
        }
        for flag, is_given in for_l0.items():
            if is_given and self.options["penalty"] != "l0":
                raise InputError(f"{flag} needs --penalty l0.")
        faults = []
        for task in self.tasks:
            try:
                self.parameters(task).settings(task)
            except InputError as fault:
                faults.append(fault)
        if len(faults) == len(self.tasks):
            raise faults[0]

    def target(self, table: AnyTable, name: str) -> tuple[Task, Any]:
        stated = self.tasks[0] if len(self.tasks) == 1 else None
        is_implied = self.stated_task is None and stated == "classification"
        # Labels that no --task vouches for are still checked for a stray word among numbers.
        task, y = read_target(table, name, None if is_implied else stated)
        if is_implied and task == "regression":
            task, y = read_target(table, name, stated)
        if task == "regression":
            require_in_range(table, name, y, self.parameters(task).loss)
        return task, y
