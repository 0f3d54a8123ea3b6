"""Time a whole command, or let a script time its own work."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from process import ContenderError

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    """`answer` is what a script found, and `notices` what a command said on standard error."""

    seconds: float
    answer: float | None = None
    notices: tuple[str, ...] = ()
    was_cut: bool = False
    is_cached: bool = False
    setting: str = ""  # which of a peer's settings this is, if it has several


def whole_process(command: Command, environment: dict[str, str] | None = None) -> Timing:
    # An installed package has its bytecode; an editable one must be allowed to write it.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (environment or {})
    start = time.perf_counter()
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if result.returncode != 0:
        raise ContenderError(result.stderr.strip())
    return Timing(seconds, notices=tuple(result.stderr.splitlines()))


def self_timed(command: Command, limit: float, environment: dict[str, str] | None = None) -> Timing:
    """The script prints a line when it is ready, from which `limit` runs, then its figures."""
    variables = os.environ | (environment or {})
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, text=True, process_group=0
    ) as script:
        assert script.stdout is not None
        try:
            script.stdout.readline()
            if script.wait(limit) != 0:
                raise ContenderError("failed; see standard error")
        except subprocess.TimeoutExpired:
            return Timing(limit, was_cut=True)
        finally:
            # The whole group, since a peer may have workers.
            with suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGTERM)
        seconds, answer = map(float, script.stdout.read().split())
    return Timing(seconds, answer)
