"""Where the benchmarks keep what they install and cache. Git ignores both folders."""

from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = HERE / ".peers"
DATA = HERE / ".data"
