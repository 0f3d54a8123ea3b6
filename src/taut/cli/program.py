"""Settings for a process that is taut's alone. They save a third of a small fit's time."""

import atexit
import gc
import os
from typing import Any

import typer


class Program(typer.Typer):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        # Imports make a great many objects and no garbage. By default the collector goes over
        # them many times as they come, and again at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # Idle BLAS threads spin for 2**this cycles. The default keeps a core busy during imports.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
        return super().__call__(*arguments, **options)
