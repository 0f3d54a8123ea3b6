"""Refusing an array of images whose shape is not the one that an embedding was given."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from taut.checks import is_integer
from taut.errors import InputError
from taut.features.composed import ChainMap, Stack
from taut.features.composition import Chain


def require_image_layout(X: Any, features: Any) -> None:
    """Flattening would hide images whose axes are in another order. `features` may be learnt."""
    given = tuple(getattr(X, "shape", ()))[1:]
    if len(given) < 2:
        return
    for shape in _image_shapes(features):
        ends, expected = np.cumprod(given), np.cumprod((1, *shape))
        # Neighbouring axes may have been merged, and a wrong number of pixels has its own error.
        if ends[-1] == expected[-1] and not np.isin(ends, expected).all():
            raise InputError(
                f"X holds images of shape {given}, but image_shape is {shape}. Put the axes in "
                "that order, with any channels last, as np.moveaxis(X, 1, -1) does."
            )


def _image_shapes(features: Any) -> Iterator[tuple[int, ...]]:
    """Of the stages that read X itself."""
    if isinstance(features, Chain):
        yield from _image_shapes(features.steps[:1])
    elif isinstance(features, ChainMap):
        yield from _image_shapes(features.first)
    elif isinstance(features, list | tuple | Stack):
        for part in features.parts if isinstance(features, Stack) else features:
            yield from _image_shapes(part)
    elif isinstance(shape := getattr(features, "image_shape", None), list | tuple) and all(
        map(is_integer, shape)
    ):
        yield tuple(shape)
