"""Results as text: a line per contender, and the Markdown table of ratios."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

import jobs
from judge import SAME_RSS, TAUT_LIMIT
from measure import Result
from race import Outcome
from stopwatch import Timing

FLOOR_ALLOWANCE = 1.3
HEADINGS = (
    *("#", "Job", "Fastest peer", "Peer, s", "Tolerance", "taut, s", "Ratio", "Target"),
    *("Floor, s", "Accuracy", "Peak MB, taut / peer", "Verdict"),
)


@dataclass(frozen=True)
class Line:
    """A row of the table, with what the summary and the exit status need of it."""

    text: str
    ratio: float | None
    verdict: str


def markdown_header(headings: tuple[str, ...]) -> str:
    return markdown_line(headings) + "\n" + "|---" * len(headings) + "|"


def markdown_line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def row_line(outcome: Outcome) -> Line:
    peer, taut = outcome.fastest_peer, outcome.taut
    ratio = peer.seconds / taut.seconds if peer and taut and not taut.failure else None
    return Line(markdown_line(_cells(outcome)), ratio, verdict(outcome))


def job_line(name: str, job: jobs.Job, taut: Timing | None, peer: Timing | None) -> Line:
    found = jobs.verdict(job, taut, peer)
    cells = {"#": name, "Job": job.title, "Fastest peer": job.peer_name, "Verdict": found}
    cells["Target"] = f"{job.target:g}x" if job.peer else f"under {job.target:g} s"
    ratio, bound = None, "over " if peer and peer.was_cut else ""
    if peer:
        earlier = " (earlier run)" if peer.is_cached else ""
        cells["Fastest peer"] = (peer.setting or job.peer_name) + earlier
        cells["Peer, s"] = f"{bound}{peer.seconds:.3g}"
    if taut and not taut.was_cut:
        cells |= {"taut, s": f"{taut.seconds:.3g}", "Accuracy": job.check(taut, peer)[0]}
        if peer:
            ratio = peer.seconds / taut.seconds
            cells["Ratio"] = f"{bound}{ratio:.2f}x"
    return Line(markdown_line(cells.get(heading, "") for heading in HEADINGS), ratio, found)


def summary(lines: list[Line], rows: int) -> str:
    ratios = [line.ratio for line in lines if line.ratio]
    mean = statistics.geometric_mean(ratios) if ratios else math.nan
    return (
        f"Geometric mean of the ratios: {mean:.2f}, over {len(ratios)} of {rows} rows. "
        f"taut is behind on {sum(ratio < 1 for ratio in ratios)}."
    )


def progress_line(result: Result) -> str:
    details = [
        result.failure or f"{result.seconds:.3g} s",
        "" if result.exponent is None else f"tol {_tolerance(result)}",
        "" if math.isnan(result.excess) else f"excess {result.excess:.1e}",
        "" if math.isnan(result.objective) else f"objective {result.objective:.7g}",
        "" if result.chosen is None else f"chose alpha #{result.chosen}",
        "" if math.isnan(result.peak_bytes) else f"{_megabytes(result)} MB",
    ]
    return f"  {_name(result)}: {', '.join(filter(None, details))}"


def verdict(outcome: Outcome) -> str:
    taut, peer, floor = outcome.taut, outcome.fastest_peer, outcome.floor
    if taut is None:
        return ""
    if taut.failure:
        return "FAILED"
    if taut.excess > TAUT_LIMIT or (peer and taut.objective > peer.objective):
        return "INACCURATE"
    if np.isinf(taut.losses).any() or (peer and (_rss_ratios(taut, peer) > SAME_RSS).any()):
        return "INACCURATE"
    if peer and peer.seconds >= outcome.row.target * taut.seconds:
        share = outcome.row.memory_share
        return "too much memory" if share and taut.peak_bytes > share * peer.peak_bytes else "met"
    if floor and not floor.failure and taut.seconds <= FLOOR_ALLOWANCE * floor.seconds:
        return "met (floor)"
    if peer is None:
        return "no peer"
    return "ahead" if taut.seconds < peer.seconds else "behind"


def _cells(outcome: Outcome) -> tuple[object, ...]:
    row, peer, floor = outcome.row, outcome.fastest_peer, outcome.floor
    taut = outcome.taut if outcome.taut and not outcome.taut.failure else None
    return (
        row.number,
        row.job,
        _name(peer) if peer else "",
        f"{peer.seconds:.3g}" if peer else "",
        _tolerance(peer) if peer and not row.has_fixed_epochs else "",
        f"{taut.seconds:.3g}" if taut else "",
        f"{peer.seconds / taut.seconds:.2f}x" if peer and taut else "",
        f"{row.target:g}x",
        f"{floor.seconds:.3g} (`{floor.name}`)" if floor and not floor.failure else "",
        _objectives(taut, *outcome.peers) if row.has_fixed_epochs else _accuracy(taut, peer),
        f"{_megabytes(taut)} / {_megabytes(peer)}",
        verdict(outcome),
    )


def _objectives(*results: Result | None) -> str:
    return "; ".join(f"{r.name} {r.objective:.7g}" for r in results if r and not r.failure)


def _rss_ratios(taut: Result, peer: Result) -> np.ndarray:
    return np.divide(taut.losses, peer.losses)


def _accuracy(taut: Result | None, peer: Result | None) -> str:
    if taut and peer and taut.losses:
        rss = _rss_ratios(taut, peer)
        return (
            f"RSS higher at {(rss > SAME_RSS).sum()} of {len(rss)} sizes; "
            f"taut / peer: worst {rss.max():.4f}, mean {rss.mean():.4f}"
        )
    if taut is None or math.isnan(taut.excess):
        return ""
    if peer and taut.chosen != peer.chosen:
        return f"{taut.excess:.1e}; chose alpha #{taut.chosen}, the peer #{peer.chosen}"
    return f"{taut.excess:.1e}"


def _name(result: Result) -> str:
    return f"{result.name} (earlier run)" if result.is_cached else result.name


def _tolerance(result: Result) -> str:
    return "direct" if result.exponent is None else f"1e{result.exponent}"


def _megabytes(result: Result | None) -> str:
    if result is None or math.isnan(result.peak_bytes):
        return "-"
    return f"{result.peak_bytes / 1e6:.0f}"
