"""The commands that every task has. Heavy imports wait until the arguments parse, so `--help` is instant."""

import argparse
import functools
import importlib.util
import json
import logging
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from common.errors import UserError
from common.system import runtime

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


@command
def train(task: str, description: str | None) -> None:
    """Calls `<task>.task.train(config, workdir)` with a config built on `<task>.config.default_config()`."""
    parser = Parser(description, prog=f"python -m {task}.train", epilog="Set anything: --config.a.b=VALUE")
    parser.add_argument("--config", required=True, help="configs/NAME.py[:VARIANT], or a run's config.json")
    parser.add_argument("--workdir", type=Path, help="the run folder (default: runs/<config name>-<hash>)")
    runtime.add_flags(parser, several_processes=True)
    arguments, overrides = parse_with_overrides(parser)
    from common import config as configs

    config = configs.load(arguments.config, overrides, _find(task, "config:default_config")())
    runtime.start(arguments, config.deterministic)
    from common.runs import run
    from common.system import devices

    if "batch_size" in config:
        devices.check_batch_size(config.batch_size)
    if arguments.workdir and devices.is_lead():  # NFS would remember that it was absent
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
    runtime.add_flags(parser, several_processes=True)
    arguments = parser.parse_args()
    runtime.start(arguments)
    from common.runs import run
    from common.system import devices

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
    runtime.add_flags(parser)
    arguments = parser.parse_intermixed_args()
    from common.serving import rows

    files = rows.find_pictures(arguments.paths)
    runtime.start(arguments)
    predictor = _find(task, ":load")(arguments.workdir, **{name: getattr(arguments, name) for name in flags})
    failures = rows.print_predictions(predictor, files, arguments.format)
    if failures:
        raise UserError(f"{failures} of {len(files)} files could not be read. Their rows say why.")


@command
def app(task: str, description: str | None) -> None:
    """Serves `<task>.page`."""
    parser = Parser(description, prog=f"python -m {task}.app")
    parser.add_argument("--workdir", type=Path, required=True, help="the run folder")
    parser.add_argument("--port", type=int, help="on this machine alone (default: the first free from 7860)")
    runtime.add_flags(parser)
    arguments = parser.parse_args()
    if not importlib.util.find_spec("gradio"):
        raise UserError('The app needs Gradio. In optotype\'s checkout, run: pip install ".[app]"')
    runtime.start(arguments)
    predictor = _find(task, ":load")(arguments.workdir)
    predictor.warm_up()
    from common.serving import web

    page = _find(task, "ui.page")
    web.serve(page.TITLE, functools.partial(page.lay_out, predictor), arguments.port)


def _find(task: str, name: str) -> Any:
    return pkgutil.resolve_name(task + (name if name.startswith(":") else f".{name}"))
