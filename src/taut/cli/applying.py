"""`taut predict` and `taut score`, once their options are parsed."""

from pathlib import Path

from taut.applying.batches import lean, results
from taut.applying.settling import settled
from taut.cli.destinations import STANDARD_STREAM, require_writable
from taut.cli.messages import note
from taut.cli.new_rows import Wanted, new_rows
from taut.cli.output import prediction_lines, print_scores, spelling_for, write_lines
from taut.cli.sources import Source
from taut.errors import InputError
from taut.model import Model
from taut.model_file import load_model
from taut.reading.content import name_of
from taut.reading.places import name_of_all
from taut.text import count


def predict(
    model_file: Path,
    source: Source,
    text: str | None,
    offset: str | None,
    with_std: bool,
    output: Path | None,
) -> None:
    output = None if str(output) == STANDARD_STREAM else output
    require_writable({"-o": output}, [model_file, *source.files])
    model = lean(load_model(model_file, with_path=False), with_std)
    wanted = Wanted(model.target.name, text, _offset_column(model, offset), is_labelled=False)
    with new_rows(source, model, wanted) as (opened, batches):
        rows = settled(model, opened, batches)
        lines = results(prediction_lines, rows, model, with_std, spelling_for(output))
        write_lines(lines, output)


def score(
    model_file: Path,
    source: Source,
    target: str | None,
    text: str | None,
    offset: str | None,
    as_json: bool,
) -> None:
    from taut.applying.scoring import tallied
    from taut.cli.scores import scores_of

    model = lean(load_model(model_file, with_path=False))
    if model.task == "regression" and len(model.fit.coef) > 1:
        raise InputError("This model predicts several targets. Score it in Python, by taut.load.")
    target, offset = target or model.target.name, _offset_column(model, offset)
    with new_rows(source, model, Wanted(target, text, offset, is_labelled=True)) as rows:
        tally, left_out = tallied(model, *rows, with_loss=True)
    if tally is None:
        name = name_of_all([name_of(file) for file in source.files])
        raise InputError(f"No row of {name} has a target, so there is nothing to score.")
    if left_out:
        note(f"left out {count(left_out, 'row')} without a target.")
    print_scores(scores_of(tally, model), as_json)


def _offset_column(model: Model, given: str | None) -> str | None:
    """That of --offset, or else the one that the model was fitted with."""
    if given is not None:
        return given
    if model.target.offset is True:
        note("the model was fitted with offsets, and these rows get 0. Name theirs with --offset.")
    return model.target.offset if isinstance(model.target.offset, str) else None
