"""Predictions for rows that are read a shard at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.applying.batches import Batch, batches_of, lean, numbers_of, opened_for, results
from taut.applying.settling import settled
from taut.model import Model, Output
from taut.predictive import deviations, posterior_of
from taut.shards.opened import Scanned


def predicted(
    model: Model, scanned: Scanned, offset: Any, output: Output, with_std: bool
) -> list[NDArray[Any]]:
    """The output and then, `with_std`, the deviations."""
    model = lean(model, with_std)
    shapes = no_rows(model, output, with_std)
    with opened_for(model, scanned, keep_empty_rows=True) as opened:
        batches = settled(model, opened, batches_of(model, opened, offset))
        wholes = [np.empty((opened.edges[-1], *like.shape[1:]), like.dtype) for like in shapes]
        start = 0
        for pieces in results(outputs_of, batches, model, output, with_std):
            for whole, piece in zip(wholes, pieces, strict=True):
                whole[start : start + len(piece)] = piece
            start += len(pieces[0])
    return wholes


def outputs_of(batch: Batch, model: Model, output: Output, with_std: bool) -> list[NDArray[Any]]:
    made = [output(model, model.eta(batch.X, numbers_of(batch.offset)))]
    return [*made, deviations(model, batch.X)] if with_std else made


def no_rows(model: Model, output: Output, with_std: bool) -> list[NDArray[Any]]:
    """The outputs' types and shapes. Deviations that the model lacks are refused at once."""
    like = output(model, np.zeros((1, len(model.fit.coef))))[:0]
    if with_std:
        posterior_of(model)
    return [like] * (1 + with_std)
