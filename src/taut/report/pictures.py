"""Pictures of a fitted estimator. Each function returns a new Matplotlib `Figure`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from taut.arrays import Floats
from taut.errors import InputError
from taut.model import Model
from taut.records import Curve, Path
from taut.report.canvas import (
    BLUE,
    HEIGHT,
    INK,
    MUTED,
    ORANGE,
    PALETTE,
    alpha_axis,
    count_axis,
    legend,
    new_figure,
    new_stack,
    short,
    size_axis,
    write,
)
from taut.report.scores import chosen_name
from taut.summary.effects import NO_TERMS, effects, largest, output_names, term_name
from taut.summary.embeddings import kept_rows
from taut.summary.facts import round_name
from taut.summary.measures import as_curve_error, as_error, error_name, named_score
from taut.summary.subsets import chosen_position, criterion, size
from taut.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = [
    "NothingToDrawError",
    "calibration",
    "coefficient_path",
    "convergence",
    "cv_curve",
    "history",
    "largest_effects",
    "residuals",
]

MAX_LINES = 150
_ALPHA = "alpha (weaker penalty to the right)"
_ROUNDING = 1e-16


class NothingToDrawError(InputError):
    """This model lacks what the picture shows."""


def largest_effects(estimator: Any, limit: int = 15) -> Figure:
    """The `limit` largest coefficients, each times its column's standard deviation."""
    model = _model(estimator)
    if not isinstance(limit, int | np.integer) or limit < 1:
        raise InputError(f"limit must be a whole number of at least 1; got {limit!r}.")
    if kept_rows(model):
        raise NothingToDrawError(NO_TERMS)
    moves = effects(model).ravel()
    shown = largest(np.abs(moves), np.flatnonzero(moves), limit)
    if not len(shown):
        raise NothingToDrawError("Every coefficient is 0, so there are no effects to draw.")
    figure, axes = new_figure(_effect_label(model), "", max(HEIGHT, 0.5 + 0.2 * len(shown)))
    places = np.arange(len(shown))
    axes.barh(places, moves[shown], 0.68, color=[BLUE if m > 0 else ORANGE for m in moves[shown]])
    axes.axvline(0, color=MUTED, linewidth=0.8)
    # Tick labels are rebuilt at each drawing and lose their settings, so these are plain text.
    for place, position in enumerate(shown):
        text = axes.text(-0.02, place, "", ha="right", va="center")
        text.set_transform(axes.get_yaxis_transform())
        write(text, _term(model, position))
    margin = max(0, 6 - len(shown)) / 2 + 0.6
    axes.set(yticks=[], ylim=(places[-1] + margin, -margin))
    axes.locator_params(axis="x", nbins=5)
    return figure


def cv_curve(estimator: Any) -> Figure:
    """The held-out error at each alpha or size, a standard error either side, and the choice.

    If an information criterion chose the size, that is drawn instead.
    """
    model = _model(estimator)
    curve, name = model.fit.curve, criterion(model)
    if curve is None:
        raise NothingToDrawError(
            f"There is no cross-validation curve, as no folds chose {chosen_name(model)}."
        )
    label = name or f"held-out {named_score(model) or error_name(model)}"
    figure, axes = new_figure(_path_label(model), label)
    places, position, mean = _places(curve), chosen_position(model, curve), curve.mean
    handles: list[Any] = []
    labels = []
    if not name:
        with np.errstate(invalid="ignore", over="ignore"):
            low, mean, high = (as_curve_error(model, curve.mean + k * curve.se) for k in (-1, 0, 1))
        handles.append(axes.fill_between(places, low, high, color=BLUE, alpha=0.18, linewidth=0))
        labels.append("± one standard error")
    axes.plot(places, mean, color=BLUE, linewidth=1.8, marker=_marker(places))
    chosen = size(model) if model.is_subset else model.fit.alpha
    handles += axes.plot(chosen, mean[position], "o", color=ORANGE)
    labels.append(f"chosen {'size' if model.is_subset else 'alpha'}, {number(chosen)}")
    _path_axis(model, axes, places)
    legend(axes, handles, labels)
    return figure


def coefficient_path(estimator: Any) -> Figure:
    """Each effect against alpha, or against an L0 model's size. The model's largest are named."""
    model = _model(estimator)
    path = model.fit.path
    if path is None:
        raise NothingToDrawError("A single fit has no coefficient path.")
    if path.coefs is None or kept_rows(model):
        raise NothingToDrawError("The coefficient path was too large to keep.")
    spread = np.tile(model.fit.spread, len(model.fit.coef))
    reach = _dense(abs(path.coefs).max(axis=0)).ravel() * spread
    final = np.abs(effects(model)).ravel()
    named = largest(final, np.flatnonzero(final), len(PALETTE))
    others = largest(reach, np.setdiff1d(np.flatnonzero(reach), named), MAX_LINES - len(named))
    shown = np.concatenate([named, others])
    if not len(shown):
        raise NothingToDrawError(
            f"Every coefficient is 0 at every {'size' if model.is_subset else 'alpha'}."
        )
    figure, axes = new_figure(_path_label(model), "effect of one standard deviation")
    lines = axes.plot(
        _places(path),
        _dense(path.coefs[:, shown]) * spread[shown],
        color="#b8c0c8",
        linewidth=0.6,
        marker=_marker(path.alphas),
    )
    for line, colour in zip(lines[: len(named)], PALETTE, strict=False):
        line.set(color=colour, linewidth=1.6, zorder=3)
    _path_axis(model, axes, _places(path))
    if len(named):
        legend(axes, lines[: len(named)], [_term(model, position) for position in named])
    return figure


def residuals(estimator: Any) -> Figure:
    """For a regressor: the mean and spread of target minus prediction, in bins of prediction."""
    model = _model(estimator)
    if model.task != "regression":
        raise NothingToDrawError("A classifier has no residuals; draw its calibration.")
    found = _require_bins(model).diagnostics
    name = short(output_names(model)[0])
    figure, axes = new_figure(f"predicted {name}", "actual minus predicted")
    mean = found.observed - found.predicted
    axes.axhline(0, color=INK, linewidth=0.9)
    low, high = mean - found.scatter, mean + found.scatter
    bars = axes.vlines(found.predicted, low, high, color=BLUE, alpha=0.3, linewidth=4)
    points = axes.plot(found.predicted, mean, "o", color=BLUE, markersize=4.5)
    labels = [f"mean of about {found.counts.mean():,.0f} rows", "± one standard deviation"]
    legend(axes, [*points, bars], labels)
    return figure


def calibration(estimator: Any) -> Figure:
    """For a classifier: how often a class is the true one, in bins of its probability or score."""
    model = _model(estimator)
    if model.task != "classification":
        raise NothingToDrawError("A regressor has no calibration; draw its residuals.")
    found = _require_bins(model).diagnostics
    subject, share = "the predicted class", "share predicted correctly"
    if len(model.fit.coef) == 1:
        subject = _second_class(model)
        share = f"share with {subject}"
    measure = "probability of" if model.has_probabilities else "score for"
    figure, axes = new_figure(f"{measure} {subject}", share)
    if model.has_probabilities:
        axes.plot([0, 1], [0, 1], color=INK, linewidth=0.9)
    low, high = _wilson_interval(found.observed, found.counts.astype(np.float64))
    bars = axes.vlines(found.predicted, low, high, color=BLUE, alpha=0.3, linewidth=4)
    points = axes.plot(found.predicted, found.observed, "o", color=BLUE, markersize=4.5)
    axes.set_ylim(-0.04, 1.04)
    labels = [f"share of about {found.counts.mean():,.0f} rows", "95% interval"]
    legend(axes, [*points, bars], labels)
    return figure


def convergence(estimator: Any) -> Figure:
    """The relative duality gap of the final model and at each alpha, beside the tolerance."""
    model = _model(estimator)
    path, result, tol = model.fit.path, model.fit.result, float(model.parameters.tol)
    if model.is_subset:
        raise NothingToDrawError("A search for a subset has no duality gap to draw.")
    if result.gap is None:
        raise NothingToDrawError("There is no gap to draw, as the fit sought no certificate.")
    gap_name = "relative gap" if model.fit.alpha > 0 else "estimated relative gap"
    figure, axes = new_figure("" if path is None else _ALPHA, gap_name)
    # Powers of ten are drawn directly: a logarithmic axis cannot show a gap of zero.
    colour, place = BLUE if result.converged else ORANGE, 0.0 if path is None else model.fit.alpha
    handles = axes.plot(place, _power(result.gap), "D", color=colour, zorder=3)
    labels = [f"final model, {result.gap:.1e}"]
    if path is None:
        axes.set_xticks([])
    else:
        handles += axes.plot(path.alphas, _power(path.gaps), ".", color=MUTED, markersize=4)
        labels.append("models on the path, as they were compared")
        alpha_axis(axes, path.alphas, model.fit.alpha)
    if tol > 0:
        handles.append(axes.axhline(float(_power(tol)), color=ORANGE, linewidth=1.2))
        labels.append(f"tolerance, {tol:g}")
    axes.set_ylim(np.log10(_ROUNDING) - 0.8, max(axes.get_ylim()[1], 0.5))
    axes.locator_params(axis="y", integer=True, steps=[1, 2, 4, 10])
    axes.yaxis.set_major_formatter(lambda power, _: f"1e{power:.0f}" if power else "1")
    legend(axes, handles, labels)
    return figure


def history(estimator: Any) -> Figure:
    """For GD or SGD: the objective, any held-out error and the weight norm as the fit went on."""
    model = _model(estimator)
    found = model.fit.history
    if found is None:
        raise NothingToDrawError("Only a call of fit with taut.GD or taut.SGD keeps a history.")
    series = [("objective", found.objective, BLUE), ("weight norm", found.norm, MUTED)]
    if found.held_out is not None:
        series.insert(1, (f"held-out\n{error_name(model)}", as_error(model, found.held_out), BLUE))
    rounds = np.arange(1.0, len(found.objective) + 1)
    labels = [label for label, _, _ in series]
    figure, panels = new_stack(round_name(model), labels, max(HEIGHT, 1.5 * len(series)))
    for axes, (_, values, colour) in zip(panels, series, strict=True):
        axes.plot(rounds, values, color=colour, linewidth=1.6, marker=_marker(rounds))
        axes.locator_params(axis="y", nbins=4)
    count_axis(panels[-1], len(rounds))
    if found.held_out is not None:
        kept = found.kept + 1
        for axes in panels:
            axes.axvline(kept, color=INK, linewidth=0.9, linestyle=(0, (4, 3)))
        point = panels[1].plot(kept, as_error(model, found.held_out[found.kept]), "o", color=ORANGE)
        legend(panels[1], point, [f"kept epoch, {kept:,} of {len(rounds):,}"])
    return figure


def _model(estimator: Any) -> Model:
    model = getattr(estimator, "model_", estimator)
    if not isinstance(model, Model):
        raise InputError(
            "A picture needs a fitted taut.Regressor or taut.Classifier; got "
            f"{type(estimator).__name__} with no fitted model. Call fit first."
        )
    return model


def _places(record: Curve | Path) -> Floats:
    return record.alphas if record.sizes is None else record.sizes.astype(np.float64)


def _path_label(model: Model) -> str:
    return f"size (number of {term_name(model)}s)" if model.is_subset else _ALPHA


def _path_axis(model: Model, axes: Axes, places: Floats) -> None:
    if model.is_subset:
        size_axis(axes, size(model))
    else:
        alpha_axis(axes, places, model.fit.alpha)


def _require_bins(model: Model) -> Model:
    if not len(model.diagnostics.counts):
        raise NothingToDrawError("There are too few rows to compare predictions with targets.")
    return model


def _effect_label(model: Model) -> str:
    subject = "log odds" if model.has_probabilities else "score"
    if model.task == "regression":
        subject = short(output_names(model)[0], 20) if len(model.fit.coef) == 1 else "target"
        subject = f"log of mean {subject}" if model.has_log_link else subject
    elif len(model.fit.coef) == 1:
        subject += f" of {_second_class(model)}"
    return f"change in {subject}"


def _second_class(model: Model) -> str:
    return f"{short(model.target.name or 'y', 11)} = {short(output_names(model)[0], 11)}"


def _term(model: Model, position: int) -> str:
    """The name of a position in the outputs' coefficients, laid end to end."""
    output, column = divmod(int(position), model.columns.size)
    name = model.columns.label(column)
    if len(model.fit.coef) == 1:
        return short(name)
    return f"{short(name, 20)} → {short(output_names(model)[output], 11)}"


def _marker(points: Floats) -> str:
    return "." if len(points) < 15 else ""


def _dense(values: Any) -> Floats:
    return np.asarray(values if isinstance(values, np.ndarray) else values.toarray())


def _power(gaps: Floats | float) -> Floats:
    return np.asarray(np.log10(np.maximum(gaps, _ROUNDING)))


def _wilson_interval(share: Floats, rows: Floats) -> tuple[Floats, Floats]:
    pull = 1.96**2 / rows
    centre = share + pull / 2
    reach = np.sqrt(pull * np.maximum(share * (1 - share), 0) + pull**2 / 4)
    return (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
