"""What taut raises and warns about."""


class InputError(ValueError):
    """A fault in the user's data, settings or files; the message says what to try."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it was certified."""


class DataWarning(UserWarning):
    """New rows hold something that training never met; the message counts them."""
