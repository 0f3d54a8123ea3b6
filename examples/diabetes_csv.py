"""Write scikit-learn's copy of the diabetes data (Efron et al. 2004) to the CSV file named."""

import sys

import polars as pl
from sklearn.datasets import load_diabetes

data = load_diabetes(scaled=False)
table = pl.DataFrame(data.data, schema=data.feature_names, orient="row")
table.with_columns(progression=data.target).write_csv(sys.argv[1])
