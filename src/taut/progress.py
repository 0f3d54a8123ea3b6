"""A progress bar on standard error that appears only when the work turns out to be long."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 0.5
REDRAW_SECONDS = 0.1
BAR_WIDTH = 30


class _Bar:
    """Redrawn after a carriage return, which terminals and notebooks both understand."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.next_draw = self.started + QUIET_SECONDS
        self.drawn = 0

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now < self.next_draw:
            return
        self.next_draw = now + REDRAW_SECONDS
        share = min(1.0, done / max(total, 1))
        filled = "#" * round(BAR_WIDTH * share)
        line = f"Fitting [{filled:-<{BAR_WIDTH}}] {share:4.0%} {now - self.started:.0f} s"
        self.drawn = len(line)
        print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self.drawn:
            print("\r" + " " * self.drawn, end="\r", file=sys.stderr, flush=True)


@contextmanager
def progress_bar(verbose: bool) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for `(done, total)`, or None where nobody would see it."""
    if not (verbose and _is_watched()):
        yield None
        return
    bar = _Bar()
    try:
        yield bar.update
    finally:
        bar.erase()


def _is_watched() -> bool:
    # The fits of a threaded search would draw over one another.
    if sys.stderr is None or threading.current_thread() is not threading.main_thread():
        return False
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
