"""What the launchers share: the command that they are given, and running processes until one fails."""

import argparse
import importlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from common.config.shared import HUB_PREFIX, as_path
from common.errors import UserError
from common.system.commands import Parser
from common.task import Task

GRACE_SECONDS = 10  # for the other processes to say why they stop, once one has failed


class Process(NamedTuple):
    words: Sequence[str]
    environment: Mapping[str, str] = {}


def find_task(name: str) -> Task[Any]:
    try:
        return importlib.import_module(f"{name}.task").TASK
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"There is no task {name!r}. Give the name of a package such as captioning."
        ) from error


def parse(parser: Parser, others: Sequence[str] = ()) -> argparse.Namespace:
    """The launcher's own flags come first. `command` is the module and its flags."""
    parser.add_argument("--dry_run", action="store_true", help="print what would be run, and stop")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: captioning.train --config=...")
    arguments = parser.parse_args()
    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    arguments.command = words[2:] if words[1:2] == ["-m"] else words  # people paste `python -m` too
    module = arguments.command[0] if arguments.command else ""
    task, _, verb = module.rpartition(".")
    if module not in others:
        if verb not in ("train", "evaluate"):
            modules = " or ".join(["TASK.train", "TASK.evaluate", *others])
            raise UserError(f"After the launcher's flags, give {modules}, then its own flags.")
        find_task(task)
    for flag, value in pairwise(part for word in arguments.command for part in word.split("=", 1)):
        if flag == "--workdir" and not value.startswith(HUB_PREFIX):  # now, and not after hours in a queue
            as_path(value, flag)
    return arguments


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def python(command: Sequence[str]) -> list[str]:
    return [sys.executable, "-m", *command]


def run(processes: Sequence[Process], stdout: int | None = None) -> int:
    """Returns the first failure's exit status, or 0. Signals are passed on, so that trainers can save."""
    # In groups of their own, they get a terminal's Ctrl-C once, from here. Twice would mean "do not save".
    running = [
        subprocess.Popen(words, stdout=stdout, env=os.environ | dict(environment), process_group=0)
        for words, environment in processes
    ]

    def pass_on(number: int, _: object) -> None:
        for process in running:
            process.send_signal(number)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous = {number: signal.signal(number, pass_on) for number in numbers}
    status, deadline = 0, float("inf")
    try:
        while time.monotonic() < deadline:
            statuses = [process.poll() for process in running]
            if not status and any(statuses):
                status, deadline = next(filter(None, statuses)), time.monotonic() + GRACE_SECONDS
            if None not in statuses:
                break
            time.sleep(0.05)
    finally:
        pass_on(signal.SIGKILL, None)
        for number, handler in previous.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status
