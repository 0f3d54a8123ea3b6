"""What one writes instead of `taut fit`: python pandas_script.py DATA PENALTY MODEL."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

data, penalty, output = sys.argv[1:]
table = pd.read_csv(data)
y = table.pop("y")
# RidgeCV's own default, leave-one-out, is its fastest way to choose.
estimator = LassoCV() if penalty == "lasso" else RidgeCV(np.logspace(-3, 4, 100))
model = make_pipeline(StandardScaler(), estimator).fit(table, y)
Path(output).write_bytes(pickle.dumps(model))
print(pd.Series(estimator.coef_, table.columns))
