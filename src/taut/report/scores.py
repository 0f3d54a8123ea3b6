"""The figures at the top of a report, each with the rows that it was measured on."""

from dataclasses import dataclass

from taut.model import Model
from taut.summary import embeddings
from taut.summary.effects import term_name, used_terms
from taut.summary.measures import (
    as_error,
    error_figure,
    error_name,
    is_time_ordered,
    named_score,
    null_model,
    standard_error,
)
from taut.summary.subsets import chosen_position, criterion, held_out_curve
from taut.text import count, number


@dataclass(frozen=True)
class Score:
    name: str
    value: str
    detail: str


def chosen_name(model: Model) -> str:
    """What the folds choose."""
    return "the size" if model.is_subset else "alpha"


def diagnosed_rows(model: Model) -> str:
    """The rows behind the accuracy, the residuals and the calibration."""
    found = model.diagnostics
    rows = count(found.rows, "held-out row" if found.held_out else "training row")
    # Time folds never hold out the first rows, so fewer rows need not be a sample.
    is_sample = found.rows < model.rows and not (found.held_out and is_time_ordered(model))
    return f"a sample of {rows}" if is_sample else rows


def scores(model: Model) -> list[Score]:
    found, cards = model.diagnostics, []
    if found.accuracy is not None:
        detail = f"on {diagnosed_rows(model)}; the commonest class is {found.baseline:.1%}"
        name = f"{'Held-out' if found.held_out else 'Training'} accuracy"
        cards.append(Score(name, f"{found.accuracy:.1%}", detail))
    if (curve := held_out_curve(model)) and (label := named_score(model)):
        chosen = chosen_position(model, curve)
        detail = (
            f"standard error {number(curve.se[chosen], 2)}; this score chose {chosen_name(model)}"
        )
        cards.append(Score(f"Held-out {label}", number(curve.mean[chosen]), detail))
    # The squared error of a classifier's scores means little to a reader.
    if model.task == "regression" or model.has_probabilities:
        cards += _loss_scores(model)
    return [*cards, _size(model)]


def _size(model: Model) -> Score:
    columns, total = model.columns, embeddings.width(model)
    if kept := embeddings.kept_rows(model):
        return Score("Rows kept", f"{kept:,}", f"in place of {count(total, 'coefficient')}")
    detail = f"of {total:,}"
    if columns.features:
        detail += f", made from {count(columns.width, 'column')}"
    elif total != columns.width:
        detail += f", made from the table's {columns.width:,}"
    return Score(f"{term_name(model).capitalize()}s used", f"{len(used_terms(model)):,}", detail)


def caveat(model: Model) -> str:
    history = model.fit.history
    if model.fit.curve is None and history is not None and history.held_out is not None:
        return (
            "These scores come from the training data, so expect worse on new rows. The error on "
            "the rows that early stopping held out is under “History” and “The fit”."
        )
    if name := criterion(model):
        return (
            f"The size was chosen by {name}, with no rows held out, so these scores come from the "
            "rows that the model was fitted on. Expect worse on new rows."
        )
    if model.fit.curve is None:
        return (
            "No rows were held out, so these scores come from the rows that the model was fitted "
            "on. Expect worse on new rows."
        )
    fitted = "on earlier rows only" if is_time_ordered(model) else "without it"
    return (
        f"In cross-validation each row is predicted by a model fitted {fitted}. The same "
        f"folds chose {chosen_name(model)}, so held-out scores are slightly optimistic."
    )


def _loss_scores(model: Model) -> list[Score]:
    fit = model.fit
    source, loss = "Training", fit.training_loss
    detail = "on the rows that were fitted"
    if (curve := held_out_curve(model)) and not named_score(model):
        chosen = chosen_position(model, curve)
        source, loss = "Held-out", float(curve.mean[chosen])
        error = standard_error(model, loss, curve.se[chosen])
        training = number(float(as_error(model, fit.training_loss)))
        detail = f"standard error {number(error, 2)}; {training} on training rows"
    cards = [Score(f"{source} {error_name(model)}", number(float(as_error(model, loss))), detail)]
    if fit.null_objective > 0:
        if is_time_ordered(model):
            # The null model's loss is that of all rows, which the later ones need not resemble.
            source, loss = "Training", fit.training_loss
        measure, guess = null_model(model)
        detail = f"always predicting {guess} has {error_figure(model, fit.null_objective)}"
        explained = f"{1 - loss / fit.null_objective:z.1%}"
        cards.append(Score(f"{source} {measure} explained", explained, detail))
    return cards
