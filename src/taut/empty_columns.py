"""Fitting without a sparse X's empty columns, each of which would take hundreds of bytes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from taut.arrays import Integers
from taut.features.learnt import filled_columns
from taut.model import Model
from taut.parameters import Parameters
from taut.records import Path
from taut.settings import Settings
from taut.shards.values import Shards, mapped
from taut.widening import widened_fit, widened_path

# With fewer than one column in 20 filled, X is over 95% zeros and so is not standardised.
_SPARSITY = 20
# Fewer columns than this cost a fit under a gigabyte, however many are empty.
_VERY_WIDE = 2**21


def is_very_wide(X: Any) -> bool:
    return bool(issparse(X) and X.shape[-1] > _VERY_WIDE)


def fit_filled_columns(
    fit: Callable[[Parameters, Any, int], Model], parameters: Parameters, X: Any, width: int
) -> Model:
    """What `fit(parameters, X, width)` gives, without solving for columns that must get 0.

    `X` is a CSR array, or shards of them.
    """
    filled = _few_filled(parameters, X, width)
    if filled is None or getattr(parameters.solver, "start", None) is not None:
        return fit(parameters, X, width)
    narrow = mapped(_narrowed, X, filled)
    narrow = narrow.kept() if isinstance(narrow, Shards) else narrow
    model = fit(_scaled_as_whole(parameters), narrow, len(filled))
    wide = widened_fit(model.fit, filled, width)
    return replace(
        model, parameters=parameters, columns=replace(model.columns, width=width), fit=wide
    )


def path_on_filled_columns(
    path: Callable[[Settings, Any], Path], settings: Settings, X: csr_array
) -> Path:
    """The same for `path(settings, X)`."""
    filled = _few_filled(settings, X, X.shape[1])
    if filled is None:
        return path(settings, X)
    return widened_path(path(_scaled_as_whole(settings), _narrowed(X, filled)), filled, X.shape[1])


def _few_filled[Options: (Parameters, Settings)](
    options: Options, X: Any, width: int
) -> Integers | None:
    """The columns with an entry, if it pays to leave out the others and the `options` allow it."""
    # Each of these counts on the columns' positions, and a bound may exclude 0.
    by_column = options.features, options.penalty_factor, options.bounds, options.feature_groups
    if any(option is not None for option in by_column):
        return None
    is_filled, found = np.zeros(width, bool), mapped(filled_columns, X, width / _SPARSITY)
    for columns in found.each() if isinstance(found, Shards) else [found]:
        is_filled[[] if columns is None else columns] = True
    filled = np.flatnonzero(is_filled)
    return filled if 0 < len(filled) * _SPARSITY < width else None


def _scaled_as_whole[Options: (Parameters, Settings)](options: Options) -> Options:
    return replace(options, standardize=False) if str(options.standardize) == "auto" else options


def _narrowed(X: csr_array, filled: Integers) -> csr_array:
    positions = np.searchsorted(filled, X.indices).astype(X.indices.dtype)
    narrow = csr_array((X.data, positions, X.indptr), (X.shape[0], len(filled)))
    narrow.has_canonical_format = X.has_canonical_format
    return narrow
