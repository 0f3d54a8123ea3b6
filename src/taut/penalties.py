"""Penalties, on coefficients that are outputs by columns, with any leading axes for models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from taut.arrays import Booleans, Floats, Integers, Selection

_MODEL = (-2, -1)


@dataclass(frozen=True)
class ElasticNet:
    """`alpha * sum(factors * (l1_ratio * |w| + (1 - l1_ratio) / 2 * w**2))`, within any `box`.

    `alpha` is a number, or one for each model. A factor of zero, as the intercept has, leaves
    its column free. `box` is a row of lower bounds and a row of upper ones.
    """

    alpha: float | Floats
    l1_ratio: float
    factors: Floats
    box: Floats | None = None

    def at(self, alpha: float | Floats) -> Self:
        return replace(self, alpha=alpha)

    def on(self, columns: Selection) -> Self:
        box = None if self.box is None else self.box[:, columns]
        return replace(self, factors=self.factors[columns], box=box)

    @property
    def is_plain(self) -> bool:
        """Whether each coefficient is on its own, and has only its sign to find."""
        return self.box is None

    @cached_property
    def strength(self) -> Floats:
        return np.asarray(self.alpha, np.float64)[..., None, None] * self.factors

    @cached_property
    def l1(self) -> Floats:
        return self.l1_ratio * self.strength

    @cached_property
    def l2(self) -> Floats:
        return (1 - self.l1_ratio) * self.strength

    @cached_property
    def free(self) -> Integers:
        return np.asarray((self.factors == 0).nonzero()[0])

    @cached_property
    def per_factor(self) -> Floats:
        return 1 / np.where(self.factors > 0, self.factors, np.inf)

    def inner(self, left: Floats, right: Floats) -> Floats:
        """For each coefficient, the product over all that are penalised as one with it."""
        return left * right

    def sizes(self, w: Floats) -> Floats:
        return np.abs(w)

    def closed(self, columns: Integers) -> Integers:
        """With any others that must enter or leave with them."""
        return columns

    def evened(self, values: Floats) -> Floats:
        """One for each column, raised to be alike among those that are penalised as one."""
        return values

    def value(self, w: Floats) -> Floats:
        value: Floats | float = 0.0
        if self.l1_ratio > 0:
            value += self.l1_ratio * (np.abs(w) @ self.factors).sum(axis=-1)
        if self.l1_ratio < 1:
            value += (1 - self.l1_ratio) / 2 * np.einsum("...kp,...kp,p->...", w, w, self.factors)
        return np.asarray(self.alpha * value)

    def feasible(self, w: Floats) -> Floats:
        return w if self.box is None else np.clip(w, self.box[0], self.box[1])

    def box_in(self, units: Floats) -> Floats:
        """The bounds on `w * units`."""
        box = np.repeat([[-np.inf], [np.inf]], len(units), axis=1)
        return box if self.box is None else np.multiply(self.box, units, out=box, where=units > 0)

    def from_units(self, values: Floats, units: Floats) -> Floats:
        """`w`, from `w * units`. What rests on a bound does so exactly."""
        w: Floats = values / np.where(units > 0, units, np.inf)
        if self.box is not None:
            for bound, scaled in zip(self.box, self.box_in(units), strict=True):
                np.copyto(w, bound, where=values == scaled)
        return self.feasible(w)

    def kept_on_side(self, new: Floats, old: Floats) -> Floats:
        """`new`, stopped at zero where the L1 term has a corner between them, and at the bounds."""
        if self.l1_ratio:
            new = np.where((self.inner(new, old) > 0) | (self.factors == 0), new, 0.0)
        return self.feasible(new)

    def is_between_corners(self, w: Floats) -> Booleans:
        """Where the penalty is smooth."""
        smooth = (self.sizes(w) > 0) | (self.l1 == 0)
        smooth = np.broadcast_to(smooth, w.shape)
        return smooth if self.box is None else smooth & (w > self.box[0]) & (w < self.box[1])

    def unabsorbed(self, w: Floats, gradient: Floats) -> Floats:
        """`gradient`, less what the bounds that `w` rests on take up.

        Their multipliers cancel in a duality gap, so the rest is certified as if there were none.
        """
        if self.box is None:
            return gradient
        slope = gradient + self.l2 * w + self.l1 * w / (self.sizes(w) + 1e-300)
        outwards = np.where(slope < 0, w >= self.box[1], w <= self.box[0])
        return np.asarray(gradient - slope * outwards)

    def inwards(self, gradient: Floats) -> Floats:
        """`gradient`, where the bounds would let it move a coefficient from zero."""
        if self.box is None:
            return gradient
        return np.asarray(gradient * np.where(gradient < 0, self.box[1] > 0, self.box[0] < 0))

    def pressure(self, gradient: Floats) -> Floats:
        """For each column at zero: the L1 strength that would just hold it there."""
        sizes = self.sizes(self.inwards(gradient))
        return sizes[..., 0, :] if sizes.shape[-2] == 1 else np.asarray(sizes.max(axis=-2))

    def least_subgradient(self, w: Floats, gradient: Floats) -> Floats:
        """The smallest subgradient of loss plus penalty: zero exactly at the optimum."""
        gradient = self.unabsorbed(w, gradient)
        if self.l1_ratio < 1:
            gradient = gradient + self.l2 * w
        return gradient + self._l1_slope(w, gradient) if self.l1_ratio else gradient

    def _l1_slope(self, w: Floats, gradient: Floats) -> Floats:
        holding = np.minimum(np.maximum(-gradient, -self.l1), self.l1)
        return np.where(w == 0, holding, np.copysign(self.l1, w))

    def stepped(self, w: Floats, gradient: Floats, step: Floats | float) -> Floats:
        """A gradient step on the loss and the ridge term, then the proximal step of the rest."""
        moved = w - step * (gradient + self.l2 * w)
        return self._shrunk(moved, step * self.l1) if self.l1_ratio else self.feasible(moved)

    def _shrunk(self, w: Floats, by: Floats) -> Floats:
        return self.feasible(w - np.clip(w, -by, by))

    def dual_norm(self, gradient: Floats) -> Floats:
        """The largest penalised entry of `gradient`, as a multiple of its L1 strength."""
        largest = (self.sizes(gradient) * self.per_factor).max(axis=_MODEL)
        return np.asarray(largest / (self.l1_ratio * self.alpha))

    def conjugate(self, gradient: Floats) -> Floats:
        """The conjugate over the penalised columns, at a gradient where it is finite."""
        if self.l1_ratio == 1:
            return np.zeros(gradient.shape[:-2])
        beyond = np.maximum(np.abs(gradient) - self.l1, 0) if self.l1_ratio else gradient
        total = (np.square(beyond) @ self.per_factor).sum(axis=-1)
        # Without a penalty every column is free.
        return np.asarray(total / (2 * (1 - self.l1_ratio) * self.alpha + 1e-300))


@dataclass(frozen=True, kw_only=True)
class GroupLasso(ElasticNet):
    """`alpha * sum(factor * norm(w[:, group]))`: a group's columns enter for all outputs at once.

    `groups` numbers each column's from zero. A group's columns share one of the `factors`.
    """

    groups: Integers

    def on(self, columns: Selection) -> Self:
        numbers = np.unique(self.groups[columns], return_inverse=True)[1]
        return replace(super().on(columns), groups=numbers)

    @property
    def is_plain(self) -> bool:
        return False

    def inner(self, left: Floats, right: Floats) -> Floats:
        products = (
            (left * right).sum(axis=-2, keepdims=True) if left.shape[-2] > 1 else left * right
        )
        for row in products.reshape(-1, products.shape[-1]):
            np.bincount(self.groups, row).take(self.groups, out=row, mode="clip")
        return np.asarray(products)

    def sizes(self, w: Floats) -> Floats:
        return np.sqrt(self.inner(w, w))

    def closed(self, columns: Integers) -> Integers:
        return np.flatnonzero(np.isin(self.groups, self.groups[columns], kind="table"))

    def evened(self, values: Floats) -> Floats:
        largest = np.zeros(self.groups.max() + 1)
        np.maximum.at(largest, self.groups, values)
        return largest[self.groups]

    def value(self, w: Floats) -> Floats:
        return np.asarray(self.alpha * (self.sizes(w)[..., 0, :] @ self._shares))

    @cached_property
    def _shares(self) -> Floats:
        return np.asarray(self.factors / np.bincount(self.groups)[self.groups])

    def _l1_slope(self, w: Floats, gradient: Floats) -> Floats:
        sizes = self.sizes(w)
        holding = -gradient * np.minimum(self.l1 / (self.sizes(gradient) + 1e-300), 1)
        return np.where(sizes == 0, holding, self.l1 * w / (sizes + 1e-300))

    def _shrunk(self, w: Floats, by: Floats) -> Floats:
        if self.box is None:
            return np.asarray(w * np.maximum(1 - by / (self.sizes(w) + 1e-300), 0))

        # The answer is `feasible(t * w)`, at the `t` where this falls through zero.
        def pull(t: Floats) -> Floats:
            return self.sizes(self.feasible(t * w)) * (1 - t) - by * t

        low = np.zeros(np.broadcast_shapes(by.shape, w[..., :1, :].shape))
        for bit in 0.5 ** np.arange(1, 54):
            low += bit * (pull(low + bit) >= 0)
        return self.feasible(low * w)
