"""The commands that every task has. Heavy imports wait until the arguments parse, so `--help` is instant."""

import argparse
import functools
import json
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from common.errors import UserError

SPLIT_ALIASES = {"val": "validation", "valid": "validation", "dev": "validation"}


class Parser(argparse.ArgumentParser):
    """Reports a wrong flag in one line, like any other mistake."""

    def __init__(self, description: str | None, **options: Any) -> None:
        super().__init__(description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See --help.")


def command(main: Callable[..., None]) -> Callable[..., None]:
    """Sends the log to standard error, and turns a user's mistake into one line and exit status 1."""

    @functools.wraps(main)
    def wrapped(*arguments: Any, **options: Any) -> None:
        logging.basicConfig(format="%(message)s", level=logging.WARNING)
        logging.getLogger("optotype").setLevel(logging.INFO)
        try:
            main(*arguments, **options)
        except BrokenPipeError:  # the reader, such as `head`, has what it wanted
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except (UserError, OSError) as error:
            sys.exit("error: " + " ".join(str(error).splitlines()))
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)

    return wrapped


def parse_with_overrides(parser: Parser) -> tuple[argparse.Namespace, dict[str, str]]:
    """Also takes any `--config.a.b=VALUE`, and returns those as `{"a.b": "VALUE"}`."""
    for flag in {word.partition("=")[0] for word in sys.argv[1:] if word.startswith("--config.")}:
        parser.add_argument(flag, dest=flag, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    overrides = {
        flag.removeprefix("--config."): text for flag, text in vars(arguments).items() if flag[0] == "-"
    }
    return arguments, overrides


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1), flush=True)


def start_jax() -> None:
    """Keeps compiled code between commands, and names the devices."""
    from common import allocator, cache

    allocator.reuse_freed_memory()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache.root() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    from common import devices

    logging.getLogger("optotype").info("Devices: %s", devices.describe())


@command
def train(task: str, description: str | None) -> None:
    """Calls `<task>.task.train(config, workdir)` with a config built on `<task>.config.default_config()`."""
    parser = Parser(description, prog=f"python -m {task}.train", epilog="Set anything: --config.a.b=VALUE")
    parser.add_argument("--config", required=True, help="configs/NAME.py[:VARIANT], or a run's config.json")
    parser.add_argument("--workdir", type=Path, help="the run folder (default: runs/<config name>-<hash>)")
    arguments, overrides = parse_with_overrides(parser)
    from common import config as configs

    config = configs.load(arguments.config, overrides, _find(task, "config:default_config")())
    start_jax()
    from common import devices, run

    if arguments.workdir:
        run.check_workdir(arguments.workdir.expanduser())
    results = _find(task, "task:train")(config, arguments.workdir)
    if devices.is_lead():
        print_json(results)


@command
def evaluate(task: str, description: str | None) -> None:
    """Calls `<task>.task.evaluate(run, split, source)`."""
    parser = Parser(description, prog=f"python -m {task}.evaluate")
    parser.add_argument("--workdir", type=Path, required=True, help="the run folder")
    parser.add_argument("--split", help="train, validation or test (default: test if there is one)")
    parser.add_argument("--source", help="other data to score on (default: the run's own)")
    arguments = parser.parse_args()
    start_jax()
    from common import devices, run

    opened = run.open_run(arguments.workdir, _find(task, "config:default_config")())
    split = SPLIT_ALIASES.get(arguments.split, arguments.split)
    results = _find(task, "task:evaluate")(opened, split, arguments.source)
    if devices.is_lead():
        print_json(results)


@command
def predict(task: str, description: str | None, **flags: dict[str, Any]) -> None:
    """Prints the rows of `<task>.load(workdir, **options)`. `flags` declares the options to argparse."""
    parser = Parser(description, prog=f"python -m {task}.predict")
    parser.add_argument("--workdir", type=Path, required=True, help="the run folder")
    parser.add_argument("--format", choices=("jsonl", "csv"), default="jsonl")
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    for name, declaration in flags.items():
        parser.add_argument(f"--{name}", **declaration)
    arguments = parser.parse_intermixed_args()
    from common import rows

    files = rows.find_pictures(arguments.paths)
    start_jax()
    predictor = _find(task, ":load")(arguments.workdir, **{name: getattr(arguments, name) for name in flags})
    failures = rows.print_predictions(predictor, files, arguments.format)
    if failures:
        raise UserError(f"{failures} of {len(files)} files could not be read. Their rows say why.")


def _find(task: str, name: str) -> Any:
    return pkgutil.resolve_name(task + (name if name.startswith(":") else f".{name}"))
