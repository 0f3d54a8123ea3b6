"""A model described for programs, as a dictionary."""

import math
from typing import Any

import numpy as np

from taut.model import Model
from taut.summary import embeddings, options, significance, subsets
from taut.summary.effects import used_terms
from taut.text import distinct

# Past this many features, JSON leaves out those whose coefficient is 0.
MAX_LISTED = 10_000


def description(model: Model, robust: bool = False) -> dict[str, Any]:
    """What `taut show --json` prints. With several outputs, each coefficient is a list."""
    fit, classes = model.fit, model.target.classes
    gap = fit.result.gap
    is_single = len(fit.coef) == 1
    coef, intercept = model.shown
    listed = np.arange(model.columns.size)
    if model.columns.features and embeddings.width(model) > MAX_LISTED:
        listed = used_terms(model)
    # A centred polynomial's terms can overflow in the user's units, though it predicts well.
    coefs = significance.plain(coef[0, listed] if is_single else coef[:, listed].T)
    return {
        "task": model.task,
        "target": model.target.name,
        **({} if classes is None else {"classes": classes.tolist()}),
        "loss": model.parameters.loss,
        "penalty": model.parameters.penalty,
        "alpha": fit.alpha,
        **options.entries(model),
        **subsets.entries(model),
        "rows": model.rows,
        "rows_left_out": model.left_out,
        "converged": bool(fit.result.converged),
        "gap": gap if gap is not None and math.isfinite(gap) else None,
        **({"features": _features_entry(model)} if model.columns.features else {}),
        "intercept": significance.plain(intercept[0] if is_single else intercept),
        "coef": dict(zip(distinct(model.columns.labels(listed)), coefs, strict=True)),
        **significance.entries(model, robust, listed),
    }


def _features_entry(model: Model) -> dict[str, Any]:
    return {
        "description": embeddings.made(model),
        "count": embeddings.width(model),
        "kept_rows": embeddings.kept_rows(model),
    }
