"""The two errors that users are meant to see."""


class DataError(ValueError):
    """Bad input. The message names the column, the rows and the remedy."""


class ConvergenceError(RuntimeError):
    """A fit did not reach a maximum, so it has no numbers to report."""
