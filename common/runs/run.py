"""The run folder: what a run is called, what it records, and opening it again."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util
from ml_collections import ConfigDict

from common.system import cache
from common.system import devices
from common.runs import identity
from common import config as configs
from common.errors import UserError
from common.data.files import RUN_LOCK
from common.data.files import is_hidden
from common.system.progress import log

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"
CHECKPOINT_FOLDER = "checkpoints"
RESULTS_FILE = "results.json"

Metrics = dict[str, Any]
Results = dict[str, Metrics]  # by split
Variables = dict[str, Any]  # Flax collections: "params", "batch_stats", ...


@dataclass(frozen=True)
class Run:
    """With several hosts, only the first writes; on the others the writing methods do nothing."""

    folder: Path
    config: ConfigDict
    manifest: Mapping[str, Any]

    def write(self, name: str, content: bytes) -> None:
        if devices.is_lead():
            cache.write_atomically(self.folder / name, content)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode())

    def read_json(self, name: str) -> Any:
        with self._reading(name):
            return json.loads((self.folder / name).read_bytes())

    def save_arrays(self, tree: Mapping[str, Any], name: str = MODEL_FILE, **notes: Any) -> None:
        """Saves nested dictionaries of arrays, together with small JSON-like notes."""
        flat = traverse_util.flatten_dict(dict(tree), sep="/")
        arrays = {key: np.asarray(array, order="C") for key, array in flat.items()}
        self.write(name, safetensors.numpy.save(arrays, {"notes": json.dumps(notes)}))

    def load_arrays(self, name: str = MODEL_FILE) -> Variables:
        with self._reading(name):
            return traverse_util.unflatten_dict(safetensors.numpy.load_file(self.folder / name), sep="/")

    def notes(self, name: str = MODEL_FILE) -> dict[str, Any]:
        with self._reading(name), safetensors.safe_open(self.folder / name, "numpy") as file:
            return json.loads(file.metadata()["notes"])

    def save_evaluation(self, split: str, fingerprint: str, metrics: Metrics) -> str:
        """Keeps what `evaluate` found apart from the run's own results. Returns the subfolder."""
        subfolder = f"evaluations/{split}-{fingerprint[:8]}"
        self.write_json(f"{subfolder}/results.json", {split: metrics})
        log.info("Evaluation saved in %s", self.folder / subfolder)
        return subfolder

    def unsplit(self, source: str | None, split: str | None) -> str:
        """The split under which `evaluate` scores all of a source that has none; empty to split it."""
        is_own = not source or Path(source).expanduser().resolve() == Path(self.config.data.source).resolve()
        return "" if not source or (is_own and split) else split or "test"

    def check_data(self, fingerprint: str) -> None:
        """Changed files could put training pictures in another split of what passes for the run's data."""
        if fingerprint != self.manifest["fingerprints"]["data"]:
            source = self.config.data.source
            raise UserError(
                f"The data in {source} has changed since this run was trained. "
                f"To score it as it is now, pass --source={source}."
            )

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise UserError(
                f"{self.folder} has no {name} yet. Run its train command to finish it."
            ) from error
        except (ValueError, safetensors.SafetensorError) as error:
            raise UserError(f"{self.folder / name} is damaged ({error}). Restore it from a copy.") from error


def open_run(workdir: str | os.PathLike[str], defaults: ConfigDict) -> Run:
    """An existing run of the task that `defaults` belongs to."""
    folder = Path(workdir).expanduser().absolute()
    if not (folder / "manifest.json").is_file():
        raise UserError(
            f"{workdir} is not a run folder. Give the folder that train wrote, such as runs/NAME."
        )
    manifest = Run(folder, defaults, {}).read_json("manifest.json")
    if not isinstance(manifest, dict) or manifest.get("format") != "optotype":
        raise UserError(f"{workdir} holds something other than a run. Give another --workdir.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise UserError(f"{workdir} was written by a newer optotype. Upgrade to open it.")
    return Run(folder, configs.from_json(folder / "config.json", defaults), manifest)


@contextmanager
def start(config: ConfigDict, workdir: Path | None, fingerprints: Mapping[str, str]) -> Iterator[Run]:
    """Creates or resumes a run. `fingerprints` has "data", and whatever else was read from outside."""
    experiment = identity.of_experiment(config, fingerprints)
    _check_hosts_agree(experiment)
    default = Path("runs") / f"{config.name}-{cache.digest(experiment)[:8]}"
    folder = (workdir or default).expanduser().absolute()
    manifest = {"format": "optotype", "format_version": FORMAT_VERSION, **identity.environment()}
    run = Run(folder, configs.with_absolute_paths(config), manifest | {"fingerprints": dict(fingerprints)})
    with ExitStack() as stack:
        if devices.is_lead():
            check_workdir(folder)
            stack.enter_context(_claim(folder))
            _record(run, experiment)
        _check_hosts_share(run)
        log.info("Run folder: %s", folder)
        yield run
        devices.wait_for_all_hosts("finished")


def check_workdir(folder: Path) -> None:
    """Refuses a folder that holds something other than a run."""
    if folder.is_file() or (folder.is_dir() and not all(is_hidden(path.name) for path in folder.iterdir())):
        manifest = folder / "manifest.json"
        if not (manifest.is_file() and b'"format": "optotype"' in manifest.read_bytes()):
            raise UserError(f"{folder} holds something other than a run. Give a new or empty --workdir.")


@contextmanager
def _claim(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / RUN_LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is training in {folder}. Stop it, or give another --workdir."
        ) from None
    with lock:
        cache.remove_leftovers(folder)
        yield


def _record(run: Run, experiment: Mapping[str, Any]) -> None:
    """Writes the config and the manifest, unless the folder holds the training of another experiment."""
    manifest = run.manifest
    if (run.folder / MODEL_FILE).exists() or any(run.folder.glob(f"{CHECKPOINT_FOLDER}/*")):
        stored = open_run(run.folder, run.config)
        if _is_extended(stored, experiment):
            (run.folder / RESULTS_FILE).unlink(missing_ok=True)  # its presence says that a run is finished
        _compare(stored, run)
        manifest = _continued(stored, run.manifest)
    elif run.config.log.repeats and (Path(run.config.log.repeats) / "manifest.json").is_file():
        _compare(open_run(run.config.log.repeats, run.config), run)
    run.write_json("manifest.json", manifest)
    run.write_json("config.json", run.config.to_dict())


def _is_extended(stored: Run, experiment: Mapping[str, Any]) -> bool:
    """Refuses any other change."""
    before = identity.of_experiment(stored.config, stored.manifest["fingerprints"])
    changes = identity.differences(before, experiment)
    if refused := [key for key in changes if not identity.extends(before, experiment, key)]:
        hint = " Only a last phase with a constant or exponential schedule can be made longer."
        raise UserError(
            f"{stored.folder} holds a different run: {'; '.join(map(changes.__getitem__, refused))}. "
            f"Undo the change to resume it, or give another --workdir.{hint * refused[0].endswith('epochs')}"
        )
    if changes:
        log.info("Extending the run: %s", "; ".join(changes.values()))
    return bool(changes)


def _compare(earlier: Run, run: Run) -> None:
    changes = identity.differences(*(identity.of_manifest(each.manifest) for each in (earlier, run)))
    if changes:
        log.warning(
            "Since %s began: %s. The numbers may differ.", earlier.folder, "; ".join(changes.values())
        )


def _check_hosts_agree(experiment: Mapping[str, Any]) -> None:
    first, *others = devices.gather_lists([experiment])
    if changes := [clause for other in others for clause in identity.differences(first, other).values()]:
        raise UserError(
            f"The processes were given different runs: from the first to another, {changes[0]}. "
            "Give each the same config and data, or start each run as a job of its own."
        )


def _check_hosts_share(run: Run) -> None:
    devices.wait_for_all_hosts("run folder")
    if not (run.folder / "manifest.json").exists():
        raise UserError(
            f"This host cannot see {run.folder}. Give a --workdir on a file system that all hosts share."
        )


def _continued(stored: Run, now: Mapping[str, Any]) -> Mapping[str, Any]:
    """The first manifest stands. A run that goes on with other code or devices adds them to it."""
    changes = {key: value for key, value in now.items() if value != stored.manifest.get(key)}
    earlier = stored.manifest.get("resumed_with", [])
    if (stored.folder / RESULTS_FILE).exists() or changes in ({}, *earlier):
        return stored.manifest
    return {**stored.manifest, "resumed_with": [*earlier, changes]}
