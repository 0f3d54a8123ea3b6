"""What makes softmax quick, against its gradient and Hessian written out."""

import numpy as np
import pytest
from scipy import sparse, special

import taut
from taut import parallel
from taut.objectives.coarse import CoarseRows
from taut.objectives.coarse_classes import softmax_hessian
from taut.problem import Problem
from taut.settings import Settings
from taut.solvers import class_blocks
from taut.solvers.base import Limits
from taut.solvers.dual_ascent import DualAscent
from taut.solvers.families import families_of
from taut.solvers.leading import Leading


def posed(X, y, weights=None, offset=None, **options):
    targets = np.eye(y.max() + 1)[:, y].copy()
    problem = Problem.of(X, targets, weights, Settings(loss="logistic", **options), offset=offset)
    return problem.row_objective(problem.data)


@pytest.mark.parametrize("classes", [3, 8, 19])
@pytest.mark.parametrize("alpha", [1e-1, 1e-4, 1e-9])
def test_dual_ascent_comes_close_before_any_mending(classes, alpha):
    random = np.random.default_rng(0)
    X = sparse.random_array((400, 5000), density=0.01, format="csr", rng=random)
    y, weights = np.arange(400) % classes, random.integers(0, 3, 400) * 1.0
    offset = 3 * random.normal(size=(classes, 400))
    objective = posed(X, y, weights, offset, fit_intercept=False)
    (w,) = DualAscent(objective, Limits(1e-4, 1000)).propose(np.array([alpha]))
    slopes = special.softmax(w[:, 1:] @ X.T + offset, axis=0) - np.eye(classes)[:, y]
    gradient = (slopes * weights / weights.sum()) @ X + alpha * w[:, 1:]
    assert np.square(gradient).sum() / (2 * alpha) < 1e-6 * objective.null_value
    assert int(objective.data.tally) < 20


def test_text_of_many_classes_takes_few_passes():
    random = np.random.default_rng(0)
    X = sparse.random_array((1500, 20_000), density=0.003, format="csr", rng=random)
    result = taut.Classifier(alpha=1e-7).fit(X, random.integers(0, 12, 1500)).result_
    assert result.solver == "dual coordinate ascent"
    assert result.gap <= 1e-6
    assert result.passes < 25


@pytest.mark.parametrize("columns", [45, 130])
def test_products_on_the_classes_in_doubt_are_within_a_tenth(columns):
    random = np.random.default_rng(0)
    X = random.standard_t(5, size=(5003, columns)) * np.logspace(-30, 30, columns)
    weights = random.random(5003) * (np.arange(5003) != 5)
    X[5] = 1e60
    with parallel.threads(2), np.errstate(all="ignore"):
        objective = posed(X, np.arange(5003) % 21, weights)
        w, direction = random.normal(size=(2, 21, columns + 1))
        hessian, rows = objective.hessian(objective.evaluate(w)), CoarseRows(objective)
        found = softmax_hessian(rows, hessian, objective.row_sizes)(direction)
        exact, everywhere = hessian.times(direction), objective.hessian(objective.at_start)
        assert softmax_hessian(rows, everywhere, objective.row_sizes) is None
    assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)


def test_classes_that_are_confused_only_with_each_other_are_a_family():
    random = np.random.default_rng(0)
    family_of = np.array([0, 1, 0, 2, 1, 0, 3])
    y = random.integers(0, 7, 2000)
    X = np.hstack([np.eye(4)[family_of[y]], random.normal(size=(2000, 6))])
    objective = posed(X, y, standardize=False)
    w = np.zeros((7, 11))
    w[:, 1:5] = 6 * np.eye(4)[family_of]
    found = families_of(objective, objective.hessian(objective.evaluate(w)))
    # The largest needs no block: raising it is the same as lowering all the others.
    assert [np.flatnonzero(one).tolist() for one in found] == [[1, 4]]
    assert not len(families_of(objective, objective.hessian(objective.at_start)))


def test_rare_columns_do_not_spoil_the_blocks(monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 60))
    X[:, 30:] *= random.random((4000, 30)) < 0.004
    y = (X[:, :30] @ random.normal(size=(30, 30)) / 4 + random.gumbel(size=(4000, 30))).argmax(1)
    sampled = taut.Classifier(alpha=1e-4).fit(X, y).result_
    monkeypatch.setattr(class_blocks, "_ROWS_PER_COLUMN", 1e9)
    whole = taut.Classifier(alpha=1e-4).fit(X, y).result_
    assert sampled.solver == "Newton, conjugate gradients"
    assert sampled.objective == pytest.approx(whole.objective, rel=2e-6)
    assert sampled.passes < 2 * whole.passes


@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": False}, {"fit_intercept": False}, {"loss": "squared_hinge"}],
    ids=str,
)
def test_leading_directions_spare_most_passes(monkeypatch, options):
    random = np.random.default_rng(0)
    factors = random.normal(size=(900, 40)) / np.arange(1, 41)
    X = factors @ random.normal(size=(40, 700)) + 0.03 * random.normal(size=(900, 700))
    X *= np.logspace(-1, 0, 700)
    y = (4 * factors[:, :12] + random.gumbel(size=(900, 12))).argmax(axis=1)
    weights = np.arange(900) % 5
    X[0], X[:, 3] = 1e60, 2.0
    model = taut.Classifier(alpha=1e-2, **options)
    monkeypatch.setattr(class_blocks, "_MOST_COLUMNS", 0)
    quick = model.fit(X, y, weights).result_
    monkeypatch.setattr(Leading, "suits", lambda _: False)
    plain = model.fit(X, y, weights).result_
    assert quick.objective == pytest.approx(plain.objective, rel=1e-5)
    assert 2 * quick.passes < plain.passes


def test_leading_directions_serve_two_classes_too(monkeypatch):
    random = np.random.default_rng(0)
    factors = random.normal(size=(2500, 100)) / np.arange(1, 101)
    X = factors @ random.normal(size=(100, 2200)) + 0.003 * random.normal(size=(2500, 2200))
    y = 4 * factors.sum(axis=1) > random.logistic(size=2500)
    quick = taut.Classifier(alpha=1e-5).fit(X, y).result_
    monkeypatch.setattr(Leading, "suits", lambda _: False)
    plain = taut.Classifier(alpha=1e-5).fit(X, y).result_
    assert quick.objective == pytest.approx(plain.objective, rel=1e-5)
    assert 2 * quick.passes < plain.passes


@pytest.mark.parametrize(("barrier", "size"), [(100, 4), (1e9, 4), (1000, 1)])
def test_offsets_may_rule_out_whole_families(barrier, size):
    random = np.random.default_rng(0)
    y = random.integers(0, 8, 1500)
    X = random.normal(size=(1500, 100)) + random.normal(size=(8, 100))[y] / 5
    offset = -barrier * ((y[:, None] < size) != (np.arange(8) < size))
    model = taut.Classifier(alpha=1e-3, standardize=False).fit(X, y, offset=offset)
    slopes = special.softmax(X @ model.coef_.T + model.intercept_ + offset, axis=1) - np.eye(8)[y]
    gradient = slopes.T @ (X - X.mean(axis=0)) / 1500 + 1e-3 * model.coef_
    assert np.square(gradient).sum() / 2e-3 < 2e-6


def test_dual_ascent_gives_up_early_beside_columns_in_large_units():
    random = np.random.default_rng(0)
    words = sparse.random_array((3000, 4000), density=0.005, rng=random)
    X = sparse.hstack([words, random.normal(50, 30, (3000, 5))], format="csr")
    objective = posed(X, random.integers(0, 6, 3000))
    ascent = DualAscent(objective, Limits(1e-4, 1000))
    ascent.propose(np.array([1e-3]))
    assert not ascent.has_settled
    assert int(objective.data.tally) < 15


@pytest.mark.parametrize("in_shards", [False, True])
def test_a_huge_offset_that_rules_classes_out_is_as_good_as_a_large_one(in_shards, tmp_path):
    random = np.random.default_rng(0)
    y = random.integers(0, 5, 600)
    X = random.normal(size=(600, 6)) + random.normal(size=(5, 6))[y] / 2
    is_out = (random.random((600, 5)) < np.linspace(0.1, 0.8, 5)) & (y[:, None] != np.arange(5))
    checkpoint = tmp_path / "fit" if in_shards else None
    huge = taut.Classifier(alpha=1e-2).fit(X, y, offset=-1e9 * is_out, checkpoint=checkpoint)
    large = taut.Classifier(alpha=1e-2).fit(X, y, offset=-50.0 * is_out)
    np.testing.assert_allclose(huge.coef_, large.coef_, atol=1e-9)
