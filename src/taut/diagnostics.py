"""How a model's predictions compare with the targets, in bins: no single row is kept."""

from dataclasses import dataclass

import numpy as np

from taut.arrays import Floats, Integers
from taut.records import Sample

MAX_BINS = 20
# Model files get shared, so every figure here is an average over at least this many rows.
MIN_BIN_ROWS = 10


@dataclass(frozen=True)
class Diagnostics:
    """Scores on `rows` rows, which were `held_out` of the fits that predicted them, or not.

    `baseline` is the accuracy of always naming the commonest class. The rows are also cut, in order
    of prediction, into bins of `counts` rows. Each has its weighted mean of `predicted` and of
    `observed`, and the standard deviation of their difference, `scatter`. These compare, for

    - a regression: the prediction and the target (the first, if there are several);
    - two classes: the second class's probability or score, and how often it is the class;
    - more classes: the predicted class's probability or score, and how often it is the class.

    With too few rows for one bin, the arrays are empty.
    """

    held_out: bool
    rows: int
    accuracy: float | None
    baseline: float | None
    counts: Integers
    predicted: Floats
    observed: Floats
    scatter: Floats


def diagnose(
    sample: Sample, targets: Floats, weights: Floats, is_classifier: bool, has_probabilities: bool
) -> Diagnostics:
    """`targets` (outputs by rows) and `weights` are those of `sample.rows`."""
    eta, rows = sample.eta, len(weights)
    predicted, observed = eta[0], targets[0]
    accuracy = baseline = None
    with np.errstate(all="ignore"):
        weights = weights / weights.max(initial=0.0)
        if is_classifier and rows:
            guess, truth = _codes(eta), _codes(targets)
            accuracy = float(weights[guess == truth].sum() / weights.sum())
            baseline = float(np.bincount(truth, weights).max() / weights.sum())
            observed = (truth if len(eta) == 1 else guess == truth).astype(np.float64)
            predicted = _confidence(eta) if has_probabilities else eta.max(axis=0)
        bins = _bins(predicted, observed, weights)
    return Diagnostics(bool(sample.held_out), rows, accuracy, baseline, *bins)


def _codes(scores: Floats) -> Integers:
    return np.asarray(scores[0] > 0 if len(scores) == 1 else scores.argmax(axis=0), np.intp)


def _confidence(eta: Floats) -> Floats:
    odds = 1 + np.exp(-eta[0]) if len(eta) == 1 else np.exp(eta - eta.max(axis=0)).sum(axis=0)
    return np.asarray(1 / odds)


def _bins(
    predicted: Floats, observed: Floats, weights: Floats
) -> tuple[Integers, Floats, Floats, Floats]:
    rows = len(weights)
    bins = min(MAX_BINS, rows // MIN_BIN_ROWS)
    if not bins:
        return np.zeros(0, np.intp), np.zeros(0), np.zeros(0), np.zeros(0)
    order, edges = np.argsort(predicted), np.arange(bins + 1) * rows // bins
    predicted, observed, weights = predicted[order], observed[order], weights[order]
    starts, counts = edges[:-1], np.diff(edges)
    totals = np.add.reduceat(weights, starts)

    def means(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(weights * values, starts) / totals)

    centre, outcome = means(predicted), means(observed)
    deviations = observed - predicted - np.repeat(outcome - centre, counts)
    # Squares of values near the ends of the range would overflow or vanish.
    unit = np.abs(deviations).max() or 1.0
    scatter = unit * np.sqrt(means((deviations / unit) ** 2))
    # A bin whose weight rests on one row would give that row away.
    shared = np.maximum.reduceat(weights, starts) <= 0.9 * totals
    keep = shared & np.isfinite(centre) & np.isfinite(outcome) & np.isfinite(scatter)
    return counts[keep], centre[keep], outcome[keep], scatter[keep]
