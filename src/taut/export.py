"""A fitted model as an ONNX graph, in float64."""

import json
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut import __version__
from taut.arrays import Floats
from taut.errors import InputError
from taut.files import write_atomically
from taut.model import Model
from taut.summary import embeddings
from taut.tables.encoding import Column, Encoding
from taut.text import listing

# The onnx package's defaults run ahead of what runtimes accept.
OPSET, ML_OPSET, IR_VERSION = 17, 2, 8
MAX_PADDED_LEVELS = 10_000
MAX_BYTES = 2**31 - 2**20
_ML = "ai.onnx.ml"


def require_onnx() -> None:
    if find_spec("onnx") is None:
        raise InputError(
            "Export needs onnx. Install the extra 'onnx': pip install '.[onnx]' in taut's folder."
        )


def write_onnx(model: Model, file: Path) -> None:
    """Write a graph that predicts what `model` does, or refuse and write nothing."""
    if model.columns.features:
        raise InputError(
            f"This model has features ({embeddings.made(model)}), and export cannot write an "
            "embedding as ONNX. Predict with taut, or fit on columns that you compute yourself."
        )
    require_onnx()
    encoding, classes = model.columns.encoding, model.target.classes
    weights, intercept = model.fit.coef.T, model.fit.intercept
    if classes is not None and len(intercept) == 1:
        # With a score of zero for the first class, two classes are like any other number.
        weights, intercept = np.pad(weights, ((0, 0), (1, 0))), np.pad(intercept, (1, 0))
    offset_names = [model.target.offset] if isinstance(model.target.offset, str) else []
    if encoding is None:
        graph = _Graph(["X", *offset_names])
        matrix = graph.input("X", np.float64, len(weights))
        terms = [graph.node("MatMul", matrix, graph.constant(weights))]
    else:
        _require_expressible(encoding)
        graph = _Graph([*model.columns.used, *offset_names])
        terms = _table_terms(graph, encoding, weights)
    if model.target.offset is not False:
        terms.append(_offset_term(graph, model))
    eta = graph.constant(intercept)
    for term in terms:
        eta = graph.node("Add", term, eta)
    _add_outputs(graph, model, eta, len(intercept))
    labels = {} if classes is None else {"classes": json.dumps(_labels(classes).tolist())}
    write_atomically(file, graph.serialised(labels))


def _require_expressible(encoding: Encoding) -> None:
    dates = [column.name for column in encoding.columns if column.kind == "date"]
    if dates:
        raise InputError(
            f"ONNX has no dates, and this model reads them from {listing(dates)}. Turn them into "
            "numbers or categories, or leave them out, and fit again."
        )
    if any(column.kind != "unused" and not column.name for column in encoding.columns):
        raise InputError("An ONNX input needs a name, and a column has none. Name it and refit.")


def _table_terms(graph: _Graph, encoding: Encoding, weights: Floats) -> list[str]:
    """Rows by outputs: one term for each category, and up to two for all the numbers."""
    terms, numbers, columns, starts = [], [], [], []
    for column, start in zip(encoding.columns, encoding.starts, strict=False):
        if column.kind == "category":
            terms.append(_category_term(graph, column, weights[start : start + column.size]))
        elif column.kind != "unused":
            # A boolean tensor has no way to spell a gap.
            if column.kind == "boolean" and not column.missing:
                values = graph.as_floats(graph.input(column.name, np.bool_))
            else:
                values = graph.input(column.name, np.float64)
            numbers.append(values)
            columns.append(column)
            starts.append(start)
    if not numbers:
        return terms
    second_axis = graph.constant(np.array([1], np.int64))
    upright = [graph.node("Unsqueeze", values, second_axis) for values in numbers]
    matrix = graph.node("Concat", *upright, axis=1)
    gaps = graph.node("IsNaN", matrix)
    fills = graph.constant(np.array([column.fill for column in columns], np.float64))
    filled = graph.node("Where", gaps, fills, matrix)
    terms.append(graph.node("MatMul", filled, graph.constant(weights[starts])))
    has_indicator = np.array([column.missing > 0 for column in columns])
    if has_indicator.any():
        last = np.add(starts, [column.size - 1 for column in columns])
        of_gaps = graph.constant(weights[last] * has_indicator[:, None])
        terms.append(graph.node("MatMul", graph.as_floats(gaps), of_gaps))
    return terms


def _category_term(graph: _Graph, column: Column, weights: Floats) -> str:
    """Look up each cell's row of `weights`. An added row of zeros serves unseen levels."""
    from taut.tables.text_column import GAPS

    # A gap's row follows the levels'. If training met no gap, that is the row of zeros.
    positions = dict.fromkeys(GAPS, len(column.levels))
    positions |= {level: position for position, level in enumerate(column.levels)}
    if len(column.levels) <= MAX_PADDED_LEVELS:
        # Training strips cells, as in "WD " or "a, b", and this opset cannot.
        forms = (" {}", "{} ", " {} ")
        positions |= {form.format(key): row for key, row in positions.items() for form in forms}
    codes = graph.node(
        "LabelEncoder",
        graph.input(column.name, np.object_),
        domain=_ML,
        keys_strings=list(positions),
        values_int64s=list(positions.values()),
        default_int64=len(weights),
    )
    return graph.node("Gather", graph.constant(np.pad(weights, ((0, 1), (0, 0)))), codes)


def _offset_term(graph: _Graph, model: Model) -> str:
    given, outputs = model.target.offset, len(model.fit.intercept)
    name = given if isinstance(given, str) else graph.free("offset")
    if not name:
        raise InputError("An ONNX input needs a name, and the offset has none. Name it and refit.")
    if given is True and outputs > 1:
        return graph.input(name, np.float64, outputs)
    second_axis = graph.constant(np.array([1], np.int64))
    column = graph.node("Unsqueeze", graph.input(name, np.float64), second_axis)
    if model.target.classes is not None and outputs == 1:
        # The first of two classes keeps its score of zero.
        return graph.node("Mul", column, graph.constant(np.array([0.0, 1.0])))
    return column


def _add_outputs(graph: _Graph, model: Model, eta: str, outputs: int) -> None:
    if model.has_log_link:
        eta = graph.node("Exp", eta)
    if model.target.classes is not None:
        labels = _labels(model.target.classes)
        codes = graph.node("ArgMax", eta, axis=1, keepdims=0)
        graph.output("label", graph.node("Gather", graph.constant(labels), codes), labels.dtype)
        if model.has_probabilities:
            graph.output("probabilities", graph.node("Softmax", eta, axis=1), np.float64, outputs)
    elif model.target.is_vector:
        vector = graph.node("Squeeze", eta, graph.constant(np.array([1], np.int64)))
        graph.output("prediction", vector, np.float64)
    else:
        graph.output("prediction", eta, np.float64, outputs)


def _labels(classes: NDArray[Any]) -> NDArray[Any]:
    """As the first of the common tensor types that holds them, or else as text."""
    for dtype in (np.bool_, np.int64, np.float64):
        is_float = classes.dtype.kind == "f"
        if np.can_cast(classes.dtype, dtype) and is_float == (dtype is np.float64):
            return classes.astype(dtype)
    return np.array([str(label) for label in classes], dtype=object)


class _Graph:
    """Nodes and tensors, under names that keep clear of the inputs'."""

    def __init__(self, input_names: Iterable[str]) -> None:
        import onnx

        self._onnx = onnx
        self._taken = set(input_names)
        self._graph = onnx.GraphProto(name="taut")
        self._bytes = 0

    def input(self, name: str, dtype: Any, *widths: int) -> str:
        self._graph.input.append(self._described(name, dtype, widths))
        return name

    def output(self, name: str, source: str, dtype: Any, *widths: int) -> None:
        name = self.free(name)
        self._graph.node.append(self._onnx.helper.make_node("Identity", [source], [name]))
        self._graph.output.append(self._described(name, dtype, widths))

    def constant(self, values: NDArray[Any]) -> str:
        self._bytes += values.nbytes
        if self._bytes > MAX_BYTES:
            raise InputError("This model's coefficients pass the 2 GB that an ONNX file can hold.")
        name = self.free(f"constant_{len(self._taken)}")
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(values, name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self.free(f"{operator}_{len(self._taken)}")
        self._graph.node.append(self._onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def as_floats(self, source: str) -> str:
        return self.node("Cast", source, to=self._onnx.TensorProto.DOUBLE)

    def serialised(self, metadata: dict[str, str]) -> bytes:
        helper = self._onnx.helper
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == _ML for node in self._graph.node):
            opsets.append(helper.make_opsetid(_ML, ML_OPSET))
        model = helper.make_model(
            self._graph,
            opset_imports=opsets,
            ir_version=IR_VERSION,
            producer_name="taut",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _described(self, name: str, dtype: Any, widths: tuple[int, ...]) -> Any:
        element = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, element, ["rows", *widths])

    def free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name
