"""What goes on the report's page. The template escapes all of it."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from taut import __version__
from taut.model import Model
from taut.records import History
from taut.report import pictures
from taut.report.scores import caveat, diagnosed_rows, scores
from taut.summary.effects import cell, coefficients, term_name
from taut.summary.facts import facts, notes, round_name, title
from taut.summary.measures import loss_of
from taut.summary.subsets import criterion
from taut.text import count, number, printable

MAX_ROWS = 1000
# A dense model of text knows the n-grams behind only this many of its buckets.
MAX_FEATURES = 300
OPEN_ROWS = 20
MAX_OUTPUTS = 10
NAME_WIDTH = 120

# A picture's title, the function that draws it, and its caption.
_Planned = tuple[str, Callable[[Model], Figure], str]


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    source: str


def render(model: Model) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = number
    folder = files("taut.report")
    features = model.columns.features
    table = coefficients(model, MAX_FEATURES if features else MAX_ROWS, MAX_OUTPUTS, NAME_WIDTH)
    drawn, absent = _pictures(model)
    heading, _, method = title(model).rpartition(": ")
    return environment.from_string((folder / "page.html").read_text("utf-8")).render(
        style=(folder / "page.css").read_text("utf-8"),
        version=__version__,
        heading=heading,
        method=f"{method}, fitted on {count(model.rows, 'row')}",
        result=model.fit.result,
        scores=scores(model),
        caveat=caveat(model),
        pictures=drawn,
        absent=absent,
        facts=facts(model),
        notes=notes(model),
        coefficients=table,
        largest_effect=max((abs(row.effect or 0) for row in table.rows), default=0) or 1,
        treatments=_treatments(model),
        columns=model.columns.width,
        noun=term_name(model),
        is_embedded=features is not None,
        is_centred=bool(features and features.map.shifts_inputs),
        has_log_link=model.has_log_link,
        is_text=model.columns.is_text,
        open_rows=OPEN_ROWS,
    )


def _pictures(model: Model) -> tuple[list[Picture], list[str]]:
    """Those that this model has, and the reasons why it has no others."""
    plan: list[_Planned] = [
        (
            "Largest effects",
            pictures.largest_effects,
            (
                f"The change that goes with one standard deviation more of a {term_name(model)}, "
                "the others held fixed. These are associations, not causes."
                + " An effect e multiplies the prediction by exp(e)."
                * model.has_log_link
            ),
        ),
        _comparison(model),
        *(_by_size(model) if model.is_subset else _by_alpha(model)),
    ]
    # An exact solver has no epochs, so its report need not explain their absence.
    if model.fit.history is not None:
        plan.append(("History", pictures.history, _history_caption(model, model.fit.history)))
    drawn, absent = [], []
    for name, draw, caption in plan:
        try:
            drawn.append(Picture(name, caption, _address(draw(model))))
        except pictures.NothingToDrawError as reason:
            absent.append(str(reason))
    return drawn, absent


def _by_alpha(model: Model) -> list[_Planned]:
    return [
        (
            "Cross-validation",
            pictures.cv_curve,
            "The error on held-out rows at each strength of the penalty. Lower is better.",
        ),
        (
            "Coefficient path",
            pictures.coefficient_path,
            (
                f"How the effects grow as the penalty weakens, for up to {pictures.MAX_LINES} "
                "of them. The dashed line is the chosen alpha." + _before_the_refit(model)
            ),
        ),
        (
            "Convergence",
            pictures.convergence,
            (
                f"The gap {'bounds' if model.fit.alpha > 0 else 'estimates'} how far a fit is from "
                "its exact optimum. Gaps below 1e-16 are drawn at 1e-16." + _before_the_refit(model)
            ),
        ),
    ]


def _by_size(model: Model) -> list[_Planned]:
    heading, measure = "Error against size", "The error on held-out rows"
    if name := criterion(model):
        heading = f"{name[0].upper()}{name[1:]} against size"
        measure = f"The training misfit plus a charge for each {term_name(model)},"
    path = (
        f"The effects in the best subset found at each size, for up to {pictures.MAX_LINES} of "
        f"them. A {term_name(model)} may leave as others enter. The dashed line is the chosen size."
    )
    return [
        (heading, pictures.cv_curve, f"{measure} at each size of model. Lower is better."),
        ("Coefficient path", pictures.coefficient_path, path),
    ]


def _before_the_refit(model: Model) -> str:
    return " These are the penalised fits, before relaxing." * (model.fit.relaxation > 0)


def _comparison(model: Model) -> _Planned:
    rows = f"From {diagnosed_rows(model)}, grouped by prediction"
    if model.task == "regression":
        which = " of the first target" * (len(model.fit.coef) > 1)
        advice = "A curve in the means is a pattern that the model misses."
        if model.has_log_link:
            advice += " This loss expects the spread to grow with the prediction."
        elif loss_of(model).has_straights:
            advice = "Outliers move these means and spreads more than they move the model."
        return "Residuals", pictures.residuals, f"{rows}{which}. {advice}"
    if model.has_probabilities:
        advice = "Points on the diagonal mean that the probabilities can be taken as they stand."
        return "Calibration", pictures.calibration, f"{rows}. {advice}"
    return "Scores and outcomes", pictures.calibration, f"{rows}. Scores are not probabilities."


def _history_caption(model: Model, history: History) -> str:
    caption = (
        f"After each {round_name(model)}: the objective, which is the training loss plus "
        "the penalty, and the norm of the coefficients as the penalty sees them."
    )
    if history.held_out is None:
        return caption
    return f"{caption} Early stopping kept the epoch with the least error on held-out rows."


def _address(figure: Figure) -> str:
    """As an image, an SVG can run nothing, and its identifiers cannot clash with another's."""
    stream = BytesIO()
    figure.savefig(stream, format="svg", facecolor="white", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(stream.getvalue()).decode()}"


def _treatments(model: Model) -> list[tuple[str, str, str, str]]:
    """Each input column's name, kind, treatment and count of non-zero coefficients."""
    encoding = model.columns.encoding
    if encoding is None:
        return []
    # An embedding's coefficients do not belong to single columns.
    used = np.zeros(0, bool) if model.columns.features else np.abs(model.fit.coef).max(axis=0) > 0
    rows: list[tuple[str, str, str, str]] = []
    # Columns with a note come first, so that they are seen however wide the table is.
    order = sorted(range(len(encoding.columns)), key=lambda j: not encoding.columns[j].note)
    for j in order[:MAX_ROWS]:
        column, part = encoding.columns[j], used[encoding.starts[j] : encoding.starts[j + 1]]
        name = cell(column.name, NAME_WIDTH)
        share = f"{part.sum():,} of {len(part):,}" if len(part) else ""
        rows.append((name, column.kind, printable(column.treatment()), share))
    return rows
