"""Matplotlib figures in one style, made without pyplot or any change to global settings."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

from taut.arrays import Floats
from taut.report import require_plotting
from taut.text import number, printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

INK, MUTED, FAINT = "#1f2933", "#616e7c", "#e4e7eb"
BLUE, ORANGE = "#2166ac", "#d6602d"
PALETTE = (BLUE, ORANGE, "#1b9e77", "#8856a7", "#d9a400", "#56b4e9", "#cc6699", "#7f5539")
WIDTH, HEIGHT, FONT_SIZE = 5.4, 3.5, 9
_FAMILY = "DejaVu Sans"
_LONG_RUN = 200


def new_figure(x_label: str, y_label: str, height: float = HEIGHT) -> tuple[Figure, Axes]:
    figure, (axes,) = new_stack(x_label, [y_label], height)
    return figure, axes


def new_stack(
    x_label: str, y_labels: Sequence[str], height: float = HEIGHT
) -> tuple[Figure, list[Axes]]:
    """A panel for each of `y_labels`, one above another, on one x axis."""
    require_plotting()
    from matplotlib.figure import Figure

    figure = Figure((WIDTH, height), layout="constrained", facecolor="white")
    grid = figure.subplots(len(y_labels), sharex=True, squeeze=False, gridspec_kw={"hspace": 0.12})
    panels = list(grid[:, 0])
    for axes, y_label in zip(panels, y_labels, strict=True):
        _style(axes, x_label if axes is panels[-1] else "", y_label)
    figure.align_ylabels()
    return figure, panels


def _style(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(facecolor="white", axisbelow=True)
    axes.spines[:].set_visible(False)
    axes.grid(color=FAINT, linewidth=0.7)
    axes.tick_params(which="both", length=0, labelsize=FONT_SIZE, labelcolor=MUTED)
    for axis, label in ((axes.xaxis, x_label), (axes.yaxis, y_label)):
        axis.set_major_formatter(_tick)
        write(axis.set_label_text(""), label)
    axes.locator_params(nbins=6)


def count_axis(axes: Axes, last: int) -> None:
    """From 1 to `last`. A long run is logarithmic, as most of its change comes early."""
    from matplotlib.ticker import MaxNLocator, NullFormatter

    if last > _LONG_RUN:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(_tick)
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        margin = max(0.5, 0.02 * last)
        axes.set_xlim(1 - margin, last + margin)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5]))


def alpha_axis(axes: Axes, alphas: Floats, chosen: float) -> None:
    """Logarithmic, from the strongest penalty to the weakest, with a line at the chosen one."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axes.set_xscale("log")
    is_narrow = alphas.max() < 100 * alphas.min()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,), numticks=8))
    axes.xaxis.set_major_formatter(_tick)
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.invert_xaxis()
    axes.axvline(chosen, color=INK, linewidth=0.9, linestyle=(0, (4, 3)))


def size_axis(axes: Axes, chosen: float) -> None:
    """Whole numbers, with a line at the chosen one."""
    from matplotlib.ticker import MaxNLocator

    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    axes.axvline(chosen, color=INK, linewidth=0.9, linestyle=(0, (4, 3)))


def legend(axes: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Below the axes. The labels go in afterwards: Matplotlib hides any that start with `_`."""
    box = axes.figure.legend(
        handles,
        ["label"] * len(labels),
        loc="outside lower center",
        ncols=2,
        frameon=False,
        fontsize=FONT_SIZE,
        handlelength=1.4,
        labelspacing=0.3,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        write(text, label)
    # Long names are set smaller, so that the figure's edges do not cut them off.
    room = 0.9 * axes.figure.bbox.width / box.get_window_extent().width
    for text in box.get_texts():
        text.set_fontsize(FONT_SIZE * min(room, 1))


def write(text: Text, content: str) -> None:
    """Set text that is never read as TeX, in whichever installed fonts have its characters."""
    families = [_FAMILY, *filter(None, map(_family_with, content))]
    style: dict[str, Any] = {"fontsize": FONT_SIZE, "color": INK, "usetex": False}
    text.set(parse_math=False, fontfamily=list(dict.fromkeys(families)), **style)
    text.set_text("".join(map(_drawable, content)))


def short(name: str, width: int = 30) -> str:
    """A name that fits in a picture. Its end is kept, since that is where levels differ."""
    require_plotting()
    name = "".join(map(_drawable, printable(name)))
    if any(east_asian_width(character) == "W" for character in name):
        width = width * 3 // 5
    half = (width - 1) // 2
    return name if len(name) <= width else f"{name[:half]}…{name[-half:]}"


def _tick(value: float, _position: float) -> str:
    return number(value, 6)


def _drawable(character: str) -> str:
    return character if _family_with(character) else character.encode("unicode_escape").decode()


@cache
def _family_with(character: str) -> str | None:
    if character.isascii():
        return _FAMILY
    from matplotlib.font_manager import fontManager

    # The Last Resort font has every character, as a box.
    families = {
        font.name
        for font in fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Resort" not in font.name
    }
    found = (name for name in (_FAMILY, *sorted(families)) if ord(character) in _characters(name))
    return next(found, None)


@cache
def _characters(family: str) -> frozenset[int]:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    try:
        font = get_font(findfont(FontProperties(family=[family]), fallback_to_default=False))
    except OSError, RuntimeError, ValueError:
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
