"""Predictions for a Dask collection, as Dask arrays that are computed when the user asks."""

import sys
import warnings
from dataclasses import dataclass
from operator import getitem
from typing import Any
from uuid import uuid4

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from numpy.typing import NDArray

from taut.applying.batches import batch_of, batches_of, lean, on_a_batch, opened_for
from taut.applying.predicting import no_rows, outputs_of
from taut.applying.spelling import Readings, converted, quantities, readings, unsettled
from taut.applying.surprises import Surprises, described, merged
from taut.errors import DataWarning, InputError
from taut.inputs.frames import as_frame
from taut.inputs.numbers import as_array, require_length
from taut.model import Model, Output
from taut.scanned import as_scanned
from taut.shards.collections import Collection
from taut.shards.steps import unchanged


def lazily_predicted(
    model: Model, X: Collection, offset: Any, output: Output, with_std: bool
) -> list[Any]:
    """The output and then, `with_std`, the deviations."""
    model = lean(model, with_std)
    job = _Job(
        model, output, with_std, no_rows(model, output, with_std), _readings(model, X, offset)
    )
    # Each of its blocks is a shard, or an empty array for an empty partition.
    shards = X.lazily(unchanged, np.empty(0))
    sizes, needed = shards.chunks[0], [shards]
    offsets = [offset] * len(sizes)
    if not (offset is None or np.isscalar(offset)):
        if np.isnan(sizes).any():
            sizes = dask.compute(*map(dask.delayed(_rows), shards.to_delayed()))
        needed.append(cut := _cut(offset, sizes))
        offsets = [TaskRef((cut.name, i, *[0] * (cut.ndim - 1))) for i in range(len(sizes))]
    firsts = [None] * len(sizes) if np.isnan(sizes).any() else np.cumsum([0, *sizes]).tolist()

    name = f"taut-predict-{uuid4().hex}"
    # Every task refers to this one copy of the model.
    tasks: list[Any] = [DataNode(f"job-{name}", job)]
    for index in range(len(sizes)):
        own = TaskRef((shards.name, index)), offsets[index], firsts[index], index
        tasks.append(Task((name, index), _Job.apply, tasks[0].ref(), *own))
    made, warned = [task.ref() for task in tasks[1:]], None
    if model.columns.encoding:
        found = [Task((f"found-{name}", i), getitem, one, 1) for i, one in enumerate(made)]
        tasks += [*found, Task(f"warn-{name}", _warn, *(task.ref() for task in found))]
        warned = tasks[-1].ref()
    layers = HighLevelGraph.from_collections(name, {t.key: t for t in tasks}, dependencies=needed)

    arrays = []
    for place, like in enumerate(job.empty):
        own_name, blocks = f"output{place}-{name}", {}
        for index, one in enumerate(made):
            key = (own_name, index, *[0] * (like.ndim - 1))
            # Only the last block waits for the counts, so the others can be had on their own.
            blocks[key] = Task(key, _output, one, place, warned if one is made[-1] else None)
        graph = HighLevelGraph(
            {**layers.layers, own_name: blocks}, {**layers.dependencies, own_name: {name}}
        )
        chunks = (tuple(sizes), *((size,) for size in like.shape[1:]))
        arrays.append(dask.array.Array(graph, own_name, chunks, meta=like))
    return arrays


@dataclass(frozen=True, eq=False)
class _Job:
    model: Model
    output: Output
    with_std: bool
    empty: list[NDArray[Any]]
    readings: Readings

    def apply(
        self, shard: Any, offset: Any, first: int | None, index: int
    ) -> tuple[list[NDArray[Any]], Surprises]:
        """`first` is None if the partitions' sizes are unknown."""
        if not _rows(shard):
            return self.empty, {}
        batch = converted(batch_of(self.model.target, shard, first or 0, offset), self.readings)
        try:
            return on_a_batch(outputs_of, batch, self.model, self.output, self.with_std)
        except InputError as error:
            if first is not None or hasattr(shard, "locate"):
                raise
            raise InputError(f"In partition {index} of X: {error}") from None


def _readings(model: Model, X: Collection, offset: Any) -> Readings:
    """Numbers or dates that a frame holds as text are looked at now, as they settle each other."""
    if X.form.columns is None:
        return {}
    frame = as_frame(X.X._meta)
    assert frame is not None
    types = dict(zip(frame.columns, frame.data.schema.dtypes(), strict=True))
    offset = offset if offset is None or isinstance(offset, str) else 0.0
    outline = batch_of(model.target, frame.table(), 0, offset)
    columns = (types[column.name] for column in quantities(model, outline))
    if all(kind.is_numeric() or kind.is_temporal() or kind.is_boolean() for kind in columns):
        return {}
    with opened_for(model, X, keep_empty_rows=True) as opened:
        batches = batches_of(model, opened, offset)
        return readings(batches, unsettled(model, batches))


def _cut(offset: Any, sizes: tuple[int, ...]) -> Any:
    """As a Dask array with these rows in its blocks."""
    scanned = None if isinstance(offset, np.ndarray) else as_scanned(offset)
    if not isinstance(scanned, Collection):
        values = np.atleast_1d(scanned.values() if scanned else as_array(offset, "offset"))
        require_length(values, "offset", sum(sizes))
        return dask.array.from_array(values, (tuple(sizes), *values.shape[1:]), name=False)
    values = scanned.X
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    elif np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    require_length(values, "offset", sum(sizes))
    return values.rechunk((tuple(sizes), *values.shape[1:]))


def _rows(shard: Any) -> int:
    return int(getattr(shard, "frame", shard).shape[0])


def _output(made: tuple[list[NDArray[Any]], Surprises], place: int, _: None) -> NDArray[Any]:
    return made[0][place]


def _warn(*shards: Surprises) -> None:
    if found := merged(shards):
        # On a worker, Dask's own function passes the warning on to the client.
        sys.modules.get("distributed", warnings).warn(described(found), DataWarning)
