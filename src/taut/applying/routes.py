"""Which way a prediction goes: at once, a shard at a time, or lazily."""

from typing import Any

import numpy as np

from taut.applying.batches import Batch, results
from taut.applying.predicting import outputs_of, predicted
from taut.applying.surprises import warn_of_no_offset
from taut.model import Model, Output
from taut.scanned import as_scanned, computed


def predict(model: Model, X: Any, offset: Any, output: Output, with_std: bool = False) -> Any:
    """The output or, `with_std`, a pair of it and the deviations."""
    warn_of_no_offset(model.target, offset)
    # For one row of an array, even asking would be a noticeable share of the time.
    scanned = None if type(X) is np.ndarray else as_scanned(X)
    if scanned is None:
        offset = None if offset is None else computed(offset)
        if not with_std:
            return output(model, model.eta(X, offset))
        (made,) = results(outputs_of, Batch(X, offset), model, output, with_std)
    elif hasattr(scanned, "lazily"):
        from taut.applying.lazy import lazily_predicted

        made = lazily_predicted(model, scanned, offset, output, with_std)  # type: ignore[arg-type]
    else:
        made = predicted(model, scanned, offset, output, with_std)
    return tuple(made) if with_std else made[0]
