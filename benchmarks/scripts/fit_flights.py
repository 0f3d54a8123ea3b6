"""python fit_flights.py taut|peer PENALTY FILE: print the seconds taken, and the held-out RMSE."""

import sys
import time
import warnings

import numpy as np
import pandas as pd

TARGET = "arr_delay"
NUMBERS = ["dep_delay", "distance", "hour", "month"]
CATEGORIES = ["carrier", "origin", "dest", "tailnum"]

side, penalty, file = sys.argv[1:]
flights = pd.read_csv(file).dropna(subset=TARGET)
is_held_out = np.arange(len(flights)) % 5 == 4
train, test = flights[~is_held_out], flights[is_held_out]

if side == "taut":
    import taut

    warnings.simplefilter("ignore", taut.DataWarning)  # a few held-out planes are new

    def fit(table):
        return taut.Regressor(penalty=penalty).fit(table, TARGET)

    fit(train[::10])  # loads the compiled kernels
else:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LassoCV, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    def fit(table):
        encoder = make_column_transformer(
            (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), CATEGORIES)
        )
        ridge, lasso = RidgeCV(np.logspace(-1, 5, 13), cv=5), LassoCV(cv=5, n_jobs=-1)
        pipeline = make_pipeline(encoder, lasso if penalty == "lasso" else ridge)
        return pipeline.fit(table.drop(columns=TARGET), table[TARGET])


print("ready", flush=True)
start = time.perf_counter()
model = fit(train)
seconds = time.perf_counter() - start
errors = model.predict(test.drop(columns=TARGET)) - test[TARGET].to_numpy()
print(seconds, np.sqrt(np.mean(errors**2)))
