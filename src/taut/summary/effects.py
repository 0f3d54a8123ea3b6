"""Which coefficients matter most, and their names and values as people read them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.arrays import Floats, Integers
from taut.errors import InputError
from taut.model import Model
from taut.summary import embeddings
from taut.text import count, distinct, number, printable, shorten

NAME_WIDTH = 40
NO_TERMS = (
    "There are too many features to name: the model predicts from training rows that it keeps."
)


@dataclass(frozen=True)
class Row:
    """`effect` is the largest in size over the outputs, with its sign. The intercept has none."""

    name: str
    values: list[str]
    effect: float | None


@dataclass(frozen=True)
class Coefficients:
    """The intercept and the largest effects. `omitted` says what is not among them."""

    headings: list[str]
    rows: list[Row]
    omitted: str


def effects(model: Model) -> Floats:
    """Outputs by columns: how far one standard deviation of a column moves the predictor."""
    return model.fit.coef * model.fit.spread


def term_name(model: Model) -> str:
    """What a coefficient belongs to."""
    return "feature" if model.columns.features else "column"


def used_terms(model: Model) -> Integers:
    """The positions of the non-zero coefficients. Dual weights are not among them."""
    if embeddings.kept_rows(model):
        return np.zeros(0, np.intp)
    return np.flatnonzero(model.shown[0].any(axis=0))


def largest(sizes: Floats, candidates: Integers, limit: int) -> Integers:
    """The candidates with the largest sizes, in descending order."""
    return candidates[np.argsort(-sizes[candidates], kind="stable")[:limit]]


def by_effect(model: Model) -> Integers:
    """The used terms, from the largest effect down."""
    used = used_terms(model)
    sizes = np.abs(model.fit.coef[:, used]).max(axis=0) * model.fit.spread[used]
    return used.take(np.argsort(-sizes, kind="stable"))


def terms(model: Model) -> dict[str, Any]:
    if embeddings.kept_rows(model):
        raise InputError("A kernel fit on over 2**24 features has no terms to write out.")
    coef, used = model.shown[0], by_effect(model)
    values = coef[0, used] if len(coef) == 1 else coef[:, used].T
    return dict(zip(distinct(model.columns.labels(used)), values.tolist(), strict=True))


def cell(name: str, width: int = NAME_WIDTH) -> str:
    return shorten(printable(name), width)


def output_names(model: Model) -> list[str]:
    outputs, classes = len(model.fit.coef), model.target.classes
    if classes is None:
        return [model.target.name or "y"] if outputs == 1 else [f"y{k}" for k in range(outputs)]
    return [str(label) for label in classes.tolist()][-outputs:]


def headings(model: Model, most: int, width: int) -> list[str]:
    """Above the coefficients of each of the first outputs."""
    names = [cell(name, width) for name in output_names(model)[:most]]
    if len(model.fit.coef) > 1:
        return names
    return ["Coefficient" if model.task == "regression" else f"Coefficient for {names[0]}"]


def coefficients(model: Model, max_rows: int, max_outputs: int, width: int) -> Coefficients:
    """Names are printable and at most `width` long, but not yet escaped for HTML."""
    fit, moves = model.fit, effects(model)
    (coef, intercept), used = model.shown, used_terms(model)
    shown = by_effect(model)[:max_rows]

    def row(name: str, values: Floats, effect: float | None) -> Row:
        cells = [number(value, 5) for value in values[:max_outputs]]
        return Row(cell(name, width), cells, effect)

    rows = [row("(intercept)", intercept, None)] if model.parameters.fit_intercept else []
    for j, name in zip(shown, model.columns.labels(shown), strict=True):
        effect = moves[np.abs(moves[:, j]).argmax(), j]
        rows.append(row(name, coef[:, j], float(effect)))
    titles = headings(model, max_outputs, 30)
    if embeddings.kept_rows(model):
        return Coefficients(titles, rows, NO_TERMS)
    left = [
        (len(used) - len(shown), "smaller effect"),
        (embeddings.width(model) - len(used), "zero coefficient"),
        (len(fit.coef) - max_outputs, "further output"),
    ]
    omitted = "; ".join(count(n, noun) for n, noun in left if n > 0)
    return Coefficients(titles, rows, omitted and f"Not shown: {omitted}.")
