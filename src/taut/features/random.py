"""Random features: `activation(M @ x + b)`, with Gaussian `M`."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from taut.arrays import EVERY, Array2D, Floats, Integers, Selection
from taut.checks import flag, is_integer, is_number, positive_integer, refuse
from taut.errors import InputError
from taut.features.base import (
    BLOCK_ENTRIES,
    MOST_BYTES,
    MOST_COLUMNS,
    Context,
    Embedding,
    Map,
    Namer,
    Source,
    listed,
    require_room,
)
from taut.features.numbers import (
    dense,
    is_sparse,
    moments,
    require_numbers,
    unit_scales,
)
from taut.shards.values import spaced_rows
from taut.text import count, listing, quote, suggestion

# A block of this many values is seldom the only one, and a few rows need not load Numba.
_WORTH_COMPILING = 100_000


def _sigmoid(z: Floats) -> None:
    # Through tanh, which cannot overflow.
    z *= 0.5
    np.tanh(z, out=z)
    z += 1
    z *= 0.5


def _cos(z: Floats) -> None:
    if z.size < _WORTH_COMPILING or not z.flags.c_contiguous:
        np.cos(z, out=z)
        return
    from taut.features import cosine_kernel

    cosine_kernel.overwrite(z.reshape(-1))


class _Activation(NamedTuple):
    """`b` is uniform on `biases`, and `M @ x` has root mean square `gain` at the default bandwidth.

    `cost` is rough nanoseconds for one value.
    """

    overwrite: Callable[[Floats], object]
    biases: tuple[float, float] = (-1.5, 1.5)
    gain: float = 1.0
    cost: float = 1.0


_ACTIVATIONS = {
    # A negative bias leaves a feature zero on most rows, and the signs in M already put bends on
    # both sides of the mean.
    "relu": _Activation(lambda z: np.maximum(z, 0, out=z), (0, 1.25)),
    "cos": _Activation(_cos, (0, 2 * math.pi), cost=2),
    "square": _Activation(lambda z: np.square(z, out=z)),
    "abs": _Activation(lambda z: np.abs(z, out=z)),
    "sqrt_abs": _Activation(lambda z: np.sqrt(np.abs(z, out=z), out=z), cost=2),
    "sigmoid": _Activation(_sigmoid, (-3, 3), gain=2.0, cost=4),
}
_USERS = _Activation(lambda z: None, cost=10)
_SPELLINGS = {
    "cosine": "cos",
    "fourier": "cos",
    "squared": "square",
    "absolute": "abs",
    "sqrt": "sqrt_abs",
    "sqrtabs": "sqrt_abs",
    "abs_sqrt": "sqrt_abs",
    "logistic": "sigmoid",
}
# A column whose mean is this many deviations from zero is centred before the product, so that it
# keeps its digits. Hardly any of it is zero, so sparse input loses nothing by that.
_FAR = 30
# `_focus` keeps this many principal axes, found from a dense sample of so many rows and columns.
_AXES = 128
_SAMPLE_ROWS = 1500
_MOST_SAMPLE_COLUMNS = 4096


@dataclass(frozen=True, eq=False)
class RandomMap(Map):
    """`activation(((x - origin) * scale) @ directions + bias)`

    `origin` is zero for most columns, whose means are folded into `bias`.
    """

    origin: Floats
    scale: Floats
    directions: Floats
    bias: Floats
    activation: str | Callable[[Floats], Any]

    def __post_init__(self) -> None:
        arrays = self.origin, self.scale, self.directions, self.bias
        if not all(isinstance(each, np.ndarray) and each.dtype == np.float64 for each in arrays):
            raise ValueError("random features need arrays of float64")
        inputs, width = self.origin.size, self.bias.size
        shapes = [(inputs,), (inputs,), (inputs, width), (width,)]
        if [each.shape for each in arrays] != shapes or not self.directions.size:
            raise ValueError("the arrays of the random features do not fit together")
        if not (callable(self.activation) or self.activation in tuple(_ACTIVATIONS)):
            raise ValueError(f"there is no activation {quote(self.activation)}")

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        return len(self.origin) == width and not texts

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def row_cost(self) -> float:
        return self.width * (0.03 * len(self.origin) + 1 + _traits(self.activation).cost)

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        stem = self.activation if isinstance(self.activation, str) else "random"
        return [f"{stem}{column}" for column in columns]

    def apply(self, piece: Source, columns: Selection = EVERY) -> Floats:
        chosen = listed(columns, self.width)
        out = np.empty((piece.shape[0], len(chosen)))
        inputs = len(self.origin)
        stored = piece.nnz // max(len(out), 1) + 1 if is_sparse(piece) else inputs
        each = max(BLOCK_ENTRIES // max(stored + np.count_nonzero(self.origin), len(chosen)), 1)
        # Choosing columns copies them from M, so only a bounded number are taken at once.
        is_whole = np.array_equal(chosen, np.arange(self.width))
        across = self.width if is_whole else max(4 * BLOCK_ENTRIES // inputs, 1)
        for left in range(0, len(chosen), across):
            some = chosen[left : left + across]
            M = self.directions if is_whole else self.directions.take(some, axis=1)
            for top in range(0, len(out), each):
                z = out[top : top + each, left : left + across]
                self._project(piece[top : top + each], M, z)
                z += self.bias[some]
                self._activate(z)
        return out

    def _project(self, rows: Array2D, M: Floats, out: Floats) -> None:
        if not is_sparse(rows):
            scaled = np.subtract(rows, self.origin, dtype=np.float64)
            scaled *= self.scale
            np.matmul(scaled, M, out=out)
            return
        near = rows.tocsr().astype(np.float64)
        near.data *= np.where(self.origin[near.indices], 0, self.scale[near.indices])
        out[:] = near @ M
        far = np.flatnonzero(self.origin)
        if far.size:
            out += ((dense(rows[:, far]) - self.origin[far]) * self.scale[far]) @ M[far]

    def _activate(self, z: Floats) -> None:
        if isinstance(self.activation, str):
            _ACTIVATIONS[self.activation].overwrite(z)
        else:
            z[:] = _checked_call(self.activation, z)


@dataclass(repr=False, eq=False)
class RandomFeatures(Embedding):
    """`n_features` columns `activation(M @ x + b)`, with Gaussian `M` and random `b`.

    `activation` is "relu", "cos", "square", "abs", "sqrt_abs", "sigmoid", or a function that works
    on each entry of an array. `bandwidth` multiplies the one found from the data; larger is
    smoother. With `standardize=False` all columns share one scale. `standardize` and
    `random_state` follow the model unless they are given.
    """

    n_features: int
    activation: str | Callable[[Floats], Any] = "relu"
    bandwidth: float | None = None
    standardize: bool | None = None
    random_state: Any = None

    def learn(self, source: Source, context: Context) -> RandomMap:
        width = positive_integer("n_features", self.n_features)
        activation = _named(self.activation)
        bandwidth = 1.0 if self.bandwidth is None else self.bandwidth
        if not (is_number(bandwidth) and bandwidth > 0):
            refuse("bandwidth", "a number above 0, or None", bandwidth)
        standardize = context.standardize
        if self.standardize is not None:
            standardize = flag("standardize", self.standardize, "True, False or None")
        random = generator(self.random_state, context)
        require_numbers(source, "RandomFeatures")
        inputs = source.shape[1]
        most = min(int(MOST_BYTES // (8 * inputs)), MOST_COLUMNS)
        require_room(
            f"The matrix of {count(width, 'random feature')} of {count(inputs, 'column')}",
            8 * inputs * width,
            f"At most {count(most, 'feature')} would fit." if most else "Give it fewer columns.",
        )
        if width > MOST_COLUMNS:
            refuse("n_features", f"at most {MOST_COLUMNS:,}", width)

        mean, spread = moments(source, context.weights)
        scale = unit_scales(spread, context) if standardize else np.ones(inputs)
        sample = None
        if activation == "relu" and _AXES < inputs <= _MOST_SAMPLE_COLUMNS:
            sample = dense(source[spaced_rows(context.weights, _SAMPLE_ROWS)]) - mean
            if standardize:
                scale *= np.where(context.own_scale, 1.0, _steadiness(sample * scale))
        traits = _traits(activation)
        scale *= traits.gain / (float(bandwidth) * (float(np.linalg.norm(scale * spread)) or 1.0))
        directions = random.standard_normal((inputs, width))
        bias = random.uniform(*traits.biases, width)
        if sample is not None:
            _focus(directions, sample * (scale * (spread > 0)), random)
        origin = np.where(np.abs(mean) > _FAR * spread, mean, 0.0)
        bias -= ((mean - origin) * scale) @ directions
        return RandomMap(origin, scale, directions, bias, activation)


def generator(random_state: Any, context: Context) -> np.random.Generator:
    """The same draws at every call, so that all folds share them."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        random_state = int.from_bytes(deepcopy(random_state).bytes(16))
    elif not (random_state is None or (is_integer(random_state) and random_state >= 0)):
        needed = "a whole number that is 0 or more, a NumPy generator or None"
        refuse("random_state", needed, random_state)
    seed = context.seed if random_state is None else int(random_state)
    # A stream of its own: data simulated from the same seed would otherwise equal the draws.
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0x7A07,)))


def _steadiness(sample: Floats) -> Floats:
    """1 for most centred columns, and down to a quarter for those with a kurtosis above 5.

    Standardising inflates a column that seldom moves, such as a corner pixel, until it drowns the
    others in the rows where it does.
    """
    squares = np.square(sample)
    fourth = np.maximum(np.mean(squares**2, axis=0), np.finfo(float).tiny)
    return np.asarray(np.clip(squares.mean(axis=0) * np.sqrt(5) / np.sqrt(fourth), 0.25, 1))


def _focus(directions: Floats, sample: Floats, random: np.random.Generator) -> None:
    """Shorten `directions` outside the sample's leading axes, if little of its variance is there.

    Hundreds of faint axes, such as the noise of pixels, blur every feature, and it takes many more
    features to average that out. The directions stay Gaussian, and turn with the data.
    """
    inputs = len(directions)
    axes = random.standard_normal((inputs, _AXES))
    for _ in range(2):
        axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
    scores = sample @ axes
    variances, turn = np.linalg.eigh(scores.T @ scores)
    if variances[-1] <= 0:
        return
    # Axes beyond the sample's rank are set by rounding.
    axes = axes @ turn[:, variances > 1e-10 * variances[-1]]
    share = variances.sum() / np.vdot(sample, sample)
    faintness = ((1 - share) / (inputs - _AXES)) / (share / _AXES)
    # Chance alone makes the rest up to five times fainter. No axis is ever dropped.
    kept = min(max((5 * faintness) ** 2, 0.03), 1.0)
    if kept == 1:
        return
    inside = 1 / math.sqrt(share + kept * (1 - share))
    outside = inside * math.sqrt(kept)
    each = BLOCK_ENTRIES // inputs
    for left in range(0, directions.shape[1], each):
        some = directions[:, left : left + each]
        some[:] = outside * some + axes @ ((inside - outside) * (axes.T @ some))


def _traits(activation: object) -> _Activation:
    return _ACTIVATIONS[activation] if isinstance(activation, str) else _USERS


def _named(activation: object) -> str | Callable[[Floats], Any]:
    if callable(activation):
        return activation
    name = activation.lower().replace("-", "_") if isinstance(activation, str) else ""
    name = _SPELLINGS.get(name, name)
    if name not in _ACTIVATIONS:
        needed = f"one of {listing(list(_ACTIVATIONS))}, or a function of an array"
        refuse("activation", needed, activation, suggestion(activation, _ACTIVATIONS))
    return name


def _checked_call(function: Callable[[Floats], Any], z: Floats) -> Floats:
    subject = f"The activation {quote(getattr(function, '__name__', function))}"
    try:
        # On a copy, as the function may write to its argument.
        with np.errstate(all="ignore"):
            result = function(z.copy())
        values = np.asarray(result)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{subject} must work on each entry of a NumPy array, as np.tanh does; "
            f"it raised {quote(error)}."
        ) from error
    if values.dtype.kind not in "biuf":
        got = f"an array of {values.dtype}" if values.ndim else quote(result)
        raise InputError(f"{subject} must return an array of real numbers; it returned {got}.")
    if values.shape != z.shape:
        raise InputError(
            f"{subject} must keep the shape of its argument; it turned {z.shape} into "
            f"{values.shape}."
        )
    if not np.isfinite(values).all():
        # A NaN that came from X is not the function's fault, and the caller reports it.
        faulty = ~np.isfinite(values) & np.isfinite(z)
        if faulty.any():
            raise InputError(
                f"{subject} must return finite numbers; it gave {values[faulty][0]} for "
                f"{z[faulty][0]:.4g}."
            )
    return np.where(np.isfinite(z), values, np.nan)
