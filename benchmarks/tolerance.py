"""Find a peer's loosest power-of-ten tolerance that is accurate enough."""

from collections.abc import Callable

from process import TooSlowError

LOOSEST = 0
TIGHTEST = -14


def loosest_exponent(is_accurate: Callable[[int], bool], first: int) -> int | None:
    """None if no tolerance will do; TooSlowError if the time limit comes before one that does.

    Tightening is taken to add both accuracy and time, so the answer lies between the tightest
    exponent known to be inaccurate and the loosest known to be accurate or too slow.
    """
    tight, loose = TIGHTEST - 1, LOOSEST + 1
    too_slow: TooSlowError | None = None
    exponent = first
    while loose - tight > 1:
        try:
            if is_accurate(exponent):
                tight, too_slow, exponent = exponent, None, exponent + 1
            else:
                loose, exponent = exponent, exponent - 1
        except TooSlowError as error:
            tight, too_slow = exponent, error
        if too_slow is not None:
            exponent = (tight + loose) // 2  # runs near the limit are dear, so bisect
    if too_slow is not None:
        raise too_slow
    return tight if tight >= TIGHTEST else None
