"""Print each kernel's count of compiled forms: after plain fits, and after ones on any storage."""

import gc
import json

import numpy as np
from oracle import draw
from scipy import sparse

import taut


def counts():
    """Of the kernels that are cached. The pieces pasted into them show only on a first run."""
    kernels = [found for found in gc.get_objects() if type(found).__name__ == "CPUDispatcher"]
    return {
        f"{kernel.__module__}.{kernel.__name__}": len(kernel.signatures)
        for kernel in kernels
        if kernel.__module__.startswith("taut.") and kernel.signatures and kernel.stats.cache_path
    }


def strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def unchanged(array):
    return array


def frozen(array):
    parts = [array.data, array.indices, array.indptr] if sparse.issparse(array) else [array]
    for part in parts:
        part.flags.writeable = False
    return array


def long_indices(X):
    array = sparse.csr_array(X)
    array.indices, array.indptr = array.indices.astype(np.int64), array.indptr.astype(np.int64)
    return array


def strided_entries(X):
    array = sparse.csr_array(X)
    array.data, array.indices = strided(array.data), strided(array.indices)
    return array


def fit_all(store, dtype, flag):
    X, y = draw("softmax", 30, 529, density=0.1)
    X, each = np.round(2 * np.abs(X)), strided if store is strided else np.array
    narrow, wide = (flag(store(part.astype(dtype))) for part in (X[:, :6], X))
    weights, offset = (flag(each((np.arange(30) % 3 + 1).astype(dtype))) for _ in range(2))
    number = np.float32 if dtype == np.float32 else float
    fixed, patches = {"alpha": number(0.1)}, taut.Patches((23, 23), references=2)
    for model, X, target in [
        (taut.Regressor(penalty="lasso", alpha=[1, 0.3, 0.1], cv=2), narrow, y),
        (taut.Regressor(penalty="l0", n_nonzero=2), narrow, y),
        (taut.Regressor(solver=taut.SGD(1), **fixed), narrow, y),
        (taut.Regressor(solver=taut.SGD(1, step=number(0.01)), **fixed), narrow, y),
        (taut.Regressor(features=patches, **fixed), wide, y),
        (taut.Regressor(penalty="group", feature_groups=np.arange(529) // 2, alpha=0.3), wide, y),
        (taut.Classifier(**fixed), wide, y > 0),
        (taut.Classifier(penalty="lasso", **fixed), wide, y),
        (taut.Classifier(penalty="lasso", **fixed), wide, y > 0),
    ]:
        model.fit(X, flag(each(target.astype(dtype))), weights, offset).predict(X)


if __name__ == "__main__":
    for store in (np.array, sparse.csr_array):
        fit_all(store, np.float64, unchanged)
    plain = counts()
    for store, dtype, flag in [
        (np.asfortranarray, np.float64, frozen),
        (np.array, np.float64, frozen),
        (np.array, np.float32, unchanged),
        (strided, np.int8, unchanged),
        (sparse.csr_array, np.float64, frozen),
        (sparse.csc_array, np.float32, frozen),
        (long_indices, bool, unchanged),
        (strided_entries, np.float64, unchanged),
    ]:
        fit_all(store, dtype, flag)
    print(json.dumps([plain, counts()]))
