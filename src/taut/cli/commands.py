"""What each command does, once its options are parsed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from taut.arrays import Floats, Integers
from taut.cli.columns import class_codes, class_labels, infer_task, model_inputs, row_weights
from taut.cli.csv_file import CsvFile, read_csv
from taut.cli.output import note, print_json, require_writable, write_predictions
from taut.errors import InputError
from taut.files import write_new
from taut.model import Model, log_probabilities, predicted_codes
from taut.model_file import load_model, model_bytes, save_model
from taut.parameters import LOSSES, Parameters, Task
from taut.settings import require_choice
from taut.summary import description, notes, summary
from taut.text import count, printable, quote


@dataclass(frozen=True)
class Roles:
    """The columns that are not inputs of the model."""

    target: str
    weight: str | None
    group: str | None
    dropped: list[str]

    def inputs(self, data: CsvFile) -> list[str]:
        special = [self.target, *filter(None, [self.weight, self.group])]
        data.require([*special, *self.dropped])
        if self.target in (self.weight, self.group, *self.dropped):
            raise InputError(
                f"Column {quote(self.target)} is the target, so it cannot also be given to "
                "--drop, --weight or --group."
            )
        columns = [name for name in data.columns if name not in (*special, *self.dropped)]
        if not columns:
            raise InputError(
                f"{data.name} has no column left to predict {quote(self.target)} from."
            )
        return columns


def fit(
    file: Path,
    roles: Roles,
    task_name: str | None,
    options: dict[str, Any],
    output: Path | None,
    as_json: bool,
) -> None:
    from taut import fitting

    if output is not None:
        require_writable(output, file)
    data = read_csv(file)
    columns = roles.inputs(data)
    task = _task(task_name, options["loss"], data, roles.target)
    model = fitting.fit(
        task,
        Parameters(**options | {"loss": options["loss"] or LOSSES[task][0]}),
        X=data.table(columns, "Correct it, or leave the column out with --drop."),
        y=data.numbers(roles.target) if task == "regression" else class_labels(data, roles.target),
        sample_weight=row_weights(data, roles.weight) if roles.weight else None,
        groups=data.text(roles.group) if roles.group else None,
    )
    if output is None:
        output = write_new(Path(f"{file.stem}.taut"), model_bytes(model))
    else:
        save_model(model, output)
    _print_model(model, as_json)
    note(f"Saved the model to {printable(str(output))}")


def predict(model_file: Path, file: Path, output: Path | None) -> None:
    if output is not None:
        require_writable(output, model_file, file)
    model = load_model(model_file, with_path=False)
    data = read_csv(file)
    write_predictions(model, model.eta(model_inputs(data, model, model.target.name)), output)
    if data.skipped:
        note(f"Note: no prediction was written for {count(data.skipped, 'empty row')}.")


def score(model_file: Path, file: Path, target: str | None, as_json: bool) -> None:
    model = load_model(model_file, with_path=False)
    if model.task == "regression" and len(model.fit.coef) > 1:
        raise InputError("This model predicts several targets. Score it in Python, by taut.load.")
    target = target or model.target.name
    if target is None:
        raise InputError("This model's target had no name. Name its column with --target.")
    data = read_csv(file)
    eta = model.eta(model_inputs(data, model, target))
    if model.task == "regression":
        scores = _regression_scores(data.numbers(target).to_numpy(), eta[:, 0])
    else:
        scores = _class_scores(class_codes(data, target, model), eta, model.has_probabilities)
    if as_json:
        print_json(scores)
        return
    for name, value in scores.items():
        print(f"{name:<10}{'undefined' if value is None else format(value, '.6g')}")


def show(model_file: Path, as_json: bool) -> None:
    _print_model(load_model(model_file, with_path=False), as_json)


def _task(name: str | None, loss: str | None, data: CsvFile, target: str) -> Task:
    if name is not None:
        require_choice("--task", name, get_args(Task))
        return cast(Task, name)
    return "classification" if loss == "logistic" else infer_task(data, target)


def _print_model(model: Model, as_json: bool) -> None:
    if not as_json:
        print(summary(model), flush=True)
        return
    print_json(description(model))
    for line in notes(model):
        note(line)


def _regression_scores(actual: Floats, predicted: Floats) -> dict[str, float | None]:
    # hypot does not overflow where a sum of squares would.
    error = float(np.hypot.reduce(actual - predicted, initial=0.0))
    spread = float(np.hypot.reduce(actual - actual.mean(), initial=0.0))
    ratio = error / spread if np.ptp(actual) > 0 else np.inf
    r2 = 1 - ratio * ratio
    return {"rmse": error / len(actual) ** 0.5, "r2": r2 if np.isfinite(r2) else None}


def _class_scores(codes: Integers, eta: Floats, has_probabilities: bool) -> dict[str, float | None]:
    unknown = int(np.count_nonzero(codes < 0))
    if unknown:
        note(
            f"Note: the model never saw the label of {count(unknown, 'row')}. Each counts as "
            "wrong, and the log loss is undefined."
        )
    log_loss = None
    if has_probabilities and not unknown:
        log_loss = -float(log_probabilities(eta)[np.arange(len(codes)), codes].mean())
    return {"accuracy": float(np.mean(predicted_codes(eta) == codes)), "log_loss": log_loss}
