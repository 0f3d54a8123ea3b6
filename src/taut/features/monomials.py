"""Numbering the monomials of some columns: by degree, and then in dictionary order."""

from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from taut.arrays import Floats, Integers


@dataclass(frozen=True)
class Monomials:
    """A term is its factors' ascending column numbers. If `distinct`, none comes twice."""

    inputs: int
    degree: int
    distinct: bool

    def count(self, degree: int) -> int:
        """Of exactly this degree."""
        return comb(self.inputs + (degree - 1) * (not self.distinct), degree)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Degree `k` has the positions from `starts[k - 1]` to `starts[k]`."""
        starts = [0]
        for degree in range(1, self.degree + 1):
            starts.append(starts[-1] + self.count(degree))
        return tuple(starts)

    @property
    def size(self) -> int:
        return self.starts[-1]

    @cached_property
    def _before(self) -> Integers:
        """`[k, i]` counts the terms of degree `k` whose first factor is below `i`."""
        before = np.zeros((self.degree + 1, self.inputs + 2), np.intp)
        tails = np.ones(self.inputs, np.intp)
        for row in before[1:]:
            row[1:-1] = np.cumsum(tails)
            row[-1] = row[-2]
            tails = row[-1] - row[int(self.distinct) :][: self.inputs]
        return before

    def positions(self, factors: Integers) -> Integers:
        """Of terms of one degree, given as factors by terms."""
        degree = len(factors)
        positions, least = np.full(factors.shape[1], self.starts[degree - 1]), 0
        for before, factor in zip(self._before[degree:0:-1], factors, strict=True):
            positions += before[factor] - before[least]
            least = factor + self.distinct
        return positions

    def factors(self, positions: Integers) -> Integers:
        """Factors by terms. A term of lower degree is filled up with `inputs`, which means one."""
        degrees = np.searchsorted(self.starts, positions, side="right")
        factors = np.full((self.degree, len(positions)), self.inputs)
        for degree in range(1, self.degree + 1):
            chosen = np.flatnonzero(degrees == degree)
            if not len(chosen):
                continue
            rest, least = positions[chosen] - self.starts[degree - 1], np.zeros(1, np.intp)
            for place, before in enumerate(self._before[degree:0:-1]):
                rest += before[least]
                factor = np.searchsorted(before, rest, side="right") - 1
                rest -= before[factor]
                factors[place, chosen], least = factor, factor + self.distinct
        return factors

    def of_degree(self, degree: int, span: slice = slice(None)) -> Integers:
        """The factors of some of the terms of one degree."""
        positions = self.starts[degree - 1] + np.arange(*span.indices(self.count(degree)))
        return self.factors(positions)[:degree]


def multiplied(by_column: Floats, factors: Integers) -> Floats:
    """Terms by rows, from inputs by rows."""
    product: Floats = by_column[factors[0]]
    for factor in factors[1:]:
        product *= by_column[factor]
    return product
