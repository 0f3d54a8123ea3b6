"""How well predictions match a file's targets."""

import numpy as np

from taut.arrays import Floats, Integers
from taut.cli.messages import note
from taut.model import log_probabilities, predicted_codes
from taut.text import count


def regression_scores(actual: Floats, predicted: Floats) -> dict[str, float | None]:
    # hypot does not overflow where a sum of squares would.
    error = float(np.hypot.reduce(actual - predicted, initial=0.0))
    spread = float(np.hypot.reduce(actual - actual.mean(), initial=0.0))
    ratio = error / spread if np.ptp(actual) > 0 else np.inf
    r2 = 1 - ratio * ratio
    return {"rmse": error / len(actual) ** 0.5, "r2": r2 if np.isfinite(r2) else None}


def class_scores(codes: Integers, eta: Floats, has_probabilities: bool) -> dict[str, float | None]:
    unknown = int(np.count_nonzero(codes < 0))
    if unknown:
        note(
            f"the model never saw the label of {count(unknown, 'row')}. Each counts as "
            "wrong, and the log loss is undefined."
        )
    log_loss = None
    if has_probabilities and not unknown:
        log_loss = -float(log_probabilities(eta)[np.arange(len(codes)), codes].mean())
    return {"accuracy": float(np.mean(predicted_codes(eta) == codes)), "log_loss": log_loss}
