"""The one error that the command line reports without a traceback."""


class SetupError(Exception):
    """Something that a benchmark needs is missing; the message says how to get it."""
