"""Settings for a process that is taut's alone. They save a third of a small fit's time."""

import atexit
import gc
import os
import sys
from typing import Any

import typer

INTERRUPTED = 130


class Program(typer.Typer):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        # Imports make a great many objects and no garbage. By default the collector goes over
        # them many times as they come, and again at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # Idle BLAS threads spin for 2**this cycles. The default keeps a core busy during imports.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
        try:
            return super().__call__(*arguments, **options)
        except SystemExit as end:
            if end.code == INTERRUPTED:
                # An ordinary exit would wait for any factorisation that is still running.
                sys.stderr.flush()
                os._exit(INTERRUPTED)
            raise
