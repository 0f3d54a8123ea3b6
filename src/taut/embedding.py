"""`features=`: from encoded rows to the matrix that the engine fits, and from its fit back."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from taut import parallel
from taut.arrays import Array2D, Floats, Integers
from taut.errors import InputError
from taut.features import on_shards, span
from taut.features.base import (
    MOST_BYTES,
    MOST_COLUMNS,
    Context,
    Embedding,
    Map,
    Source,
    require_room,
)
from taut.features.learnt import Features, KernelMap, occupied_by
from taut.features.numbers import dense, is_sparse
from taut.features.sources import Lazy, Mixed, output
from taut.problem import Derived
from taut.records import MOST_POSTERIOR, Fit, Path, Posterior
from taut.settings import Settings
from taut.shards.values import ShardedRows, copies, is_sharded
from taut.solvers.choice import LARGEST_IMPLICIT_GRAM
from taut.tracing import PATH_BYTES

# Features are written out if they take no more bytes than the first, or, where each of many passes
# would otherwise make them again at some cost, the second.
SMALL_BYTES, KEPT_BYTES = 3.2e7, 2e9
_DEAR = 2.0
# A search holds some forty numbers for each coefficient.
_MOST_COEFFICIENTS = 2**25
_NAMED, _NAMED_IF_SPARSE = 300, 5000


@dataclass(frozen=True)
class Embedded:
    """`X` is what the engine fits: the features, or their coordinates in a `basis`."""

    features: Features
    source: Source
    X: Array2D | Lazy
    weights: Floats
    basis: span.Span | None = None

    @classmethod
    def of(
        cls,
        embedding: Map,
        source: Source,
        context: Context,
        settings: Settings,
        outputs: int,
        like: Features | None = None,
    ) -> Embedded:
        """A fold keeps the same columns as `like`, which is on all rows."""
        weights = context.weights
        room = _room(embedding, len(weights), settings)
        if is_sharded(source):
            if not embedding.is_dense:
                features, X = on_shards.sparse_output(embedding, source, like)
                return cls(features, source, X, weights)
            _require_few_columns(embedding, context, settings, outputs)
            X = on_shards.dense_output(embedding, source, room)
            return cls(Features(embedding), source, X, weights)
        made = output(embedding, source, room)
        if is_sparse(made):
            occupied = like.occupied if like else occupied_by(made)
            features = Features(embedding, occupied)
            return cls(features, source, features.narrowed(made), weights)
        if isinstance(made, Lazy) and _has_kernel_form(embedding, context, settings):
            basis = span.Span.of(embedding, source, weights)
            return cls(Features(embedding), source, basis.coordinates, weights, basis)
        _require_few_columns(embedding, context, settings, outputs)
        return cls(Features(embedding), source, made, weights)

    def derived(self, relearn: Callable[[Integers], Embedded] | None = None) -> Derived:
        own = True if self.basis else self.features.map.own_scale(self.features.positions())

        def again(rows: Integers) -> tuple[Array2D, Derived]:
            assert relearn is not None
            fold = relearn(rows)
            return fold.X, fold.derived()

        return Derived(own, again if relearn else None, self.features.size if self.basis else None)

    def finished(self, fit: Fit) -> tuple[Features, Fit]:
        """What the model keeps: a kernel fit is expanded, and its largest effects get names."""
        features = self.features
        if self.basis:
            features, fit = self._expanded(self.basis, fit)
        named = features.map.explained(self.source, features.positions(_worth_naming(fit)))
        return features if named is features.map else replace(features, map=named), fit

    def whole_path(self, path: Path) -> Path:
        """As `taut.path` returns it."""
        if self.basis:
            path = self._expanded_path(self.basis, path, MOST_BYTES)
        return self.features.presented_path(path)

    def _expanded(self, basis: span.Span, fit: Fit) -> tuple[Features, Fit]:
        embedding, rows, duals = self.features.map, self.source[basis.pivots], basis.duals(fit.coef)
        fit = replace(fit, path=fit.path and self._expanded_path(basis, fit.path, PATH_BYTES))
        fit = replace(fit, posterior=fit.posterior and self._expanded_doubt(basis, fit.posterior))
        if embedding.width > MOST_COLUMNS and not isinstance(rows, Mixed):
            features = Features(KernelMap(embedding, dense(rows)))
            return features, replace(fit, coef=duals, spread=np.ones(duals.shape[1]))
        require_room(
            "The coefficients", 40.0 * len(duals) * embedding.width, "Make fewer features."
        )
        shares = self.weights[None] / self.weights.sum()
        mean, square = parallel.each(
            lambda power: embedding.transposed_times(self.source, shares, power)[0], (1, 2)
        )
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        return self.features, replace(
            fit, coef=embedding.transposed_times(rows, duals), spread=spread
        )

    def _expanded_doubt(self, basis: span.Span, posterior: Posterior) -> Posterior | None:
        """The basis is orthonormal, so directions stay so. Outside it, only the prior speaks."""
        embedding = self.features.map
        if max(len(posterior.directions), 1) * embedding.width > MOST_POSTERIOR:
            return None
        duals = basis.duals(np.vstack([posterior.centre, posterior.directions]))
        whole = embedding.transposed_times(self.source[basis.pivots], duals)
        return replace(
            posterior, centre=whole[0], scale=np.ones(embedding.width), directions=whole[1:]
        )

    def _expanded_path(self, basis: span.Span, path: Path, room: float) -> Path:
        embedding, models = self.features.map, path.intercepts.size
        if path.coefs is None or 8 * models * embedding.width > room:
            return replace(path, coefs=None)
        duals = basis.duals(path.coefs.reshape(models, -1))
        coefs = embedding.transposed_times(self.source[basis.pivots], duals)
        return replace(path, coefs=coefs.reshape(len(path.alphas), -1))


def embed(
    embedding: Embedding,
    source: Source,
    refilled: Callable[[Floats], Source] | None,
    context: Context,
    settings: Settings,
    outputs: int,
) -> tuple[Embedded, Derived]:
    """On all rows, and what makes it again from a fold's. `refilled` does that for the source."""
    ready = source
    if isinstance(source, ShardedRows):
        ready, refilled = _for_many_passes(embedding, source, refilled)

    def learn(rows: Source, context: Context, like: Features | None = None) -> Embedded:
        return Embedded.of(embedding.learn(rows, context), rows, context, settings, outputs, like)

    def relearn(rows: Integers) -> Embedded:
        weights = context.weights * copies(rows, len(context.weights))
        return learn(
            refilled(weights) if refilled else ready,
            replace(context, weights=weights),
            whole.features,
        )

    whole = replace(learn(ready, context), source=source)
    is_fixed = whole.features.map.is_fixed and not refilled and not whole.basis
    return whole, whole.derived(None if is_fixed else relearn)


def _for_many_passes(
    embedding: Embedding, source: ShardedRows, refilled: Callable[[Floats], Source] | None
) -> tuple[ShardedRows, Callable[[Floats], Source] | None]:
    """The same rows, with any text hashed. Learning from them counts as a pass."""
    if not (source.holds_text and (readings := embedding.readings())):
        return source.counted(1), refilled and (lambda weights: refilled(weights).counted(1))
    from taut.features.counted import counted, with_counts

    known = counted(source, readings).counted(1)
    return known, refilled and (lambda weights: with_counts(refilled(weights), known))


def extended(features: Features, source: Source) -> tuple[Features, Array2D | Lazy]:
    """For a later batch, which may occupy columns that no earlier one did."""
    if features.holds_rows:
        raise InputError("A model that keeps its training rows cannot go on. Fit it again.")
    made = output(features.map, source, SMALL_BYTES)
    if features.occupied is not None:
        assert not isinstance(made, Lazy)
        features = replace(features, occupied=np.union1d(features.occupied, made.indices))
    return features, features.narrowed(made)


def _worth_naming(fit: Fit) -> Integers:
    effects = np.abs(fit.coef[0]) if len(fit.coef) == 1 else np.abs(fit.coef).max(axis=0)
    effects *= fit.spread
    if np.count_nonzero(effects > 0) <= _NAMED_IF_SPARSE:
        return np.flatnonzero(effects)
    # The largest of all are no smaller than the largest of some, which rules out nearly all.
    some = np.flatnonzero(effects >= np.sort(effects[::16])[-_NAMED])
    return np.sort(some[np.argpartition(effects[some], -_NAMED)[-_NAMED:]])


def _room(embedding: Map, rows: int, settings: Settings) -> float:
    width, is_exact = embedding.width, settings.method is None
    is_one_pass = (
        settings.loss == "squared" and is_exact and width <= min(rows, LARGEST_IMPLICIT_GRAM)
    )
    is_dear = embedding.row_cost > _DEAR * width
    return KEPT_BYTES if is_dear and not is_one_pass else SMALL_BYTES


def _require_few_columns(
    embedding: Map, context: Context, settings: Settings, outputs: int
) -> None:
    width, most = embedding.width, min(MOST_COLUMNS, _MOST_COEFFICIENTS // outputs)
    if width <= most:
        return
    advice = f"use a ridge penalty, which takes any number for up to {span.MOST_ROWS:,} rows"
    if is_sharded(context.weights):
        advice += " in memory"
        if _has_kernel_form(embedding, context, settings):
            advice = (
                "bring the rows into memory, where ridge takes any number: raise the memory budget "
                "until they are loaded, and use no cluster or checkpoint"
            )
    raise InputError(
        f"These features are {width:,} columns, and a fit on them would take about "
        f"{320 * width * outputs / 1e9:,.0f} GB; {most:,} columns would fit. Make fewer, "
        f"or {advice}."
    )


def _has_kernel_form(embedding: Map, context: Context, settings: Settings) -> bool:
    """Standardising a column, or giving it a factor or bounds, would change the kernel."""
    rows, width = int((context.weights > 0).sum()), embedding.width
    if not (context.is_smooth and settings.method is None and rows < width):
        return False
    if rows > span.MOST_ROWS or not (settings.penalty_factor is None and settings.bounds is None):
        return False
    # A map is made of long runs that are scaled alike, and ends with any unchanged columns.
    some = np.r_[: width : width // 100_000 + 1, max(width - 100_000, 0) : width]
    return not context.standardize or bool(embedding.own_scale(some).all())
