"""What makes a function a command: its flags, its log, its errors and its exit status.

Only a command may change the state of the whole process.
"""

import argparse
import functools
import io
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from common.errors import UserError
from common.system import runtime


class Parser(argparse.ArgumentParser):
    """Reports a wrong flag in one line, like any other mistake."""

    def __init__(self, description: str | None, **options: Any) -> None:
        super().__init__(description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See --help.")


class _Log(io.FileIO):
    """Drops what nobody reads any more. An error could come between any two steps, and in one host alone."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except ConnectionError:
            return len(content)


def entry_point(main: Callable[..., None]) -> Callable[..., None]:
    """Sends the log to standard error, and turns a user's mistake into one line and exit status 1."""

    @functools.wraps(main)
    def wrapped(*arguments: Any, **options: Any) -> None:
        if sys.__stderr__ and sys.stderr is sys.__stderr__:
            sys.stderr = io.TextIOWrapper(
                _Log(2, "w", closefd=False), sys.__stderr__.encoding, "backslashreplace", write_through=True
            )
        logging.basicConfig(format="%(message)s", level=logging.WARNING)
        logging.getLogger("optotype").setLevel(logging.INFO)
        _hide_abandoned_writes()
        try:
            main(*arguments, **options)
        except BrokenPipeError:  # the reader, such as `head`, has what it wanted
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except (UserError, OSError) as error:
            _fail(1, f"error: {error}")
        except KeyboardInterrupt:
            _fail(128 + signal.SIGINT)
        except Exception as error:
            if not runtime.is_distributed():
                raise
            if not runtime.is_lost_peer(error):
                _fail(1, details=traceback.format_exc())
            _fail(1, "error: Another process of this run has stopped. See its log, then run again to resume.")

    return wrapped


def _hide_abandoned_writes() -> None:
    """When a save fails, Orbax also prints a traceback for each write that it abandons."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    sys.unraisablehook = lambda event: (
        None if "Event loop is closed" in str(event.exc_value) else sys.__unraisablehook__(event)
    )


def _fail(status: int, message: str = "", details: str = "") -> NoReturn:
    sys.stderr.write(details + (" ".join(message.splitlines()) + "\n" if message else ""))
    if runtime.is_distributed():  # an ordinary exit would wait for the other processes to exit too
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def parse_with_overrides(
    parser: Parser, words: Sequence[str] | None = None
) -> tuple[argparse.Namespace, dict[str, str]]:
    """Also takes any `--config.a.b=VALUE`, and returns those as `{"a.b": "VALUE"}`."""
    words = sys.argv[1:] if words is None else words
    for flag in {word.partition("=")[0] for word in words if word.startswith("--config.")}:
        parser.add_argument(flag, dest=flag, help=argparse.SUPPRESS)
    arguments = parser.parse_args(words)
    overrides = {
        flag.removeprefix("--config."): text for flag, text in vars(arguments).items() if flag[0] == "-"
    }
    return arguments, overrides


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1), flush=True)
