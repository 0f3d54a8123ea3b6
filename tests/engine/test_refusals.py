"""Just past a stated limit, a fit is refused before it takes much memory."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import taut
from taut import Polynomial, RandomFeatures
from taut.errors import InputError


def diagonal(shape):
    places = np.arange(shape[0])
    return sparse.csr_array((places + 1.0, (places, places)), shape=shape)


@pytest.mark.parametrize(
    ("options", "shape", "outputs", "message"),
    [
        ({"features": Polynomial(2), "penalty": "lasso"}, (20, 2000), 17, "columns would fit"),
        ({"features": RandomFeatures(10**6)}, (20, 501), 1, "limit is 4 GB"),
        ({"features": Polynomial(101)}, (20, 1), 1, "at most 100"),
        ({"penalty": "l0", "n_nonzero": 2001}, (2100, 2100), 1, "up to 2,000"),
        ({"alpha": "evidence"}, (10_001, 10_001), 1, "at most 10,000"),
        ({"cv": "loo"}, (12_001, 12_001), 1, "at most 12,000"),
        ({}, (20, 2**26 + 1), 1, "up to 67,108,864 columns"),
        ({}, (20, 2**31 - 1), 1, "up to 67,108,864 columns"),
    ],
)
def test_it_is_refused_in_little_memory(options, shape, outputs, message):
    random, model = np.random.default_rng(0), taut.Regressor(**options)
    X = random.normal(size=shape) if "features" in options else diagonal(shape)
    y = random.normal(size=(shape[0], outputs))
    tracemalloc.start()
    try:
        with pytest.raises(taut.InputError, match=message):
            model.fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()


def test_an_overflow_in_a_row_without_weight_is_given_its_size():
    X, weights = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30.0)
    X[0, 1] = 1e200
    with pytest.raises(InputError, match=r"Column 1 of X has values of size 1e\+200"):
        taut.Classifier(alpha=0.1).fit(X, X[:, 0] > 0, weights)
