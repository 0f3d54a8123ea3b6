"""The scores that `taut score` prints."""

import numpy as np

from taut.applying.tallies import Errors, Hits
from taut.cli.messages import note
from taut.model import Model
from taut.text import count


def scores_of(tally: Errors | Hits, model: Model) -> dict[str, float | None]:
    """None for one that is undefined."""
    scores = _of_classes(tally) if isinstance(tally, Hits) else _of_numbers(tally, model)
    return {name: value if np.isfinite(value) else None for name, value in scores.items()}


def _of_numbers(tally: Errors, model: Model) -> dict[str, float]:
    r2 = tally.r2 if tally.spread.all() else np.nan
    scores = {"rmse": float(tally.error[0]) / tally.weight**0.5, "r2": r2}
    if model.has_log_link:
        scores["deviance"] = 2 * tally.loss / tally.weight
    return scores


def _of_classes(tally: Hits) -> dict[str, float]:
    if tally.unknown:
        note(
            f"the model never saw the label of {count(tally.unknown, 'row')}. Each counts as "
            "wrong, and the log loss is undefined."
        )
    return {"accuracy": tally.accuracy, "log_loss": tally.loss / tally.weight}
