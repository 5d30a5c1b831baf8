"""Trains a baseline and its variants over several seeds, then compares them. Run it again to resume.

python -m launch.sweep launch/sweeps/captioning_report.toml --workdir=DIR [--config.a.b=VALUE ...]
"""

import pkgutil
import shlex
import signal
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from common import cli
from common import config as configs
from common.errors import UserError
from common.progress import log


@dataclass(frozen=True)
class Sweep:
    task: str
    config: str
    seeds: int
    variants: Mapping[str, Mapping[str, Any]]  # settings by name; the first is the baseline


@dataclass(frozen=True)
class Trial:
    variant: str
    folder: Path
    command: list[str]
    config: ConfigDict

    @property
    def is_finished(self) -> bool:
        """With the settings that it has now. Otherwise `train` resumes it, or names the difference."""
        if not (self.folder / "results.json").exists():
            return False
        stored = configs.from_json(self.folder / "config.json", self.config)
        same_source = stored.data.source == self.config.data.source
        return same_source and configs.decisive_settings(stored) == configs.decisive_settings(self.config)


def read(path: Path) -> Sweep:
    try:
        sweep = Sweep(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} needs task, config, seeds and [variants.NAME] tables: {error}") from error
    if sweep.task not in ("captioning", "svhn", "mnist"):
        raise UserError(f"{path} names the task {sweep.task!r}. Use captioning, svhn or mnist.")
    if not sweep.variants or any(Path(name).name != name or name[0] == "." for name in sweep.variants):
        raise UserError(f"{path} needs at least one variant, each with a name that a folder can have.")
    return sweep


def trials(sweep: Sweep, workdir: Path, overrides: Mapping[str, str], seeds: int) -> list[Trial]:
    """Seed by seed, so that an unfinished sweep already has every variant."""
    defaults = pkgutil.resolve_name(f"{sweep.task}.config:default_config")
    found = []
    for seed in range(seeds):
        for name, changes in sweep.variants.items():
            settings = {
                key: str(value) for key, value in configs.flatten({**overrides, **changes, "seed": seed})
            }
            spec, folder = settings.pop("config", sweep.config), workdir / name / f"seed{seed}"
            config = configs.with_absolute_paths(configs.load(spec, settings, defaults()))
            flags = [
                f"--config={spec}",
                f"--workdir={folder}",
                *(f"--config.{k}={v}" for k, v in settings.items()),
            ]
            found.append(Trial(name, folder, [sys.executable, "-m", f"{sweep.task}.train", *flags], config))
    return found


def run(trial: Trial) -> None:
    log.info("\n%s", trial.folder)
    with subprocess.Popen(trial.command, stdout=subprocess.DEVNULL) as process:
        # The trainer saves before it stops. A terminal sends it Ctrl-C itself; SIGTERM is passed on.
        handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: process.terminate()}
        previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        process.wait()
        for number, handler in previous.items():
            signal.signal(number, handler)
    if process.returncode:
        raise UserError(f"The run in {trial.folder} stopped, as shown above. Run the sweep again to resume.")


@cli.command
def main() -> None:
    parser = cli.Parser(__doc__, prog="python -m launch.sweep")
    parser.add_argument("sweep", type=Path, help="a TOML file, such as those in launch/sweeps")
    parser.add_argument("--workdir", type=Path, required=True, help="holds the runs and comparison.html")
    parser.add_argument("--seeds", type=int, help="default: as in the file")
    parser.add_argument(
        "--only", type=lambda text: text.split(","), help="train just these variants, and the baseline: A,B"
    )
    parser.add_argument("--dry_run", action="store_true", help="print the commands and stop")
    arguments, overrides = cli.parse_with_overrides(parser)
    sweep = read(arguments.sweep)
    if unknown := set(arguments.only or ()) - set(sweep.variants):
        raise UserError(f"There is no variant {min(unknown)}. The sweep has: {', '.join(sweep.variants)}.")
    planned = trials(sweep, arguments.workdir, overrides, arguments.seeds or sweep.seeds)
    names = {next(iter(sweep.variants)), *(arguments.only or sweep.variants)}
    chosen = [trial for trial in planned if trial.variant in names]
    if arguments.dry_run:
        print("\n".join(shlex.join(trial.command) for trial in chosen))
        return
    finished = []
    for trial in planned:
        if not trial.is_finished:
            if trial not in chosen:
                continue
            run(trial)
        finished.append(trial)

    from launch import comparison

    folders = {name: [t.folder for t in finished if t.variant == name] for name in sweep.variants}
    cli.print_json(comparison.publish(sweep.task, folders, arguments.workdir))


if __name__ == "__main__":
    main()
