"""Whether the parts of a model from a file fit together. Their types have been checked."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from taut import records
from taut.columns import Columns
from taut.model import Model
from taut.parameters import Parameters
from taut.saved_objects import is_unsaved

# Those that a prediction or a summary reads. Any other is checked by the next fit.
_READ = (
    *("loss", "penalty", "l1_ratio", "rule", "scoring", "solver", "standardize", "fit_intercept"),
    *("n_nonzero", "l2", "relax"),
)
_LONGEST_NUMBER = 100


def is_consistent(model: Model) -> bool:
    """A part that is far from what it should be may raise instead."""
    fit, target = model.fit, model.target
    outputs = len(fit.intercept)
    _check_parameters(model)
    return bool(
        fit.coef.dtype == fit.intercept.dtype == np.float64
        and fit.coef.size > 0
        and all(part is None or part.shape == shape for part, shape in _shapes(model))
        and all(part is None or np.isfinite(part).all() for part in _finite_parts(model))
        and _inputs_agree(model.columns)
        and (outputs == 1 or not target.is_vector)
        and (outputs != 2 or target.classes is None)
        and all(column < model.columns.size for column in fit.dependent_columns)
        and all(_has_its_sizes(part, model.is_subset) for part in (fit.path, fit.curve) if part)
        and (fit.history is None or fit.history.kept < len(fit.history.objective))
        and (fit.evidence is None or fit.evidence.end in (None, "no signal", "no noise"))
        and (fit.errors is None or _has_errors_or_a_reason(fit.errors))
        and (fit.stream is None or _can_go_on(fit.stream))
    )


def _check_parameters(model: Model) -> None:
    given = model.parameters
    read = {name: getattr(given, name) for name in _READ}
    if is_unsaved(given.l1_ratio):
        del read["l1_ratio"]
    lower, upper = (None, None) if given.bounds is None else given.bounds
    start = getattr(given.solver, "start", None)
    if _holds_long_text([lower, upper, given.penalty_factor, start]):
        raise ValueError("NumPy would pad every entry to the length of the longest")
    if not all(map(_are_numbers, (lower, upper, given.penalty_factor))):
        raise ValueError("bounds and factors are numbers, by column or by name")
    Parameters(**read).settings(model.task)
    if (groups := given.feature_groups) is not None:
        hash(tuple(groups.values() if isinstance(groups, dict) else groups))


def _holds_long_text(given: Any) -> bool:
    if isinstance(given, dict | list | tuple):
        return any(map(_holds_long_text, given.values() if isinstance(given, dict) else given))
    return isinstance(given, str) and len(given) > _LONGEST_NUMBER


def _are_numbers(given: Any) -> bool:
    if isinstance(given, dict):
        return all(map(_are_numbers, given.values()))
    values = given if isinstance(given, list | tuple) else [given]
    return any(map(is_unsaved, values)) or np.array(given, np.float64).ndim <= 1


def _inputs_agree(columns: Columns) -> bool:
    features, encoding = columns.features, columns.encoding
    if columns.is_text:
        return bool(features and features.map.takes_text and columns.width == 1 and not encoding)
    if encoding is None:
        return True
    has_text = any(column.kind == "text" for column in encoding.columns)
    return len(encoding.columns) == columns.width and (features is not None or not has_text)


def _shapes(model: Model) -> Iterator[tuple[Any, tuple[int, ...]]]:
    """Each array, or None in its place, with the shape that it must have."""
    fit, size, outputs = model.fit, model.columns.size, len(model.fit.intercept)
    each_output, each_column, with_intercept = (outputs,), (size,), (outputs, size + 1)

    def alike(shape: tuple[int, ...], *parts: Any) -> list[tuple[Any, tuple[int, ...]]]:
        return [(part, shape) for part in parts]

    yield fit.coef, (outputs, size)
    yield fit.spread, each_column
    yield model.target.classes, (max(outputs, 2),)
    yield from alike(each_output, fit.intercept, fit.thresholds)
    bins = model.diagnostics
    yield from alike((len(bins.counts),), bins.counts, bins.predicted, bins.observed, bins.scatter)
    if path := fit.path:
        models = len(path.alphas)
        yield from alike((models,), path.alphas, path.gaps, path.sizes)
        yield path.intercepts, (models,) if outputs == 1 else (models, outputs)
        # A kernel fit's path is over the features, and not over the rows that it keeps.
        if not (model.columns.features and model.columns.features.holds_rows):
            yield path.coefs, (models, outputs * size)
    if curve := fit.curve:
        yield from alike((len(curve.alphas),), curve.alphas, curve.mean, curve.se, curve.sizes)
    if history := fit.history:
        rounds = len(history.objective)
        yield from alike((rounds,), history.objective, history.held_out, history.norm)
    if stream := fit.stream:
        yield from alike(each_column, stream.touches, stream.mean, stream.scale)
        yield from alike(with_intercept, stream.iterate, stream.lag)
        yield stream.owed, (2, *with_intercept)
    if fit.evidence:
        yield from alike(each_output, fit.evidence.prior, fit.evidence.noise)
    if posterior := fit.posterior:
        rank = len(posterior.variances)
        yield from alike(each_column, posterior.centre, posterior.scale)
        yield posterior.variances, (rank,)
        yield posterior.directions, (rank, size)
        yield posterior.noise, each_output
    if fit.errors:
        yield from alike(with_intercept, fit.errors.usual, fit.errors.robust)


def _finite_parts(model: Model) -> Iterator[Any]:
    """What predicts, and what goes into JSON as it is."""
    fit = model.fit
    yield from (fit.coef, fit.intercept, fit.alpha, fit.l1_ratio, fit.relaxation, fit.thresholds)
    if fit.evidence:
        yield from (fit.evidence.prior, fit.evidence.noise)
    if fit.errors:
        yield fit.errors.freedom
    if model.is_subset:
        yield from (fit.result.objective, fit.result.lower_bound)


def _has_its_sizes(part: records.Path | records.Curve, by_size: bool) -> bool:
    return len(part.alphas) > 0 and (part.sizes is not None) == by_size


def _has_errors_or_a_reason(errors: records.Errors) -> bool:
    if errors.reason is not None:
        return bool(errors.reason)
    return errors.usual is not None or errors.robust is not None


def _can_go_on(stream: records.Stream) -> bool:
    return 0 < stream.weight < np.inf and stream.rows > 0
