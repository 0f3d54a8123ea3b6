"""A model's loss as the error that people read, such as RMSE."""

import numpy as np

from taut.arrays import Floats
from taut.losses import Loss, named
from taut.model import Model
from taut.selection.scores import OTHER_NAMES, SCORES
from taut.text import number


def loss_of(model: Model) -> Loss:
    return named(model.parameters.loss)


def error_name(model: Model) -> str:
    return loss_of(model).error_name or ("mean deviance" if model.has_log_link else "mean loss")


def null_model(model: Model) -> tuple[str, str]:
    """What a model explains a share of, and what is predicted without any column."""
    has_intercept = model.parameters.fit_intercept
    if loss_of(model).quadratic:
        measure, guess = ("variance", "the mean") if has_intercept else ("squares", "zero")
    elif model.has_probabilities:
        measure, guess = "deviance", "the class shares" if has_intercept else "even odds"
    elif model.has_log_link:
        measure, guess = "deviance", "the mean" if has_intercept else "1"
    else:
        measure, guess = "loss", "the best constant" if has_intercept else "zero"
    if model.target.offset is not False:
        guess = "from the offset and a constant" if has_intercept else "from the offset alone"
    return measure, guess


def as_error(model: Model, loss: Floats | float) -> Floats:
    """A loss is half a deviance, summed over outputs. This is what `error_name` names."""
    loss = np.maximum(loss, 0.0)
    if model.has_probabilities:
        return np.asarray(loss)
    each = loss / len(model.fit.coef)
    if loss_of(model).quadratic:
        return np.asarray(np.sqrt(2 * each))
    return np.asarray(2 * each if model.has_log_link else each)


def named_score(model: Model) -> str | None:
    """The label of what the folds compared, unless that was the loss."""
    scoring = model.parameters.scoring
    name = scoring and OTHER_NAMES.get(scoring, scoring)
    return None if name is None else SCORES[name].label


def as_curve_error(model: Model, values: Floats) -> Floats:
    return np.maximum(values, 0.0) if named_score(model) else as_error(model, values)


def is_time_ordered(model: Model) -> bool:
    return isinstance(model.parameters.cv, str) and model.parameters.cv == "time"


def standard_error(model: Model, loss: float, of_loss: float) -> float:
    """That of `as_error`. For a root, it is right to first order."""
    if not loss_of(model).quadratic:
        return float(as_error(model, of_loss))
    return float(of_loss / (2 * loss) * as_error(model, loss)) if loss > 0 else 0.0


def error_figure(model: Model, loss: float) -> str:
    return f"{error_name(model)} {number(float(as_error(model, loss)))}"


def held_out_figure(model: Model, mean: float, spread: float) -> str:
    """From a point of the cross-validation curve."""
    if label := named_score(model):
        figure = f"{label} {number(mean)}"
    else:
        figure, spread = error_figure(model, mean), standard_error(model, mean, spread)
    return f"{figure} (standard error {number(spread, 2)})"
