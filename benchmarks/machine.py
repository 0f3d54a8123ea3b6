"""What a figure was measured on."""

import os
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np  # noqa: F401  (loads the BLAS that threadpoolctl describes)
from threadpoolctl import threadpool_info

import peer_environment


def cpu() -> str:
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line for line in lines if line.startswith("model name")).split(":")[1].strip()
    return f"{name}, {os.process_cpu_count()} cores"


def blas() -> str:
    libraries = [info for info in threadpool_info() if info["user_api"] == "blas"]
    if not libraries:
        return "unknown"
    info = next((info for info in libraries if "numpy" in info["filepath"]), libraries[0])
    library = f"{info['internal_api']} {info['version']}"
    kernel = info.get("architecture", "default")
    return f"{library}, {kernel} kernel, {info['num_threads']} threads"


def description() -> str:
    ours = [f"{name} {_version(name)}" for name in ("taut", "numpy", "scipy", "numba")]
    peers = (*peer_environment.PACKAGES, *peer_environment.PACKAGES_WITHOUT_DEPENDENCIES)
    peers += peer_environment.GLUM[:1] + peer_environment.ABESS
    return (
        f"- CPU: {cpu()}\n"
        f"- BLAS: {blas()}\n"
        f"- Python {platform.python_version()}, {', '.join(ours)}\n"
        f"- Peers: {', '.join(peers).replace('==', ' ')}\n"
    )


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"
