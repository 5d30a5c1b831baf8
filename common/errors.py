"""The one exception that the commands show without a traceback."""


class UserError(Exception):
    """A problem that the user can fix. The message is one line: the cause, then the remedy."""
