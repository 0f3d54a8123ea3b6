"""A progress bar on standard error that appears only when the work turns out to be long."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 0.5
REDRAW_SECONDS = 0.1
BAR_WIDTH = 16


class _Bar:
    """Redrawn after a carriage return, which terminals and notebooks both understand."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.next_draw = self.started + QUIET_SECONDS
        self.drawn = 0
        self.facts: dict[str, Any] = {}

    def draw(self) -> None:
        now, facts = time.monotonic(), self.facts
        if now < self.next_draw:
            return
        if not (self.drawn or _is_watched()):
            self.next_draw = float("inf")
            return
        self.next_draw = now + REDRAW_SECONDS
        line = "Reading" if "read" in facts and len(facts) == 1 else "Fitting"
        if (share := facts.get("read" if line == "Reading" else "share")) is not None:
            line += f" [{'#' * round(BAR_WIDTH * share):-<{BAR_WIDTH}}] {share:4.0%}"
        line += f" {now - self.started:.0f} s"
        if "passes" in facts:
            line += ", pass {}, row {:,} of {:,}".format(facts["passes"], *facts["rows"])
        if "gap" in facts:
            line += f", gap {facts['gap']:.0e}"
        self.drawn = max(len(line), self.drawn)
        print(f"\r{line:<{self.drawn}}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        self.next_draw = float("inf")
        if self.drawn:
            print("\r" + " " * self.drawn, end="\r", file=sys.stderr, flush=True)


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


def note(**facts: Any) -> None:
    """The share that is `read` or solved, `passes` with `rows` done and in all, or the `gap`."""
    if bar := _bar.get():
        bar.facts |= facts
        bar.draw()


def advance(done: int, total: int) -> None:
    note(share=min(1.0, done / max(total, 1)))


@contextmanager
def progress_bar(verbose: bool) -> Iterator[None]:
    """Shows what is noted meanwhile, unless nobody would see it."""
    # The fits of a threaded search would draw over one another.
    if not verbose or _bar.get() or threading.current_thread() is not threading.main_thread():
        yield
        return
    bar = _Bar()
    token = _bar.set(bar)
    try:
        yield
    finally:
        _bar.reset(token)
        bar.erase()


def _is_watched() -> bool:
    if sys.stderr is None:
        return False
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
