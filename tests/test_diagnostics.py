"""Binned diagnostics: right on known cases, quiet on degenerate ones, and free of single rows."""

import numpy as np
import pytest

from taut.diagnostics import MIN_BIN_ROWS, Diagnostics, diagnose
from taut.records import Sample

pytestmark = pytest.mark.filterwarnings("error")


def run(eta, targets, weights=None, classifier=False, probabilities=False):
    eta, targets = np.atleast_2d(eta).astype(float), np.atleast_2d(targets).astype(float)
    weights = np.ones(eta.shape[1]) if weights is None else np.asarray(weights, float)
    sample = Sample(np.arange(eta.shape[1]), eta, held_out=True)
    return diagnose(sample, targets, weights, classifier, probabilities)


@pytest.mark.parametrize("unit", [1.0, 1e120, 1e200, 1e-200])
def test_bins_hold_weighted_means_and_scatter(unit):
    rng = np.random.default_rng(0)
    eta, weights = rng.normal(size=400), rng.uniform(1, 3, 400)
    y = eta + rng.normal(size=400)
    found = run(eta * unit, y * unit, weights)
    assert (found.rows, found.held_out, found.accuracy) == (400, True, None)
    for number, rows in enumerate(np.argsort(eta).reshape(20, 20)):
        w = weights[rows]
        variance = np.cov((y - eta)[rows], aweights=w, ddof=0)
        assert found.predicted[number] / unit == pytest.approx(np.average(eta[rows], weights=w))
        assert found.observed[number] / unit == pytest.approx(np.average(y[rows], weights=w))
        assert found.scatter[number] / unit == pytest.approx(np.sqrt(variance))


@pytest.mark.parametrize(("no", "probabilities"), [(0, True), (-1, False)])
def test_accuracy_is_weighted(no, probabilities):
    found = run([2, -1, 3, -2], [1, 1, no, no], [4, 3, 2, 1], True, probabilities)
    assert (found.accuracy, found.baseline) == pytest.approx((0.5, 0.7))


@pytest.mark.parametrize("classes", [2, 4])
def test_true_probabilities_are_calibrated(classes):
    rng = np.random.default_rng(1)
    eta = 2 * rng.normal(size=(classes, 20_000))
    targets = np.eye(classes)[:, (eta + rng.gumbel(size=eta.shape)).argmax(axis=0)]
    if classes == 2:
        eta, targets = eta[1] - eta[0], targets[1]
    found = run(eta, targets, classifier=True, probabilities=True)
    assert np.ptp(found.predicted) > 0.5
    np.testing.assert_allclose(found.observed, found.predicted, atol=0.05)


@pytest.mark.parametrize("rows", [0, 1, 9, 10, 39, 1000])
@pytest.mark.parametrize("classifier", [False, True])
@pytest.mark.parametrize("value", [0.0, -1e120])
def test_constant_samples_give_finite_bins_of_several_rows(rows, classifier, value):
    found = run(np.full(rows, value), np.ones(rows), None, classifier, classifier)
    assert found.counts.sum() == (rows if rows >= MIN_BIN_ROWS else 0)
    assert (found.counts >= MIN_BIN_ROWS).all()
    assert np.isfinite([found.predicted, found.observed, found.scatter]).all()
    assert Diagnostics(**vars(found)).rows == rows


def test_a_row_that_outweighs_its_bin_is_not_given_away():
    found = run(np.arange(20), np.arange(20), [1e9] + [1] * 19)
    assert found.observed == pytest.approx([14.5])
