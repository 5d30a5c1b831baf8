"""Trains a baseline and its variants over several seeds, then compares them. Run it again to resume.

python -m launch.sweep launch/sweeps/captioning_report.toml --workdir=DIR [--config.a.b=VALUE ...]
"""

import shlex
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from common import config as configs
from common.config.shared import Settings, as_path
from common.errors import UserError
from common.runs import manifest
from common.system.commands import Parser, entry_point, parse_with_overrides, print_json
from common.system.progress import log
from launch import commands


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
    config: Settings

    @property
    def is_finished(self) -> bool:
        """With the settings that it has now. Otherwise `train` resumes it, or names the difference."""
        if not (self.folder / "results.json").exists():
            return False
        stored, _ = manifest.read(self.folder, type(self.config))
        # A run records what it chose, such as the weights' revision, where it was given nothing.
        return all(
            stored[leaf.key] == leaf.value or (leaf.key.endswith(".revision") and not leaf.value)
            for leaf in self.config.leaves()
            if not leaf.key.startswith("log.")
        )


class Plan(NamedTuple):
    sweep: Sweep
    workdir: Path
    finished: list[Trial]
    due: list[Trial]
    dry_run: bool


def read(path: Path) -> Sweep:
    try:
        sweep = Sweep(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} needs task, config, seeds and [variants.NAME] tables: {error}") from error
    if not sweep.variants or any(Path(name).name != name or name[0] == "." for name in sweep.variants):
        raise UserError(f"{path} needs at least one variant, each with a name that a folder can have.")
    return sweep


def trials(sweep: Sweep, workdir: Path, overrides: Mapping[str, str], seeds: int) -> list[Trial]:
    """Seed by seed, so that an unfinished sweep already has every variant."""
    task = commands.find_task(sweep.task)
    found = []
    for seed in range(seeds):
        for name, changes in sweep.variants.items():
            settings = {
                key: str(value) for key, value in configs.flatten({**overrides, **changes, "seed": seed})
            }
            spec, folder = settings.pop("config", sweep.config), workdir / name / f"seed{seed}"
            config = configs.load(spec, settings, task.settings).with_absolute_paths()
            flags = [
                f"--config={spec}",
                f"--workdir={folder}",
                *(f"--config.{k}={v}" for k, v in settings.items()),
            ]
            found.append(Trial(name, folder, commands.python([f"{sweep.task}.train", *flags]), config))
    return found


def plan(words: Sequence[str] | None = None) -> Plan:
    """From this command's flags."""
    parser = Parser(__doc__, prog="python -m launch.sweep")
    parser.add_argument("sweep", type=Path, help="a TOML file, such as those in launch/sweeps")
    parser.add_argument("--workdir", type=Path, required=True, help="holds the runs and comparison.html")
    parser.add_argument("--seeds", type=commands.positive, help="default: as in the file")
    parser.add_argument(
        "--only", type=lambda text: text.split(","), help="train just these variants, and the baseline: A,B"
    )
    parser.add_argument("--dry_run", action="store_true", help="print the commands still to run, and stop")
    arguments, overrides = parse_with_overrides(parser, words)
    as_path(arguments.workdir, "--workdir")
    sweep = read(arguments.sweep)
    if unknown := set(arguments.only or ()) - set(sweep.variants):
        raise UserError(f"There is no variant {min(unknown)}. The sweep has: {', '.join(sweep.variants)}.")
    planned = trials(sweep, arguments.workdir, overrides, arguments.seeds or sweep.seeds)
    names = {next(iter(sweep.variants)), *(arguments.only or sweep.variants)}
    finished = [trial for trial in planned if trial.is_finished]
    due = [trial for trial in planned if trial.variant in names and trial not in finished]
    return Plan(sweep, arguments.workdir, finished, due, arguments.dry_run)


@entry_point
def main() -> None:
    sweep, workdir, finished, due, dry_run = plan()
    if dry_run:
        print("\n".join(shlex.join(trial.command) for trial in due))
        return
    for trial in due:
        log.info("\n%s", trial.folder)
        if commands.run([commands.Process(trial.command)], stdout=subprocess.DEVNULL):
            raise UserError(
                f"The run in {trial.folder} stopped, as shown above. Run the sweep again to resume."
            )

    from launch import comparison

    by_seed = sorted(finished + due, key=lambda trial: trial.config.seed)
    folders = {name: [trial.folder for trial in by_seed if trial.variant == name] for name in sweep.variants}
    print_json(comparison.publish(commands.find_task(sweep.task), folders, workdir))


if __name__ == "__main__":
    main()
