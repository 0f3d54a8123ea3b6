"""Draw docs/ratios.png from every table in docs/speed.md that has the columns Job and Ratio."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from folders import HERE

DOCS = HERE.parent / "docs"
RATIO = re.compile(r"(over )?(\d[\d,]*\.?\d*)x")
COLOURS = {"slower": "#d55e00", "1x to 2x": "#7fb8dc", "2x or more": "#0b5d9b"}
BLANK = {"color": "white", "pad": 0}  # hides the line at 2x behind a figure
LONGEST_LABEL = 52
INCHES_A_BAR = 0.19


@dataclass(frozen=True)
class Bar:
    section: str
    job: str
    ratio: float
    is_lower_bound: bool = False

    @property
    def colour(self) -> str:
        return list(COLOURS.values())[(self.ratio >= 1) + (self.ratio >= 2)]

    @property
    def figure(self) -> str:
        digits = 2 if self.ratio < 10 else 0
        return f"{'over ' if self.is_lower_bound else ''}{self.ratio:.{digits}f}x"


def read_bars(markdown: str) -> Iterator[Bar]:
    """Rows with an empty ratio have no peer. Any other that cannot be read is an error."""
    section, headings = "", []
    for line in markdown.splitlines():
        cells = [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        if not line.startswith("|"):
            section = line.lstrip("# ") if line.startswith("#") else section
            headings = []
        elif not headings:
            headings = cells
        elif {"Job", "Ratio"} <= set(headings) and line.strip("|-: "):
            row = dict(zip(headings, cells, strict=True))
            if match := RATIO.match(row["Ratio"].strip("*")):
                ratio = float(match[2].replace(",", ""))
                yield Bar(section, row["Job"].replace("`", ""), ratio, bool(match[1]))
            elif row["Ratio"]:
                raise ValueError(f"expected a ratio such as 2.5x in: {line}")


def draw(bars: list[Bar]) -> Figure:
    """Each section from its best ratio to its worst, flowing down two columns."""
    entries: list[Bar | str] = []
    for section, members in groupby(bars, lambda bar: bar.section):
        entries += [section, *sorted(members, key=lambda bar: -bar.ratio)]
    half = len(entries) // 2 + 1
    half += isinstance(entries[half - 1], str)  # a heading stays with its first bar
    if half < len(entries) and isinstance(first := entries[half], Bar):
        entries.insert(half, f"{first.section}, continued")
    ratios = [bar.ratio for bar in bars]
    limits = min(*ratios, 1) / 4, max(*ratios, 2) * 4

    figure = Figure(figsize=(12, 1.2 + INCHES_A_BAR * half), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), (entries[:half], entries[half:]), strict=True):
        axes.set(xscale="log", xlim=limits, ylim=(half - 0.4, -0.6))
        _draw_column(axes, column)
    slower = sum(ratio < 1 for ratio in ratios)
    figure.suptitle(f"The fastest peer's time over taut's: slower on {slower} of {len(bars)} jobs")
    keys = [Patch(color=colour, label=label) for label, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _draw_column(axes: Axes, entries: list[Bar | str]) -> None:
    """Bars start at 1x, so that half the speed is as long as twice the speed."""
    for position, bar in enumerate(entries):
        if isinstance(bar, Bar):
            drawn = axes.barh(position, bar.ratio - 1, left=1, height=0.72, color=bar.colour)
            axes.bar_label(drawn, [bar.figure], padding=3, fontsize=8, bbox=BLANK)
    axes.set_yticks(range(len(entries)), [_label(entry) for entry in entries], fontsize=9)
    for label, entry in zip(axes.get_yticklabels(), entries, strict=True):
        label.set_fontweight("bold" if isinstance(entry, str) else "normal")
    least, most = axes.get_xlim()
    ticks = [tick for tick in (0.01, 0.1, 1, 2, 10, 100, 1000) if least <= tick <= most]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks], fontsize=9)
    axes.minorticks_off()
    axes.tick_params(left=False)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="0.6", linewidth=0.8, linestyle="--", zorder=0)
    axes.spines[["left", "right", "top"]].set_visible(False)


def _label(entry: Bar | str) -> str:
    text = entry if isinstance(entry, str) else entry.job
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"


if __name__ == "__main__":
    speed = (DOCS / "speed.md").read_text(encoding="utf-8")
    draw(list(read_bars(speed))).savefig(DOCS / "ratios.png", dpi=130)
