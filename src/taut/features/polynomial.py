"""All products of the columns, up to a degree."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np

from taut.arrays import EVERY, Array2D, Booleans, Floats, Integers, Selection
from taut.checks import flag, positive_integer, refuse
from taut.errors import InputError
from taut.features.base import (
    BLOCK_ENTRIES,
    Context,
    EitherStorage,
    Embedding,
    Namer,
    Source,
    listed,
    require_room,
    spans,
)
from taut.features.monomial_gram import MonomialGram
from taut.features.monomials import Monomials, multiplied
from taut.features.numbers import dense, holds_sparse, moments, require_numbers, unit_scales
from taut.features.sources import entries_of
from taut.features.sparse_products import count_products, sparse_products

MOST_DEGREE = 100
# Fewer rows would not repay writing a Gram matrix out from its distinct entries, and each thread
# holds all of those.
_LEAST_GRAM_ROWS, _MOST_DISTINCT = 4000, 1_000_000


@dataclass(repr=False, eq=False)
class Polynomial(Embedding):
    """Every product of up to `degree` columns, each once, in scikit-learn's order.

    Parameters
    ----------
    degree : the most factors in a product
    interaction_only : whether to leave out products that have a column twice
    center : True multiplies centred, scaled columns and leaves the products unscaled. False
        multiplies the columns as they are, and each product is standardised like any column. By
        default, the first is used under a ridge penalty.
    """

    degree: int = 2
    interaction_only: bool = False
    center: bool | None = None

    def learn(self, source: Source, context: Context) -> PolynomialMap:
        require_numbers(source, "Polynomial")
        (rows, inputs), degree = source.shape, positive_integer("degree", self.degree)
        distinct = flag("interaction_only", self.interaction_only, "True or False")
        degree = min(degree, inputs) if distinct else degree
        if degree > MOST_DEGREE:
            refuse("degree", f"at most {MOST_DEGREE}", degree)
        if (size := Monomials(inputs, degree, distinct).size) >= 2**63:
            raise InputError(
                f"Degree {degree} on {inputs:,} columns makes over 1e{len(str(size)) - 1} "
                "products, and 9e18 can be numbered. Lower the degree, or choose fewer columns."
            )
        own = np.broadcast_to(context.own_scale, inputs).copy()
        plain = PolynomialMap(degree, distinct, own, None, None, is_sparse=False)
        centres = context.is_smooth and not context.is_counts
        if centres if self.center is None else flag("center", self.center, "True, False or None"):
            mean, spread = moments(source, context.weights)
            if not context.fit_intercept:
                mean, spread = 0 * mean, np.hypot(mean, spread)
            return replace(plain, shift=mean, scale=unit_scales(spread, context))
        if context.is_counts or holds_sparse(source):
            entries = entries_of(replace(plain, is_sparse=True), source) or 0
            return replace(plain, is_sparse=entries <= max(0.1 * rows * size, 2e7))
        return plain


class _Tile(NamedTuple):
    """Terms that are one of some `prefixes` times one column, from column `first` on.

    `exists` is prefixes by those columns. Row by row, its true entries are the terms in `span`.
    """

    prefixes: Integers
    first: int
    exists: Booleans
    span: slice


@dataclass(frozen=True, eq=False)
class PolynomialMap(EitherStorage):
    """Products of `(x - shift) * scale`, if those are given. `keeps_scale` is for each input."""

    degree: int
    distinct: bool
    keeps_scale: Booleans
    shift: Floats | None
    scale: Floats | None
    is_sparse: bool

    def __post_init__(self) -> None:
        shapes = {getattr(part, "shape", ()) for part in (self.shift, self.scale)}
        if not 0 < self.degree <= MOST_DEGREE or shapes not in ({()}, {self.keeps_scale.shape}):
            raise ValueError("a polynomial's parts do not fit together")
        if self.keeps_scale.ndim != 1 or not 0 < self.width < 2**63:
            raise ValueError("a polynomial's terms cannot be numbered")
        if (self.shift is None) != (self.scale is None) or (self.shifts_inputs and self.is_sparse):
            raise ValueError("a centred polynomial is dense, and has both a shift and a scale")

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        return self.keeps_scale.shape == (width,) and not texts

    @cached_property
    def terms(self) -> Monomials:
        return Monomials(len(self.keeps_scale), self.degree, self.distinct)

    @property
    def width(self) -> int:
        return self.terms.size

    @property
    def is_fixed(self) -> bool:
        return self.shift is None

    @property
    def shifts_inputs(self) -> bool:
        return self.shift is not None

    @property
    def row_cost(self) -> float:
        return 0.03 * self.width + 2.0 * self.terms.starts[-2] + 2.0 * self.terms.inputs

    def _sparse_entries(self, source: Source) -> float:
        return count_products(source, self.terms)

    def own_scale(self, columns: Integers) -> Booleans:
        if self.shift is not None or not self.keeps_scale.any():
            return np.full(len(columns), self.shift is not None)
        return np.asarray(
            np.append(self.keeps_scale, True)[self.terms.factors(columns)].all(axis=0)
        )

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        factors = self.terms.factors(columns)
        used = np.setdiff1d(factors, self.terms.inputs)
        name = dict(zip(used.tolist(), inputs(used), strict=True))

        def power(column: int, times: int) -> str:
            base = name[column]
            base = f"({base})" if "*" in base or "^" in base else base
            return base if times == 1 else f"{base}^{times}"

        return [
            "*".join(power(*pair) for pair in Counter(term).items() if pair[0] in name)
            for term in factors.T.tolist()
        ]

    def names_as_made(self, columns: Integers, inputs: Namer) -> list[str]:
        if self.shift is None:
            return self.names(columns, inputs)
        return self.names(columns, lambda own: [f"scaled({name})" for name in inputs(own)])

    def apply(self, piece: Source, columns: Selection = EVERY) -> Array2D:
        if self.is_sparse:
            products = sparse_products(piece, self.terms)
            return products if columns is EVERY else products[:, columns]
        if columns is EVERY:
            return multiplied(self._factors_of(piece), self._every_term).T
        factors = self.terms.factors(listed(columns, self.width))
        used, places = np.unique(factors, return_inverse=True)
        by_column = self._factors_of(piece, used[used < self.terms.inputs])
        return multiplied(by_column, places.reshape(factors.shape)).T

    @cached_property
    def _every_term(self) -> Integers:
        return self.terms.factors(np.arange(self.width))

    def _factors_of(self, piece: Source, inputs: Selection = EVERY) -> Floats:
        """Some input columns as they are multiplied, by rows, and last a column of ones."""
        values = dense(piece[:, inputs])
        by_column = np.ones((values.shape[1] + 1, len(values)))
        by_column[:-1] = values.T
        if self.shift is not None and self.scale is not None:
            by_column[:-1] -= self.shift[inputs, None]
            by_column[:-1] *= self.scale[inputs, None]
        return by_column

    @cached_property
    def _tiles(self) -> list[_Tile]:
        terms, tiles = self.terms, []
        # Narrow tiles skip more of the triangle that no term needs, and wide ones multiply faster.
        each, done = min(max(terms.inputs // 6, 48), 128), 0
        groups = [np.full((1, 1), terms.inputs)] + [
            terms.of_degree(degree, span)
            for degree in range(1, self.degree)
            for span in spans(terms.count(degree), each)
        ]
        for prefixes in groups:
            least = prefixes[-1] + self.distinct if done else np.zeros(1, np.intp)
            exists = np.arange(least.min(), terms.inputs) >= least[:, None]
            start, done = done, done + int(exists.sum())
            tiles.append(_Tile(prefixes, int(least.min()), exists, slice(start, done)))
        return tiles

    def _by_tiles(
        self, piece: Source, power: int = 1
    ) -> Iterator[tuple[slice, _Tile, Floats, Floats]]:
        """For each block of rows and each tile: its prefixes' values, and its columns'."""
        for rows in spans(piece.shape[0], 4096):
            by_column = self._factors_of(piece[rows])
            if power == 2:
                by_column *= by_column
            for tile in self._tiles:
                yield rows, tile, multiplied(by_column, tile.prefixes), by_column[tile.first : -1]

    def times(self, piece: Source, W: Floats) -> Floats:
        used = np.flatnonzero(W.any(axis=0))
        if self.is_sparse:
            return super().times(piece, W)
        eta = np.zeros((len(W), piece.shape[0]))
        if 2 * len(used) < len(W) * self.row_cost:
            for rows in spans(piece.shape[0], BLOCK_ENTRIES // (len(used) + 1) + 1):
                eta[:, rows] = W[:, used] @ self.apply(piece[rows], used).T
            return eta
        for rows, tile, prefixes, columns in self._by_tiles(piece):
            square = np.zeros(tile.exists.shape)
            for output, w in enumerate(W):
                square[tile.exists] = w[tile.span]
                eta[output, rows] += np.einsum("pn,pn->n", prefixes, square @ columns)
        return eta

    def transposed_times(self, piece: Source, R: Floats, power: int = 1) -> Floats:
        """For degree 2 this is `X.T @ (r[:, None] * X)`."""
        if self.is_sparse:
            return super().transposed_times(piece, R, power)
        total = np.zeros((len(R), self.width))
        for rows, tile, prefixes, columns in self._by_tiles(piece, power):
            for output, r in enumerate(R):
                total[output, tile.span] += ((prefixes * r[rows]) @ columns.T)[tile.exists]
        return total

    def gram_shortcut(self, rows: int) -> MonomialGram | None:
        if self.distinct or self.degree == 1 or rows < _LEAST_GRAM_ROWS:
            return None
        fits = comb(self.terms.inputs + 2 * self.degree, 2 * self.degree) <= _MOST_DISTINCT
        return MonomialGram(self.terms, self._factors_of) if fits else None

    def kernel(self, left: Source, right: Source) -> Floats:
        """Degree `k` adds a symmetric polynomial of `x * z`, which Newton's identities give."""
        if self.is_sparse:
            return super().kernel(left, right)
        each = max(16 * BLOCK_ENTRIES // (self.degree * right.shape[0]), 1)
        if left.shape[0] > each:
            return np.vstack(
                [self.kernel(left[rows], right) for rows in spans(left.shape[0], each)]
            )
        sums = np.zeros((self.degree, left.shape[0], right.shape[0]))
        for inputs in spans(self.terms.inputs, 8 * BLOCK_ENTRIES // right.shape[0] + 1):
            x, z = self._factors_of(left, inputs)[:-1], self._factors_of(right, inputs)[:-1]
            x_power, z_power = x, z
            for power in range(self.degree):
                if power:
                    x_power, z_power = x_power * (-x if self.distinct else x), z_power * z
                sums[power] += x_power.T @ z_power
        parts: list[Floats] = []
        for degree in range(1, self.degree + 1):
            lower = sum(power * part for power, part in zip(sums, parts[::-1], strict=False))
            parts.append((sums[degree - 1] + lower) / degree)
        return np.asarray(sum(parts))

    def in_user_units(self, coef: Floats, columns: Integers) -> tuple[Floats, Floats]:
        """Multiply out the brackets, by Taylor's series: a derivative drops one factor."""
        if self.shift is None or self.scale is None:
            return super().in_user_units(coef, columns)
        require_room(
            "Multiplying out the terms", 16.0 * self.degree * self.width, "Lower the degree."
        )
        terms, term = self.terms, np.zeros((len(coef), self.width + 1))
        term[:, columns] = coef * np.append(self.scale, 1)[terms.factors(columns)].prod(axis=0)
        total, drops = term.copy(), [list(self._drops(k)) for k in range(1, self.degree + 1)]
        for order in range(1, self.degree + 1):
            derivative = np.zeros_like(term)
            for degree in range(1, self.degree + 2 - order):
                span = slice(*terms.starts[degree - 1 :][:2])
                for dropped, to in drops[degree - 1]:
                    for row, values in zip(derivative, term[:, span], strict=True):
                        row[:] += np.bincount(to, values * self.shift[dropped], len(row))
            term = derivative / -order
            total += term
        return total[:, columns], total[:, -1]

    def _drops(self, degree: int) -> Iterator[tuple[Integers, Integers]]:
        """For each place in the terms of one degree: its factors, and the terms without them."""
        factors = self.terms.of_degree(degree)
        for place, dropped in enumerate(factors):
            rest = np.delete(factors, place, axis=0)
            constant = np.full(len(dropped), self.width)
            yield dropped, self.terms.positions(rest) if len(rest) else constant
