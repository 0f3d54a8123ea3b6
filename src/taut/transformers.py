"""The embeddings as scikit-learn transformers."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from taut import parallel
from taut.arrays import Array2D
from taut.attributes import ColumnAttributes
from taut.columns import Columns
from taut.errors import InputError
from taut.features import composition, ngrams, patches, polynomial, random
from taut.features.base import Embedding, require_room
from taut.features.by_column import resolved
from taut.features.learnt import Features
from taut.features.sources import output
from taut.inputs.numbers import as_weights
from taut.inputs.rows import Inputs, given_rows
from taut.scanned import as_scanned


class _Transformer(ColumnAttributes, TransformerMixin, BaseEstimator, Embedding):
    """Passed as `features=`, an embedding is only read. `fit` is for using it by itself."""

    columns_: Columns

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn whatever the embedding takes from the rows. `y` is ignored."""
        self._learnt_source(X, sample_weight)
        return self

    def transform(self, X: Any) -> Array2D:
        """The features, written out. What would not fit is refused before any is made."""
        self._require_in_memory(X)
        return self._written_out(self._columns.source(X, type(self).__name__))

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array2D:
        return self._written_out(self._learnt_source(X, sample_weight))

    def _require_in_memory(self, X: Any) -> None:
        if not isinstance(X, np.ndarray) and as_scanned(X) is not None:
            raise InputError(
                f"As a transformer, {type(self).__name__} takes rows that are in memory, not a "
                "scan or a Dask collection. Pass it as features= to a model, which takes those."
            )

    def _learnt_source(self, X: Any, sample_weight: Any) -> Any:
        self._require_in_memory(X)
        rows = given_rows(X, self)
        weights = as_weights(sample_weight, rows.shape[0] if hasattr(rows, "shape") else len(rows))
        inputs = Inputs.of(rows, weights, self)
        with parallel.threads(None):
            embedding = resolved(inputs.features, inputs.columns.width, inputs.columns.encoding)
            learnt = embedding.learn(inputs.source, inputs.context(weights, "auto"))
        self.columns_ = replace(inputs.columns, features=Features(learnt))
        return inputs.source

    def _written_out(self, source: Any) -> Array2D:
        assert self._columns.features is not None
        embedding, rows = self._columns.features.map, source.shape[0]
        with parallel.threads(None):
            if embedding.entries(source) is None:
                advice = "Pass the embedding as features= to a model, which never writes it out."
                what = f"{rows:,} rows of {embedding.width:,} features"
                require_room(what, 8.0 * rows * embedding.width, advice)
            return output(embedding, source, np.inf)

    @property
    def _columns(self) -> Columns:
        columns: Columns = self._fitted("columns_")
        return columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = self.reads_text
        tags.input_tags.sparse = tags.input_tags.two_d_array = not self.reads_text
        return tags


class Polynomial(polynomial.Polynomial, _Transformer):
    __doc__ = polynomial.Polynomial.__doc__


class RandomFeatures(random.RandomFeatures, _Transformer):
    __doc__ = random.RandomFeatures.__doc__


class Ngrams(ngrams.Ngrams, _Transformer):
    __doc__ = ngrams.Ngrams.__doc__


class Patches(patches.Patches, _Transformer):
    __doc__ = patches.Patches.__doc__


class Chain(composition.Chain, _Transformer):
    __doc__ = composition.Chain.__doc__


def chain(*steps: Any) -> Chain:
    """Embeddings in sequence, each on what the last one made. A list runs side by side."""
    return Chain(steps)


def as_transformers(features: Any) -> Any:
    """A model file's `features`, with each embedding as its public class."""
    if isinstance(features, dict):
        return {key: as_transformers(value) for key, value in features.items()}
    if isinstance(features, list | tuple):
        return type(features)(map(as_transformers, features))
    for kind in _Transformer.__subclasses__():
        if type(features) is kind.__bases__[0]:
            return kind(
                **{f.name: as_transformers(getattr(features, f.name)) for f in fields(features)}
            )
    return features
