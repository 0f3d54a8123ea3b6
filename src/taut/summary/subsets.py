"""What is said of an L0 model: how its size was chosen, and whether it is proven the best."""

from typing import Any

import numpy as np

from taut.model import Model
from taut.records import Curve
from taut.text import number

_CRITERIA = {"bic": "BIC", "ebic": "extended BIC"}


def criterion(model: Model) -> str | None:
    """The name of the information criterion that chose the size, if one did."""
    cv = model.parameters.cv
    return _CRITERIA.get(cv) if isinstance(cv, str) else None


def held_out_curve(model: Model) -> Curve | None:
    """A criterion's curve comes from the training rows, so it is no measure of error."""
    return None if criterion(model) else model.fit.curve


def chosen_position(model: Model, curve: Curve) -> int:
    if curve.sizes is None:
        return int(np.abs(curve.alphas - model.fit.alpha).argmin())
    if criterion(model):
        return int(curve.mean.argmin())
    # Counting coefficients would not do: a bound may hold a chosen column at zero.
    from taut.selection.grid import choose

    return choose(curve, model.parameters.rule)


def size(model: Model) -> int:
    """The number of columns that the model was allowed."""
    curve, given = model.fit.curve, model.parameters.n_nonzero
    if curve is not None and curve.sizes is not None:
        return int(curve.sizes[chosen_position(model, curve)])
    return int(model.fit.coef.any(axis=0).sum() if given is None else given)


def outcome(model: Model) -> str:
    result = model.fit.result
    scope = "at this price" if model.fit.alpha > 0 else "of its size"
    if result.proven:
        return f"proven best {scope}"
    if result.lower_bound is None:
        return f"best found {scope}, not proven; no lower bound"
    objective, bound = number(result.objective, 6), number(result.lower_bound, 6)
    return f"best found {scope}, not proven; objective {objective}, lower bound {bound}"


def entries(model: Model) -> dict[str, Any]:
    """For JSON."""
    if not model.is_subset:
        return {}
    parameters, result = model.parameters, model.fit.result
    way = "alpha" if model.fit.alpha > 0 else "n_nonzero"
    if model.fit.curve is not None:
        way = parameters.cv if criterion(model) else "cv"
    return {
        "size": size(model),
        "size_chosen_by": way,
        **({} if parameters.l2 is None else {"l2": float(parameters.l2)}),
        "proven": bool(result.proven),
        "objective": result.objective,
        "lower_bound": result.lower_bound,
    }
