"""python fit_flights.py taut|peer ridge|lasso|logistic FILE: print seconds, and a held-out error.

That is the RMSE of the delay or, for `logistic`, the log loss of whether a flight is late.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

TARGET = "arr_delay"
LATE_MINUTES = 15
NUMBERS = ["dep_delay", "distance", "hour", "month"]
CATEGORIES = ["carrier", "origin", "dest", "tailnum"]

side, job, file = sys.argv[1:]
flights = pd.read_csv(file).dropna(subset=TARGET)
if job == "logistic":
    flights[TARGET] = flights[TARGET] > LATE_MINUTES
is_held_out = np.arange(len(flights)) % 5 == 4
train, test = flights[~is_held_out], flights[is_held_out]

if side == "taut":
    import taut

    warnings.simplefilter("ignore", taut.DataWarning)  # a few held-out planes are new

    def fit(table):
        model = taut.Classifier() if job == "logistic" else taut.Regressor(penalty=job)
        return model.fit(table, TARGET)

    fit(train[::10])  # loads the compiled kernels
else:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    warnings.simplefilter("ignore", FutureWarning)

    def fit(table):
        encoder = make_column_transformer(
            (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), CATEGORIES)
        )
        model = {
            "ridge": lambda: RidgeCV(np.logspace(-1, 5, 13), cv=5),
            "lasso": lambda: LassoCV(cv=5, n_jobs=-1),
            "logistic": lambda: LogisticRegressionCV(scoring="neg_log_loss", n_jobs=-1),
        }[job]()
        pipeline = make_pipeline(encoder, model)
        return pipeline.fit(table.drop(columns=TARGET), table[TARGET])


print("ready", flush=True)
start = time.perf_counter()
model = fit(train)
seconds = time.perf_counter() - start
X, y = test.drop(columns=TARGET), test[TARGET].to_numpy()
if job == "logistic":
    print(seconds, -np.log(model.predict_proba(X)[np.arange(len(y)), y.astype(int)]).mean())
else:
    print(seconds, np.sqrt(np.mean((model.predict(X) - y) ** 2)))
