"""What the launchers share: the command that they are given, and running processes until one fails."""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from common import cli
from common.errors import UserError

TASKS = ("captioning", "svhn", "mnist")
MODULES = [f"{task}.{verb}" for task in TASKS for verb in ("train", "evaluate")]
GRACE_SECONDS = 10  # for the other processes to say why they stop, once one has failed


class Process(NamedTuple):
    words: Sequence[str]
    environment: Mapping[str, str] = {}


def parse(parser: cli.Parser, modules: Sequence[str] = MODULES) -> argparse.Namespace:
    """The launcher's own flags come first. `command` is the module and its flags."""
    parser.add_argument("--dry_run", action="store_true", help="print what would be run, and stop")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="such as: captioning.train --config=...")
    arguments = parser.parse_args()
    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    arguments.command = words[2:] if words[1:2] == ["-m"] else words  # people paste `python -m` too
    if not arguments.command or arguments.command[0] not in modules:
        raise UserError(f"After the launcher's flags, give one of {', '.join(modules)}, then its own flags.")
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
