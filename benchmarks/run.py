"""Time taut against the fastest peer on each job, and print a Markdown table of ratios."""

import argparse
import sys

import batches
import jobs
import machine
import memory_check
import peer_environment
import rows
import table
import untuned
from errors import SetupError
from process import ContenderError
from race import Plan, race

ROWS = rows.ROWS | untuned.ROWS
JOBS = jobs.JOBS | untuned.JOBS
NAMES = [*map(str, rows.ROWS), *jobs.JOBS, *untuned.NAMES]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="ROW",
        help="row names (default: all); `untuned`; `batches`; `subsets`; "
        "or `memory`, then words that narrow its cases",
    )
    parser.add_argument(
        "--only",
        choices=("taut", "peers"),
        help="time one side; with `taut`, the peers' times are those of an earlier run",
    )
    parser.add_argument(
        "--all-peers", action="store_true", help="also run peers that were over 3x slower"
    )
    parser.add_argument(
        "--recalibrate", action="store_true", help="search for every peer's tolerance again"
    )
    arguments = parser.parse_args()
    if "untuned" in arguments.rows:
        arguments.rows.remove("untuned")
        arguments.rows += untuned.NAMES
    unknown = [row for row in arguments.rows if not named(row)]
    if (
        unknown
        and arguments.rows[0] != "memory"
        and arguments.rows not in (["batches"], ["subsets"])
    ):
        parser.error(
            f"no row {unknown[0]}; choose from {' '.join(NAMES)}, batches, subsets or memory"
        )
    return arguments


def named(word: str) -> list[str]:
    """`21` stands for both `21-ridge` and `21-lasso`."""
    return [name for name in NAMES if word in (name, name.partition("-")[0])]


def compare(names: list[str], plan: Plan) -> bool:
    """Print each row's line as it ends; return whether taut ran, and accurately, on every row."""
    if plan.run_peers:
        peer_environment.ensure_installed()
    print(table.markdown_header(table.HEADINGS), flush=True)
    lines = []
    for name in names:
        try:
            lines.append(measured(name, plan))
        except (SetupError, ContenderError) as error:
            log(f"  not run: {error}")
        else:
            print(lines[-1].text, flush=True)
    if set(names) <= set(untuned.NAMES):
        print(f"\n{table.summary(lines, len(names))}")
    verdicts = {line.verdict for line in lines}
    return len(lines) == len(names) and not verdicts & {"FAILED", "INACCURATE"}


def measured(name: str, plan: Plan) -> table.Line:
    if job := JOBS.get(name):
        log(f"{name}. {job.title}")
        return table.job_line(name, job, *jobs.run(job, plan))
    row = ROWS[int(name)]
    log(f"{name}. {row.job}")
    return table.row_line(race(row, plan, lambda result: log(table.progress_line(result))))


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main() -> int:
    arguments = parse_arguments()
    print(machine.description(), flush=True)
    plan = Plan(
        run_taut=arguments.only != "peers",
        run_peers=arguments.only != "taut",
        all_peers=arguments.all_peers,
        recalibrate=arguments.recalibrate,
    )
    try:
        if arguments.rows[:1] == ["memory"]:
            succeeded = memory_check.check(arguments.rows[1:])
        elif arguments.rows == ["batches"]:
            succeeded = batches.compare()
        elif arguments.rows == ["subsets"]:
            import subsets  # here, so that the other commands leave taut out of this process

            subsets.report()
            succeeded = True
        else:
            names = [name for word in arguments.rows for name in named(word)]
            succeeded = compare(names or [*map(str, rows.ROWS), *jobs.JOBS], plan)
    except (SetupError, ContenderError) as error:
        log(str(error))
        return 2
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
