"""Standard errors, intervals and p-values as the cells of a table, and as JSON."""

from typing import Any

import numpy as np

from taut.arrays import Floats, Integers
from taut.inference import Inference, inference, obstacle
from taut.model import Model
from taut.text import distinct

_PARTS = ("se", "statistic", "p_value", "lower", "upper")


def cells(found: Inference, output: int, terms: Integers) -> list[list[str]]:
    """The headings, and a row for each term."""
    rows = [["Std. error", "z" if found.df is None else "t", "p-value", "95% from", "to"]]
    parts = (np.atleast_2d(getattr(found, name))[output, terms] for name in _PARTS)
    for values in zip(*parts, strict=True):
        pairs = zip(values, ("z.6g", "z.2f", ".2g", "z.4g", "z.4g"), strict=True)
        row = ["-" if np.isnan(value) else format(value, style) for value, style in pairs]
        if abs(values[1]) >= 1e6:
            row[1] = f"{values[1]:.1e}"
        if values[2] < 1e-16:
            row[2] = "<1e-16"
        rows.append(row)
    return rows


def method(found: Inference) -> str:
    kind = "Robust (sandwich)" if found.robust else "Model-based"
    if found.df is None:
        return f"{kind} standard errors; z is normal."
    return f"{kind} standard errors; t has {found.df:,.10g} degrees of freedom."


def entries(model: Model, robust: bool, listed: Integers) -> dict[str, Any]:
    """`intercept` and each entry of `coef` hold the parts; NaN and infinity become None."""
    if reason := obstacle(model, robust):
        return {"inference": None, "no_inference": reason}
    found = inference(model, robust)

    def term(at: int) -> dict[str, Any]:
        return {name: plain(getattr(found, name)[..., at]) for name in _PARTS}

    names = distinct(model.columns.labels(listed))
    coef = dict(zip(names, map(term, listed + 1), strict=True))
    whole = {"robust": found.robust, "df": found.df, "intercept": term(0), "coef": coef}
    return {"inference": whole}


def plain(values: Floats) -> Any:
    """For JSON, which has no NaN or infinity."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
