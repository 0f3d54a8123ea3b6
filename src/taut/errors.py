"""What taut raises and warns about."""


class InputError(ValueError):
    """A fault in the user's data, settings or files; the message says what to try."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it was certified."""


class DataWarning(UserWarning):
    """Something in the rows was left out or stood in for; the message says what."""


class Caveat(str):
    """A note on a file that is a `DataWarning` if nobody asked for notes."""
