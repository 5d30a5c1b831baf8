"""The run folder: what a run is called, what it records, and opening it again."""

import json
import os
import platform
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util
from ml_collections import ConfigDict

from common import cache, devices
from common import config as configs
from common.errors import UserError
from common.files import RUN_LOCK, is_hidden
from common.progress import log

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"
CHECKPOINT_FOLDER = "checkpoints"
PACKAGES = ("optotype", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "pillow")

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
    identity = _identity(config, fingerprints)
    folder = (workdir or Path("runs") / f"{config.name}-{cache.digest(identity)[:8]}").expanduser().absolute()
    run = Run(folder, configs.with_absolute_paths(config), _manifest(fingerprints))
    with ExitStack() as stack:
        if devices.is_lead():
            check_workdir(folder)
            stack.enter_context(_claim(folder))
            manifest = run.manifest
            if (folder / MODEL_FILE).exists() or any(folder.glob(f"{CHECKPOINT_FOLDER}/*")):
                stored = open_run(folder, config)
                _check_same_experiment(stored, identity)
                manifest = _continued(stored, run.manifest)
            run.write_json("manifest.json", manifest)
            run.write_json("config.json", run.config.to_dict())
        devices.wait_for_all_hosts("run folder")
        log.info("Run folder: %s", folder)
        yield run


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


def _identity(config: ConfigDict, fingerprints: Mapping[str, str]) -> dict[str, Any]:
    """Everything that affects the result."""
    settings = {f"config.{key}": value for key, value in configs.decisive_settings(config).items()}
    contents = {f"the fingerprint of the {name}": value for name, value in fingerprints.items()}
    return json.loads(json.dumps(settings | contents))


def _check_same_experiment(stored: Run, identity: Mapping[str, Any]) -> None:
    before = _identity(stored.config, stored.manifest["fingerprints"])
    differences = [
        f"{key} was {before.get(key)!r} and is now {identity.get(key)!r}"
        for key in sorted(before.keys() | identity.keys())
        if before.get(key) != identity.get(key)
    ]
    if differences:
        raise UserError(
            f"{stored.folder} holds a different run: {'; '.join(differences)}. "
            "Undo the change to resume it, or give another --workdir."
        )


def _continued(stored: Run, now: Mapping[str, Any]) -> Mapping[str, Any]:
    """The first manifest stands. A run that goes on with other code or devices adds them to it."""
    changes = {key: value for key, value in now.items() if value != stored.manifest.get(key)}
    earlier = stored.manifest.get("resumed_with", [])
    if (stored.folder / "results.json").exists() or changes in ({}, *earlier):
        return stored.manifest
    return {**stored.manifest, "resumed_with": [*earlier, changes]}


def _manifest(fingerprints: Mapping[str, str]) -> dict[str, Any]:
    versions = {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}
    return {
        "format": "optotype",
        "format_version": FORMAT_VERSION,
        "packages": {"python": platform.python_version(), **versions},
        "commit": _commit(),
        "devices": [device.device_kind for device in jax.devices()],
        "fingerprints": dict(fingerprints),
    }


def _commit() -> str | None:
    checkout = Path(__file__).parent.parent
    if not (checkout / ".git").exists():
        return None
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:  # a checkout copied to a machine without git
        return None
