"""The commands that every task has. Heavy imports wait until the arguments parse, so `--help` is instant."""

import argparse
import importlib.util
from pathlib import Path
from typing import Any

from common import config as configs
from common.config import parts
from common.config.shared import as_path
from common.errors import UserError
from common.runs import manifest
from common.system import runtime
from common.system.commands import Parser, entry_point, parse_with_overrides, print_json
from common.task import Task


@entry_point
def train(task: Task[Any], description: str | None) -> None:
    parser = _parser(task, "train", description, epilog="Set anything: --config.a.b=VALUE")
    parser.add_argument("--config", required=True, help="configs/NAME.py[:VARIANT], or a run's config.json")
    parser.add_argument("--workdir", help="the run folder (default: runs/<config name>-<hash>)")
    arguments, overrides = parse_with_overrides(parser)
    workdir = arguments.workdir and as_path(arguments.workdir, "--workdir")
    settings = configs.load(arguments.config, overrides, task.settings)
    runtime.start(arguments, settings.deterministic)
    parts.import_modules(arguments.modules)
    _print_once(task.train(settings, workdir))


@entry_point
def evaluate(task: Task[Any], description: str | None) -> None:
    parser = _parser(task, "evaluate", description)
    parser.add_argument("--split", help="train, validation or test (default: test if there is one)")
    parser.add_argument("--source", help="other data to score on (default: the run's own)")
    arguments = parser.parse_args()
    _start(task, arguments)
    _print_once(task.evaluate(arguments.workdir, arguments.split, arguments.source))


@entry_point
def predict(task: Task[Any], description: str | None, **flags: dict[str, Any]) -> None:
    """`flags` declares the predictor's options to argparse."""
    parser = _parser(task, "predict", description)
    parser.add_argument("--format", choices=("jsonl", "csv"), default="jsonl")
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    for name, declaration in flags.items():
        parser.add_argument(f"--{name}", **declaration)
    arguments = parser.parse_intermixed_args()
    from common.serving import rows

    files = rows.find_pictures(arguments.paths)
    _start(task, arguments)
    predictor = task.load(arguments.workdir, **{name: getattr(arguments, name) for name in flags})
    failures = rows.print_predictions(predictor, files, arguments.format)
    if failures:
        raise UserError(f"{failures} of {len(files)} files could not be read. Their rows say why.")


@entry_point
def app(task: Task[Any], description: str | None) -> None:
    parser = _parser(task, "app", description)
    parser.add_argument("--port", type=int, help="on this machine alone (default: the first free from 7860)")
    arguments = parser.parse_args()
    if not importlib.util.find_spec("gradio"):
        raise UserError('The app needs Gradio. In optotype\'s checkout, run: pip install ".[app]"')
    _start(task, arguments)
    predictor = task.load(arguments.workdir)
    predictor.warm_up()
    from common.serving import web

    web.serve(task.page(), predictor, arguments.port)


def _parser(task: Task[Any], verb: str, description: str | None, **options: Any) -> Parser:
    parser = Parser(description, prog=f"python -m {task.name}.{verb}", **options)
    if verb != "train":
        about = "a run folder or a model folder" + (" (default: the ready model)" if task.ready else "")
        parser.add_argument("--workdir", required=not task.ready, help=about)
    parser.add_argument(
        "--import",
        action="append",
        default=[],
        dest="modules",
        metavar="MODULE",
        help="with parts of your own",
    )
    runtime.add_flags(parser, several_processes=verb in ("train", "evaluate"))
    return parser


def _start(task: Task[Any], arguments: argparse.Namespace) -> None:
    settings, _ = manifest.read(task.locate(arguments.workdir), task.settings)
    runtime.start(arguments, settings.deterministic)
    parts.import_modules(arguments.modules)


def _print_once(results: Any) -> None:
    from common.system import devices

    if devices.is_lead():
        print_json(results)
