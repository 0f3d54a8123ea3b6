"""What a fit adds to peak anonymous memory, as a multiple of a large dense `X`."""

import itertools

import workloads
from contenders import Contender
from errors import SetupError
from measure import LIMIT_SECONDS
from problem import Loss, Penalty, Task
from process import ContenderError, Process
from table import markdown_header, markdown_line

MATRICES = {
    ("tall", "float64"): "tall",
    ("tall", "float32"): "tall32",
    ("wide", "float64"): "wide64",
    ("wide", "float32"): "wide32",
}
PENALTIES: tuple[Penalty, ...] = ("lasso", "ridge")
JOBS = {
    "path": Contender("taut", "with_taut.default_path"),
    "cv": Contender("taut", "with_taut.default_cv"),
}
HEADINGS = (
    *("Shape", "Type", "Penalty", "Loss", "Job", "X, MB", "Added, MB", "Added / X"),
    *("Gram / X", "Seconds"),
)


def check(words: list[str]) -> bool:
    """Print a line for each case that has all of `words`; return whether every one ran."""
    every_case = itertools.product(MATRICES, PENALTIES, ("squared", "logistic"), JOBS)
    cases = [(*matrix, *rest) for matrix, *rest in every_case if {*words} <= {*matrix, *rest}]
    if not cases:
        raise SetupError(f"No memory case is {' and '.join(words)}; try `tall float32 lasso cv`.")
    print(markdown_header(HEADINGS))
    all_ran = True
    for case in cases:
        try:
            cells = _measure(*case)
        except ContenderError as error:
            cells, all_ran = [str(error)], False
        print(markdown_line([*case, *cells]), flush=True)
    print("\nGram is the float64 square of the shorter side of X.")
    return all_ran


def _measure(shape: str, dtype: str, penalty: Penalty, loss: Loss, job: str) -> list[str]:
    name = MATRICES[shape, dtype]
    X, _ = workloads.load(name)
    size, gram_size = X.nbytes, 8 * min(X.shape) ** 2
    del X
    # The alphas are taut's own, and deriving the task's would copy a float32 X.
    with Process(Task(name, loss, penalty, first_alpha=0.0), JOBS[job]) as process:
        # A sliver loads the modules and kernels. A full first run would leave freed memory in
        # the process, and the second would seem to add less than it uses.
        process.run(LIMIT_SECONDS, stride=10)
        run = process.run(LIMIT_SECONDS)
    added = run.peak_bytes - run.bytes_before
    return [
        *(f"{size / 1e6:.0f}", f"{added / 1e6:.0f}", f"{added / size:.2f}"),
        *(f"{gram_size / size:.2f}", f"{run.seconds:.3g}"),
    ]
