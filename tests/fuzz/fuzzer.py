"""Fuzz one parser: `python tests/fuzz/fuzzer.py TARGET --seconds N`.

A target is a module `fuzz_<name>` whose `case(random, folder)` makes one input and uses it. Any
exception but `InputError` is a fault, and so is a crash, a hang or running out of memory. The seed
and a case's number decide its input, so `--case NUMBER` repeats it and shows the traceback.

Cases run in a child process, which is started again after a crash. The limits need Linux.
"""

import argparse
import faulthandler
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from importlib import import_module
from pathlib import Path
from random import Random

TARGETS = ("libsvm", "ngrams", "model", "sparse", "npy", "checkpoint")
MEMORY_BYTES = 3 << 30
# Processor time does not depend on the machine's load, but its alarm waits for compiled code to
# return, and never rings in a deadlock. The clock catches those.
PROCESSOR_SECONDS, CLOCK_SECONDS = 10, 180
# Numba's cache does not record whether bounds were checked, so these kernels are kept apart.
CACHE = Path(__file__).resolve().parents[2] / "build" / "fuzz-kernels"


class Hang(BaseException):
    """No `except Exception` in the code under test can swallow it."""


def run_case(target, seed, number, folder):
    """Whether the input was accepted."""
    from taut import InputError

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            import_module(f"fuzz_{target}").case(Random(f"{seed} {number}"), folder)
        except InputError:
            return False
    return True


def require_bounds_checks():
    """Read past the end of a view, though within its array, in each kind of compiled function."""
    import numpy as np

    from taut.compiled import inlined, kernel, specialised

    def read(values, at):
        return values[np.uint64(at)]

    def calling(inner):
        def outer(values, at):
            return inner(values, at)

        return kernel(outer)

    for compiled in (kernel(read), calling(inlined(read)), calling(specialised(read))):
        try:
            compiled(np.zeros(8)[:4], 4)
        except IndexError:
            continue
        sys.exit("A kernel read out of range unnoticed: bounds checks are off.")


def limit_this_process():
    from numba.core import event

    def ring(*_):
        raise Hang

    class NotWhileCompiling(event.Listener):
        def on_start(self, _):
            signal.setitimer(signal.ITIMER_PROF, 0)

        def on_end(self, _):
            wind_watchdog()

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    signal.signal(signal.SIGPROF, ring)
    event.register("numba:compiler_lock", NotWhileCompiling())


def wind_watchdog():
    signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
    faulthandler.dump_traceback_later(CLOCK_SECONDS, exit=True)


def place_of(error):
    """Faults of one type from one line are taken to be the same."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if _is_ours(frame)]
    return f"{type(error).__name__} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"


def _is_ours(frame):
    folders = Path(frame.filename).parent.parts[-2:]
    return ("taut" in folders or "fuzz" in folders) and frame.name != "ring"


def work(options):
    """Log a line for each case, so that the parent can tell which one killed this process."""
    require_bounds_checks()
    import_module(f"fuzz_{options.target}")
    limit_this_process()
    folder, number, seen = options.folder, options.case, set()
    with (folder / "log").open("a", buffering=1) as log:
        while True:
            wind_watchdog()
            try:
                is_accepted = run_case(options.target, options.seed, number, folder)
                outcome = "accepted" if is_accepted else "refused"
            except (Exception, Hang) as error:  # noqa: BLE001  Finding these is the purpose.
                outcome = place_of(error)
                if not options.seconds:
                    traceback.print_exc()
                elif outcome not in seen:
                    print(f"case {number}: {outcome}: {str(error)[:200]!a}", flush=True)
                seen.add(outcome)
            signal.setitimer(signal.ITIMER_PROF, 0)
            print(outcome, file=log)
            number += 1
            if time.time() >= options.until:
                return


def supervise(options):
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(CACHE)}
    until = time.time() + options.seconds
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        while True:
            number = options.case + len(log.read_text().splitlines())
            own = {"seed": options.seed, "seconds": options.seconds, "case": number}
            own |= {"folder": folder, "until": until}
            arguments = [f"--{name}={value}" for name, value in own.items()]
            status = subprocess.call(
                [sys.executable, __file__, options.target, *arguments],
                env=os.environ | one_thread | checked | {"TMPDIR": folder},
            )
            outcomes = log.read_text().splitlines()
            if status:
                print(f"case {options.case + len(outcomes)}: ended with status {status}")
                outcomes.append(f"crash or hang, status {status}")
                log.write_text("".join(f"{outcome}\n" for outcome in outcomes))
            if time.time() >= until:
                return Counter(outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=0, help="without it, one case is run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, default=0, help="the number of the first case")
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--until", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.folder:
        return work(options)
    outcomes = supervise(options)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{options.target}: {outcomes.total():,} cases in {used:.0f} s of processor time")
    for outcome, times in outcomes.most_common():
        print(f"{times:>10,}  {outcome}")
    return int(bool(outcomes.keys() - {"accepted", "refused"}))


if __name__ == "__main__":
    sys.exit(main())
