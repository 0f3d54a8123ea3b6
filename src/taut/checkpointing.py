"""`checkpoint=`: a fit's rows and settings, by which it knows its own file."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from taut.shards.checkpoint import Checkpoint, digest
from taut.shards.values import mapped
from taut.training import Training


@contextmanager
def checkpointed(
    file: str | PathLike[str], data: Training, settings: Any, seed: int
) -> Iterator[None]:
    """The file keeps `seed` for `seed_for`, and is removed once the fit has ended well."""
    source = data.embedded.source if data.embedded else data.X
    rows = mapped(_digest_of, source, data.outputs.values, data.weights, data.offset)
    contents = digest([list(rows.each()), data.groups])
    runner = rows.runner
    runner.checkpoint = Checkpoint(Path(file), runner, contents, digest(settings), seed)
    try:
        yield
    except BaseException:
        runner.checkpoint.close(is_finished=False)
        raise
    runner.checkpoint.close(is_finished=True)


def _digest_of(piece: Any, *others: Any) -> bytes:
    return digest((_contents(piece), others))


def _contents(piece: Any) -> Any:
    """Without the flags that a sparse array caches as it is used."""
    if hasattr(piece, "texts"):
        return _contents(piece.numbers), piece.texts
    if hasattr(piece, "tocsr"):
        return piece.shape, piece.data, piece.indices, piece.indptr
    return piece
