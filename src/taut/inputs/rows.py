"""X's rows for training: checked, encoded if they are a table, and ready for any embedding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.arrays import Booleans, Floats
from taut.columns import Columns
from taut.features.base import Context, Source
from taut.inputs.matrix import as_source, as_tabular, mostly_zero, require_cells
from taut.shards.values import Shards, even
from taut.tables.encoding import Column, Encoding

if TYPE_CHECKING:
    from taut.inputs.frames import Frame
    from taut.tables.table import Table


def given_rows(X: Any, features: Any, without: Sequence[str] = ()) -> Source | Frame | Table:
    """A table comes `without` its target and offset."""
    table = as_tabular(X)
    if table is None:
        if features is not None:
            from taut.features.image_layout import require_image_layout

            require_image_layout(X, getattr(features, "map", features))
        return as_source(X, is_embedded=features is not None)
    inputs = [column for column in table.columns if column not in without]
    require_cells((len(table), len(inputs)))
    return table.select(inputs)


@dataclass(frozen=True)
class Inputs:
    """`refilled` makes `source` again, with its gaps filled from rows of these weights.

    `features` is the user's, keyed by column where a table needs that.
    """

    source: Source
    columns: Columns
    features: Any = None
    refilled: Callable[[Floats], Source] | None = None

    @classmethod
    def of(
        cls, rows: Any, weights: Floats | None, features: Any, reference_levels: bool = False
    ) -> Inputs:
        is_sharded = isinstance(rows, Shards)
        if not is_sharded and as_tabular(rows) is None:
            is_text = getattr(rows, "holds_text", False)
            return cls(rows, Columns(rows.shape[1], is_text=is_text), features)
        from taut.tables.learning import learn
        from taut.tables.table import Table
        from taut.tables.training_matrix import TrainingMatrix

        texts: frozenset[str] = frozenset()
        if features is not None:
            from taut.features.by_column import for_a_table, text_columns

            features = for_a_table(features, rows.columns)
            texts = text_columns(features, rows.columns)
        if not (is_sharded or isinstance(rows, Table)):
            if not texts and (plain := _plain_numbers(rows, weights)):
                return cls(*plain, features)
            rows = rows.table()
        encoding, typed = learn(rows, weights, texts)
        matrix = TrainingMatrix(encoding, rows, typed, weights, reference_levels)
        are_numbers = encoding.is_plain and all(c.kind == "number" for c in encoding.columns)
        columns = Columns(len(rows.columns), encoding if rows.is_named or not are_numbers else None)
        return cls(matrix.source, columns, features, matrix.refilled if matrix.has_gaps else None)

    @property
    def own_scale(self) -> Booleans | bool:
        encoding = self.columns.encoding
        return encoding.is_indicator if encoding and encoding.is_indicator.any() else False

    def is_counts(self, weights: Floats | None) -> bool:
        """Whether `standardize="auto"` finds an array that is over 95% zeros."""
        if self.own_scale is not False or getattr(self.source, "holds_text", False):
            return False
        return mostly_zero(self.source, weights)

    def context(self, weights: Floats | None, standardize: Any) -> Context:
        is_counts = standardize == "auto" and self.is_counts(weights)
        return Context(
            even(self.source, 1.0) if weights is None else weights,
            standardize=bool(standardize) and not is_counts,
            own_scale=self.own_scale,
            is_counts=is_counts,
        )


def _plain_numbers(frame: Frame, weights: Floats | None) -> tuple[Source, Columns] | None:
    """A frame of finite numbers is used as it is, which spares a copy."""
    numbers = frame.numbers()
    if numbers is None:
        return None
    shares = np.ones(len(numbers)) if weights is None else weights / weights.max()
    with np.errstate(all="ignore"):
        means = np.einsum("i,ij->j", shares / shares.sum(), numbers).tolist()
    if not np.isfinite(means).all():
        return None
    plain = (Column(name, "number", mean) for name, mean in zip(frame.columns, means, strict=True))
    return numbers, Columns(len(means), Encoding(tuple(plain)) if frame.is_named else None)
