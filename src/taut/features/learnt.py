"""A fitted model's embedding: a map, and which of its columns have coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Array2D, Floats, Integers, Selection
from taut.features.base import MOST_COLUMNS, Map, Namer, PicklesFields, Source, listed, spans
from taut.features.numbers import dense
from taut.features.sources import Lazy, output
from taut.records import Path
from taut.widening import widened, widened_path

_ROWS_EACH = 4096


@dataclass(frozen=True, eq=False)
class KernelMap(Map):
    """A column for each of some training `rows`: the product of its features with a new row's."""

    inner: Map
    rows: Floats

    @property
    def width(self) -> int:
        return len(self.rows)

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        return self.rows.shape[1:] == (width,) and not texts and self.inner.takes(width, texts)

    def apply(self, piece: Source, columns: Selection = EVERY) -> Array2D:
        return self.inner.kernel(piece, self.rows[columns])

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        return [f"likeness to kept row {column}" for column in columns.tolist()]


@dataclass(frozen=True, eq=False)
class Features(PicklesFields):
    """`occupied` lists, ascending, the columns that training rows filled; None stands for all."""

    map: Map
    occupied: Integers | None = None

    def __post_init__(self) -> None:
        edges = [-1, *(() if self.occupied is None else [self.occupied]), self.map.width]
        if not (np.diff(np.hstack(edges)) > 0).all():
            raise ValueError("the occupied columns do not ascend within the map's")
        if self.map.width >= 2**63 or (self.occupied is not None and self.map.is_dense):
            raise ValueError("only sparse columns that can be numbered may be unoccupied")

    @property
    def size(self) -> int:
        return self.map.width if self.occupied is None else len(self.occupied)

    @property
    def holds_rows(self) -> bool:
        return isinstance(self.map, KernelMap)

    def positions(self, columns: Selection = EVERY) -> Integers:
        """Among the map's columns."""
        return listed(columns, self.size) if self.occupied is None else self.occupied[columns]

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        return self.map.names(self.positions(columns), inputs)

    def presented(self, coef: Floats) -> Array2D:
        """Outputs by all of the map's columns: CSR, if those are too many to write out."""
        if self.occupied is None:
            return coef
        if self.map.width <= MOST_COLUMNS:
            return widened(coef, self.occupied, self.map.width)
        from scipy.sparse import csr_array

        return widened(csr_array(coef), self.occupied, self.map.width)

    def presented_path(self, path: Path) -> Path:
        """The same for each model of a path, in the user's units."""
        coefs, intercepts = path.coefs, path.intercepts
        if coefs is None:
            return path
        if self.map.shifts_inputs:
            models = dense(coefs).reshape(intercepts.size, -1)
            plain, constants = self.map.in_user_units(models, self.positions())
            coefs = plain.reshape(coefs.shape)
            intercepts = intercepts + constants.reshape(intercepts.shape)
        path = replace(path, coefs=coefs, intercepts=intercepts)
        return path if self.occupied is None else widened_path(path, self.occupied, self.map.width)

    def narrowed(self, made: Source) -> Source:
        """The map's output, on the columns that have coefficients."""
        if self.occupied is None:
            return made
        from scipy.sparse import csr_array

        assert not isinstance(made, Lazy)
        if self.map.width <= min(MOST_COLUMNS, 100 * made.nnz):
            places = self._places.take(made.indices)
        else:
            places = np.searchsorted(self.occupied, made.indices).astype(np.int32)
            places[self.occupied.take(places, mode="clip") != made.indices] = -1
        values, edges = made.data, made.indptr
        if places.min(initial=0) < 0:
            known = places >= 0
            edges = np.append(0, np.cumsum(known))[edges]
            values, places = values[known], places[known]
        edges = edges.astype(np.int32 if edges[-1] < 2**31 else np.int64)
        return csr_array((values, places, edges), (made.shape[0], self.size))

    @cached_property
    def _places(self) -> Integers:
        places = np.full(self.map.width, -1, np.int32)
        places[self.occupied] = np.arange(self.size)
        return places  # type: ignore[return-value]

    def product(self, source: Source, coef: Floats) -> Floats:
        """Rows by outputs."""

        def of(rows: slice) -> Floats:
            if self.occupied is None:
                return self.map.times(source[rows], coef).T
            return np.asarray(self.narrowed(output(self.map, source[rows], 0)) @ coef.T)

        count = source.shape[0]
        if count < 64:
            return of(EVERY)
        with parallel.threads(None):
            each = min(_ROWS_EACH, -(-count // parallel.count()))
            return np.vstack(parallel.each(of, spans(count, each)))


def filled_columns(made: Array2D, enough: float = np.inf) -> Integers:
    """Those of a sparse array that have an entry, or more than `enough` of them."""
    if made.shape[1] > max(MOST_COLUMNS, 8 * made.nnz):
        return np.unique(made.indices).astype(np.intp)
    is_filled = np.zeros(made.shape[1], bool)
    for span in spans(made.nnz, max(made.shape[1] // 4, 1 << 16)):
        is_filled[made.indices[span].astype(np.intp)] = True
        if np.count_nonzero(is_filled) > enough:
            break
    return np.flatnonzero(is_filled)


def occupied_by(made: Array2D) -> Integers | None:
    return worth_keeping(filled_columns(made, made.shape[1] / 2), made.shape[1])


def worth_keeping(occupied: Integers, width: int) -> Integers | None:
    """None if so many columns are occupied that dropping the others would not pay."""
    if width <= MOST_COLUMNS and 2 * len(occupied) > width:
        return None
    return occupied if len(occupied) else np.zeros(1, np.intp)
