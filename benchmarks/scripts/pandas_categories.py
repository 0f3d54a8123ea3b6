"""What one writes instead of `taut fit` and `taut predict`, for a CSV with categories.

python pandas_categories.py DATA MODEL fits; with a third argument, it writes predictions there.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

CATEGORIES = ["region", "maker", "shop"]

data, model_file, *output = map(Path, sys.argv[1:])
table = pd.read_csv(data, dtype=dict.fromkeys(CATEGORIES, "category"))
y = table.pop("y")
if output:
    predictions = pickle.loads(model_file.read_bytes()).predict(table)
    pd.DataFrame({"prediction": predictions}).to_csv(output[0], index=False)
else:
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
        remainder=StandardScaler(),
        sparse_threshold=0,
    )
    model = make_pipeline(encoder, RidgeCV(np.logspace(-1, 5, 13))).fit(table, y)
    model_file.write_bytes(pickle.dumps(model))
    print(pd.Series(model[-1].coef_, encoder.get_feature_names_out()))
