"""Tables with categories, dates and gaps, against matrices that are written out by hand."""

import datetime as dt
import tracemalloc
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import taut
from taut.model_file import save_model
from taut.solvers import choice
from taut.tables import learning, matrix
from taut.tables.encoding import Encoding

TABLES = Path(__file__).parents[2] / "shared" / "data" / "tables"
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
TOWNS = ["Ames", "Boone", "Clive"]
needs_data = pytest.mark.skipif(not TABLES.exists(), reason="the public tables are not at hand")


def houses(rows=150, seed=0):
    random = np.random.default_rng(seed)
    area, town = random.normal(100, 20, rows), random.integers(0, 3, rows)
    garden = random.random(rows) < 0.5
    price = 2 * area + 30 * town + 10 * garden + 5 * random.normal(size=rows)
    return {
        "area": [None if row % 7 == 3 else float(value) for row, value in enumerate(area)],
        "town": [None if row % 11 == 5 else TOWNS[code] for row, code in enumerate(town)],
        "garden": garden.tolist(),
        "price": price.tolist(),
    }


def by_hand(columns, weights):
    """The encoded matrix and each column's scale, both learnt under `weights`."""
    area = np.array(columns["area"], float)
    gaps = np.isnan(area)
    area[gaps] = np.average(area[~gaps], weights=weights[~gaps])
    levels = [[town == level for town in columns["town"]] for level in [*TOWNS, None]]
    X = np.column_stack([area, gaps, *levels, columns["garden"]])
    scale = np.ones(X.shape[1])
    scale[[0, -1]] = np.sqrt(np.cov(X[:, [0, -1]].T, aweights=weights, ddof=0).diagonal())
    return X, scale


def ridge_by_hand(columns, weights, alpha):
    X, scale = by_hand(columns, weights)
    oracle = Ridge(alpha * weights.sum()).fit(X / scale, columns["price"], weights)
    return oracle.coef_ / scale, oracle.predict(X / scale)


@pytest.fixture(params=["dense", "sparse"])
def storage(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(matrix, "_SMALL", 0)
        monkeypatch.setattr(matrix, "_WIDTH_PER_ENTRY", 0)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.usefixtures("storage")
def test_a_table_gives_the_model_of_its_written_out_matrix(library):
    columns, weights = houses(), np.random.default_rng(1).uniform(0.5, 2, 150)
    table = LIBRARIES[library](columns)
    model = taut.Regressor(alpha=0.05).fit(table, "price", weights)
    coef, predictions = ridge_by_hand(columns, weights, 0.05)
    assert_allclose(model.coef_, coef, rtol=1e-9)
    assert_allclose(model.predict(table), predictions, rtol=1e-11)
    assert list(model.get_feature_names_out()) == [
        *("area", "area is missing"),
        *("town=Ames", "town=Boone", "town=Clive", "town is missing"),
        "garden",
    ]
    assert list(model.feature_names_in_) == ["area", "town", "garden"]


@pytest.mark.usefixtures("storage")
def test_each_fold_learns_its_own_fill_and_scales():
    columns, folds, alphas = houses(), np.arange(150) % 3, [1.0, 0.01]
    columns["area"][0] = 1e4
    model = taut.Regressor(alpha=alphas, cv=folds).fit(pl.DataFrame(columns), "price")
    errors = np.empty((2, 150))
    for fold in range(3):
        for row, alpha in enumerate(alphas):
            predictions = ridge_by_hand(columns, 1.0 * (folds != fold), alpha)[1]
            errors[row, folds == fold] = (predictions - columns["price"])[folds == fold]
    assert_allclose(model.cv_.mean, (errors**2).mean(axis=1) / 2, rtol=1e-8)


@pytest.mark.usefixtures("storage")
def test_a_classifier_s_folds_learn_their_own_fill():
    table = pl.DataFrame(houses()).with_columns(pl.col("price") > 235)
    table[0, "area"] = 400.0
    folds = np.arange(150) % 3
    model = taut.Classifier(alpha=[0.02], cv=folds, tol=1e-9).fit(table, "price")
    losses = []
    for fold in range(3):
        test = table.filter(folds == fold)
        own = taut.Classifier(alpha=0.02).fit(table.filter(folds != fold), "price")
        losses.extend(-own.predict_log_proba(test)[np.arange(50), test["price"].cast(int)])
    assert_allclose(model.cv_.mean, np.mean(losses), rtol=1e-5)


def test_weights_are_repeated_rows():
    table, copies = pl.DataFrame(houses()), np.arange(150) % 3
    table[0, "town"] = "Only at weight zero"
    folds, rows = np.arange(150) % 4, np.repeat(np.arange(150), copies)
    weighted = taut.Regressor(penalty="lasso", cv=folds).fit(table, "price", copies)
    repeated = taut.Regressor(penalty="lasso", cv=folds[rows]).fit(table[rows], "price")
    assert_array_equal(weighted.get_feature_names_out(), repeated.get_feature_names_out())
    assert_allclose(weighted.cv_.mean, repeated.cv_.mean, rtol=1e-6)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("cv", [5, "numbers", "pairs"])
def test_rows_without_a_target_are_left_out_and_counted(library, cv):
    columns, kept = houses(), np.arange(150) % 10 != 2
    complete = {
        name: [v for v, k in zip(cells, kept, strict=True) if k] for name, cells in columns.items()
    }
    columns["price"] = [v if k else None for v, k in zip(columns["price"], kept, strict=True)]
    weights, folds = np.where(kept, np.linspace(1, 2, 150), np.nan), np.arange(150) % 3
    pairs = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
    given = {5: 5, "numbers": folds, "pairs": pairs}[cv]
    table = LIBRARIES[library](columns)
    model = taut.Regressor(cv=given).fit(table, "price", weights)
    clean = taut.Regressor(cv=5 if cv == 5 else folds[kept])
    clean.fit(LIBRARIES[library](complete), "price", weights[kept])
    assert_allclose(model.coef_, clean.coef_, rtol=1e-10)
    assert "left out 15 rows without a target" in model.summary()
    assert model.score(table, "price") == pytest.approx(
        clean.score(pl.DataFrame(complete), "price")
    )
    assert len(model.predict(table)) == 150


def test_levels_are_matched_by_name_and_an_unseen_one_has_no_effect():
    model = taut.Regressor(alpha=0.01).fit(pd.DataFrame(houses()), "price")
    coef = dict(zip(model.get_feature_names_out(), model.coef_, strict=True))
    base = model.intercept_ + 100 * coef["area"]
    towns = pd.Categorical(["Clive", " CLIVE", "Mars", "Mars"], ["Mars", " CLIVE", "Clive"])
    new = pd.DataFrame({"extra": 1, "town": towns, "garden": False, "area": 100})
    with pytest.warns(taut.DataWarning, match="'town'.* in 2 rows, such as 'Mars'"):
        predictions = model.predict(new)
    assert_allclose(predictions, base + coef["town=Clive"] * np.array([1, 1, 0, 0]))
    with pytest.raises(taut.InputError, match="no column 'town'"):
        model.predict(new.drop(columns="town"))
    with pytest.raises(taut.InputError, match="must be a table"):
        model.predict(np.zeros((1, 3)))


def categorical(library, cells, categories):
    if library == "pandas":
        return pd.DataFrame({"c": pd.Categorical(cells, categories)})
    return pl.DataFrame({"c": pl.Series(cells, dtype=pl.Enum(categories))})


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("unused", [1, 5000])
def test_only_the_categories_that_rows_hold_count(library, unused):
    categories = [*(f"unused {k}" for k in range(unused)), "b", " a", "a", "NA", "new"]
    table = categorical(library, ["a", " a", "b", "b"], categories)
    model = taut.Regressor(alpha=1e-9).fit(table, [1.0, 3.0, 6.0, 6.0])
    assert model.get_feature_names_out().tolist() == ["c=a", "c=b"]
    assert_allclose(model.predict(table), [2, 2, 6, 6], rtol=1e-6)
    with pytest.warns(taut.DataWarning, match="in 3 rows, such as 'new'"):
        predictions = model.predict(categorical(library, ["b", "new", "NA", None], categories))
    assert_allclose(predictions, [6, 4, 4, 4], rtol=1e-6)


@pytest.mark.parametrize("levels", [127, 128, 255, 256, 257])
def test_a_gap_is_told_from_the_last_level_that_a_byte_can_code(levels):
    names = [f"level {k:03}" for k in range(levels)]
    table, y = categorical("pandas", [*names, None], names), np.arange(levels + 1.0)
    assert_allclose(taut.Regressor(alpha=1e-12).fit(table, y).predict(table), y, atol=1e-5)


@pytest.mark.usefixtures("storage")
def test_blocks_of_rows_give_the_written_out_product(monkeypatch):
    monkeypatch.setattr(matrix, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(matrix, "_LEAST_ROWS", 16)
    columns = houses()
    model = taut.Regressor(alpha=0.05).fit(pd.DataFrame(columns), "price")
    _, predictions = ridge_by_hand(columns, np.ones(150), 0.05)
    assert_allclose(model.predict(pd.DataFrame(columns)), predictions, rtol=1e-9)


def test_a_first_gap_at_predict_gets_the_training_mean():
    table = pd.DataFrame({"x": [1.0, 2.0, 6.0], "y": [2.0, 4.0, 12.0]})
    model = taut.Regressor(penalty="none").fit(table, "y")
    with pytest.warns(taut.DataWarning, match="'x' is empty in 1 row"):
        assert_allclose(model.predict(pd.DataFrame({"x": [np.nan, 1.0]})), [6, 2])


def test_spellings_of_a_level_are_one_unless_the_type_is_categorical():
    table = pd.DataFrame({"answer": ["Yes", "Yes", "yes", "No"] * 5, "y": np.arange(20.0)})
    merged = taut.Regressor(alpha=1).fit(table, "y")
    assert list(merged.get_feature_names_out()) == ["answer=No", "answer=Yes"]
    assert "count as one level" in merged.summary()
    apart = taut.Regressor(alpha=1).fit(table.astype({"answer": "category"}), "y")
    assert len(set(apart.predict(table[:4]))) == len(apart.coef_) == 3


def test_an_identifier_is_left_out_unless_it_is_declared():
    table = pd.DataFrame(houses() | {"owner": [f"owner {row}" for row in range(150)]})
    model = taut.Regressor(alpha=1).fit(table, "price")
    assert "left out column 'owner'" in model.summary()
    assert_allclose(model.predict(table.drop(columns="owner")), model.predict(table))
    declared = taut.Regressor(alpha=1).fit(table.astype({"owner": "category"}), "price")
    assert len(declared.coef_) == len(model.coef_) + 150
    with pytest.raises(taut.InputError, match="no column to predict from"):
        taut.Regressor().fit(table[["owner", "price"]], "price")


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_date_gives_a_trend_and_its_cycles(library):
    days = [dt.datetime(2020, 1, 1) + dt.timedelta(days=day) for day in range(800)]
    y = [
        0.5 * row + 40 * (day.weekday() == 5) + 9 * (day.month == 7) for row, day in enumerate(days)
    ]
    model = taut.Regressor(penalty="none").fit(LIBRARIES[library]({"day": days, "y": y}), "y")
    coef = dict(zip(model.get_feature_names_out(), model.coef_, strict=True))
    found = {name: round(value, 8) for name, value in coef.items() if abs(value) > 1e-8}
    assert found == {"day": 0.5, "day.weekday=Sat": 40, "day.month=Jul": 9}
    assert_allclose(model.predict(pl.DataFrame({"day": ["2020-01-04"]})), y[3])


def test_a_zoned_time_is_read_in_utc():
    times = pd.date_range("2020-01-01", periods=200, freq="h", tz="Asia/Tokyo")
    table = pd.DataFrame({"time": times, "y": 1.0 * (times.hour == 9)})
    model = taut.Regressor(penalty="none").fit(table, "y")
    coef = dict(zip(model.get_feature_names_out(), model.coef_, strict=True))
    assert coef["time.hour=00"] - coef["time.hour=09"] == pytest.approx(1)
    assert_allclose(model.predict(pl.from_pandas(table)), table["y"], atol=1e-8)


def test_a_stray_word_does_not_make_numbers_into_categories():
    cells = [*np.linspace(0, 9, 99).tolist(), "ten"]
    table = pd.DataFrame({"x": pd.Series(cells, dtype=object), "y": np.arange(100.0)})
    with pytest.raises(taut.InputError, match=r"row 99, column 'x'.*'ten'"):
        taut.Regressor().fit(table, "y")


def test_the_encoding_survives_the_model_file(tmp_path):
    table = pl.DataFrame(houses()).with_columns(
        pl.col("town").replace({"Ames": "Åmes\n\x00, “北”"}),
        sold=pl.date_range(dt.date(2020, 1, 1), dt.date(2020, 5, 29), eager=True),
    )
    model = taut.Regressor(penalty="lasso").fit(table, "price")
    model.save(tmp_path / "model.taut")
    loaded = taut.load(tmp_path / "model.taut")
    assert loaded.model_.columns == model.model_.columns
    assert_array_equal(loaded.predict(table), model.predict(table))
    assert loaded.summary() == model.summary()


def test_names_that_clash_are_told_apart():
    table = pl.DataFrame({"a": ["b", "c"] * 5, "a=b": np.arange(10.0), "y": np.arange(10.0)})
    names = taut.Regressor(alpha=1).fit(table, "y").get_feature_names_out()
    assert list(names) == ["a=b", "a=c", "a=b #2"]


def test_memory_does_not_grow_with_the_levels():
    rows, random = 400_000, np.random.default_rng(0)

    def peak(levels):
        codes = pl.Series(random.integers(0, levels, rows)).cast(pl.String)
        table = pl.DataFrame({"code": "L" + codes, "y": random.normal(size=rows)})
        taut.Regressor(alpha=1e-3).fit(table[:3000].cast({"code": pl.Categorical}), "y")
        tracemalloc.start()
        taut.Regressor(alpha=1e-3).fit(table, "y")
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    # A level has a name and a few numbers of its own; written out, it would take 3 MB.
    assert peak(100_000) < peak(10) + 400 * 100_000


def test_too_many_levels_are_refused(monkeypatch):
    monkeypatch.setattr(learning, "MOST_LEVELS", 2)
    with pytest.raises(taut.InputError, match="'town' of X has 3 levels"):
        taut.Regressor().fit(pl.DataFrame(houses()), "price")


@needs_data
def test_an_unpenalised_fit_gives_the_published_contrast():
    table = pd.read_csv(TABLES / "saheart.csv").drop(columns=["adiposity", "typea"])
    model = taut.Classifier(penalty="none").fit(table, "chd")
    coef = dict(zip(model.get_feature_names_out(), model.coef_[0], strict=True))
    assert (coef["famhist=Absent"], coef["famhist=Present"]) == (0, pytest.approx(0.9391855))
    assert model.intercept_ == pytest.approx(-4.1295997)


@needs_data
def test_ames_is_predicted_well_by_default():
    table = pd.read_csv(TABLES / "ames.csv").drop(columns=["Order", "PID"])
    table["price"] = np.log(table["price"])
    held_out = np.arange(len(table)) % 5 == 4
    model = taut.Regressor().fit(table[~held_out], "price")
    with pytest.warns(taut.DataWarning):
        errors = model.predict(table[held_out]) - table["price"][held_out]
    assert np.sqrt(np.mean(errors**2)) <= 0.113


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elasticnet"])
def test_a_sparse_gram_matrix_gives_the_model_that_the_rows_do(penalty, monkeypatch):
    random, rows = np.random.default_rng(0), 12_000
    codes, x = random.integers(0, 1150, rows), random.normal(2000, 1, rows)
    y = x + 2 * (codes % 50 == 0) + random.normal(size=rows)
    table = pl.DataFrame(
        {"code": [f"L{code}" for code in codes], "x": np.where(codes % 9, x, np.nan)}
    )
    alphas, weights = [1e-2, 1e-3, 3e-4], random.uniform(0.5, 2, rows)
    summed = taut.Regressor(penalty=penalty, alpha=alphas, tol=1e-9).fit(table, y, weights)
    monkeypatch.setattr(choice.Job, "by_sparse_gram", False)
    by_rows = taut.Regressor(penalty=penalty, alpha=alphas, tol=1e-9).fit(table, y, weights)
    assert summed.result_.passes <= 6 < by_rows.result_.passes
    assert_allclose(summed.cv_.mean, by_rows.cv_.mean, rtol=1e-5)
    assert summed.result_.objective == pytest.approx(by_rows.result_.objective, rel=1e-9)


@pytest.mark.parametrize("library", LIBRARIES)
def test_names_are_never_patterns(library):
    columns, names = houses(), {"area": "*", "town": "^.*$", "garden": "", "price": "^p$"}
    columns["price"][4] = None
    odd = LIBRARIES[library]({names[name]: cells for name, cells in columns.items()})
    plain = LIBRARIES[library](columns)
    expected = taut.Regressor(alpha=0.1).fit(plain, "price").predict(plain)
    assert_array_equal(taut.Regressor(alpha=0.1).fit(odd, "^p$").predict(odd), expected)


def cycled(values, dtype=object):
    return pd.Series(values * 10, dtype=dtype)


MONTHS = pd.period_range("2020-01", periods=3, freq="M")
STARTS = list(MONTHS.start_time)


@pytest.mark.parametrize(
    ("column", "plain"),
    [
        (pd.cut(cycled([1, 2, 3], int), [0, 1, 2, 3]), ["(0, 1]", "(1, 2]", "(2, 3]"]),
        (cycled(list(MONTHS), MONTHS.dtype), STARTS),
        (cycled([np.datetime64(day, "ns") for day in STARTS]), STARTS),
        (
            cycled(
                [
                    day.tz_localize("UTC").tz_convert(zone)
                    for day, zone in zip(STARTS, ["UTC", "Asia/Tokyo", "UTC"], strict=True)
                ]
            ),
            STARTS,
        ),
        (cycled([1, 2, 10**40]), [1.0, 2.0, 1e40]),
        (pa.array([Decimal(1), Decimal(2), Decimal(4)] * 10, pa.decimal256(50, 2)), [1, 2, 4]),
        (pc.run_end_encode(pa.array([1, 2, 4] * 10)), [1, 2, 4]),
    ],
    ids=["cut", "periods", "numpy dates", "zones", "huge", "decimal256", "run ends"],
)
def test_a_less_common_type_gives_the_model_of_its_plain_values(column, plain):
    library = pd.DataFrame if isinstance(column, pd.Series) else pa.table
    y, rest = np.arange(30.0) % 3, {"side": ["left", "right"] * 15}
    odd, usual = library({"c": column} | rest), pd.DataFrame({"c": plain * 10} | rest)
    model, expected = (taut.Regressor(alpha=0.1).fit(table, y) for table in (odd, usual))
    assert model.model_.columns == expected.model_.columns
    assert_allclose(model.predict(odd[1:2]), expected.predict(usual[1:2]))


@pytest.mark.parametrize(
    "column",
    [
        cycled([[1], [2]]),
        cycled([{"a": 1}, {}]),
        cycled([[1], [2]], pd.ArrowDtype(pa.list_(pa.int8()))),
        cycled(["a", "\ud800"]),
    ],
    ids=["lists", "dicts", "arrow lists", "surrogate"],
)
def test_unreadable_cells_are_refused_by_their_column_s_name(column):
    with pytest.raises(taut.InputError, match="Column 'tags' of X cannot be read"):
        taut.Regressor().fit(pd.DataFrame({"tags": column}), np.arange(20.0))


def test_labels_that_read_alike_are_refused():
    with pytest.raises(taut.InputError, match="name of its own; several are '1'"):
        taut.Regressor().fit(pd.DataFrame({1: [1.0, 2.0], "1": [5.0, 3.0]}), [1, 2])


def test_columns_with_several_tiers_of_labels_are_matched_by_name():
    table = pd.DataFrame({("x", "min"): [1.0, 2, 4, 8], ("x", "max"): [9.0, 3, 5, 8]})
    model = taut.Regressor(alpha=0.1).fit(table, np.arange(4.0))
    assert_allclose(model.predict(table.iloc[:, ::-1]), model.predict(table))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("labels", [["no", "yes", ""], ["no", "yes", " "], [False, True, None]])
def test_a_blank_label_is_no_class(library, labels):
    table = LIBRARIES[library]({"x": [0.0, 1.0, 2.0] * 10, "y": labels * 10})
    model = taut.Classifier(alpha=0.01).fit(table, "y")
    assert list(model.classes_) == labels[:2]
    assert model.score(table, "y") == 1


def test_a_row_of_weight_zero_does_not_set_the_reference_level():
    days = pd.date_range("2024-01-01", periods=70)
    table = pd.DataFrame({"day": days, "y": 3.0 * (days.day_of_week == 5)})
    model = taut.Regressor(penalty="none").fit(table, "y", 1.0 * (days.day_of_week > 0))
    assert_allclose(model.coef_, [0, 0, 0, 0, 0, 0, 3, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("position", "change"),
    [
        (0, {"fill": "nan"}),
        (0, {"name": "garden"}),
        (1, {"levels": ("Ames", "Ames", "Clive")}),
        (1, {"kind": "number", "levels": ("Ames", "Boone")}),
        (2, {"kind": "unused", "missing": 1}),
    ],
)
def test_an_encoding_that_contradicts_itself_is_a_damaged_file(position, change, tmp_path):
    model = taut.Regressor(alpha=1).fit(pl.DataFrame(houses()), "price").model_
    columns = list(model.columns.encoding.columns)
    columns[position] = replace(columns[position], **change)
    inputs = replace(model.columns, encoding=Encoding(tuple(columns)))
    save_model(replace(model, columns=inputs), tmp_path / "model.taut")
    with pytest.raises(taut.InputError, match="does not describe a model"):
        taut.load(tmp_path / "model.taut")


@pytest.mark.usefixtures("storage")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.filterwarnings("ignore::taut.DataWarning")
def test_a_fold_whose_training_rows_lack_a_column_is_scored_as_its_own_fit(fit_intercept):
    table, folds = pd.DataFrame(houses()), np.arange(150) % 3
    table["rare"] = np.where(folds == 0, 1e6 + table["price"], np.nan)
    table["same"] = np.where(folds == 1, table["price"], 0.1)
    table["town"] = table["town"].mask(folds == 2, "Dows")
    model = taut.Regressor(alpha=[0.1], cv=folds, fit_intercept=fit_intercept).fit(table, "price")
    errors = []
    for fold in range(3):
        own = taut.Regressor(alpha=0.1, fit_intercept=fit_intercept)
        # Where training has only gaps, their indicator is all that is left of the column.
        seen = table.assign(rare=1.0 * table["rare"].isna()) if fold == 0 else table
        own.fit(seen[folds != fold], "price")
        errors.extend(own.predict(seen[folds == fold]) - table["price"][folds == fold])
    assert_allclose(model.cv_.mean, np.mean(np.square(errors)) / 2, rtol=1e-8)
