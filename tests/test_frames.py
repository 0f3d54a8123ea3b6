from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import taut
from taut.settings import Settings
from taut.training import Given, prepare

NAMES = ["age", "body mass", "^c.*$", "*", "[red]e"]


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def table(request):
    return request.param


@pytest.fixture
def columns(example):
    return dict(zip(NAMES, example.X.T, strict=True))


def test_y_may_be_the_name_of_a_column(example, table, columns):
    data = table({"price": example.y} | columns)
    model = taut.Regressor().fit(data, "price")
    expected = taut.Regressor().fit(example.X, example.y)
    assert_array_equal(model.feature_names_in_, NAMES)
    assert_array_equal(model.get_feature_names_out(), NAMES)
    assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    assert model.score(data, "price") == pytest.approx(expected.score(example.X, example.y))
    assert "Regression of price" in model.summary()


def test_a_text_column_may_be_the_target(example, table, columns):
    data = table(columns | {"tree": example.species.tolist()})
    model = taut.Classifier(alpha=0.01).fit(data, "tree")
    assert model.classes_.tolist() == ["ash", "birch", "cedar"]
    assert model.score(data, "tree") == np.mean(model.predict(example.X) == example.species)


def test_columns_are_matched_by_name(example, table, columns):
    model = taut.Regressor().fit(table(columns), example.y)
    shuffled = {"note": ["text"] * 200} | dict(reversed(columns.items()))
    assert_allclose(model.predict(table(shuffled)), model.predict(example.X), atol=1e-12)


def test_a_missing_column_is_named(example, table, columns):
    model = taut.Regressor().fit(table(columns), example.y)
    columns["Body Mass"] = columns.pop("body mass")
    with pytest.raises(taut.InputError, match=r"no column 'body mass'.*Did you mean 'Body Mass'"):
        model.predict(table(columns))
    with pytest.raises(taut.InputError, match="no column 'price'"):
        model.fit(table(columns), "price")


def test_infinity_is_located_by_name(example, table, columns):
    model = taut.Regressor().fit(table(columns), example.y)
    broken = table(
        columns | {"body mass": [np.inf if row == 5 else 1.0 * row for row in range(200)]}
    )
    with pytest.raises(taut.InputError, match="row 5, column 'body mass'"):
        model.predict(broken)
    with pytest.raises(taut.InputError, match="row 5, column 'body mass'"):
        model.fit(broken, example.y)


def test_columns_of_mixed_types_keep_their_values(example, table):
    mixed = {
        "count": np.arange(200) + 2**24 + 1,
        "flag": example.labels,
        "small": example.X[:, 0].astype(np.float32),
    }
    expected = np.column_stack([column.astype(float) for column in mixed.values()])
    assert_array_equal(
        prepare("regression", Settings(), table(mixed), Given(example.y)).X, expected
    )


def test_nullable_and_decimal_columns_are_numbers():
    nullable = pd.DataFrame({"a": [1, 2.5], "b": [True, False]}).convert_dtypes()
    decimals = pl.DataFrame({"a": [Decimal("1.0"), Decimal("2.5")], "b": [1, 0]})
    for data in (nullable, decimals):
        assert_array_equal(
            prepare("regression", Settings(), data, Given([0, 1])).X,
            [[1.0, 1.0], [2.5, 0.0]],
            strict=True,
        )


@pytest.mark.parametrize("dtype", [object, pd.SparseDtype(float, 0)])
def test_pandas_object_and_sparse_columns_of_numbers_work(example, dtype):
    data = pd.DataFrame(example.X, columns=NAMES).astype(dtype)
    assert_array_equal(
        prepare("regression", Settings(), data, Given(example.y)).X, example.X, strict=True
    )


def test_one_block_of_pandas_numbers_is_not_copied(example):
    data = pd.DataFrame(example.X, columns=NAMES, copy=False)
    assert np.shares_memory(prepare("regression", Settings(), data, Given(example.y)).X, example.X)


def test_default_pandas_labels_are_positions(example):
    model = taut.Regressor().fit(pd.DataFrame(example.X), example.y)
    assert not hasattr(model, "feature_names_in_")
    assert model.get_feature_names_out().tolist() == ["x0", "x1", "x2", "x3", "x4"]
    assert_allclose(model.predict(pd.DataFrame(example.X)), model.predict(example.X), atol=1e-12)


def test_repeated_names_and_lazy_tables_are_refused(example):
    with pytest.raises(taut.InputError, match=r"a name of its own.*'a'"):
        taut.Regressor().fit(pd.DataFrame(example.X, columns=list("aabcd")), example.y)
    with pytest.raises(taut.InputError, match="Collect it first"):
        taut.Regressor().fit(pl.LazyFrame(example.X), example.y)


@pytest.mark.parametrize("text", ["category", "string", "str", object])
@pytest.mark.parametrize("number", ["float32", "int16", "Float64"])
def test_pandas_columns_predict_as_those_of_polars_do(text, number):
    random = np.random.default_rng(0)
    train = pl.DataFrame({"x": random.normal(size=60), "shop": ["a", "b", "c"] * 20})
    model = taut.Regressor(alpha=0.1).fit(train, random.normal(size=60))
    new = {"x": [1, 2, 3, 4, 5, 6], "shop": ["c", " a", "B", None, "NA", "new"]}
    with pytest.warns(taut.DataWarning, match="never saw in 3 rows, such as an empty cell"):
        got = model.predict(pd.DataFrame(new).astype({"x": number, "shop": text}))
    slope, a, b, c = model.coef_
    assert_allclose(got, model.intercept_ + slope * np.arange(1, 7) + [c, a, b, 0, 0, 0])


@pytest.mark.parametrize("text", ["category", "string"])
def test_pandas_text_that_is_all_gaps_is_left_out(example, text):
    frame = pd.DataFrame({"x": example.X[:, 0], "note": None}).astype({"note": text})
    model = taut.Regressor(alpha=0.1).fit(frame, example.y)
    assert model.get_feature_names_out().tolist() == ["x"]


def test_a_level_that_is_not_unicode_is_refused_by_name():
    model = taut.Regressor(alpha=0.1).fit(pd.DataFrame({"shop": ["a", "b"] * 5}), np.arange(10))
    levels = pd.Index(["\ud800"], dtype=object)
    with pytest.raises(taut.InputError, match="'shop' of X cannot be read"):
        model.predict(pd.DataFrame({"shop": pd.Categorical.from_codes([0], levels)}))
