"""This process's anonymous memory in bytes, from Linux's own counters; NaN elsewhere."""

import math
from contextlib import suppress
from pathlib import Path


def current() -> float:
    return _counter("RssAnon")


def reset_peak() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak() -> float:
    """Linux keeps only the peak of all resident pages, but a warm run maps no new files.

    Unlike sampling, this misses no brief peak and takes no time from the run.
    """
    return _counter("VmHWM") - _counter("RssFile") - _counter("RssShmem")


def _counter(name: str) -> float:
    with suppress(OSError):
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith(f"{name}:"):
                return 1024 * float(line.split()[1])
    return math.nan
