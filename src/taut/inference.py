"""Intervals and p-values, from the standard errors that a model holds."""

from dataclasses import dataclass

import numpy as np

from taut.arrays import Floats
from taut.errors import InputError
from taut.model import Model


@dataclass(frozen=True)
class Inference:
    """An entry for each of `names`, the intercept first; with several outputs, a row for each.

    `lower` and `upper` bound a 95% interval. `statistic` follows Student's t with `df` degrees of
    freedom, or the normal distribution if that is None. What was not estimated, such as the
    coefficient of a constant column, has NaN for everything but `coef`.
    """

    names: list[str]
    coef: Floats
    se: Floats
    statistic: Floats
    p_value: Floats
    lower: Floats
    upper: Floats
    df: float | None
    robust: bool


def obstacle(model: Model, robust: bool = False) -> str | None:
    """Why there are no standard errors, if there are none."""
    errors = model.fit.errors
    if model.fit.alpha > 0 or model.is_subset:
        return 'they would mislead after a penalty or selection; fit with penalty="none"'
    if errors is None:
        return 'they need the exact optimum of solver="auto"'
    if errors.reason is None and robust and errors.robust is None:
        return "robust ones would double so large a fit's time; use fit(..., robust_errors=True)"
    return errors.reason


def inference(model: Model, robust: bool = False) -> Inference:
    if reason := obstacle(model, robust):
        raise InputError(f"No standard errors: {reason}.")
    # Here, as predicting must not wait for SciPy.
    from scipy.special import ndtr, ndtri, stdtr, stdtrit

    errors = model.fit.errors
    assert errors is not None
    robust, df = bool(robust) or errors.usual is None, errors.freedom
    se, coef = errors.robust if robust else errors.usual, np.column_stack(model.shown[::-1])
    assert se is not None
    if len(coef) == 1:
        se, coef = se[0], coef[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = coef / se
    tail = ndtr(-np.abs(statistic)) if df is None else stdtr(df, -np.abs(statistic))
    reach = se * (ndtri(0.975) if df is None else stdtrit(df, 0.975))
    names = ["(intercept)", *model.columns.labels()]
    return Inference(
        names, coef, se.copy(), statistic, 2 * tail, coef - reach, coef + reach, df, robust
    )
