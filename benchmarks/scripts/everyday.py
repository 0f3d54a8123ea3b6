"""python everyday.py WORK SETTING FILE: print the seconds of the best warm run, and an answer.

`SETTING` is `taut` or names a peer. Each work returns what to time, and how to judge its outcome.
Peers' tolerances are the loosest powers of ten that pass the job's check.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

ALPHA = 1e-4
CATEGORIES = ["region", "maker", "shop"]
MILLION = 1_000_000
MIN_RUNS, MIN_TOTAL_SECONDS = 3, 0.5

work, setting, file = sys.argv[1:]
is_taut, variant = setting == "taut", setting.rpartition(", ")[2]
if is_taut:
    import taut


def read_arrays():
    return np.load(Path(file, "X.npy")), np.load(Path(file, "y.npy"))


def read_table():
    table = pd.read_csv(file, dtype=dict.fromkeys(CATEGORIES, "category"))
    return table, table.pop("y").to_numpy()


def one_hot(estimator):
    encoder = (OneHotEncoder(handle_unknown="ignore"), CATEGORIES)
    return make_pipeline(make_column_transformer(encoder, remainder="passthrough"), estimator)


def glum(family, tol):
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(family=family, alpha=ALPHA, l1_ratio=0, gradient_tol=tol)


def table_ridge(rows, tol):
    if is_taut:
        return taut.Regressor(alpha=ALPHA, standardize=False)
    if setting == "glum":
        return glum("normal", tol)
    return one_hot(Ridge(rows * ALPHA, tol=tol))


def polynomial():
    X, y = read_arrays()
    if is_taut:
        model = taut.Regressor(features=taut.Polynomial(2), alpha=ALPHA)
    else:
        ridge = Ridge(len(y) * ALPHA, copy_X=False)
        model = make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False), ridge)
    return lambda: model.fit(X, y), lambda _: rmse(y, model.predict(X))


def random_features(count=500, held_out=5_000):
    X, y = read_arrays()
    train, y_train = X[held_out:], y[held_out:]
    if is_taut:
        model = taut.Regressor(features=taut.RandomFeatures(count, "cos"), alpha=ALPHA)
    else:
        # The same kernel. RBFSampler multiplies its cosines by sqrt(2 / count), and taut does not.
        sampler = RBFSampler(gamma=1 / (2 * X.shape[1]), n_components=count, random_state=0)
        ridge = Ridge(len(train) * ALPHA * 2 / count, copy_X=False)
        model = make_pipeline(StandardScaler(), sampler, ridge)
    dtype = "float32" if variant == "float32" else "float64"
    return (
        lambda: model.fit(train.astype(dtype, copy=False), y_train),
        lambda _: rmse(y[:held_out], model.predict(X[:held_out])),
    )


def ngrams():
    texts, labels = json.loads(Path(file).read_text())
    train, y, test, y_test = texts[::25], labels[::25], texts[1::25], labels[1::25]
    if is_taut:
        model = taut.Classifier(features=taut.Ngrams(words=None, chars=(3, 5)), alpha=ALPHA)
    else:
        model = make_pipeline(
            HashingVectorizer(analyzer="char", ngram_range=(3, 5), alternate_sign=False, norm=None),
            TfidfTransformer(sublinear_tf=True),
            LogisticRegression(alpha=len(y) * ALPHA, solver=variant, dual=True, tol=0.1),
        )
    return lambda: model.fit(train, y), lambda _: log_loss(y_test, model.predict_proba(test))


def frame():
    table, amounts = read_table()
    y = (amounts > 0).astype(float)
    if is_taut:
        model = last = taut.Classifier(alpha=ALPHA, standardize=False)
    elif setting == "glum":
        model = last = glum("binomial", 1e-3)
    else:
        tol = {"lbfgs": 1e-5, "newton-cholesky": 1e-3}[variant]
        last = LogisticRegression(alpha=len(y) * ALPHA, solver=variant, tol=tol, max_iter=1000)
        model = one_hot(last)

    def objective(_):
        predict = model.predict if setting == "glum" else model.predict_proba
        return log_loss(y, predict(table)) + ALPHA * np.square(last.coef_).sum() / 2

    return lambda: model.fit(table, y), objective


def scan():
    """taut streams under a budget that the table does not fit; the peers read it whole."""
    table, y = read_table()
    model = table_ridge(len(y), tol=1e-4)

    def fit():
        return model.fit(*(taut.scan(file, memory="64MB"), "y") if is_taut else read_table())

    return fit, lambda _: rmse(y, model.predict(table))


def bounded():
    X, y = read_arrays()
    if variant != "nnls":
        model = Ridge(len(y) * ALPHA, positive=True, tol=1e-4)
        if is_taut:
            model = taut.Regressor(alpha=ALPHA, bounds=(0, None), standardize=False)
        return lambda: model.fit(X, y), lambda _: rmse(y, model.predict(X))

    def on_the_gram_matrix():
        Z = X - X.mean(axis=0)
        lower = np.linalg.cholesky(Z.T @ Z + len(y) * ALPHA * np.eye(X.shape[1]))
        return nnls(lower.T, np.linalg.solve(lower, y @ Z))[0]

    return on_the_gram_matrix, lambda w: np.std(y - X @ w)


def dask_array():
    import dask.array as da

    X, y = read_arrays()
    rows = np.arange(MILLION) % len(y)
    lazy = da.from_array(X[rows], (50_000, -1)), da.from_array(y[rows], 50_000)
    model = taut.Regressor(alpha=ALPHA, standardize=False) if is_taut else Ridge(MILLION * ALPHA)

    def fit():
        return model.fit(*(lazy if is_taut else da.compute(*lazy)))

    return fit, lambda _: rmse(y, model.predict(X))


def predicting(model, X, y, rows):
    model.fit(X, y)
    chosen = np.arange(rows) % len(y)
    new = X[chosen] if isinstance(X, np.ndarray) else X.iloc[chosen].reset_index(drop=True)
    return lambda: model.predict(new), lambda predictions: rmse(y[chosen], predictions)


def predict_row(rows=1):
    X, y = read_arrays()
    model = taut.Regressor(alpha=ALPHA, standardize=False) if is_taut else Ridge(len(y) * ALPHA)
    return predicting(model, X, y, rows)


def predict_million():
    return predict_row(MILLION)


def predict_frame_row(rows=1):
    table, y = read_table()
    return predicting(table_ridge(len(y), tol=1e-10), table, y, rows)


def predict_frame_million():
    return predict_frame_row(MILLION)


run, judge = globals()[work]()
outcome, times = run(), []
print("ready", flush=True)
while len(times) < MIN_RUNS or sum(times) < MIN_TOTAL_SECONDS:
    start = time.perf_counter()
    run()
    times.append(time.perf_counter() - start)
print(min(times), judge(outcome))
