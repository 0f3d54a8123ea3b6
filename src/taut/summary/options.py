"""What a summary says of the options that shape an objective, and of what was chosen with alpha."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from taut.arrays import Floats
from taut.model import Model
from taut.text import count, number, printable, quote

_MOST = 6


def facts(model: Model) -> list[tuple[str, str]]:
    parameters, fit, offset, found = model.parameters, model.fit, model.target.offset, []
    if fit.thresholds is not None:
        source = "from the data" if parameters.threshold is None else "as given"
        found.append(("Threshold", f"{_numbers(fit.thresholds)}, {source}"))
    if isinstance(offset, str):
        found.append(("Offset", f"column {printable(quote(offset))}"))
    elif offset:
        found.append(("Offset", "given as values; pass offset= to predict too"))
    if parameters.bounds is not None:
        sides = zip(("lower", "upper"), parameters.bounds, strict=True)
        found.append(("Bounds", "; ".join(f"{name} {_given(side)}" for name, side in sides)))
    if parameters.penalty_factor is not None and (fit.alpha > 0 or model.is_subset):
        found.append(("Factors", f"penalty times {_given(parameters.penalty_factor)}"))
    if parameters.penalty == "group" and fit.alpha > 0:
        found.append(("Groups", _groups(model)))
    return found


def choices(model: Model) -> list[tuple[str, str]]:
    parameters, fit, found = model.parameters, model.fit, []
    if fit.evidence:
        prior, noise = _numbers(fit.evidence.prior), _numbers(fit.evidence.noise)
        found.append(("Variances", f"prior {prior}; noise {noise}"))
    if parameters.penalty == "elasticnet" and fit.curve and np.size(parameters.l1_ratio) > 1:
        among = _numbers(np.asarray(parameters.l1_ratio))
        found.append(("L1 ratio", f"{fit.l1_ratio:g}, chosen from {among} on the same folds"))
    if parameters.relax:
        source = ", chosen with alpha" if fit.curve else ""
        found.append(
            ("Relaxed", f"{fit.relaxation:.0%} of the way to an unpenalised refit{source}")
        )
    return found


def entries(model: Model) -> dict[str, Any]:
    """For JSON: only those that apply."""
    fit = model.fit
    found: dict[str, Any] = {}
    if model.parameters.penalty == "elasticnet":
        found["l1_ratio"] = fit.l1_ratio
    if model.parameters.relax:
        found["relax"] = fit.relaxation
    if model.target.offset:
        found["offset"] = model.target.offset
    each = {"threshold": fit.thresholds}
    if fit.evidence:
        each |= {"prior_variance": fit.evidence.prior, "noise_variance": fit.evidence.noise}
    return found | {name: v.squeeze().tolist() for name, v in each.items() if v is not None}


def _groups(model: Model) -> str:
    given = model.parameters.feature_groups
    if isinstance(given, Mapping):
        return f"{len(set(given.values())):,} given, on {count(len(given), 'named column')}"
    if given is not None:
        return f"{len(set(np.asarray(given, object).tolist())):,}, as given"
    if model.columns.features:
        return "one for each feature"
    return "one for each column" + ", with all of its levels" * bool(model.columns.encoding)


def _given(value: Any) -> str:
    """None, a number, one for each column, or a dict by name."""
    if isinstance(value, Mapping):
        return _few([f"{_given(v)} for {printable(quote(k))}" for k, v in value.items()]) or "none"
    if value is None:
        return "none"
    values = np.array(value, np.float64, ndmin=1)
    set_ones = values[~np.isnan(values)]
    if not len(set_ones):
        return "none"
    if (values == values[0]).all():
        return f"{values[0]:g}"
    return f"{set_ones.min():g} to {set_ones.max():g}, by column"


def _numbers(values: Floats) -> str:
    return _few([number(float(value)) for value in values])


def _few(texts: list[str]) -> str:
    return ", ".join(texts[:_MOST]) + f" and {len(texts) - _MOST:,} more" * (len(texts) > _MOST)
