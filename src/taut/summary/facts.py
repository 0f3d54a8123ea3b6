"""What is said of a fit in words: a title, labelled facts, and notes."""

import numpy as np

from taut.methods import GD, SGD
from taut.model import Model
from taut.summary import embeddings, options, subsets
from taut.summary.effects import cell, term_name, used_terms
from taut.summary.measures import error_figure, held_out_figure, is_time_ordered, null_model
from taut.text import count, listing, printable, quote

MAX_NOTES = 10
_ENDS = {
    "no signal": "the evidence is highest with no effects at all, so alpha is as good as infinite.",
    "no noise": "the evidence is highest with no noise at all, so the model fits its rows exactly, "
    "and return_std may be too small.",
}


def notes(model: Model) -> list[str]:
    """What taut decided about the data, which the user may want to overrule."""
    found = []
    if model.left_out:
        found.append(f"left out {count(model.left_out, 'row')} without a target.")
    noted = [column for column in model.columns.encoded if column.note]
    for column in noted[:MAX_NOTES]:
        action = "left out column {}: " if column.kind == "unused" else "in column {}, "
        found.append(f"{action.format(quote(column.name))}{column.note}.")
    if len(noted) > MAX_NOTES:
        found.append(
            f"the report has such notes on {count(len(noted) - MAX_NOTES, 'other column')}."
        )
    if model.fit.dependent_columns:
        names = listing(model.columns.labels(np.array(model.fit.dependent_columns)), limit=20)
        found.append(
            f"these columns are linearly dependent: {names}. Many sets of coefficients fit equally "
            "well, and this is the smallest. Drop a column or use a penalty."
        )
    if model.fit.evidence and model.fit.evidence.end:
        found.append(_ENDS[model.fit.evidence.end])
    return [f"Note: {note}" for note in found]


def title(model: Model) -> str:
    parameters, name = model.parameters, model.target.name
    penalty = f"{parameters.penalty} penalty"
    if model.is_subset:
        penalty = "L0 penalty"
    elif model.fit.alpha == 0:
        penalty = "no penalty"
    elif parameters.penalty == "elasticnet":
        penalty = f"elastic-net penalty (l1_ratio {model.fit.l1_ratio:g})"
    subject = f" of {cell(name)}" if name else ""
    return printable(f"{model.task.capitalize()}{subject}: {parameters.loss} loss, {penalty}")


def facts(model: Model) -> list[tuple[str, str]]:
    fit, result, classes = model.fit, model.fit.result, model.target.classes
    found = [("Data", _size(model))]
    if model.columns.features:
        found.append(("Features", embeddings.made(model)))
    if classes is not None:
        found.append(("Classes", listing(classes.tolist())))
    found += options.facts(model)
    if model.is_subset:
        found += _subset_facts(model)
    elif fit.alpha > 0:
        found.append(("Scaling", _scaling(model)))
        found.append(("Alpha", f"{fit.alpha:.4g}, {_choice(model)}"))
    found += options.choices(model)
    if curve := subsets.held_out_curve(model):
        chosen = subsets.chosen_position(model, curve)
        found.append(("Held out", held_out_figure(model, curve.mean[chosen], curve.se[chosen])))
    elif fit.history is not None and fit.history.held_out is not None:
        error = error_figure(model, fit.history.held_out[fit.history.kept])
        found.append(("Held out", f"{error} on the rows that chose the epoch"))
    training = error_figure(model, fit.training_loss)
    if fit.null_objective > 0:
        measure, _ = null_model(model)
        explained = 1 - fit.training_loss / fit.null_objective
        training += f", {explained:z.1%} of the {measure} explained"
    if fit.stream and not fit.history:
        training += ", on the last batch"
    effort = f"{printable(result.solver)}, {count(result.passes, 'pass')}, {result.seconds:.2f} s"
    return [*found, ("Training", training), ("Solver", f"{_outcome(model)} ({effort})")]


def _subset_facts(model: Model) -> list[tuple[str, str]]:
    alpha, noun = model.fit.alpha, term_name(model)
    how = f"chosen by a price of alpha = {alpha:.4g} for each" if alpha > 0 else _choice(model)
    found = [("Size", f"{count(subsets.size(model), noun)}, {how}")]
    # Without a ridge term, the columns' scales do not affect the choice.
    if l2 := model.parameters.l2:
        found += [("Ridge term", f"l2 = {l2:.4g}"), ("Scaling", _scaling(model))]
    return found


def _size(model: Model) -> str:
    columns, used = model.columns, f"{len(used_terms(model)):,} used"
    size = f"{count(model.rows, 'row')}, {count(columns.width, 'column')}"
    if columns.features:
        size += f" embedded as {count(embeddings.width(model), 'feature')}"
        if kept := embeddings.kept_rows(model):
            used = f"in kernel form, on {count(kept, 'kept row')}"
        elif columns.features.occupied is not None:
            used = f"{columns.size:,} occupied, {used}"
    elif columns.size != columns.width:
        size += f" encoded as {columns.size:,}"
    return f"{size} ({used})"


def round_name(model: Model) -> str:
    """What an entry of the history stands for."""
    return "iteration" if isinstance(model.parameters.solver, GD) else "epoch"


def _outcome(model: Model) -> str:
    result = model.fit.result
    if model.is_subset:
        return subsets.outcome(model)
    if result.gap is None:
        return f"{_work_done(model)}; no certificate"
    outcome = "converged" if result.converged else "NOT CONVERGED"
    return f"{outcome}, {'gap' if model.fit.alpha > 0 else 'estimated gap'} {result.gap:.1e}"


def _work_done(model: Model) -> str:
    """For a fit that stopped where the user said, which is no failure to converge."""
    history, solver = model.fit.history, model.parameters.solver
    if history is None:
        return f"{count(model.fit.iterations, 'call')} of partial_fit"
    rounds = len(history.objective)
    if history.held_out is not None:
        return f"early stopping kept epoch {history.kept + 1:,} of {rounds:,}"
    # `gradient_tol` may end a run before its `iterations`.
    is_as_asked = isinstance(solver, GD | SGD) and solver.rounds == rounds
    return f"ran {count(rounds, round_name(model))}{', as asked' * is_as_asked}"


def _scaling(model: Model) -> str:
    is_counts = isinstance(model.parameters.standardize, str) and not model.fit.standardized
    if model.columns.features:
        units = "; coefficients in original units" * model.columns.features.map.shifts_inputs
        return embeddings.scaling(model) + (is_counts * "; X is over 95% zeros") + units
    if model.fit.standardized:
        encoding = model.columns.encoding
        has_indicators = encoding and encoding.size > sum(c.has_value for c in encoding.columns)
        subject = "numbers, not indicators," if has_indicators else "columns"
        return f"{subject} standardised for the penalty; coefficients in original units"
    return "columns not standardised" + ", as X is over 95% zeros" * is_counts


def _choice(model: Model) -> str:
    if model.fit.evidence:
        return "chosen by the evidence (marginal likelihood)"
    curve = model.fit.curve
    if curve is None:
        return "as given"
    among = f"{len(curve.alphas)}"
    if curve.sizes is not None:
        among = f"sizes {curve.sizes[0]:,} to {curve.sizes[-1]:,}"
    if criterion := subsets.criterion(model):
        return f"chosen from {among} by {criterion}"
    method = "leave-one-out" if model.folds == model.rows else f"{model.folds}-fold"
    if is_time_ordered(model):
        method = f"{model.folds}-fold time-ordered"
    rule = ", one-standard-error rule" if model.parameters.rule == "1se" else ""
    return f"chosen from {among} by {method} cross-validation{rule}"
