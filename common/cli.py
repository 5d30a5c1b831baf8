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
    _set_up_process(arguments, settings.deterministic)
    _print_once(task.train(settings, workdir))


@entry_point
def evaluate(task: Task[Any], description: str | None) -> None:
    parser = _parser(task, "evaluate", description)
    parser.add_argument("--split", help="train, validation or test (default: test if there is one)")
    parser.add_argument("--source", help="other data to score on (default: the run's own)")
    arguments = parser.parse_args()
    _print_once(task.evaluate(_start(task, arguments), arguments.split, arguments.source))


@entry_point
def predict(task: Task[Any], description: str | None, **flags: dict[str, Any]) -> None:
    """`flags` declares the predictor's options to argparse."""
    parser = _parser(task, "predict", description)
    parser.add_argument("--format", choices=("jsonl", "csv", *task.formats), default="jsonl")
    parser.add_argument("--output", metavar="FILE", help="write here; a stopped command goes on where it was")
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    for name, declaration in flags.items():
        parser.add_argument(f"--{name}", **declaration)
    arguments = parser.parse_intermixed_args()
    from common.serving import predictor as predictors
    from common.serving import rows

    output = as_path(arguments.output, "--output") if arguments.output else None
    if output:
        rows.check_is_new(output)
    if arguments.format in task.formats:
        files, write = task.formats[arguments.format](arguments.paths)
    else:
        files, write = predictors.find_pictures(arguments.paths), rows.WRITERS[arguments.format]
    options = {name: getattr(arguments, name) for name in flags}
    predictor = task.load(_start(task, arguments), **options)
    if failures := rows.deliver(predictor, files, write, output, options):
        raise UserError(f"{failures} of {len(files)} files could not be read. Their rows say why.")


@entry_point
def app(task: Task[Any], description: str | None) -> None:
    parser = _parser(task, "app", description)
    parser.add_argument("--host", default="127.0.0.1", help="any but this machine's own needs OPTOTYPE_TOKEN")
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")
    arguments = parser.parse_args()
    if not importlib.util.find_spec("gradio"):
        raise UserError('The app needs Gradio. In optotype\'s checkout, run: pip install ".[app]"')
    from common.serving import server

    with server.bind(arguments.host, arguments.port) as listener:
        predictor = task.load(_start(task, arguments))
        predictor.warm_up()
        server.serve(listener, task.page, predictor)


@entry_point
def export(task: Task[Any], description: str | None) -> None:
    parser = _parser(task, "export", description)
    parser.add_argument("--format", choices=("folder", "onnx"), default="folder")
    parser.add_argument("--frozen_weights", action="store_true", help="copy those that the hub has, too")
    parser.add_argument("destination", metavar="OUT_FOLDER", help="a new or empty one")
    arguments = parser.parse_args()
    model = _start(task, arguments)
    folder = task.export(model, arguments.destination, arguments.format, arguments.frozen_weights)
    print_json({"folder": str(folder)})


def _parser(task: Task[Any], verb: str, description: str | None, **options: Any) -> Parser:
    parser = Parser(description, prog=f"python -m {task.name}.{verb}", **options)
    if verb != "train":
        about = "a run folder, a model folder or hf://USER/NAME" + (
            " (default: the ready model)" if task.ready else ""
        )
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


def _start(task: Task[Any], arguments: argparse.Namespace) -> Path:
    """Returns the model's folder."""
    folder = task.locate(arguments.workdir)
    settings, _ = manifest.read(folder, task.settings)
    _set_up_process(arguments, settings.deterministic)
    return folder


def _set_up_process(arguments: argparse.Namespace, deterministic: bool) -> None:
    runtime.start(arguments, deterministic)
    from common.data import images

    images.allow_large_pictures()
    parts.import_modules(arguments.modules)


def _print_once(results: Any) -> None:
    from common.system import devices

    if devices.is_lead():
        print_json(results)
