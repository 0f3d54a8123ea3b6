"""Centring and scaling, kept beside the data and applied to coefficients and sums."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taut.arrays import EVERY, Booleans, Floats, Integers, Selection
from taut.matrices.base import in_cache

# A variance this small beside the mean square is rounding error: the column is constant.
_CONSTANT = 1e-13


@dataclass(frozen=True)
class Scaling:
    """Solvers see the columns `([1, X] - shift) * scale`, whose root mean squares are `spread`.

    A column that can play no part (a constant one, or the ones without an intercept) has scale
    and spread zero. Its gradient is then zero, and its coefficient stays exactly zero.
    """

    shift: Floats
    scale: Floats
    spread: Floats
    is_literal: bool = False

    @cached_property
    def per_spread(self) -> Floats:
        return 1 / np.where(self.spread > 0, self.spread, np.inf)

    @property
    def deviations(self) -> Floats:
        """The columns' spreads in the user's units."""
        if not self.rescales:
            return self.spread
        return self.spread / np.where(self.scale > 0, self.scale, np.inf)

    @cached_property
    def rescales(self) -> bool:
        return bool(((self.scale != 1) & (self.scale != 0)).any())

    @property
    def suits_single(self) -> bool:
        """Whether products of the user's columns are within the range of single precision."""
        units = self.deviations[self.scale > 0]
        return bool(units.min(initial=1) > 1e-6 and units.max(initial=1) < 1e9)

    def on(self, columns: Selection) -> Scaling:
        """Some columns. `raw` and `scaled_sums` need the intercept first."""
        return Scaling(self.shift[columns], self.scale[columns], self.spread[columns])

    def live(self, outputs: int = 1) -> Integers:
        """The positions in flattened coefficients that can be non-zero."""
        return (np.tile(self.scale, outputs) if outputs > 1 else self.scale).nonzero()[0]

    def raw(self, w: Floats) -> Floats:
        """The coefficients on `[1, X]` that predict what `w` does."""
        raw = w * self.scale
        raw[..., 0] -= raw @ self.shift
        return raw

    def scaled_sums(self, sums: Floats) -> Floats:
        """Turn `R @ [1, X]` into the same product with the scaled columns, in place."""
        flat = sums.reshape(-1, sums.shape[-1])
        for some in in_cache(flat):
            flat[some] -= flat[some, :1] * self.shift
        sums *= self.scale
        return sums

    def scaled_gram(
        self, gram: Floats, sums: Floats, weight: float, rows: Selection = EVERY
    ) -> Floats:
        """The same for `rows` of a Gram matrix, given its columns' sums and its rows' weight."""
        if self.shift.any():
            half_centred = sums - weight / 2 * self.shift
            right = np.array([half_centred, self.shift])
            left = np.ascontiguousarray(right[::-1, rows].T)
            for some in in_cache(gram):
                gram[some] -= left[some] @ right
        if (self.scale != 1).any():
            gram *= self.scale
            gram *= self.scale[rows, None]
        return gram


@dataclass(frozen=True)
class ScalingRule:
    """How each training set turns its own moments into a `Scaling`.

    Standardising passes over the columns that keep their `own_scale`. A `literal` rule leaves X
    exactly as the user gave it, not even centred, as a step that the user chose requires.
    `stretch` multiplies the scales: zero leaves a column out.
    """

    origin: Floats
    standardized: bool
    fit_intercept: bool
    own_scale: Booleans | bool = False
    literal: bool = False
    stretch: Floats | None = None

    def scales(self, spread: Floats) -> Floats:
        """For columns of this spread."""
        scale = np.ones_like(spread) if self.literal else (spread > 0).astype(np.float64)
        if self.standardized:
            np.divide(1, spread, out=scale, where=(spread > 0) & ~np.asarray(self.own_scale))
        return scale if self.stretch is None else scale * self.stretch

    def learn(self, mean: Floats, mean_square: Floats) -> Scaling:
        """From the weighted moments of the columns, taken around `origin`."""
        # Filled in place: hashed features bring millions of columns.
        whole = np.empty((3, len(mean) + 1))
        whole[:, 0] = 0, self.fit_intercept, self.fit_intercept
        shift, scale, spread = whole[:, 1:]
        if self.fit_intercept and not self.literal:
            shift[:] = mean
            variance = np.subtract(mean_square, np.square(mean, out=spread), out=spread)
        else:
            shift[:] = -self.origin
            variance = np.add(mean_square, self.origin * (2 * mean + self.origin), out=spread)
        live = variance > np.multiply(_CONSTANT, mean_square, out=scale)
        np.sqrt(np.multiply(variance, live, out=spread), out=spread)
        scale[:] = self.scales(spread)
        spread *= scale
        return Scaling(whole[0], whole[1], whole[2], self.literal)
