"""Trains a sweep's variants and grid over several seeds, then compares them. Run it again to resume.

python -m launch.sweep launch/sweeps/captioning_report.toml --workdir=DIR [--config.a.b=VALUE ...]
"""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from common.config import loading
from common.config.fields import Text
from common.config.shared import Settings, as_path
from common.errors import UserError
from common.runs import manifest
from common.system import cache
from common.system.commands import Parser, entry_point, parse_with_overrides, print_json
from common.system.progress import log
from common.task import Task

from . import commands, sweep_file
from .sweep_file import Arm


@dataclass(frozen=True)
class Trial:
    arm: Arm
    folder: Path
    command: list[str]
    config: Settings

    @property
    def is_finished(self) -> bool:
        """With the settings that it has now. Otherwise `train` resumes it, or names the difference."""
        if not (self.folder / "results.json").exists():
            return False
        return manifest.read(self.folder, type(self.config))[0].name == self.config.name


class Plan(NamedTuple):
    task: Task[Any]
    workdir: Path
    trials: list[Trial]  # seed by seed, so that an unfinished sweep already has every arm
    due: list[Trial]  # the others are finished
    split: str
    dry_run: bool


def trial(task: Task[Any], arm: Arm, seed: int, shared: Mapping[str, str], workdir: Path) -> Trial:
    """`shared` has the config's name, and the settings from the command line."""
    changes = {**shared, **arm.changes}
    if "seed" in changes:
        raise UserError("The sweep gives each run its seed. Set seeds, or --seeds, to their number.")
    spec, changes["seed"] = changes.pop("config"), seed
    if not isinstance(spec, str):
        raise UserError(f"config is {spec!r}, but it must be a file's name.")
    typed = {key: Text(value) if isinstance(value, str) else value for key, value in changes.items()}
    base = loading.read(spec, task.settings)
    config = base.updated(typed)
    for leaf in base.leaves():
        if isinstance(changes.get(leaf.key), list) and not isinstance(leaf.value, tuple):
            raise UserError(f"config.{leaf.key} takes one value. To try several, list them under [grid].")
    config = config.checked().with_absolute_paths()
    # A run stores its settings with what it chose itself, such as a limit. Its name says what was asked for.
    changes["name"] = f"{config.name}-{cache.digest(config.to_dict() | {'log': None})[:8]}"
    folder = workdir / arm.folder / f"seed{seed}"
    flags = [f"--config={spec}", f"--workdir={folder}", *(f"--config.{k}={v}" for k, v in changes.items())]
    command = commands.python([f"{task.name}.train", *flags])
    return Trial(arm, folder, command, config.updated({"name": changes["name"]}))


def plan(words: Sequence[str] | None = None) -> Plan:
    """From this command's flags."""
    parser = Parser(__doc__, prog=f"python -m {__package__}.sweep")
    parser.add_argument("sweep", type=Path, help="a TOML file, such as those in launch/sweeps")
    parser.add_argument("--workdir", type=Path, required=True, help="holds the runs and comparison.html")
    parser.add_argument("--seeds", type=commands.positive, help="default: as in the file")
    parser.add_argument(
        "--only", type=lambda text: text.split(","), help="train just these variants, and the baseline: A,B"
    )
    parser.add_argument(
        "--split", choices=("validation", "test"), default="validation", help="test: once all is chosen"
    )
    parser.add_argument("--dry_run", action="store_true", help="print the commands still to run, and stop")
    arguments, overrides = parse_with_overrides(parser, words)
    workdir, sweep = as_path(arguments.workdir, "--workdir"), sweep_file.read(arguments.sweep)
    if unknown := set(arguments.only or ()) - set(sweep.variants):
        raise UserError(f"There is no variant {min(unknown)}. The sweep has: {', '.join(sweep.variants)}.")
    if both := overrides.keys() & sweep.grid:
        raise UserError(f"The grid sets {min(both)}. Change it in {arguments.sweep}, and not with a flag.")
    task, arms, trials = commands.find_task(sweep.task), list(sweep.arms()), []
    for seed in range(arguments.seeds or sweep.seeds):
        for arm in arms:
            try:
                trials.append(trial(task, arm, seed, {"config": sweep.config, **overrides}, workdir))
            except UserError as error:
                raise UserError(f"{arguments.sweep}, {arm.name}: {error}") from error
    wanted = {arms[0].variant, *(arguments.only or sweep.variants)}
    trials = [each for each in trials if each.arm.variant in wanted or each.is_finished]
    due = [each for each in trials if not each.is_finished]
    return Plan(task, workdir, trials, due, arguments.split, arguments.dry_run)


@entry_point
def main() -> None:
    task, workdir, trials, due, split, dry_run = plan()
    if dry_run:
        print("\n".join(shlex.join(each.command) for each in due))
        return
    for each in due:
        log.info("\n%s", each.folder)
        if commands.run([commands.Process(each.command)], stdout=subprocess.DEVNULL):
            raise UserError(
                f"The run in {each.folder} stopped, as shown above. Run the sweep again to resume."
            )

    from . import comparison

    folders: dict[str, list[Path]] = {}
    for each in trials:
        folders.setdefault(each.arm.name, []).append(each.folder)
    print_json(comparison.publish(task, folders, split, workdir))


if __name__ == "__main__":
    main()
