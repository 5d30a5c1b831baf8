"""The one exception that the commands show without a traceback."""


class UserError(Exception):
    """A problem that the user can fix. The message is one line: the cause, then the remedy."""


def first_line(error: Exception) -> str:
    """Another library's error, short enough to be a UserError's cause."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
