"""What a model file holds; docs/model-format.md is the specification."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut import records
from taut.arrays import Array2D, Floats, Integers
from taut.columns import Columns
from taut.container import MALFORMED, Document, damaged, pack, unpack
from taut.diagnostics import Diagnostics
from taut.errors import InputError
from taut.files import write_atomically
from taut.inputs.sparse import sound_sparse
from taut.inputs.targets import Target
from taut.model import Model
from taut.model_checks import is_consistent
from taut.parameters import Parameters
from taut.saved_objects import built, from_entry, has_type, to_entry
from taut.tables.encoding import Column, Encoding

_RECORDS: dict[str, type] = {
    "result": records.Result,
    "curve": records.Curve,
    "history": records.History,
    "stream": records.Stream,
    "evidence": records.Evidence,
    "posterior": records.Posterior,
    "errors": records.Errors,
}
_LABEL_TYPE = re.compile(r"[<>|](?:[biufU][1-9][0-9]*|O)")
# NumPy pads each label to the declared length. Past this many bytes, they are kept as objects.
_MOST_PADDED = 1e7


def save_model(model: Model, file: Path, include_rows: bool = False) -> None:
    write_atomically(file, model_bytes(model, include_rows))


def model_bytes(model: Model, include_rows: bool = False) -> bytes:
    if model.columns.features and model.columns.features.holds_rows and not include_rows:
        raise InputError(
            "This model has too many features to write out, so it predicts from its training rows, "
            "which anyone with the file could read. To save them, pass include_rows=True, or "
            "--include-rows."
        )
    parameters = vars(model.parameters)
    return pack(
        {
            "parameters": {name: to_entry(value) for name, value in parameters.items()},
            "input": _columns_entry(model.columns),
            "target": _target_entry(model.target),
            "training": {"rows": model.rows, "left_out": model.left_out, "folds": model.folds},
            "diagnostics": vars(model.diagnostics),
            "fit": _fit_entry(model.fit),
        }
    )


def load_model(file: Path, with_path: bool = True) -> Model:
    """Predicting needs no path, and rebuilding a sparse one costs the import of SciPy."""
    document = unpack(file)
    try:
        model = _model(document, with_path)
        is_sound = is_consistent(model)
    except MALFORMED as error:
        raise damaged(file, "its header does not describe a model") from error
    if not is_sound:
        raise damaged(file, "its coefficients do not match its columns and classes")
    return model


def _model(document: Document, with_path: bool) -> Model:
    stored = document["parameters"]
    parts = {
        "parameters": Parameters(**{name: from_entry(entry) for name, entry in stored.items()}),
        "columns": _columns(document["input"]),
        "target": _target(document["target"]),
        "fit": _fit(document["fit"] if with_path else document["fit"] | {"path": None}),
        "diagnostics": built(Diagnostics, document["diagnostics"]),
    }
    counts = {name: document["training"][name] for name in ("rows", "folds", "left_out")}
    return built(Model, parts | counts)


def _columns_entry(columns: Columns) -> Document:
    encoded = columns.encoding and [_column_entry(column) for column in columns.encoding.columns]
    return {
        "width": columns.width,
        "index_base": columns.index_base,
        "columns": encoded,
        "is_text": columns.is_text,
        "features": to_entry(columns.features),
    }


def _column_entry(column: Column) -> Document:
    """Levels go into tensors, as their UTF-8 bytes and where each ends: a header is limited."""
    entry = vars(column) | {"cycles": list(column.cycles), "levels": None}
    if column.levels:
        spelt = [level.encode() for level in column.levels]
        ends = np.cumsum([len(level) for level in spelt], dtype=np.int64)
        entry["levels"] = {"bytes": np.frombuffer(b"".join(spelt), np.uint8), "ends": ends}
    return entry


def _columns(entry: Document) -> Columns:
    stored = entry["columns"]
    encoding = None if stored is None else Encoding(tuple(map(_column, stored)))
    if encoding and len({column.name for column in encoding.columns}) < len(encoding.columns):
        raise ValueError("two columns have one name")
    width, base, is_text = entry["width"], entry["index_base"], entry["is_text"]
    if not (
        has_type((width, base, is_text), tuple[int, int | None, bool]) and base in (None, 0, 1)
    ):
        raise ValueError("the input's width, base or kind is not one")
    features = from_entry(entry["features"])
    if features is not None and type(features).__name__ != "Features":
        raise TypeError("the features are something else")
    return Columns(width, encoding, base, features, is_text)


def _levels(entry: Document | None) -> tuple[str, ...]:
    if entry is None:
        return ()
    spelt, edges = entry["bytes"].tobytes(), [0, *entry["ends"].tolist()]
    if edges != sorted(edges) or edges[-1] != len(spelt):
        raise ValueError("the levels overlap, or do not fill their bytes")
    return tuple(spelt[start:end].decode() for start, end in pairwise(edges))


def _column(entry: Document) -> Column:
    levels = _levels(entry["levels"])
    column = built(Column, entry | {"levels": levels, "cycles": tuple(entry["cycles"])})
    if not (
        np.isfinite(column.fill)
        and bool(levels) == (column.kind == "category")
        and len(set(levels)) == len(levels)
        and (column.kind == "date" or not column.cycles)
        and (column.kind not in ("unused", "text") or not column.missing)
    ):
        raise ValueError("a column's parts do not suit its kind")
    return column


def _target_entry(target: Target) -> Document:
    classes = target.classes
    labels = None if classes is None else {"dtype": classes.dtype.str, "values": classes.tolist()}
    return {
        "name": target.name,
        "classes": labels,
        "is_vector": target.is_vector,
        "offset": target.offset,
    }


def _target(entry: Document) -> Target:
    labels = entry["classes"]
    return built(Target, entry | {"classes": None if labels is None else _classes(**labels)})


def _classes(dtype: str, values: list[Any]) -> NDArray[Any]:
    kinds = set(map(type, values))
    if not (_LABEL_TYPE.fullmatch(dtype) and (kinds == {str} or kinds <= {bool, int, float})):
        raise TypeError("labels are all text or all numbers")
    classes = np.array(
        values, dtype if np.dtype(dtype).itemsize * len(values) < _MOST_PADDED else "O"
    )
    is_finite = all(math.isfinite(value) for value in values if type(value) is float)
    if not (is_finite and classes.tolist() == values and len(set(values)) == len(values)):
        raise ValueError("the labels repeat, or do not suit their type")
    return classes


def _fit_entry(fit: records.Fit) -> Document:
    path = fit.path and vars(fit.path) | {"coefs": _coefs_entry(fit.path.coefs)}
    parts = {name: (part := getattr(fit, name)) and vars(part) for name in _RECORDS}
    saved = {name: value for name, value in vars(fit).items() if name != "sample"}
    return saved | parts | {"path": path}


def _fit(entry: Document) -> records.Fit:
    # Files from before these were recorded lack them.
    entry = dict.fromkeys(("evidence", "posterior", "errors")) | entry
    path = entry["path"]
    parts: Document = {
        "dependent_columns": tuple(entry["dependent_columns"]),
        "path": path and built(records.Path, path | {"coefs": _coefs(path["coefs"])}),
        **{name: entry[name] and built(kind, entry[name]) for name, kind in _RECORDS.items()},
    }
    return built(records.Fit, entry | parts)


def _coefs_entry(coefs: Array2D | None) -> Any:
    if coefs is None or isinstance(coefs, np.ndarray):
        return coefs
    return {name: getattr(coefs, name) for name in ("data", "indices", "indptr", "shape")}


def _coefs(entry: Any) -> Array2D | None:
    if has_type(entry, Floats | None):
        return entry
    from scipy.sparse import csr_array

    arrays = (entry["data"], entry["indices"], entry["indptr"])
    if not has_type(arrays, tuple[Floats, Integers, Integers]):
        raise TypeError("a sparse path's arrays have the wrong types")
    return sound_sparse(csr_array(arrays, shape=tuple(entry["shape"])))
