"""The inputs that a model was fitted on, and the product of new ones with its coefficients."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.applying.product import product
from taut.arrays import Array2D, Floats, Integers
from taut.errors import InputError
from taut.inputs.finite import require_finite_cells
from taut.inputs.matrix import as_source, as_tabular, require_cells
from taut.tables.encoding import Column, Encoding
from taut.text import listing

if TYPE_CHECKING:
    from taut.features.learnt import Features
    from taut.inputs.frames import Frame
    from taut.tables.table import Table

_MOST_NAMES = 2**24


@dataclass(frozen=True)
class Columns:
    """`width` counts the input's columns. `encoding` is None for an array, or for bare text.

    `index_base` is the index of the first column of a libsvm file.
    """

    width: int
    encoding: Encoding | None = None
    index_base: int | None = None
    features: Features | None = None
    is_text: bool = False

    def __post_init__(self) -> None:
        if self.features is None or self.is_text:
            return
        texts = frozenset(column.name for column in self.encoded if column.kind == "text")
        if not self.features.map.takes(self.encoding.size if self.encoding else self.width, texts):
            raise ValueError("the embedding does not suit the input's columns")

    @property
    def encoded(self) -> tuple[Column, ...]:
        """A table's columns; an array has none."""
        return self.encoding.columns if self.encoding else ()

    @property
    def names(self) -> tuple[str, ...] | None:
        """Of the input's columns."""
        return tuple(column.name for column in self.encoding.columns) if self.encoding else None

    @property
    def used(self) -> list[str]:
        """The names of those that new rows must have."""
        return [column.name for column in self.encoded if column.kind != "unused"]

    @property
    def size(self) -> int:
        """The number of coefficients for each output."""
        if self.features:
            return self.features.size
        return self.encoding.size if self.encoding else self.width

    def label(self, position: int) -> str:
        return self.labels(np.array([position]))[0]

    def labels(self, positions: Integers | None = None) -> list[str]:
        """A name for each coefficient, or for those at some `positions`."""
        positions = np.arange(self.size) if positions is None else positions
        if self.features:
            return self.features.names(positions, self._input_labels)
        return self._input_labels(positions)

    def _input_labels(self, positions: Integers) -> list[str]:
        if self.encoding:
            return [self.encoding.labels[at] for at in positions.tolist()]
        if self.index_base is not None:
            return [str(at + self.index_base) for at in positions.tolist()]
        return ["" if self.is_text else f"x{at}" for at in positions.tolist()]

    def names_out(self, input_features: Any) -> list[str]:
        """For scikit-learn's `get_feature_names_out`: of every column, even an unoccupied one."""
        given = None if input_features is None else tuple(input_features)
        if given is not None and (len(given) != self.width or given != (self.names or given)):
            expected = self.names or self._input_labels(np.arange(self.width))
            raise InputError(
                f"input_features must name the model's columns, {listing(expected)}; got "
                f"{listing(given)}."
            )

        def inputs(positions: Integers) -> list[str]:
            if given and not self.encoding:
                return [given[at] for at in positions.tolist()]
            return self._input_labels(positions)

        if not self.features:
            return inputs(np.arange(self.size))
        embedding = self.features.map
        if embedding.width > _MOST_NAMES:
            raise InputError(
                f"There are {embedding.width:,} features, and {_MOST_NAMES:,} can be listed. A "
                "model's terms() names those that it uses."
            )
        return embedding.names(np.arange(embedding.width), inputs)

    def libsvm_base(self, given: int | None) -> int | None:
        """The first index of a libsvm file of new rows; None if the file must show it."""
        if self.encoding:
            raise InputError(
                "The model was fitted on a table with named columns, which a libsvm file lacks. "
                "Give it a table."
            )
        if self.is_text:
            raise InputError(
                "The model was fitted on text, which a libsvm file lacks. Give it a table."
            )
        return self.index_base if given is None else given

    def product(self, X: Any, coef: Floats, model_name: str) -> Floats:
        """Rows by outputs."""
        if self.features:
            return self.features.product(self.source(X, model_name), coef)
        matched = self._matched(X, model_name)
        if not hasattr(matched, "shape"):
            from taut.applying.encoded import predict

            assert self.encoding is not None
            return predict(self.encoding, matched, coef)
        if hasattr(X, "is_file") and isinstance(matched, np.ndarray):
            # BLAS rounds a row by its place in the matrix, and so by how a file was cut.
            eta: Floats = np.einsum("ij,kj->ik", matched, np.ascontiguousarray(coef))
        else:
            eta = product(matched, coef.T)
        # NaN and infinity survive the product, even with a zero coefficient, so X is only
        # searched when there is something to find.
        if not np.isfinite(eta).all():
            require_finite_cells(matched, self.names)
        return eta

    def source(self, X: Any, model_name: str) -> Any:
        """New rows, encoded as the training rows were, but not embedded."""
        matched = self._matched(X, model_name)
        if hasattr(matched, "shape"):
            return matched
        from taut.applying.encoded import encode

        assert self.encoding is not None
        return encode(self.encoding, matched)

    def _matched(self, X: Any, model_name: str) -> Array2D | Frame | Table:
        """An array, or a table still to encode. Columns go by name if both have names."""
        source = as_tabular(X)
        if source is not None:
            return self._matched_table(source, model_name)
        if self.encoding and [column.kind for column in self.encoding.columns] == ["text"]:
            from taut.features.sources import Mixed

            texts = Columns(1, features=self.features, is_text=True)._matched(X, model_name)
            return Mixed(np.empty((len(X), 0)), {self.encoding.columns[0].name: texts})
        if self.encoding and not self.encoding.is_plain:
            raise InputError(
                f"{model_name} was fitted on a table with categories, dates or gaps, so X must "
                f"be a table with the same columns; got {type(X).__name__}."
            )
        if self.features:
            from taut.features.image_layout import require_image_layout

            require_image_layout(X, self.features.map)
        matrix = as_source(X, is_embedded=self.features is not None)
        if hasattr(matrix, "holds_text") != self.is_text:
            fitted, given = ("text", "numbers") if self.is_text else ("numbers", "text")
            raise InputError(f"{model_name} was fitted on {fitted}, but X holds {given}.")
        self._require_width(matrix.shape[1], model_name)
        return matrix

    def _matched_table(self, source: Frame | Table, model_name: str) -> Array2D | Frame | Table:
        from taut.tables import matrix as encoded
        from taut.tables.table import Table

        require_cells((len(source), len(source.columns)))
        encoding = self.encoding
        if encoding is None or not (
            source.is_named or set(self.names or ()) <= set(source.columns)
        ):
            self._require_width(len(source.columns), model_name)
            if self.is_text:
                return self._matched(source.column(source.columns[0]), model_name)
            numbers = None if isinstance(source, Table) else source.numbers()
            if numbers is None:
                numbers = encoded.numbers(source if isinstance(source, Table) else source.table())
            return self._matched(numbers, model_name)
        source = source.select(self.used)
        if isinstance(source, Table):
            return source
        numbers = source.numbers() if encoding.is_plain else None
        return numbers if numbers is not None and np.isfinite(numbers.sum()) else source

    def _require_width(self, width: int, model_name: str) -> None:
        if width != self.width:
            raise InputError(
                f"X has {width} features, but {model_name} is expecting {self.width} features as "
                "input. Pass the columns that it was fitted on, in the same order."
            )
