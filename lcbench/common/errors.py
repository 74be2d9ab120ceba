"""Errors meant for the user. Each message is one line that names the cause and the fix."""


class LcbenchError(Exception):
    """Base of every error that lcbench reports without a traceback."""

    exit_status = 2


class InputError(LcbenchError):
    """An option, a file or the set-up is wrong, and running the same command again won't help."""


class CheckFailed(LcbenchError):
    """The work is done, and the deployment falls short of what was required."""

    exit_status = 1


class Incomplete(LcbenchError):
    """The work stopped early, and the same command resumes it."""

    exit_status = 3


class OverBudget(Incomplete):
    """A limit that the user set on time or money was reached."""
