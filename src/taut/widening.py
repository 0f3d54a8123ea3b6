"""A fit on some columns, as one on more: the others have zeros."""

from dataclasses import replace

import numpy as np

from taut.arrays import Array2D, Floats, Integers
from taut.records import MOST_POSTERIOR, Fit, Path, Posterior

_DENSE_BYTES = 50e6


def widened(values: Array2D, places: Integers, width: int) -> Array2D:
    """The last axis goes to these `places`. CSR stays CSR."""
    if isinstance(values, np.ndarray):
        wide = np.zeros((*values.shape[:-1], width))
        wide[..., places] = values
        return wide
    index = np.int32 if width < 2**31 else np.int64
    arrays = values.data, places[values.indices].astype(index), values.indptr.astype(index)
    return type(values)(arrays, (values.shape[0], width))


def widened_path(path: Path, places: Integers, width: int) -> Path:
    coefs, outputs = path.coefs, path.intercepts.size // len(path.alphas)
    if coefs is None:
        return path
    if isinstance(coefs, np.ndarray) and 8 * path.intercepts.size * width > _DENSE_BYTES:
        from scipy.sparse import csr_array

        coefs = csr_array(coefs)
    every = (width * np.arange(outputs)[:, None] + places).ravel()
    return replace(path, coefs=widened(coefs, every, outputs * width))


def widened_fit(fit: Fit, places: Integers, width: int) -> Fit:
    def after_intercept(values: Floats | None, fill: float = 0.0) -> Floats | None:
        if values is None:
            return None
        shape = (*values.shape[:-1], width + 1)
        # Zeros take no memory until they are written to.
        wide = np.full(shape, fill) if fill else np.zeros(shape)
        wide[..., np.append(0, places + 1)] = values
        return wide

    # An empty column has no standard error, as no constant one has.
    errors = fit.errors and replace(
        fit.errors,
        usual=after_intercept(fit.errors.usual, np.nan),
        robust=after_intercept(fit.errors.robust, np.nan),
    )
    stream = fit.stream and replace(
        fit.stream,
        touches=widened(fit.stream.touches, places, width),
        mean=widened(fit.stream.mean, places, width),
        scale=widened(fit.stream.scale, places, width),
        iterate=after_intercept(fit.stream.iterate),
        lag=after_intercept(fit.stream.lag),
        owed=after_intercept(fit.stream.owed),
    )
    return replace(
        fit,
        coef=widened(fit.coef, places, width),
        spread=widened(fit.spread, places, width),
        dependent_columns=tuple(int(places[j]) for j in fit.dependent_columns),
        path=fit.path and widened_path(fit.path, places, width),
        stream=stream,
        errors=errors,
        posterior=fit.posterior and _widened_posterior(fit.posterior, places, width),
    )


def _widened_posterior(posterior: Posterior, places: Integers, width: int) -> Posterior | None:
    if len(posterior.directions) * width > MOST_POSTERIOR:
        return None
    return replace(
        posterior,
        centre=widened(posterior.centre, places, width),
        scale=widened(posterior.scale, places, width),
        directions=widened(posterior.directions, places, width),
    )
