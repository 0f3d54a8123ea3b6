"""Image features: how near each small patch is to reference patches, pooled over regions.

The method is that of Coates, Lee and Ng (2011): normalise each patch's contrast, whiten it, find
references by k-means, and encode with the triangle activation.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.arrays import EVERY, Floats, Integers, Selection
from taut.checks import is_integer, is_number, positive_integer, refuse
from taut.errors import InputError
from taut.features.base import (
    BLOCK_ENTRIES,
    MOST_BYTES,
    Context,
    Embedding,
    Map,
    Namer,
    Source,
    listed,
    require_room,
)
from taut.features.numbers import dense, refuse_overflow, require_numbers
from taut.features.random import generator
from taut.shards.values import spaced_rows
from taut.text import count

# Added to a patch's variance, as a share of all pixels' variance, so that flat patches stay flat.
CONTRAST_FLOOR = 0.03
# Added to each variance before whitening, so that directions of mere noise are not blown up.
_WHITENING_FLOOR = 0.2
_REGIONS = 4
_SAMPLE_IMAGES = 2000
_SAMPLE_PATCHES = 10_000
_PATCHES_PER_REFERENCE = 30
_ROUNDS = 10
# The float32 entries that are in use between cutting and pooling; these stay in cache.
_TILE_ENTRIES = 1 << 17


@dataclass(frozen=True, eq=False)
class PatchMap(Map):
    """Columns go by region, row by row, and within a region by reference.

    Pixels are first taken to `(pixel - level) / spread`. A normalised patch is whitened as
    `patch @ whitening - center`, and `references` are in that space.
    """

    image_shape: tuple[int, ...]
    size: int
    stride: int
    regions: tuple[int, ...]
    level: float
    spread: float
    whitening: Floats
    center: Floats
    references: Floats

    def __post_init__(self) -> None:
        # The compiled loops trust these sizes.
        if not (_are_counts(self.image_shape, 3) and _are_counts(self.regions, 2)):
            raise ValueError("patches need an image of three sizes and a grid of two")
        if not _are_counts((self.size, self.stride), 2):
            raise ValueError("a patch's size and stride must be whole numbers, 1 or more")
        if self.regions[0] > self._places[0] or self.regions[1] > self._places[1]:
            raise ValueError("some regions hold no patch")
        if not (is_number(self.level) and is_number(self.spread) and self.spread > 0):
            raise ValueError("the pixels' level and spread must be numbers, the spread above 0")
        arrays = self.whitening, self.center, self.references
        if not all(isinstance(each, np.ndarray) and each.dtype == np.float64 for each in arrays):
            raise ValueError("patches need arrays of float64")
        length = self.size**2 * self.image_shape[2]
        shapes = self.whitening.shape, self.center.shape, self.references.shape[1:]
        if shapes != ((length, length), (length,), (length,)) or not self.references.size:
            raise ValueError("the arrays of the patches do not fit together")

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        return math.prod(self.image_shape) == width and not texts

    @property
    def _places(self) -> tuple[int, int]:
        return _places(self.image_shape, self.size, self.stride)

    @property
    def width(self) -> int:
        return math.prod(self.regions) * len(self.references)

    @property
    def row_cost(self) -> float:
        references, length = self.references.shape
        return float(math.prod(self._places) * (length + references) * (0.5 + 0.015 * length))

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        places = zip(*np.unravel_index(columns, (*self.regions, len(self.references))), strict=True)
        return [f"patch{reference}_row{row}_col{column}" for row, column, reference in places]

    def apply(self, piece: Source, columns: Selection = EVERY) -> Floats:
        _require_pixels(self.image_shape, piece.shape[1])
        out = np.empty((piece.shape[0], len(listed(columns, self.width))))
        each = max(BLOCK_ENTRIES // 4 // max(piece.shape[1], self.width), 1)
        for top in range(0, len(out), each):
            with np.errstate(over="ignore"):
                pixels = (dense(piece[top : top + each]) - self.level) / self.spread
                images = np.ascontiguousarray(pixels, np.float32)
            out[top : top + each] = self._pooled(images)[:, columns]
            # A stride can step over a NaN, and the caller looks for it in the result.
            out[top : top + each][~np.isfinite(images).all(axis=1)] = np.nan
        return out

    def _pooled(self, images: Any) -> Floats:
        from taut.features.patch_kernels import cut, pool

        corners, offsets = _layout(self.image_shape, self.size, self.stride)
        down, across = map(_bands, self._places, self.regions, strict=True)
        regions = np.add.outer(down * self.regions[1], across).ravel().astype(np.uintp)
        references, length = self.references.shape
        whitening, center = self.whitening.astype(np.float32), self.center.astype(np.float32)
        against = np.ascontiguousarray(-2 * self.references.T, np.float32)
        squares = (self.references * (self.references + 2 * self.center)).sum(1).astype(np.float32)

        at_once = max(_TILE_ENTRIES // (2 * length + references), 64)
        each = max(at_once // len(corners), 1)
        sums = np.zeros((len(images), math.prod(self.regions), references), np.float32)
        for first in range(0, len(corners), at_once):
            some = slice(first, first + at_once)
            patches = np.empty((each, len(corners[some]), length), np.float32)
            for top in range(0, len(images), each):
                tile = images[top : top + each]
                cut(tile, corners[some], offsets, CONTRAST_FLOOR, patches)
                # One product for each image, so that its rounding is the same in any block.
                white = patches[: len(tile)] @ whitening
                pool(white, white @ against, center, squares, regions[some], sums[top : top + each])
        means = sums / np.bincount(regions.astype(np.intp))[:, None]
        return np.asarray(np.sqrt(means, out=means).reshape(len(images), -1))


@dataclass(repr=False, eq=False)
class Patches(Embedding):
    """How near an image's small patches are to reference patches, pooled over regions.

    `image_shape` is (height, width) or (height, width, channels), and a patch is `size` pixels
    square. `references` is a number to learn, or an array of patches in the images' units.
    `regions` is the pooling grid, 4 by 4 where that fits. `stride` is the step between patches, by
    default a third of `size`. `random_state` follows the model unless it is given.
    """

    image_shape: tuple[int, ...]
    size: int = 6
    references: Any = 100
    regions: int | tuple[int, int] | None = None
    stride: int | None = None
    random_state: Any = None

    def learn(self, source: Source, context: Context) -> PatchMap:
        shape = _checked_shape(self.image_shape)
        require_numbers(source, "Patches")
        _require_pixels(shape, source.shape[1])
        size = _checked_size(self.size, shape)
        stride = max(size // 3, 1)
        if self.stride is not None:
            stride = positive_integer("stride", self.stride, "a whole number, 1 or more, or None")
        regions = _checked_regions(self.regions, _places(shape, size, stride))
        given = _given_references(self.references, size, shape[2])
        wanted = int(self.references) if given is None else len(given)
        random = generator(self.random_state, context)
        length = size * size * shape[2]
        _require_room(length, wanted)

        amount = max(_SAMPLE_PATCHES, _PATCHES_PER_REFERENCE * wanted if given is None else 0)
        sample = _sample(source, context.weights, shape, size, amount, random)
        level = float(sample.mean())
        spread = float(sample.std()) if np.ptp(sample) else abs(level) or 1.0
        sample = _normalised(sample, spread)
        mean = sample.mean(axis=0)
        sample -= mean
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        whitening = (axes / np.sqrt(variances + _WHITENING_FLOOR)) @ axes.T
        if given is None:
            references = _k_means(sample @ whitening, wanted, random)
        else:
            references = (_normalised(given, spread) - mean) @ whitening
        center = mean @ whitening
        return PatchMap(shape, size, stride, regions, level, spread, whitening, center, references)


def _places(shape: tuple[int, ...], size: int, stride: int) -> tuple[int, int]:
    """How many patches fit down an image, and across it."""
    return (shape[0] - size) // stride + 1, (shape[1] - size) // stride + 1


def _layout(shape: tuple[int, ...], size: int, stride: int) -> tuple[Any, Any]:
    """Where each patch starts in a flat image, and where its values lie from there.

    They are unsigned, which spares the compiled loop a test for negative indices.
    """
    line, channels = shape[1] * shape[2], shape[2]
    down, across = (np.arange(0, side - size + 1, stride) for side in shape[:2])
    corners = np.add.outer(down * line, across * channels)
    offsets = np.add.outer(np.arange(size) * line, np.arange(size * channels))
    return corners.ravel().astype(np.uintp), offsets.ravel().astype(np.uintp)


def _bands(places: int, regions: int) -> Integers:
    """The region that holds the middle of each place along one side."""
    return (2 * np.arange(places) + 1) * regions // (2 * places)


def _sample(
    source: Source,
    weights: Floats,
    shape: tuple[int, ...],
    size: int,
    amount: int,
    random: np.random.Generator,
) -> Floats:
    """Patches from random places, in images that are picked by weight."""
    corners, offsets = _layout(shape, size, 1)
    rows, owners = np.unique(spaced_rows(weights, _SAMPLE_IMAGES), return_inverse=True)
    owners = np.repeat(owners, math.ceil(amount / _SAMPLE_IMAGES))
    starts = random.choice(corners, len(owners))
    sample = np.empty((len(owners), len(offsets)))
    each = max(BLOCK_ENTRIES // source.shape[1], 1)
    for top in range(0, len(rows), each):
        images = dense(source[rows[top : top + each]])
        if not np.abs(images).max() < 1e150:
            refuse_overflow(source)
        some = slice(*np.searchsorted(owners, [top, top + each]))
        sample[some] = images[owners[some, None] - top, starts[some, None] + offsets]
    return sample


def _normalised(patches: Floats, spread: float) -> Floats:
    apart = (patches - patches.mean(axis=1, keepdims=True)) / spread
    return np.asarray(apart / np.sqrt(np.mean(apart**2, axis=1, keepdims=True) + CONTRAST_FLOOR))


def _k_means(points: Floats, wanted: int, random: np.random.Generator) -> Floats:
    # Sampled patches repeat, so as starts they would tie, and rounding would pick the winner.
    centers = 0.1 * random.standard_normal((wanted, points.shape[1]))
    each = max(_TILE_ENTRIES // wanted, 16)
    blocks = np.split(points, range(each, len(points), each))
    by_value = np.ascontiguousarray(points.T)
    for _ in range(_ROUNDS):
        halves = (centers**2).sum(axis=1) / 2
        nearest = np.concatenate([(block @ centers.T - halves).argmax(axis=1) for block in blocks])
        members = np.bincount(nearest, minlength=wanted)[:, None]
        sums = np.column_stack([np.bincount(nearest, values, wanted) for values in by_value])
        # The old centre counts as a member: none is left empty, and no two come to coincide.
        centers = (sums + centers) / (members + 1)
    return centers


def _are_counts(values: Any, length: int) -> bool:
    is_sequence = isinstance(values, tuple | list) or getattr(values, "ndim", 0) == 1
    return is_sequence and len(values) == length and all(is_integer(v) and v >= 1 for v in values)


def _checked_shape(shape: Any) -> tuple[int, ...]:
    if not (_are_counts(shape, 2) or _are_counts(shape, 3)):
        refuse("image_shape", "(height, width) or (height, width, channels)", shape)
    return (*map(int, shape), 1)[:3]


def _require_pixels(shape: tuple[int, ...], columns: int) -> None:
    if math.prod(shape) != columns:
        shown = shape[:2] if shape[2] == 1 else shape
        channels, rest = divmod(columns, shape[0] * shape[1])
        advice = f" Did you mean {(*shape[:2], channels)}?" if not rest and channels <= 4 else ""
        raise InputError(
            f"image_shape={shown} needs {count(math.prod(shape), 'column')}, but X has "
            f"{columns:,}.{advice}"
        )


def _checked_size(size: Any, shape: tuple[int, ...]) -> int:
    # One grey pixel has no contrast, so all such patches would be alike.
    least = 2 if shape[2] == 1 else 1
    if not (is_integer(size) and size >= least):
        refuse("size", f"a whole number, {least} or more", size)
    if size > min(shape[:2]):
        advice = "Channels go last in image_shape." if shape[0] <= 4 < shape[2] else "Lower size."
        raise InputError(
            f"A patch of size={size} is larger than the image, which is {shape[0]} by {shape[1]} "
            f"pixels. {advice}"
        )
    return int(size)


def _checked_regions(regions: Any, places: tuple[int, int]) -> tuple[int, int]:
    if regions is None:
        return min(_REGIONS, places[0]), min(_REGIONS, places[1])
    grid = (regions, regions) if is_integer(regions) else regions
    if not _are_counts(grid, 2):
        refuse("regions", "a whole number, 1 or more, a pair of them, or None", regions)
    if grid[0] > places[0] or grid[1] > places[1]:
        refuse("regions", f"at most {places}, the patches that fit down and across", regions)
    return int(grid[0]), int(grid[1])


def _given_references(references: Any, size: int, channels: int) -> Floats | None:
    """The user's patches, one a row; None for a number of them to learn."""
    # Nearness is measured against the mean distance, so one reference would give only zeros.
    needed = "a whole number, 2 or more, or an array of 2 or more patches"
    if is_integer(references) and references >= 2:
        return None
    try:
        given = np.asarray(references)
    except ValueError:
        refuse("references", needed, references, " The patches differ in shape.")
    if given.dtype.kind not in "biuf" or given.ndim == 0 or len(given) < 2:
        refuse("references", needed, references)
    natural = (size, size) if channels == 1 else (size, size, channels)
    if given.shape[1:] not in (natural, (size, size, channels), (math.prod(natural),)):
        raise InputError(
            f"With size={size}, references must have the shape {(len(given), *natural)}, or hold "
            f"one flat patch a row; got the shape {given.shape}."
        )
    if not np.isfinite(given).all():
        raise InputError("references must be finite, but they hold NaN or infinity.")
    return given.reshape(len(given), -1).astype(np.float64)


def _require_room(length: int, wanted: int) -> None:
    longest = min(MOST_BYTES / (8 * _SAMPLE_PATCHES), math.sqrt(MOST_BYTES / 8))
    require_room(
        f"Whitening patches of {count(length, 'value')}",
        8 * length * max(length, _SAMPLE_PATCHES),
        f"Lower size: at most {int(longest):,} values would fit.",
    )
    each = 8 * length * _PATCHES_PER_REFERENCE
    require_room(
        f"Learning {count(wanted, 'reference')}",
        each * wanted,
        f"At most {int(MOST_BYTES // each):,} would fit.",
    )
