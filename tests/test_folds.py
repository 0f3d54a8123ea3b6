import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold

import taut
from taut.folds import assign_folds, group_codes, make_splits
from taut.inputs.targets import numeric_outputs

ALPHAS = [1.0, 0.1, 0.01]
codes = st.lists(st.integers(0, 4), min_size=2, max_size=60).map(np.array)


@given(codes, st.integers(2, 7))
@settings(deadline=None)
def test_every_class_is_spread_evenly(strata, folds):
    assigned = assign_folds(len(strata), folds, 0, strata, None)
    used = min(folds, len(strata))
    assert set(assigned) == set(range(used))
    assert np.ptp(np.bincount(assigned)) <= 1
    for label in set(strata):
        assert np.ptp(np.bincount(assigned[strata == label], minlength=used)) <= 1


def test_the_seed_decides_the_shuffle():
    first, again, other = (assign_folds(100, 5, seed, None, None) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).any()


def test_groups_stay_whole_in_folds_of_similar_size_and_mix():
    groups = np.random.default_rng(0).integers(60, size=3000)
    strata = (groups < 5).astype(np.intp)
    assigned = assign_folds(3000, 5, 0, strata, group_codes(groups, 3000))
    assert all(len(set(assigned[groups == group])) == 1 for group in range(60))
    assert np.ptp(np.bincount(assigned)) <= np.bincount(groups).max()
    assert set(assigned[strata == 1]) == set(range(5))


def test_the_spelling_of_groups_does_not_matter():
    numbers = np.arange(120) % 12
    spellings = [numbers, numbers.astype(str), [f"site {11 - n}" for n in numbers]]
    first, *others = (assign_folds(120, 4, 0, None, group_codes(s, 120)) for s in spellings)
    for assigned in others:
        assert_array_equal(assigned, first)


def test_folds_ignore_storage_targets_and_weights(example):
    plain = make_splits(5, example.X, numeric_outputs(example.y, 200), None, None, 0)
    outputs = numeric_outputs(np.sort(example.y), 200)
    other = make_splits(5, sparse.csc_array(example.X), outputs, example.y**2, None, 0)
    for (train, test), (other_train, other_test) in zip(plain, other, strict=True):
        assert_array_equal(train, other_train)
        assert_array_equal(test, other_test)
        assert_array_equal(np.sort(np.r_[train, test]), np.arange(200))


@pytest.mark.parametrize("lowest", [0, -1])
def test_numbers_pairs_masks_and_a_splitter_agree(example, lowest):
    numbers = np.arange(200) % 4 + lowest
    splitter = PredefinedSplit(numbers)
    masks = [(numbers != fold, numbers == fold) for fold in range(4 + lowest)]
    spellings = [numbers, numbers.tolist(), numbers * 1.0, splitter, splitter.split(), masks]
    first, *others = (
        taut.Regressor(alpha=ALPHAS, cv=cv).fit(example.X, example.y).cv_ for cv in spellings
    )
    for curve in others:
        assert_array_equal(curve.mean, first.mean)


def test_a_splitter_is_given_the_classes_and_the_groups(example):
    groups = np.arange(200) // 10
    for splitter, given_groups in [(StratifiedKFold(3), None), (GroupKFold(3), groups)]:
        pairs = list(splitter.split(example.X, example.species, given_groups))
        first, second = (
            taut.Classifier(alpha=ALPHAS, cv=cv).fit(
                example.X, example.species, groups=given_groups
            )
            for cv in (splitter, pairs)
        )
        assert_array_equal(first.cv_.mean, second.cv_.mean)


def test_groups_keep_copies_of_a_row_out_of_its_training_set():
    random = np.random.default_rng(0)
    groups = np.arange(200) // 5
    X, y = random.normal(size=(40, 60))[groups], random.normal(size=40)[groups]
    leaky = taut.Regressor(alpha=ALPHAS).fit(X, y)
    honest = taut.Regressor(alpha=ALPHAS).fit(X, y, groups=groups)
    assert honest.cv_.mean.min() > 10 * leaky.cv_.mean.min()


def test_rows_sorted_by_y_score_like_unsorted_rows(example):
    order = np.argsort(example.y)
    unsorted = taut.Regressor(alpha=ALPHAS).fit(example.X, example.y)
    ordered = taut.Regressor(alpha=ALPHAS).fit(example.X[order], example.y[order])
    assert_allclose(ordered.cv_.mean, unsorted.cv_.mean, rtol=0.1)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_class_with_one_row_gets_a_finite_score(example, classes):
    labels = example.species.copy() if classes == 4 else np.full(200, "ash")
    labels[0] = "yew"
    model = taut.Classifier().fit(example.X, labels)
    assert np.isfinite(model.cv_.mean).all()
    assert model.predict_proba(example.X).shape == (200, classes)


def test_weights_are_repeated_rows(example):
    weights, folds = np.arange(200) % 3, np.arange(200) % 5
    weighted = taut.Regressor(penalty="lasso", cv=folds).fit(example.X, example.y, weights)
    X, y, repeated_folds = (a.repeat(weights, axis=0) for a in (example.X, example.y, folds))
    repeated = taut.Regressor(penalty="lasso", cv=repeated_folds).fit(X, y)
    assert_allclose(weighted.cv_.alphas, repeated.cv_.alphas, rtol=1e-10)
    assert_allclose(weighted.cv_.mean, repeated.cv_.mean, rtol=1e-6)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-8)


def test_fewer_rows_than_folds_uses_fewer_folds(example):
    model = taut.Regressor(cv=10).fit(example.X[:3], example.y[:3])
    assert model.model_.folds == 3


def test_one_row_cannot_be_cross_validated_but_can_be_fitted(example):
    X, y = example.X[:1], example.y[:1]
    with pytest.raises(taut.InputError, match=r"at least 2 rows.*give alpha a number"):
        taut.Regressor().fit(X, y)
    assert_allclose(taut.Regressor(alpha=1.0).fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        ([0, 1, 2], None, "X has 200 rows but cv has 3"),
        ([0] * 200, None, "No fold has both"),
        ([0, 0.5] * 100, None, r"cv\[1\] is 0.5"),
        (["a", "b"] * 100, None, "pass the labels as groups"),
        ([], None, "cv holds no folds"),
        ([([0, 1], [200])], None, r"test rows of cv\[0\] include 200"),
        ([([-1, 1], [2])], None, r"training rows of cv\[0\] include -1"),
        ([([0.5], [2])], None, "must be a list of row numbers"),
        ([([0, 1], [1, 2])], None, "both trains and tests on row 1"),
        ([([0], [1], [2])], None, r"must be a \(train, test\) pair"),
        (KFold(201), None, "cv could not split the rows"),
        (5, [1] * 200, "at least 2 groups"),
        (5, [1, 2], "X has 200 rows but groups has 2"),
        (5, [1, None] * 100, r"groups\[1\] is None"),
        ("loo", [1, 2] * 100, "cannot keep groups whole"),
        ([0, 1] * 100, np.arange(200) // 2, "both trains and tests on the group of row 0"),
    ],
)
def test_bad_folds_are_named(example, cv, groups, message):
    with pytest.raises(taut.InputError, match=message):
        taut.Regressor(cv=cv).fit(example.X, example.y, groups=groups)
